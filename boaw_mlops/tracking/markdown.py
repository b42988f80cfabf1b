"""The Markdown that MLflow shows on a run and on a model version."""

import re
from collections.abc import Sequence

from mlflow import MlflowClient
from mlflow.entities import Run

from boaw_mlops.learning.tasks import Task
from boaw_mlops.model.predictor import Model
from boaw_mlops.tracking.links import run_page, runs_table
from boaw_mlops.training.summary import Summary

_LONGEST_DESCRIPTION = 5000


def literal(text: str) -> str:
    """Make a user's text show as it is, whatever Markdown or HTML it holds.

    >>> literal("<b>*a*")
    '&#60;b&#62;&#42;a&#42;'
    """
    return re.sub(r"[^\w ]|_", lambda match: f"&#{ord(match[0])};", text)


def score_table(summary: Summary) -> str:
    conditions = [_table(rows)] if (rows := summary.robustness_table()) else []
    return "\n\n".join([_table(summary.table()), *summary.notes(), *conditions])


def _table(texts: Sequence[Sequence[str]]) -> str:
    # MLflow leaves no space between columns.
    return table([[f"{cell} &emsp;" for cell in row] for row in texts])


def table(texts: Sequence[Sequence[str]]) -> str:
    header, *rows = texts
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def describe_answers(task: Task) -> str:
    if task.kind == "classification":
        return ", ".join(map(literal, task.classes))
    return "a number" + (f" from {task.scale[0]} to {task.scale[1]}" if task.scale else "")


def describe_version(client: MlflowClient, model: Model, summary: Summary, run: Run) -> str:
    links = {
        "run": run_page(run.info),
        "report": run_page(run.info, "/artifacts/report.html"),
        "the studies' trials": runs_table(client, run, "trials"),
        "seed models": runs_table(client, run, "members"),
    }
    studies = [value for key, value in run.data.tags.items() if key.startswith("boaw.study.")]
    facts = {
        "Links": ", ".join(f"[{text}]({target})" for text, target in links.items()),
        "Data digest": run.data.tags["boaw.data_digest"],
        "Streams": ", ".join(f"{name} ({f.kind})" for name, f in model.frontends.items()),
        "Licence notes": " ".join(model.licence_notes) or "none beyond those of the corpus",
        "Optuna studies": ", ".join(map(literal, sorted(studies))),
        # Last, so that very many classes cut only their own list short.
        "Predicts": describe_answers(model.task),
    }
    lines = [f"- **{name}:** {text}" for name, text in facts.items()]
    return "\n".join([score_table(summary), "", *lines])[:_LONGEST_DESCRIPTION]
