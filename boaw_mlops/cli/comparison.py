"""The commands that score registered models, and compare them."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import boaw_mlops
from boaw_mlops.base.display import MEASURES
from boaw_mlops.cli import options as o
from boaw_mlops.cli.models import Features

if TYPE_CHECKING:
    from boaw_mlops.learning.intervals import Interval
    from boaw_mlops.workflow.evaluation import Evaluation

log = logging.getLogger(__name__)
app = typer.Typer()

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
    model: Annotated[str, Argument(metavar="MODEL", help="Such as models:/NAME@champion.")],
    data: o.Data,
    split: Split = None,
    skip_unknown: SkipUnknown = False,
    features: Features = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Score a registered model on a corpus, and log that against its version."""
    result = boaw_mlops.evaluate(model, data, **_shared_options(context))
    _warn(result)
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    metric = result.metric
    speakers = [
        (f"speaker {each.speaker}", str(each.utterances), MEASURES[metric].show(each.score), "")
        for each in result.speakers
    ]
    o.print_table([_header(metric), _row(result.model_uri, result), *speakers])
    print(f"\nLogged against {result.model_uri} as run {result.run_id}")


@app.command()
@o.with_data_options
def promote(
    context: typer.Context,
    name: Annotated[str, Argument(metavar="NAME", help="The registered model.")],
    data: Annotated[
        Path | None,
        Argument(metavar="DATA", help="Default: the test split of the challenger's corpus."),
    ] = None,
    split: Split = None,
    skip_unknown: SkipUnknown = False,
    features: Features = None,
    force: Annotated[bool, Option("--force", help="Promote whatever the evidence.")] = False,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Make the challenger the champion, if its lead on the same rows is more than chance."""
    result = boaw_mlops.promote(name, data, force=force, **_shared_options(context))
    old, new = result.champion, result.challenger
    if new:
        _warn(new)
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    verdict = f"The challenger is now the champion of {name!r}"
    if old and new:
        metric = new.metric
        difference = MEASURES[metric].show(result.difference), _span(metric, result.interval)
        o.print_table(
            [
                _header(metric),
                _row(f"champion {old.model_uri}", old),
                _row(f"challenger {new.model_uri}", new),
                ("difference", "", *difference),
            ]
        )
        verdict = f"{new.model_uri} is now the champion, in place of {old.model_uri}"
        if not result.promoted:
            verdict = f"{old.model_uri} stays the champion. --force would replace it all the same"
    print(f"\n{result.reason}\n{verdict}{', because of --force' if result.forced else ''}.")
    print(f"The comparison is run {result.run_id}")


def _shared_options(context: typer.Context) -> dict[str, Any]:
    given = {name: context.params[name] for name in ("split", "skip_unknown", "features", "jobs")}
    return {"data": o.settings_from(context).data, **given}


def _warn(result: "Evaluation") -> None:
    from boaw_mlops.learning.intervals import MIN_SPEAKERS

    for warning in result.warnings:
        log.warning(warning)
    if result.declined:
        counted = MEASURES[result.metric].declined_as
        log.warning("The model declined %d rows. They count as %s.", result.declined, counted)
    if result.interval is None:
        log.warning("An interval needs %d speakers or more, and one for each row.", MIN_SPEAKERS)


def _header(metric: str) -> tuple[str, ...]:
    return "", "utterances", MEASURES[metric].title, "95% interval"


def _row(title: str, result: "Evaluation") -> tuple[str, ...]:
    score = MEASURES[result.metric].show(result.score)
    return title, str(result.utterances), score, _span(result.metric, result.interval)


def _span(metric: str, interval: "Interval | None") -> str:
    return " to ".join(MEASURES[metric].show(end) for end in interval or ())
