"""Labelling a collection: at a page, or elsewhere with a list of clips."""

import logging
import socket
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.ports import LOOPBACK, check_port, free_port, url
from boaw_mlops.base.progress import counting
from boaw_mlops.base.workers import cores, local_workers
from boaw_mlops.config.settings import Settings, load_settings
from boaw_mlops.corpus.audit.labels import check_labels
from boaw_mlops.corpus.data import Data, parts
from boaw_mlops.corpus.findings import Findings
from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.utterances import PICKED, Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.labelling import DEFAULT_OUTPUT, USUAL_PORT
from boaw_mlops.labelling.collection import Collection
from boaw_mlops.labelling.guide import Examples, Guide, candidates, history
from boaw_mlops.labelling.sitting import Sitting
from boaw_mlops.labelling.table import LabelTable, manifest, with_classes

log = logging.getLogger(__name__)


@using_cache()
def label(
    data: Data,
    settings: Settings | None = None,
    *,
    classes: str | Sequence[str] = (),
    output: Path | str = DEFAULT_OUTPUT,
    port: int | None = None,
    open_browser: bool = False,
    jobs: int | None = None,
) -> Path:
    """Serve a page for labelling until the process is interrupted, and give the manifest's path.

    `classes` is a list, or names joined by commas. Those of existing labels need not be named.
    The same call resumes. Where `data` has labels, they are copied to `output`, and those that
    the model disputes are offered after the clips that have none.
    """
    from boaw_mlops.labelling.server import app
    from boaw_mlops.serving.connections import HttpServer

    settings, path = settings or load_settings(), Path(output).expanduser().resolve()
    check_port(port := port or free_port(USUAL_PORT))
    _check_output(path, data, settings)
    listed = _list_rows(data, settings)
    given = [row for row in listed if row.label]
    with LabelTable.opened(path, given, _names(classes)) as table:
        if not table.classes:
            raise InputError(
                "There are no labels yet. Name the classes, as in --classes calm,angry."
            )
        table.save()
        rows = [*table.rows.values(), *(table.named(row) for row in listed if not row.label)]
        with (
            local_workers(jobs or max(1, cores() - 1)) as workers,  # One is left for the page.
            Collection.of(rows, settings, Cache.default(), workers) as collection,
            Sitting.of(table, collection) as sitting,
            socket.create_server((LOOPBACK, port)) as listener,  # Before the browser asks.
            suppress(KeyboardInterrupt),
        ):
            address = url(LOOPBACK, port)
            log.info("Label at %s/ and end with Ctrl+C. Labels go to %s.", address, output)
            if open_browser:  # Opening it can take until the browser is closed.
                Thread(target=webbrowser.open, args=[address], daemon=True).start()
            HttpServer(app(sitting), LOOPBACK, port).run([listener])
    count = len(table.labelled())
    log.info("%s has %d labels. To train: %s", output, count, table.training_command())
    return path


@using_cache()
def suggest(
    data: Data,
    settings: Settings | None = None,
    *,
    count: int = 20,
    classes: str | Sequence[str] = (),
    jobs: int | None = None,
) -> pd.DataFrame:
    """Give the clips to label next, as rows of a manifest whose ``label`` is empty.

    `classes` names those that have no label yet, so that they are looked for.
    """
    settings = settings or load_settings()
    if count < 1:
        raise InputError(f"--count must be at least 1, not {count}.")
    rows = _list_rows(data, settings)
    labelled = [row for row in rows if row.label]
    if len(labelled) == len(rows):
        raise InputError("Every row has a label. To check those in dispute, use `boaw label`.")
    names = with_classes(sorted({row.label for row in labelled}), _names(classes))
    with (
        local_workers(jobs) as workers,
        Collection.of(rows, settings, Cache.default(), workers) as collection,
    ):
        _finish(collection)
    guide = Guide.of(collection, Examples.of(collection, labelled, names))
    done = (number for number, clip in enumerate(collection.clips) if clip.label)
    offered, clips = candidates(collection, guide, done, len(names)), list[Utterance]()
    targets, picked = history(labelled, names)
    while len(clips) < count and (pick := offered.pick(targets, picked)):
        (number, how), clip = pick, collection.clips[pick[0]]
        clips.append(replace(clip, extras={**clip.extras, PICKED: how}))
        offered.available[number] = False
        if guide:  # Its guess counts as a label, or one rare class would get half of a long list.
            guess = max(set(targets), key=guide.outputs[number].__getitem__)
            targets, picked = np.append(targets, guess), np.append(picked, how)
    if len(clips) < count:
        log.warning("Only %d clips are left to label.", len(clips))
    return manifest(clips)


def _finish(collection: Collection) -> None:
    """Wait for all vectors, and show the progress."""
    with counting("encoding", None, "clips") as advance:
        shown = 0
        while not collection.wait(0.1):
            advance((encoded := collection.progress().encoded) - shown)
            shown = encoded
    if collection.failure:
        raise collection.failure
    if passed_over := collection.progress().passed_over:
        log.info("Passed over %d clips that are no voice.", passed_over)


def _list_rows(data: Data, settings: Settings) -> list[Utterance]:
    if settings.task != "classification":
        raise InputError("Labelling is for classes. Name the steps of a scale as --classes 1,2,3.")
    if settings.data.votes or len(settings.data.tasks) > 1:
        raise InputError(
            "Labelling takes one label for each clip. Name one --target, and no --votes."
        )
    rows, findings = list_audio(data, settings.data), Findings()
    check_labels(rows, {"": settings.task}, findings, votes=False)
    findings.conclude("these labels")
    return rows


def _names(classes: str | Sequence[str]) -> list[str]:
    names = classes.split(",") if isinstance(classes, str) else map(str, classes)
    return [name for name in names if name.strip()]


def _check_output(path: Path, data: Data, settings: Settings) -> None:
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"--output is a table whose name ends in .csv, which {path} is not.")
    inputs = [part.path for part in parts(data) if part.frame is None]
    tables = [each / "manifest.csv" if each.is_dir() else each for each in inputs]
    if path in {table.expanduser().resolve() for table in (*tables, *(settings.data.labels or ()))}:
        raise InputError(
            f"{path} is read as the data, and is never overwritten. Choose another --output."
        )
