"""The options that several commands share, and the settings that they add up to."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from boaw_mlops.config.settings import Settings

Datas = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="Manifests or folders: several corpora, or one's splits."),
]
Name = Annotated[
    str | None, Option(help="The registered model and its experiment. Default: DATA's folder.")
]
Jobs = Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]

_Command = Callable[..., None]

_DATA_HELP = {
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


def _flag(kind: Any, text: str, *names: str, metavar: str | None = None) -> Any:
    return Annotated[kind, Option(*names, help=text, metavar=metavar)]


DATA = {name: _flag(str | None, text) for name, text in _DATA_HELP.items()} | {
    "target": _flag(
        list[str] | None,
        "A column to predict: classes, or with ':regression' a number. Repeat it for several.",
        metavar="NAME",
    ),
    "votes": _flag(bool, "Take rows with the same audio as several raters' votes.", "--votes"),
    "labels": _flag(
        list[str] | None,
        "A table of labels by speaker or by file. Repeat it for splits.",
        metavar="TABLE",
    ),
    "independent_speakers": _flag(
        bool,
        "Let splits divide namesakes in several corpora, and speakers who share a recording.",
        "--independent-speakers",
    ),
    "skip_bad": _flag(bool, "Leave out and list unusable audio.", "--skip-bad"),
}
CHANGES = {
    "changes": _flag(
        list[str] | None, "Change one setting. Repeatable.", "--set", metavar="KEY=VALUE"
    )
}
PRESET = CHANGES | {
    "preset": _flag(str | None, "default, classic, quick, pretrained, bags, paper or xvector."),
    "config": _flag(Path | None, "A TOML file of settings, laid over the preset."),
}
STUDY = {
    "task": _flag(str | None, "classification (the default) or regression."),
    "speaker_scaling": _flag(
        bool, "Standardise each speaker's utterances together.", "--speaker-scaling"
    ),
    "per_speaker": _flag(
        bool, "Tune and score with one decision for each speaker.", "--per-speaker"
    ),
    "positive": _flag(str | None, "Of two classes, the one to detect.", metavar="LABEL"),
    "sensitivity": _flag(
        float | None, "Choose a threshold that catches this, such as 0.9.", metavar="SHARE"
    ),
    "outer_folds": _flag(int | None, "Score by nested cross-validation.", metavar="K"),
    "leave_corpus_out": _flag(
        bool, "Score each corpus with a model from the others.", "--leave-corpus-out"
    ),
}


def with_flags(flags: Mapping[str, Any]) -> Callable[[_Command], _Command]:
    """Add flags that the command does not take itself, but leaves to `settings_from`."""
    added = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=False if get_args(hint)[0] is bool else None,
            annotation=hint,
        )
        for name, hint in flags.items()
    ]

    def decorate(command: _Command) -> _Command:
        own = signature(command)

        @wraps(command)
        def wrapper(**options: Any) -> None:
            command(**{name: options[name] for name in own.parameters})

        wrapper.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
        return wrapper

    return decorate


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
