"""Give streams the codebooks or x-vector networks that were learnt on another corpus."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import digest
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.audit.duplicates import MOSTLY
from boaw_mlops.corpus.audit.training_audio import TrainingAudio
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.model.model import Model
from boaw_mlops.poolers import BoawStream, CodebookSet, Stream, XVector, XVectorStream
from boaw_mlops.poolers.borrowed import CACHE_SECTION
from boaw_mlops.tracking import run_tree
from boaw_mlops.tracking.connection import download
from boaw_mlops.tracking.loading import load_model

log = logging.getLogger(__name__)


def borrow(settings: Settings, corpus: Corpus, cache: Cache) -> tuple[Settings, dict[str, str]]:
    """Point the streams at what `settings.codebook` names. Also give tags for the lineage."""
    uri = settings.codebook
    if uri is None:
        return settings, {}
    with TemporaryDirectory() as scratch:
        folder = download(uri, Path(scratch))
        source = load_model(folder) if (folder / "MLmodel").exists() else CodebookSet.load(folder)
        _refuse_leak(run_tree.lent_audio(str(folder)), settings, corpus)
    key = digest(source)
    borrowers: dict[str, Stream] = {}
    for name, stream in settings.streams.items():
        if isinstance(source, CodebookSet) and isinstance(stream, BoawStream):
            borrowers[name] = borrower = stream.borrowing(source, key)
            if lacking := [size for size in stream.N if size not in borrower.N]:
                log.warning("Stream %r leaves out N = %s, which the codebooks lack.", name, lacking)
            cache.put(CACHE_SECTION, key, source)
        elif isinstance(source, Model) and isinstance(stream, XVectorStream):
            borrowers[name] = _borrow_networks(stream, source, cache)
    if not borrowers:
        raise InputError(
            f"No stream of this job can use {uri}. A BoAW stream takes the URI that "
            "`boaw codebook` printed, and an x-vector stream takes an x-vector model."
        )
    lineage = {"boaw.borrowed_from": uri, "boaw.borrowed_digest": key}
    return settings.model_copy(update={"streams": settings.streams | borrowers}), lineage


def _refuse_leak(lent: TrainingAudio, settings: Settings, corpus: Corpus) -> None:
    nested = settings.outer_folds or settings.leave_corpus_out
    scored = corpus if nested else corpus.only("test")
    # Where a test turn overlaps a training turn, the job learns from that moment anyway.
    overlapping = {
        u.digest for u in TrainingAudio.of(corpus.only("train", "dev")).among(corpus.only("test"))
    }
    overlapping -= {u.digest for u in lent.among(scored, share=MOSTLY)}
    if leaked := [u for u in lent.among(scored) if u.digest not in overlapping]:
        raise InputError(
            f"{settings.codebook} was learnt from {len(leaked)} test utterances of this job, such "
            f"as {leaked[0].place}. Borrow from other audio, or learn from a manifest whose "
            "`split` column marks the test rows."
        )


def _borrow_networks(stream: XVectorStream, source: Model, cache: Cache) -> XVectorStream:
    networks = {
        digest(member.pooler): member.pooler
        for name, member in source.members()
        if isinstance(member.pooler, XVector)
        and digest(source.frontends[name].recipe()) == digest(stream.frontend.recipe())
    }
    if len(networks) < stream.members:
        raise InputError(
            f"The stream needs {stream.members} x-vector networks on the front end "
            f"{stream.frontend!r}, but the borrowed model has {len(networks)}."
        )
    for key, network in networks.items():
        cache.put("networks", key, network)
    return stream.model_copy(update={"borrowed": tuple(networks)[: stream.members]})
