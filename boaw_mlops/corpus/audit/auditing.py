"""The audit: all that can be known of measured rows before they are split."""

from boaw_mlops.corpus.audit import labels
from boaw_mlops.corpus.audit.annotators import reconciled
from boaw_mlops.corpus.findings import Findings
from boaw_mlops.corpus.utterances import Manifest, Task, Utterance


def audit(manifest: Manifest, task: Task, findings: Findings) -> list[Utterance]:
    """Check labels and speakers, and leave out what is skipped."""
    rows = labels.check_labels(manifest.utterances, task, findings)
    labels.check_spelling(rows, "speaker", findings)
    labels.check_speaker_splits(rows, findings)
    rows = reconciled(rows, findings)
    if not manifest.complete or not rows:
        findings.conclude(manifest.subject)  # Raises, since all else would follow from that lack.
    rows = findings.unskipped(rows)
    labels.check_filled(rows, findings)
    return labels.with_speakers(rows, manifest, findings)
