"""Speech that is marked in several annotations, each with times of its own."""

from collections.abc import Sequence

from boaw_mlops.corpus.audit.duplicates import same_speech
from boaw_mlops.corpus.findings import Findings, itemise
from boaw_mlops.corpus.utterances import Utterance


def reconciled(rows: Sequence[Utterance], findings: Findings) -> list[Utterance]:
    """As of copies, one stays if their labels agree, and otherwise none.

    Rows of one annotation or of a plain table may overlap at will, as sliding windows do.
    """
    marked = [u for u in rows if u.annotation]
    pairs = [
        sorted((a, b), key=lambda u: (not u.label, -u.seconds, u.digest, u.annotation))
        for a, b in same_speech(marked)
        if a.annotation != b.annotation and (a.who.name, a.split) == (b.who.name, b.split)
    ]
    disputes = [(a, b) for a, b in pairs if b.label and a.label != b.label]
    gone = {id(u) for pair in disputes for u in pair}
    repeats = {id(b): b.place for a, b in pairs if id(a) not in gone and id(b) not in gone}
    kept = [u for u in rows if id(u) not in gone and id(u) not in repeats]
    if disputes:
        lines = (f"{a.place} is {a.label!r}, but {b.place} is {b.label!r}" for a, b in disputes)
        report = findings.warnings.append if any(u.label for u in kept) else findings.problem
        report(
            f"{itemise('Speech on whose label annotations disagree, left out', lines)}\n"
            "To follow one of them, give its file alone, or for Label Studio --where annotator=ID."
        )
    if repeats:
        findings.warnings.append(
            itemise("Speech that is marked twice, used once", repeats.values())
        )
    return kept
