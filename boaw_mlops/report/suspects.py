"""The section on what to listen to: confident errors, and training labels in dispute."""

from contextlib import suppress

import numpy as np

from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.learning.tasks import Classification, declined
from boaw_mlops.report.blocks import Row, Section, Table, field, number
from boaw_mlops.report.scoring import ScoredSet, Scoring
from boaw_mlops.training.results import Results

MOST_LISTED = 20


def suspects(results: Results) -> Section:
    scoring = Scoring.of(results)
    tables = []
    if results.least_biased[0] != "cv":
        scored = Scoring.least_biased(results).sets[-1]
        caption = f"{scored.title}: the errors of which the model was surest."
        if not isinstance(results.task, Classification):
            caption = f"{scored.title}: the largest errors."
        tables.append(_table("confident_errors", caption, scored, disputed=False))
    caption = (
        f"Training labels that the {scoring.cv.title} predictions dispute most. Each prediction "
        "is from members that had not learnt from that audio."
    )
    tables.append(_table("disputed_labels", caption, scoring.cv, disputed=True))
    caveats = [
        "Each may be a wrong label, a bad recording, or just a hard case. Correct what is wrong, "
        "but do not drop what is hard: the score would rise and the model would not improve.",
        "This page holds no audio. When you first press a play button, choose the folder of your "
        "recordings. Your browser may call that an upload, but nothing leaves your computer.",
    ]
    if tables := [table for table in tables if table.rows]:
        return Section("What to listen to", "", tables, caveats=caveats)
    return Section("What to listen to", "No answer was wrong.")


def suspect_rows(scored: ScoredSet, *, disputed: bool) -> list[Row]:
    return [row for row, _ in _suspects(scored, disputed=disputed)]


def _suspects(scored: ScoredSet, *, disputed: bool) -> list[tuple[Row, Utterance]]:
    """List wrong answers, by the answer's posterior or, if `disputed`, against the label's."""
    task, targets, outputs = scored.task, scored.targets, scored.of_labelled()
    # A threshold for screening raises many false alarms, which say nothing against a label.
    answers = task.predicted(outputs if disputed else scored.finished_units)
    if isinstance(task, Classification):
        every = np.arange(len(targets))
        p_label, p_answer = outputs[every, targets], outputs[every, answers]
        details = {
            "answer": np.array(task.classes)[answers],
            "p_answer": p_answer,
            "p_label": p_label,
        }
        order = p_label if disputed else -p_answer
    else:
        details = {"answer": answers, "error": answers - targets}
        order = -np.abs(details["error"])
    wrong = np.flatnonzero((answers != targets) & ~declined(outputs))
    found: list[tuple[Row, Utterance]] = []
    for unit in wrong[np.argsort(order[wrong], kind="stable")][:MOST_LISTED]:
        place, first = _place(scored, scored.labelled[unit])
        found.append((place | {key: own[unit].item() for key, own in details.items()}, first))
    return found


def _place(scored: ScoredSet, row: int) -> tuple[dict[str, object], Utterance]:
    """Name a unit by its first utterance in the manifest."""
    own = np.flatnonzero(scored.units.owners == scored.units.owners[row])
    first = min((scored.utterances[each] for each in own.tolist()), key=lambda u: (u.row, u.file))
    where = {name: getattr(first, name) for name in ("file", "start", "end", "channel", "speaker")}
    more = {"row": first.row or None, "utterances": len(own)}
    return {"corpus": first.corpus, **where, **more, "label": scored.utterances[row].label}, first


def _clip(utterance: Utterance) -> Row:
    """The file's size keeps the page from playing a namesake. Its path would tell too much."""
    clip = {
        name: getattr(utterance, name) for name in ("corpus", "file", "start", "end", "channel")
    }
    with suppress(OSError):
        clip["bytes"] = utterance.path.stat().st_size
    return clip


def _table(name: str, caption: str, scored: ScoredSet, *, disputed: bool) -> Table:
    def file(row: Row) -> str:
        others = row["utterances"] - 1
        return f"{row['file']} and {others} more" if others else str(row["file"])

    labels = {"Corpus": field("corpus"), "File": file, "Speaker": field("speaker")}
    labels["Label"] = field("label")
    if isinstance(scored.task, Classification):
        labels["Answer"] = field("answer")
        numbers = {"p(answer)": field("p_answer", ".3f"), "p(label)": field("p_label", ".3f")}
    else:
        numbers = {"Answer": number("answer", ".3g"), "Error": number("error", "+.3g")}
    numbers |= {"Start (s)": field("start", ".2f"), "End (s)": field("end", ".2f")}
    numbers |= {"Channel": field("channel"), "Row": field("row")}
    found = _suspects(scored, disputed=disputed)
    rows, clips = [row for row, _ in found], [_clip(first) for _, first in found]
    return Table(name, caption, rows, labels, numbers, clips=clips)
