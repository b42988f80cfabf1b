"""The Markdown that MLflow shows on a run and on a model version.

MLflow folds a run's description, and only its first two lines then take clicks. So it begins with
its links. Lists show a version's first words as plain text, so that begins with its scores.
"""

import re
from collections.abc import Sequence
from textwrap import shorten

from mlflow import MlflowClient
from mlflow.entities import Run

from boaw_mlops.base.display import MEASURES
from boaw_mlops.learning.decision import Decision
from boaw_mlops.learning.tasks import EQUAL_PRIORS
from boaw_mlops.model.model import Model
from boaw_mlops.model.tables import column_prefixes
from boaw_mlops.tracking.jobs import report_page, run_page
from boaw_mlops.tracking.runs import KIND
from boaw_mlops.tracking.views import children_table, jobs_table
from boaw_mlops.training.results import Trial
from boaw_mlops.training.summary import JobSummary, Summary, TargetsSummary

LONGEST_TEXT = 5000
"""Of a description or a tag. Every store takes so many characters."""
_MOST_WARNINGS = 4


def literal(text: str) -> str:
    """Make a user's text show as it is, whatever Markdown or HTML it holds.

    >>> literal("<b>*a*")
    '&#60;b&#62;&#42;a&#42;'
    """
    return re.sub(r"[^\w ]|_", lambda match: f"&#{ord(match[0])};", text)


def table(texts: Sequence[Sequence[str]]) -> str:
    header, *rows = texts
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def describe_answers(decision: Decision) -> str:
    if (task := decision.task).kind == "classification":
        return ", ".join(map(literal, task.classes))
    return "a number" + (" from {} to {}".format(*decision.scale) if decision.scale else "")


def describe_trial(trial: Trial, metric: str) -> str:
    """Of a metric with steps, MLflow shows only the last."""
    measure = MEASURES[metric]
    series = {"fold": trial.fold_scores, "member": trial.member_scores}
    lines = [
        f"By {part}: {', '.join(map(measure.show, scores))}."
        for part, scores in series.items()
        if scores
    ]
    return " ".join([f"CV {measure.title}: {measure.show(trial.score)}.", *lines])


def describe_scores(summary: Summary, links: str = "") -> str:
    return _paragraphs(links, _headline(summary), _details(summary))


def _details(summary: Summary) -> str:
    scores, notes = summary.table(literal), " ".join(summary.notes(literal))
    tables = [_spaced(rows) for rows in (scores, summary.robustness_table(literal)) if rows]
    return _paragraphs(notes, _warnings(summary.warnings), *tables)


def describe_rows(headline: str, warnings: Sequence[str]) -> str:
    """Describe a run that scored some rows of a corpus, and left others out."""
    return _paragraphs(headline, *map(literal, warnings))


def job_links(client: MlflowClient, job: Run, summary: Summary) -> str:
    """Link from the run of a job, or of one of its targets."""
    experiment, tags = client.get_experiment(job.info.experiment_id), job.data.tags
    whole = client.get_run(tags["mlflow.parentRunId"]) if tags[KIND] == "target" else job
    links = [("report", report_page(whole.info))]
    if isinstance(summary, TargetsSummary):
        for name, own in summary.targets.items():
            links.append((literal(name), run_page(client.get_run(own.run_id).info)))
    else:
        links.append(("trials", children_table(experiment, job, "trials")))
        if len(summary.streams) > 1:
            links.append(("fusion weights", children_table(experiment, job, "weights")))
        links.append(("members", children_table(experiment, job, "members")))
    links.append(("this experiment's jobs", jobs_table([experiment])))
    return " · ".join(f"[{text}]({target})" for text, target in links)


def describe_version(client: MlflowClient, model: Model, summary: Summary, run: Run) -> str:
    links = f"[run]({run_page(run.info)}) · {job_links(client, run, summary)}"
    studies = [value for key, value in run.data.tags.items() if key.startswith("boaw.study.")]
    streams = [
        f"{literal(name)} ({literal(f.model) if f.kind == 'pretrained' else f.kind})"
        for name, f in model.frontends.items()
    ]
    inputs = [
        "`audio`, an audio file at any sample rate: its bytes, or in a request their base64",
        *(f"{literal(column)}, the features" for column in model.feature_columns.values()),
    ]
    facts = {
        "Takes": "; ".join(inputs),
        "Data digest": run.data.tags["boaw.data_digest"],
        "Streams": ", ".join(streams),
        "Licence notes": " ".join(model.licence_notes) or "none beyond those of the corpus",
        "Optuna studies": ", ".join(map(literal, sorted(studies))) or "in each target's run",
        **({"Posteriors": EQUAL_PRIORS} if model.posterior_facts() else {}),
        # Last, so that very many classes cut only their own list short.
        "Predicts": "; ".join(
            literal(prefix and f"{name}: ") + describe_answers(model.heads[name].decision)
            for name, prefix in column_prefixes(model.heads).items()
        ),
    }
    lines = [f"- **{name}:** {text}" for name, text in facts.items()]
    return _paragraphs(_headline(summary), links, _details(summary), "\n".join(lines))


def _headline(summary: Summary) -> str:
    if isinstance(summary, TargetsSummary):
        scores = "; ".join(f"{literal(n)}: {_scores(own)}" for n, own in summary.targets.items())
    else:
        scores = _scores(summary)
    text = f"{scores}. CV chose the settings, so it is optimistic."
    return f"{text} **Read the warnings below.**" if summary.warnings else text


def _scores(summary: JobSummary) -> str:
    measure = MEASURES[summary.metric]
    cases = {"test": "Test", "nested": "Left out" if summary.corpora else "Nested", "cv": "CV"}
    known = {key: score for key in cases if (score := getattr(summary, key)) is not None}
    scores = [f"{cases[key]} {measure.show(score)}" for key, score in known.items()]
    pearson = (
        f" (Pearson {' · '.join(map(summary.pearson_text, known))})" if summary.pearson else ""
    )
    return f"{' · '.join(scores)} · {measure.title}{pearson}"


def _warnings(warnings: Sequence[str]) -> str:
    """Give the gist of the first few. The report has them all."""
    gists = [shorten(text.partition("\n")[0], 200).rstrip(":") for text in warnings]
    lines = [f"- **Warning:** {literal(gist)}" for gist in gists[:_MOST_WARNINGS]]
    if gists[_MOST_WARNINGS:]:
        lines.append(f"- The report lists all {len(gists)} warnings.")
    return "\n".join(lines)


def _spaced(texts: Sequence[Sequence[str]]) -> str:
    # MLflow leaves no space between columns.
    return table([[f"{cell} &emsp;" for cell in row] for row in texts])


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))[:LONGEST_TEXT]
