"""The commands that read corpora and train."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import boaw_mlops
from boaw_mlops.base.display import table_text
from boaw_mlops.cli import options as o

if TYPE_CHECKING:
    from boaw_mlops.training.summary import Summary

log = logging.getLogger(__name__)
app = typer.Typer()

_Experiment = Annotated[
    str | None, Option(metavar="NAME", help="The MLflow experiment, if it differs from --name.")
]


@app.command()
def demo(jobs: o.Jobs = None, as_json: o.Json = False) -> None:
    """Do the whole job, offline, on a small synthetic corpus."""
    from boaw_mlops.corpus.synthetic import write_corpus

    manifest = write_corpus(Path("boaw-demo"))
    log.info("Wrote a synthetic corpus: %s. Its scores say nothing about real speech.", manifest)
    settings = boaw_mlops.load_settings("quick")
    _show(boaw_mlops.run(manifest, settings, name="synthetic-demo", jobs=jobs), as_json)


@app.command()
@o.with_flags(o.PRESET | o.STUDY | o.DATA)
def check(
    context: typer.Context,
    data: o.Datas,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Audit and split a corpus as `run` would with the same options, without training."""
    from boaw_mlops.corpus.audit.overview import describe, summarise

    corpus = boaw_mlops.check(data, o.settings_from(context), jobs=jobs)
    print(json.dumps(summarise(corpus), indent=2) if as_json else describe(corpus), flush=True)
    for warning in corpus.warnings:
        log.warning(warning)


@app.command()
@o.with_flags(o.PRESET | o.STUDY | o.DATA)
def run(
    context: typer.Context,
    data: o.Datas,
    name: o.Name = None,
    experiment: _Experiment = None,
    codebook: Annotated[
        str | None, Option(metavar="URI", help="Borrow codebooks, or a model's x-vector networks.")
    ] = None,
    jobs: o.Jobs = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Search, train, test, report and register. Repeat the command to resume."""
    settings = o.settings_from(context)
    summary = boaw_mlops.run(
        data, settings, name=name, experiment=experiment, jobs=jobs, scheduler=scheduler
    )
    _show(summary, as_json)


def _show(summary: "Summary", as_json: bool) -> None:
    from boaw_mlops.cli.ending import describe_ending

    print(summary.to_json() if as_json else f"\n{describe_ending(summary)}")


@app.command()
@o.with_flags(o.PRESET | o.DATA)
def codebook(
    context: typer.Context,
    data: o.Datas,
    hours: Annotated[float | None, Option(metavar="H", help="Use only the first H hours.")] = None,
    name: Annotated[str | None, Option(help="The experiment. Default: DATA's folder.")] = None,
    experiment: _Experiment = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Learn codebooks from any audio, and print the URI for `run --codebook`."""
    settings = o.settings_from(context)
    uri = boaw_mlops.learn_codebooks(
        data, settings, name=name, experiment=experiment, hours=hours, jobs=jobs
    )
    print(json.dumps({"codebook_uri": uri}) if as_json else uri)


@app.command()
def encode(
    frames: Annotated[Path, Argument(help="Frames in openXBOW's CSV format.")],
    codebook: Annotated[Path, Option(help="A codebook in openXBOW's format.")],
    norm: Annotated[
        int | None, Option(min=1, max=3, help="Divide by 1: frames, 2: sum, 3: Euclidean length.")
    ] = None,
) -> None:
    """Print bags of words as openXBOW would."""
    from boaw_mlops.poolers.openxbow import encode_file

    for line in encode_file(frames, codebook, norm):
        print(line)


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete every entry.")] = False) -> None:
    """Show or clear the cache. Runs, studies and models do not depend on it."""
    from boaw_mlops.base.cache import Cache
    from boaw_mlops.base.cache_limit import size_limit

    store = Cache.default()
    if clear:
        store.clear()
    usage = store.usage()
    print(f"Limit: {size_limit() / 1e9:g} GB (BOAW_CACHE_GB)")
    print(f"{store.root}: {sum(size for _, size in usage.values()) / 1e6:.1f} MB")
    if rows := [("", k, f"{n} files", f"{size / 1e6:.1f} MB") for k, (n, size) in usage.items()]:
        print(table_text(rows))
