"""The options that several commands share, and the settings that they add up to."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from boaw_mlops.config.settings import Settings

Data = Annotated[Path, Argument(metavar="DATA", help="A manifest or a folder.")]
Datas = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="Manifests or folders: several corpora, or one's splits."),
]
Name = Annotated[
    str | None, Option(help="The registered model and its experiment. Default: DATA's folder.")
]
Preset = Annotated[str, Option(help="default, classic, quick, pretrained, paper or xvector.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings, laid over the preset.")]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")
]
Task = Annotated[str | None, Option(help="classification (the default) or regression.")]
Jobs = Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]

_DATA_OPTIONS = {
    "file_column": "The column that names the audio files, or a name made of several: '{a}_{b}'.",
    "label_column": "The column of labels.",
    "speaker_column": "The column of speakers.",
    "split_column": "The column that says train, dev or test; '' to use none.",
    "start_column": "The column of the segments' starts; '' to take whole files.",
    "end_column": "The column of the segments' ends.",
    "time_unit": "What the segments' times count: s (the default), ms or samples.",
    "channel_column": "The column that picks one channel of each file: 1 or A, 2 or B.",
    "corpus_column": "The column that names each row's corpus; '' to take all DATA as one corpus.",
    "audio_root": "Where relative paths start, if not at the manifest's folder.",
    "pattern": "Fields of paths, as in '{label}/{speaker}_*.wav', or emodb, ravdess, crema-d.",
    "segments": "A folder's files of segments, as in '*.rttm' or '*_turns.csv'.",
    "where": "Use only the rows that have a value in a column, as in speaker=Participant.",
    "label_file": "For a Kaldi directory: the file of labels, such as utt2emo.",
    "map_labels": "Rename or merge labels, as in 'joy=happiness,other='. An empty name drops rows.",
    "table": "The sheet of a workbook, or audformat table IDs joined by commas.",
    "encoding": "The encoding of text that is not Unicode, such as cp1252.",
    "separator": "What separates the cells of a text table, such as ';', ' ' or tab.",
}
_Labels = Annotated[
    list[str] | None,
    Option(metavar="TABLE", help="A table of labels by speaker or by file. Repeat it for splits."),
]
_SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out and list unusable audio.")]
_Independent = Annotated[
    bool,
    Option(
        "--independent-speakers",
        help="Let splits divide namesakes in several corpora, and speakers who share a recording.",
    ),
]


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of `DataSettings`, which `settings_from` reads."""
    own = signature(command)
    flags = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, Option(help=text)],
        )
        for name, text in _DATA_OPTIONS.items()
    ]
    flags.append(Parameter("labels", Parameter.KEYWORD_ONLY, default=None, annotation=_Labels))
    for name, switch in (("independent_speakers", _Independent), ("skip_bad", _SkipBad)):
        flags.append(Parameter(name, Parameter.KEYWORD_ONLY, default=False, annotation=switch))

    @wraps(command)
    def wrapper(**options: Any) -> None:
        command(**{name: options[name] for name in own.parameters})

    wrapper.__signature__ = own.replace(parameters=[*own.parameters.values(), *flags])  # type: ignore[attr-defined]
    return wrapper


def settings_from(context: typer.Context) -> "Settings":
    """Build settings from a command's options. An option sets the setting of the same name."""
    from boaw_mlops.config.settings import Settings, load_settings, parse_change
    from boaw_mlops.corpus.settings import DataSettings

    given: dict[str, Any] = {
        name: value
        for name, value in context.params.items()
        if value is not None and value is not False and value != ()
    }
    changes = dict(map(parse_change, given.get("changes", ())))
    for name, value in given.items():
        if name in DataSettings.model_fields:
            changes[f"data.{name}"] = value
        elif name in Settings.model_fields and name != "data":
            changes[name] = value
    return load_settings(given.get("preset", "default"), given.get("config"), changes)
