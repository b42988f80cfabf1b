"""The commands that score registered models, and compare them."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import boaw_mlops
from boaw_mlops.cli import options as o
from boaw_mlops.cli.models import Features

if TYPE_CHECKING:
    from boaw_mlops.workflow.score_tables import Result

log = logging.getLogger(__name__)
app = typer.Typer()

Registered = Annotated[str, Argument(metavar="MODEL", help="Such as models:/NAME@champion.")]
Split = Annotated[
    str | None, Option(help="train, dev, test or all. Default: test if DATA has it, else all.")
]
SkipUnknown = Annotated[
    bool, Option("--skip-unknown", help="Leave out labels that the model does not know.")
]


@app.command()
@o.with_data_options
def evaluate(
    context: typer.Context,
    model: Registered,
    data: o.Datas,
    split: Split = None,
    skip_unknown: SkipUnknown = False,
    per_speaker: o.PerSpeaker = False,
    features: Features = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Score a registered model on a corpus, and log that against its version."""
    result = boaw_mlops.evaluate(model, data, per_speaker=per_speaker, **_shared_options(context))
    logged = f"Logged against {result.model_uri} as run {result.run_id}"
    _show(result, f"{result.text(speakers=True)}\n\n{logged}", as_json)


@app.command()
@o.with_data_options
def compare(
    context: typer.Context,
    first: Registered,
    second: Registered,
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA", help="Default: the test split of the second model's corpus."),
    ] = None,
    split: Split = None,
    skip_unknown: SkipUnknown = False,
    per_speaker: o.PerSpeaker = False,
    features: Features = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Score two registered models on rows that are new to both. It changes nothing."""
    result = boaw_mlops.compare(
        first, second, data or None, per_speaker=per_speaker, **_shared_options(context)
    )
    _show(result, result.text(), as_json)


@app.command()
@o.with_data_options
def promote(
    context: typer.Context,
    name: Annotated[str, Argument(metavar="NAME", help="The registered model.")],
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA", help="Default: the test split of the challenger's corpus."),
    ] = None,
    split: Split = None,
    skip_unknown: SkipUnknown = False,
    features: Features = None,
    force: Annotated[bool, Option("--force", help="Promote whatever is found.")] = False,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Make the challenger the champion, if its lead on the same rows is more than chance."""
    result = boaw_mlops.promote(name, data or None, force=force, **_shared_options(context))
    _show(result, f"{result.text()}\nThe comparison is run {result.run_id}", as_json)


def _shared_options(context: typer.Context) -> dict[str, Any]:
    given = {name: context.params[name] for name in ("split", "skip_unknown", "features", "jobs")}
    return {"data": o.settings_from(context).data, **given}


def _show(result: "Result", text: str, as_json: bool) -> None:
    for note in result.notes():
        log.warning(note)
    print(result.model_dump_json(indent=2) if as_json else text)
