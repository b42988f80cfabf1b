"""The commands that score registered models, and compare them."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import boaw_mlops
from boaw_mlops.cli import options as o
from boaw_mlops.display import METRIC_TITLES, show_score

if TYPE_CHECKING:
    from boaw_mlops.learning.intervals import Interval
    from boaw_mlops.workflow.scoring import Evaluation

log = logging.getLogger(__name__)
app = typer.Typer()

Split = Annotated[
    str | None, Option(help="train, dev, test or all. Default: test if DATA has it, else all.")
]
SkipUnknown = Annotated[
    bool, Option("--skip-unknown", help="Leave out labels that the model does not know.")
]
Features = Annotated[Path | None, Option(help="DATA's feature table, for a model trained on one.")]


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
        (f"speaker {each.speaker}", str(each.utterances), show_score(metric, each.score), "")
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
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Make the challenger the champion, if it scores higher on the same rows."""
    result = boaw_mlops.promote(name, data, **_shared_options(context))
    old, new, metric = result.champion, result.challenger, result.challenger.metric
    _warn(new)
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    o.print_table(
        [
            _header(metric),
            _row(f"champion {old.model_uri}", old),
            _row(f"challenger {new.model_uri}", new),
            (
                "difference",
                "",
                show_score(metric, result.difference),
                _span(metric, result.interval),
            ),
        ]
    )
    if not result.promoted:
        print(f"\nThe challenger does not score higher, so {old.model_uri} stays the champion.")
    else:
        print(f"\n{new.model_uri} is now the champion, in place of {old.model_uri}.")
        if result.interval is None or result.interval.low <= 0:
            print("These speakers cannot show that its lead is more than chance.")
    print(f"The comparison is run {result.run_id}")


def _shared_options(context: typer.Context) -> dict[str, Any]:
    given = {name: context.params[name] for name in ("split", "skip_unknown", "features", "jobs")}
    return {"data": o.settings_from(context).data, **given}


def _warn(result: "Evaluation") -> None:
    from boaw_mlops.learning.intervals import MIN_SPEAKERS

    for warning in result.warnings:
        log.warning(warning)
    if result.interval is None:
        log.warning("An interval needs %d speakers or more, and one for each row.", MIN_SPEAKERS)


def _header(metric: str) -> tuple[str, ...]:
    return "", "utterances", METRIC_TITLES[metric], "95% interval"


def _row(title: str, result: "Evaluation") -> tuple[str, ...]:
    score, interval = show_score(result.metric, result.score), _span(result.metric, result.interval)
    return title, str(result.utterances), score, interval


def _span(metric: str, interval: "Interval | None") -> str:
    return " to ".join(show_score(metric, end) for end in interval or ())
