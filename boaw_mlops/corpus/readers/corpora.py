"""From all that the user gave to one manifest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from boaw_mlops.base.cache import Cache
from boaw_mlops.corpus.data import Data, Part, corpora, home, parts
from boaw_mlops.corpus.findings import Findings, listed
from boaw_mlops.corpus.readers import dataframe
from boaw_mlops.corpus.readers.manifest import read_manifest
from boaw_mlops.corpus.readers.sources import read_source
from boaw_mlops.corpus.readers.tables import Source
from boaw_mlops.corpus.relabelling import relabel
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Manifest, Utterance


def read_data(
    data: Data,
    settings: DataSettings,
    findings: Findings,
    cache: Cache,
    needed: Collection[str] = (),
) -> Manifest:
    """List the utterances. `needed` says which of label and speaker they must have."""
    given = parts(data)
    findings.one_table = len(given) == 1
    utterances, with_splits, complete = [], set(), True
    for corpus, own in corpora(given).items():
        corpus = "" if settings.corpus_column == "" else corpus
        for part in own:
            source = Source(part.path, settings, findings, cache, needed)
            table = read_source(source) if part.frame is None else dataframe.read(part.frame)
            if not table.rows:
                findings.problem("It has no rows.")
                findings.conclude(part)
            rows, roles = read_manifest(table, source)
            if part.split and "split" not in roles:
                rows, roles = [replace(u, split=part.split) for u in rows], roles | {"split"}
            if settings.split_column == "":
                rows, roles = [replace(u, split="train") for u in rows], roles - {"split"}
            complete &= roles >= {"file", *needed}
            with_splits |= {corpus} if "split" in roles else set()
            utterances += _placed(rows, corpus, part if given[1:] else None)
    findings.warnings += _namesakes(utterances)
    utterances = relabel(utterances, settings.map_labels or (), findings)
    unsplit = frozenset(u.corpus for u in utterances) - with_splits
    return Manifest(home(data), " and ".join(map(str, given)), utterances, unsplit, complete)


def _placed(rows: list[Utterance], corpus: str, part: Part | None) -> list[Utterance]:
    if part is None:
        return rows
    table = str(part) if part.frame is None else corpus
    prefix = f"{corpus}/" if corpus else ""
    return [
        replace(u, corpus=corpus, table=table, speaker=u.speaker and prefix + u.speaker)
        for u in rows
    ]


def _namesakes(utterances: Iterable[Utterance]) -> Iterator[str]:
    speakers = defaultdict(set)
    for u in utterances:
        speakers[u.speaker.removeprefix(f"{u.corpus}/") if u.corpus else u.speaker].add(u.speaker)
    if shared := [name for name, people in speakers.items() if len(people) > 1]:
        yield (
            f"Several corpora have a speaker called {listed(shared)}, and each corpus's is taken "
            "as another person. If they are the same, scores will be too good: pass "
            "--corpus-column '' to make all the data one corpus."
        )
