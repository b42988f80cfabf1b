"""The commands for audio that has no labels yet."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import boaw_mlops
from boaw_mlops.cli import options as o
from boaw_mlops.labelling import DEFAULT_OUTPUT, USUAL_PORT

app = typer.Typer()

_Audio = Annotated[
    list[Path], Argument(metavar="DATA...", help="Folders, audio files or manifests.")
]
_Classes = Annotated[
    str, Option(metavar="A,B,C", help="The classes, beyond those of existing labels.")
]


@app.command()
@o.with_flags(o.PRESET | o.DATA)
def label(
    context: typer.Context,
    data: _Audio,
    classes: _Classes = "",
    output: Annotated[
        Path, Option(metavar="FILE", help="The manifest to write, or to go on with.")
    ] = Path(DEFAULT_OUTPUT),
    port: Annotated[
        int | None,
        Option(min=1, max=65535, help=f"Default: {USUAL_PORT}, or if that is taken, a free one."),
    ] = None,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the page's address.")
    ] = False,
    jobs: Annotated[int | None, Option(min=1, help="Cores to use. Default: all but one.")] = None,
) -> None:
    """Label clips by keyboard on a local page, while a model chooses them. Repeat it to resume."""
    boaw_mlops.label(
        data,
        o.settings_from(context),
        classes=classes,
        output=output,
        port=port,
        open_browser=sys.stderr.isatty() and not no_browser,
        jobs=jobs,
    )


@app.command()
@o.with_flags(o.PRESET | o.DATA)
def suggest(
    context: typer.Context,
    data: _Audio,
    count: Annotated[int, Option(min=1, metavar="N", help="How many clips.")] = 20,
    classes: _Classes = "",
    jobs: o.Jobs = None,
) -> None:
    """Print the clips to label next, as CSV. DATA may have some labels, and needs no speakers."""
    from boaw_mlops.base.spreadsheet import write_csv

    settings = o.settings_from(context)
    write_csv(
        boaw_mlops.suggest(data, settings, count=count, classes=classes, jobs=jobs), sys.stdout
    )


@app.command()
@o.with_flags(o.PRESET | o.DATA)
def embed(
    context: typer.Context,
    data: _Audio,
    output: Annotated[Path, Option(metavar="FILE", help="A .parquet or .csv file.")],
    model: Annotated[
        str | None, Option(metavar="URI", help="Give what this model or model folder hears.")
    ] = None,
    jobs: o.Jobs = None,
) -> None:
    """Write a vector for each utterance, for plots and for other learners."""
    boaw_mlops.embed(data, o.settings_from(context), model=model, output=output, jobs=jobs)
