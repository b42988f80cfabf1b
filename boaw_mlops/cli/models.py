"""The commands that use what has been trained."""

import os
import sys
from io import TextIOBase
from pathlib import Path
from typing import Annotated, cast

import typer
from typer import Argument, Option

import boaw_mlops
from boaw_mlops.base.ports import LOOPBACK
from boaw_mlops.cli import options as o
from boaw_mlops.serving import DEFAULT_PORT, DEFAULT_QUEUE, DEFAULT_REFRESH_SECONDS

app = typer.Typer()

Features = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]TABLE",
        help="Your feature table, for a model trained on one. For several, repeat it with each "
        "stream's name.",
    ),
]


@app.command()
@o.with_data_options
def predict(
    context: typer.Context,
    model: o.ModelUri,
    inputs: Annotated[list[Path], Argument(help="Audio files, folders or manifests.")],
    per_speaker: o.PerSpeaker = False,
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
    changes: o.Changes = None,
    jobs: o.Jobs = None,
) -> None:
    """Print a model's answers as CSV. Posteriors assume that all classes are equally common."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Tasks use one, and the others would spin.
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
    model: o.ModelUri,
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    training_audio: Annotated[
        bool, Option("--training-audio", help="Add the record of which audio it was trained on.")
    ] = False,
) -> None:
    """Write a model folder to hand over, with a model card."""
    print(boaw_mlops.export(model, folder, training_audio=training_audio))


@app.command()
@o.with_data_options
def enrol(
    context: typer.Context,
    model: o.ModelUri,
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
    model: o.ModelUri,
    port: o.Port = DEFAULT_PORT,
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
    timeout: Annotated[
        float | None, Option(min=0.001, help="Seconds until a request gets 504. Default: 60.")
    ] = None,
    refresh: Annotated[
        float, Option(min=0, help="Seconds between looks at the registry; 0: none.")
    ] = DEFAULT_REFRESH_SECONDS,
) -> None:
    """Serve a model at /invocations, with a page at / to try it."""
    boaw_mlops.serve(
        model,
        port,
        host,
        allow_anonymous=allow_anonymous,
        allow_origin=allow_origin or (),
        jobs=jobs,
        queue=queue,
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
