"""The commands that use a trained model: to predict, to serve, to score and to compare."""

import logging
import sys
from io import TextIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from typer import Argument, Option

import boaw_mlops
from boaw_mlops.base.ports import LOOPBACK
from boaw_mlops.cli import options as o
from boaw_mlops.serving import DEFAULT_PORT, DEFAULT_QUEUE, DEFAULT_REFRESH_SECONDS

if TYPE_CHECKING:
    from boaw_mlops.workflow.score_tables import Result

log = logging.getLogger(__name__)
app = typer.Typer()

ModelUri = Annotated[str, Argument(metavar="MODEL", help="An MLflow model URI or a model folder.")]
Registered = Annotated[str, Argument(metavar="MODEL", help="Such as models:/NAME@champion.")]
Split = Annotated[
    str | None, Option(help="train, dev, test or all. Default: test if DATA has it, else all.")
]
SkipUnknown = Annotated[
    bool, Option("--skip-unknown", help="Leave out labels that the model does not know.")
]
PerSpeaker = Annotated[bool, Option("--per-speaker", help="One decision for each speaker.")]
Features = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]TABLE",
        help="Your feature table, for a model trained on one. For several, repeat it with each "
        "stream's name.",
    ),
]


@app.command()
@o.with_flags(o.CHANGES | o.DATA)
def predict(
    context: typer.Context,
    model: ModelUri,
    inputs: Annotated[
        list[Path], Argument(help="Audio files, folders or manifests, or - for a pipe.")
    ],
    per_speaker: PerSpeaker = False,
    cluster_speakers: Annotated[
        bool, Option("--cluster-speakers", help="Find the speakers, for a speaker-scaled model.")
    ] = False,
    profile: Annotated[
        Path | None, Option(metavar="FILE", help="A speaker's profile, from `boaw enrol`.")
    ] = None,
    features: Features = None,
    timeline: Annotated[
        bool, Option("--timeline", help="Answer for each stretch of speech in long recordings.")
    ] = False,
    channel: Annotated[
        list[str] | None, Option(help="Hear only this channel: 1 or A, 2 or B. Repeatable.")
    ] = None,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a .csv file; with --timeline also .TextGrid or .png."),
    ] = None,
    jobs: o.Jobs = None,
) -> None:
    """Print a model's answers as CSV. Posteriors assume that all classes are equally common."""
    data = o.settings_from(context).data
    boaw_mlops.predict(
        model,
        *inputs,
        data=data,
        per_speaker=per_speaker,
        cluster_speakers=cluster_speakers,
        features=features,
        profile=profile or "",
        timeline=timeline,
        channel=channel,
        output=output or cast(TextIOBase, sys.stdout),
        jobs=jobs,
    )


@app.command()
def export(
    model: ModelUri,
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    training_audio: Annotated[
        bool, Option("--training-audio", help="Add the record of which audio it was trained on.")
    ] = False,
) -> None:
    """Write a model folder to hand over, which pip installs, with a model card."""
    print(boaw_mlops.export(model, folder, training_audio=training_audio))


@app.command()
@o.with_flags(o.DATA)
def enrol(
    context: typer.Context,
    model: ModelUri,
    inputs: Annotated[list[Path], Argument(help="One speaker's files, folders or manifests.")],
    features: Features = None,
    jobs: o.Jobs = None,
) -> None:
    """Print a speaker's profile, for `predict --profile`. A manifest's labels make it better."""
    data = o.settings_from(context).data
    print(boaw_mlops.enrol(model, *inputs, data=data, features=features, jobs=jobs))


@app.command()
def register(
    run_id: Annotated[str, Argument(help="The run that `boaw run` printed.")],
    name: Annotated[str, Option(help="The registered model.")],
    alias: Annotated[
        str | None, Option(help="Default: champion for a first version, else challenger.")
    ] = None,
) -> None:
    """Check a run's ensemble against its evaluation, and register it."""
    print(boaw_mlops.register(run_id, name, alias))


@app.command()
def serve(
    model: ModelUri,
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = DEFAULT_PORT,
    host: Annotated[
        str, Option(help="Beyond loopback, it needs BOAW_SERVER_TOKEN or --allow-anonymous.")
    ] = LOOPBACK,
    allow_anonymous: Annotated[
        bool, Option("--allow-anonymous", help="Listen beyond loopback even without a token.")
    ] = False,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="ORIGIN", help="A site whose pages may call the server. Repeatable."),
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Long requests to work on at once. Default: one per core.")
    ] = None,
    queue: Annotated[
        int, Option(min=0, help="Long requests that may wait. More get 503.")
    ] = DEFAULT_QUEUE,
    streams: Annotated[
        int | None, Option(min=0, help="Live streams at once. Default: 10 for each of --jobs.")
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            min=0.001, help="Seconds until a request, or an idle stream, gets 504. Default: 60."
        ),
    ] = None,
    refresh: Annotated[
        float, Option(min=0, help="Seconds between looks at the registry; 0: none.")
    ] = DEFAULT_REFRESH_SECONDS,
) -> None:
    """Serve a model at /invocations and /live, with a page at / to try it."""
    boaw_mlops.serve(
        model,
        port,
        host,
        allow_anonymous=allow_anonymous,
        allow_origin=allow_origin or (),
        jobs=jobs,
        queue=queue,
        streams=streams,
        timeout=timeout,
        refresh=refresh,
    )


@app.command()
def ui(
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: 5000, or if that is taken, a free one.")
    ] = None,
) -> None:
    """Start MLflow's UI, and print the link to the runs table."""
    from boaw_mlops.tracking.ui import show_runs

    show_runs(port)


@app.command()
@o.with_flags(o.DATA)
def evaluate(
    context: typer.Context,
    model: ModelUri,
    data: o.Datas,
    split: Split = None,
    skip_unknown: SkipUnknown = False,
    per_speaker: PerSpeaker = False,
    features: Features = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Score a model on a corpus. For a registered one, log that against its version."""
    result = boaw_mlops.evaluate(model, data, **_scoring_options(context))
    logged = f"\n\nLogged against {result.model_uri} as run {result.run_id}"
    _show(result, result.text(speakers=True) + (logged if result.run_id else ""), as_json)


@app.command()
@o.with_flags(o.DATA)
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
    per_speaker: PerSpeaker = False,
    features: Features = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Score two registered models on rows that are new to both. It changes nothing."""
    result = boaw_mlops.compare(first, second, data or None, **_scoring_options(context))
    _show(result, result.text(), as_json)


@app.command()
@o.with_flags(o.DATA)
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
    result = boaw_mlops.promote(name, data or None, **_scoring_options(context))
    _show(result, f"{result.text()}\nThe comparison is run {result.run_id}", as_json)


def _scoring_options(context: typer.Context) -> dict[str, Any]:
    """Give the options that a command passes on to its function under their own names."""
    names = {"split", "skip_unknown", "per_speaker", "features", "force", "jobs"}
    given = {name: value for name, value in context.params.items() if name in names}
    return {"data": o.settings_from(context).data, **given}


def _show(result: "Result", text: str, as_json: bool) -> None:
    for note in result.notes():
        log.warning(note)
    print(result.model_dump_json(indent=2) if as_json else text)
