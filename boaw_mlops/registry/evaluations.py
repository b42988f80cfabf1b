"""The runs that record a model version's score on a corpus."""

from collections.abc import Sequence

import pandas as pd
from mlflow.entities import LoggedModelInput, Metric

from boaw_mlops.base.display import MEASURES
from boaw_mlops.base.records import digest
from boaw_mlops.base.spreadsheet import write_csv
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.learning.scorecard import Scorecard
from boaw_mlops.registry.tags import evaluation_tag, tag
from boaw_mlops.registry.versions import Version, dataset_of
from boaw_mlops.tracking.journal import log_dataset, write_answers
from boaw_mlops.tracking.markdown import describe_rows
from boaw_mlops.tracking.runs import NOTE, Run
from boaw_mlops.training.results import Predictions


def log_evaluation(version: Version, rows: Corpus, answers: Predictions, card: Scorecard) -> str:
    """Log a score against a version, and give the run's ID. The same score gives the same run."""
    client, files = version.client, [utterance.file for utterance in rows.utterances]
    key = digest(version.uri, version.model_id, rows.source, rows.digest, files, card)
    run = version.run(key, f"evaluation: {version.name} v{version.number}", "evaluation")
    if run.was_finished and run.holds("predictions.csv"):
        return run.id
    measure, unit = MEASURES[card.metric], ", by speaker" * answers.task.per_speaker
    with run.active():
        log_rows(run, rows, [version], f"{measure.title}: {measure.show(card.score)}{unit}.")
        run.log({"model": version.uri, "utterances": len(rows)})
        dataset = dataset_of(client.get_run(run.id))
        links = (version.model_id, dataset.name, dataset.digest)
        stamp = run.info.start_time
        metrics = [Metric(f"eval_{k}", v, stamp, 0, *links) for k, v in card.metrics().items()]
        client.log_batch(run.id, metrics)
        with run.artifacts() as folder:
            write_answers(answers, folder)
            if card.speakers:
                write_csv(pd.DataFrame(card.speaker_columns()), folder / "speaker_scores.csv")
        score = f"{card.metric} {card.score:.4f} on {len(rows)} rows of {dataset.name}{unit}"
        name = evaluation_tag(dataset.digest, per_speaker=answers.task.per_speaker)
        name, text = tag(name, f"{score} (run {run.id}).", *rows.warnings)
        client.set_model_version_tag(version.name, version.number, name, text)
    return run.id


def log_rows(run: Run, rows: Corpus, versions: Sequence[Version], result: str = "") -> None:
    """Log which rows and models a run scored, and what was left out."""
    headline = f"{result} {len(rows)} rows were scored.".lstrip()
    run.log(tags={NOTE: describe_rows(headline, rows.warnings)})
    log_dataset(run, rows, "evaluation")
    run.client.log_inputs(run.id, models=[LoggedModelInput(v.model_id) for v in versions])
    with run.artifacts() as folder:
        (folder / "rows.txt").write_text("\n".join([*rows.warnings, ""]), encoding="utf-8")
