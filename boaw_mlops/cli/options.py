"""The options that several commands share, and the settings that they add up to."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from boaw_mlops.config import Settings

Data = Annotated[Path, Argument(metavar="DATA", help="A manifest or a folder.")]
ModelUri = Annotated[str, Argument(metavar="MODEL", help="An MLflow model URI or a model folder.")]
Name = Annotated[
    str | None, Option(help="The experiment and registered model. Default: DATA's folder.")
]
Preset = Annotated[str, Option(help="default, quick, paper, xvector or pretrained.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings, laid over the preset.")]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")
]
Task = Annotated[str | None, Option(help="classification (the default) or regression.")]
Jobs = Annotated[int | None, Option(min=1, help="Threads. Default: one per core.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Port = Annotated[int, Option(min=1, max=65535, help="The port on 127.0.0.1.")]

Column = Annotated[str | None, Option(help="The manifest's name for this column.")]
AudioRoot = Annotated[Path | None, Option(help="Where the manifest's relative paths start.")]
Pattern = Annotated[
    str | None,
    Option(
        help="For a folder: a path such as '{label}/{speaker}_*.wav', emodb, ravdess or crema-d."
    ),
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out unreadable audio, and log which.")]


def settings_from(context: typer.Context) -> "Settings":
    """Build settings from a command's options. An option sets the setting of the same name."""
    from boaw_mlops.config import Settings, load_settings, parse_change
    from boaw_mlops.corpus.settings import DataSettings

    given: dict[str, Any] = {
        name: value
        for name, value in context.params.items()
        if value is not None and value is not False
    }
    changes = dict(map(parse_change, given.get("changes", ())))
    for name, value in given.items():
        if name in DataSettings.model_fields:
            changes[f"data.{name}"] = value
        elif name in Settings.model_fields and name != "data":
            changes[name] = value
    return load_settings(given.get("preset", "default"), given.get("config"), changes)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
