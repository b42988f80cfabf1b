"""From data to a corpus in four steps: read, measure, audit, split."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.audit import labels
from boaw_mlops.corpus.audit.duplicates import reconcile_annotations
from boaw_mlops.corpus.data import Data
from boaw_mlops.corpus.findings import Findings
from boaw_mlops.corpus.measuring import measure_all
from boaw_mlops.corpus.reading import read_data
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.splits.groups import in_groups
from boaw_mlops.corpus.splits.splitting import split
from boaw_mlops.corpus.utterances import Corpus, Manifest, Task, Utterance
from boaw_mlops.corpus.votes import merge_votes

log = logging.getLogger(__name__)


def load_corpus(
    data: Data,
    settings: DataSettings,
    *,
    task: Task,
    seed: int,
    hold_out_test: bool,
    cache: Cache,
    workers: Workers,
) -> Corpus:
    """Load a corpus for training. One error lists every problem.

    In the result, no group is in two splits, and no train or dev row repeats the audio of another
    row. Train and dev rows are labelled, every class is in train, and `make_folds` succeeds.
    `task` is that of a sole target. Of several, a row needs only one label.
    With `hold_out_test`, `seed` chooses the test speakers of each corpus that has no splits.
    """
    findings = Findings(settings.skip_bad)
    needed, tasks = ("label", "speaker", "every target"), settings.tasks or {"": task}
    manifest = read_data(data, settings, findings, cache, needed, task)
    listed = _with_checked_labels(manifest.utterances, settings, tasks, findings)
    measured = measure_all(listed, cache, workers, findings)
    rows = _audit(replace(manifest, utterances=measured), findings)
    independent = settings.independent_speakers
    return split(manifest, rows, findings, tasks, seed, hold_out_test, independent=independent)


def _with_checked_labels(
    rows: Sequence[Utterance], settings: DataSettings, tasks: Mapping[str, Task], findings: Findings
) -> list[Utterance]:
    checked = labels.check_labels(rows, tasks, findings, votes=settings.votes)
    if settings.votes:
        return merge_votes(checked, tasks, findings)
    return labels.join_partly_labelled(checked)


def _audit(manifest: Manifest, findings: Findings) -> list[Utterance]:
    """Check the speakers and that labels are there, and leave out what is skipped."""
    rows = manifest.utterances
    labels.check_spelling(rows, "speaker", findings)
    labels.check_speaker_splits(rows, findings)
    rows = reconcile_annotations(rows, findings)
    if not manifest.complete or not rows:
        findings.conclude(manifest.subject)  # Raises, since all else would follow from that lack.
    rows = findings.unskipped(rows)
    labels.check_filled(rows, findings)
    return labels.with_speakers(rows, manifest, findings)


def load_test_corpus(
    data: Data,
    settings: DataSettings,
    *,
    task: Task,
    cache: Cache,
    workers: Workers,
    select: Callable[[list[Utterance]], list[Utterance]] = list,
    trained_on: str = "",
) -> Corpus:
    """Read and measure the labelled rows of a corpus on which to score a finished model.

    `select` chooses among them before any audio is read. `trained_on` is as for a `Source`.
    """
    findings = Findings(settings.skip_bad)
    manifest = read_data(data, settings, findings, cache, ("label",), task, trained_on)
    tasks = settings.tasks or {"": task}
    listed = _with_checked_labels(manifest.utterances, settings, tasks, findings)
    labelled = [u for u in listed if u.label]
    if unlabelled := len(listed) - len(labelled):
        findings.warnings.append(f"{unlabelled} rows without a label were left out.")
    utterances = findings.unskipped(measure_all(select(labelled), cache, workers, findings))
    if not utterances:
        findings.problem("No usable row has a label, so there is nothing to score.")
    utterances = reconcile_annotations(utterances, findings)
    utterances = in_groups(utterances, independent=settings.independent_speakers)
    return Corpus.of(manifest.source, utterances, findings.conclude(manifest.subject))


def list_audio(data: Data, settings: DataSettings, *, skipped: bool = False) -> list[Utterance]:
    """List an audio file, a folder or any manifest in the user's order, without decoding.

    With `skipped`, files that are skipped for their names keep their place.
    """
    findings = Findings(settings.skip_bad)
    manifest = read_data(data, settings, findings, Cache.default())
    for warning in findings.conclude(manifest.subject):
        log.warning(warning)
    return [u for u in manifest.utterances if skipped or not u.skipped]


def measure(
    utterances: Sequence[Utterance],
    cache: Cache,
    workers: Workers,
    *,
    skip_bad: bool = False,
    fingerprints: bool = False,
    keep_skipped: bool = False,
) -> list[Utterance]:
    """Measure as `measure_all` does, with no audit. One error lists all bad audio.

    With `keep_skipped`, skipped rows keep their place, and have no digest.
    """
    findings = Findings(skip_bad)
    measured = measure_all(utterances, cache, workers, findings, fingerprints=fingerprints)
    for warning in findings.conclude("some of the audio"):
        log.warning(warning)
    return measured if keep_skipped else findings.unskipped(measured)
