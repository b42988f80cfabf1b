"""Learn codebooks from any audio, for other jobs to borrow."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.records import digest
from boaw_mlops.base.workers import local_workers
from boaw_mlops.config.settings import Settings, load_settings
from boaw_mlops.corpus.data import Data, home
from boaw_mlops.corpus.loading import list_audio, measure
from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.poolers import BoawStream
from boaw_mlops.registry import publishing
from boaw_mlops.tracking import run_tree
from boaw_mlops.tracking.connection import connect, lock
from boaw_mlops.tracking.runs import find_or_create_run

log = logging.getLogger(__name__)

_BATCH = 256


@using_cache()
def learn_codebooks(
    data: Data,
    settings: Settings | None = None,
    *,
    name: str | None = None,
    experiment: str | None = None,
    hours: float | None = None,
    jobs: int | None = None,
) -> str:
    """Learn the BoAW stream's codebooks from any audio, log them, and give their URI.

    With `hours`, only the first so many hours are read. Test rows are never used. `name`
    and `experiment` are as for `run`.
    """
    settings, cache = settings or load_settings(), Cache.default()
    name, experiment = publishing.job_names(data, name, experiment)
    if hours is not None and not hours > 0:
        raise InputError(f"--hours must be above 0, not {hours}.")
    streams = [stream for stream in settings.streams.values() if isinstance(stream, BoawStream)]
    if len(streams) != 1:
        raise InputError(f"Codebooks are learnt for one BoAW stream, but there are {len(streams)}.")
    (stream,) = streams
    stream.check()
    listed = [u for u in list_audio(data, settings.data) if u.split != "test"]
    with local_workers(jobs) as workers:
        measuring = partial(measure, cache=cache, workers=workers, skip_bad=settings.data.skip_bad)
        taken = _first_seconds(listed, 3600 * (hours or inf), partial(measuring, fingerprints=True))
        corpus = Corpus(home(data), tuple(sorted(taken, key=lambda utterance: utterance.digest)))
        if not corpus:
            raise InputError(f"{home(data)} has no usable audio outside its test split.")
        (frames,), _ = extract(corpus.utterances, [stream.frontend], cache, workers, settings.audio)
        seconds = sum(utterance.seconds for utterance in corpus.utterances)
        log.info("Learning codebooks from %d utterances, %.1f minutes", len(corpus), seconds / 60)
        codebooks = stream.learn_codebooks(frames.open(), seed=settings.seed, seconds=seconds)
    key = digest(codebooks)
    with lock(key), connect("create") as client:
        run = find_or_create_run(client, experiment, key, f"{name}: codebooks", "codebooks")
        if not (run.was_finished and run.holds("codebooks")):
            with run.active(), run.artifacts() as folder:
                facts = codebooks.model_dump(include={"frontend", "frame_scaling", "method"})
                facts |= {"N": codebooks.sizes, "members": stream.members, "seed": settings.seed}
                run.log(facts, {"seconds": seconds, "utterances": len(corpus)})
                run_tree.log_dataset(run, corpus, "codebooks")
                codebooks.save(folder / "codebooks")
                run_tree.write_training_audio(corpus, folder / "codebooks")
    return f"runs:/{run.id}/codebooks"


def _first_seconds(
    listed: Sequence[Utterance],
    seconds: float,
    measuring: Callable[[Sequence[Utterance]], list[Utterance]],
) -> Iterator[Utterance]:
    """Measure in batches, so that the rest of a huge collection is never decoded."""
    for first in range(0, len(listed), _BATCH):
        for utterance in measuring(listed[first : first + _BATCH]):
            if utterance.seconds > seconds + 1:
                start = utterance.start or 0.0
                cut = replace(utterance, start=start, end=start + max(seconds, 1))
                (utterance,) = measuring([cut])
            yield utterance
            seconds -= utterance.seconds
            if seconds <= 0.01:
                return
