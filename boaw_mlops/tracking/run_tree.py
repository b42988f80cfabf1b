"""What goes into the run tree: the parent, one run per trial and one per member."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from mlflow.entities import Dataset, DatasetInput, InputTag
from mlflow.models import Model as Description
from mlflow.models.model import MLMODEL_FILE_NAME

from boaw_mlops.base.display import MEASURES, safe_prefixes
from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import digest
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.audit.overview import describe
from boaw_mlops.corpus.audit.training_audio import TrainingAudio
from boaw_mlops.corpus.data import Data, parts
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.learning.tasks import Classification, Regression
from boaw_mlops.model.ensemble import Fusion
from boaw_mlops.model.model import Model
from boaw_mlops.model.screening import Screening
from boaw_mlops.poolers import Boaw, ResidualBag, Summary, SummaryStream, XVector, openxbow
from boaw_mlops.tracking.connection import download
from boaw_mlops.tracking.flavor import save_model
from boaw_mlops.tracking.jobs import choice_tags
from boaw_mlops.tracking.loading import TRAINING_AUDIO
from boaw_mlops.tracking.markdown import LONGEST_TEXT, describe_scores, describe_trial, job_links
from boaw_mlops.tracking.runs import CHOSEN, KIND, NOTE, Run
from boaw_mlops.tracking.views import save_views
from boaw_mlops.training.members import Params, member_seed
from boaw_mlops.training.results import EnsembleResult, Results, Trial
from boaw_mlops.training.summary import JobSummary, TargetsSummary, describe_params

_DATA_PATHS = "boaw.data_paths"
AUDIT = "audit.txt"
TRAINING_SPEAKERS = "training_speakers.json"


def log_inputs(run: Run, settings: Settings, corpus: Corpus) -> None:
    run.log(params=settings.flattened(), tags={"boaw.data_digest": corpus.digest})
    log_dataset(run, corpus, "training")
    with run.artifacts() as folder:
        (folder / "settings.json").write_text(settings.model_dump_json(indent=1), encoding="utf-8")
        audit = "\n".join([describe(corpus), "", *corpus.warnings, ""])
        (folder / AUDIT).write_text(audit, encoding="utf-8")
        write_training_audio(corpus, folder, lender=settings.codebook)
        speakers = sorted(set(corpus.only("train", "dev").speakers) - {""})
        (folder / TRAINING_SPEAKERS).write_text(json.dumps(speakers), encoding="utf-8")


@contextmanager
def target_runs(parent: Run, settings: Settings) -> Iterator[dict[str, Run]]:
    """Give the run for each target's trials, members and scores. A sole target's is the job's."""
    runs = {}
    with ExitStack() as stack:
        for target, own in settings.by_target().items():
            runs[target] = parent
            if target:
                runs[target] = parent.child(digest(target), f"target: {target}", "target")
                stack.enter_context(runs[target].active())
                runs[target].log(params=own.flattened())
            save_views(parent.client, runs[target].id)
        yield runs


def data_tags(data: Data) -> dict[str, str]:
    """Say where the data can be read again, unless the dataset's one path does. Null: nowhere."""
    paths = [str(part.path.absolute()) if part.frame is None else None for part in parts(data)]
    text = json.dumps(paths) if paths[1:] or None in paths else ""
    pieces = (text[start : start + LONGEST_TEXT] for start in range(0, len(text), LONGEST_TEXT))
    return dict(zip(_data_tag_names(), pieces, strict=False))


def read_data_tags(tags: Mapping[str, str]) -> list[str | None] | None:
    """Reverse `data_tags`. An earlier attempt at the job may have left more pieces."""
    text = "".join(tags[name] for name in takewhile(tags.__contains__, _data_tag_names()))
    return json.JSONDecoder().raw_decode(text)[0] if text else None


def _data_tag_names() -> Iterator[str]:
    """MLflow cuts a long tag short, so the list goes on in numbered ones."""
    yield _DATA_PATHS
    yield from (f"{_DATA_PATHS}.{number}" for number in count(2))


def write_training_audio(corpus: Corpus, folder: Path, *, lender: str | None = None) -> None:
    """A borrower has heard all that its lender has, so the record passes down any chain."""
    heard = TrainingAudio.of(corpus.only("train", "dev")) | lent_audio(lender)
    (folder / TRAINING_AUDIO).write_text(heard.model_dump_json(), encoding="utf-8")


def lent_audio(uri: str | None) -> TrainingAudio:
    """Give the record of a model or of codebooks. An export leaves it with the model's run."""
    if uri is None:
        return TrainingAudio()
    with TemporaryDirectory() as scratch:
        record = download(uri, Path(scratch)) / TRAINING_AUDIO
        if not record.exists():
            record = _record_of_run(record.parent, Path(scratch))
        return TrainingAudio.model_validate_json(record.read_bytes())


def _record_of_run(folder: Path, scratch: Path) -> Path:
    if (folder / MLMODEL_FILE_NAME).exists() and (run_id := Description.load(folder).run_id):
        with suppress(InputError):
            return download(f"runs:/{run_id}/{TRAINING_AUDIO}", scratch)
    raise InputError(
        "The audio that this model or codebook was learnt from is not known: its folder "
        f"has no {TRAINING_AUDIO}, and its run is not at hand. Use the URI that training printed, "
        "or a folder from `boaw export --training-audio`. To borrow it for audio that it has "
        f"surely not heard, write {{}} into a file {TRAINING_AUDIO} in its folder."
    )


def log_dataset(run: Run, corpus: Corpus, context: str) -> None:
    dataset = Dataset(
        name="/".join(corpus.source.absolute().parts[-2:]),
        digest=corpus.digest,
        source_type="local",
        source=json.dumps({"uri": str(corpus.source.absolute())}),
        profile=json.dumps({"num_rows": len(corpus)}),
    )
    run.client.log_inputs(
        run.id, [DatasetInput(dataset, [InputTag("mlflow.data.context", context)])]
    )


def log_trial(
    parent: Run,
    settings: Settings,
    scaling: str,
    study: str,
    subject: str,
    trial: Trial,
) -> str:
    metric = (Regression if settings.task == "regression" else Classification).metric
    title = "trial" if scaling == "global" else f"trial, {scaling} scaling"
    name = f"{title}: {subject} {describe_params(trial.params)}"
    tags = {"boaw.study": study, "boaw.stream": subject, "boaw.scaling": scaling, CHOSEN: "false"}
    tags[NOTE] = describe_trial(trial, metric)
    run = parent.child(_trial_key(study, trial.params), name, "trial", tags)
    if not run.was_finished:
        members = "member" if isinstance(settings.streams.get(subject), SummaryStream) else "seed"
        with run.active():
            metrics = {
                f"cv_{metric}": trial.score,
                "merit": trial.merit,
                f"{members}_cv_{metric}": trial.member_scores,
                f"fold_cv_{metric}": trial.fold_scores,
            }
            run.log(trial.params, metrics)  # type: ignore[arg-type]
    return run.id


def _trial_key(study: str, point: Params) -> str:
    return digest(study, sorted(point.items()))


def _mark_chosen_trials(parent: Run, results: Results) -> None:
    for title, study in results.studies.items():
        scaling, _, subject = title.partition(".")
        streams = results.globally_scaled if scaling == "global" else results.streams
        weights = {f"weight.{name}": stream.weight for name, stream in streams.items()}
        point = streams[subject].chosen.params if subject in streams else weights
        parent.tag_child(_trial_key(study, point), {CHOSEN: "true"})


def log_members(parent: Run, results: Results) -> None:
    """Log each member as a run from which it loads by itself."""
    for stream, result in results.streams.items():
        for ensemble in result.finalists:
            for index, member in interruptible(enumerate(ensemble.members)):
                number = ensemble.numbers[index]
                name = f"member {number}: {stream} {describe_params(dict(ensemble.params))}"
                tags = {"boaw.stream": stream, CHOSEN: str(ensemble is result.chosen).lower()}
                run = parent.child(digest(name), name, "member", tags)
                if run.was_finished:
                    continue
                facts: dict[str, object] = {"seed": member_seed(results.settings.seed, number)}
                if isinstance(member.pooler, Summary):  # Nothing in it is random.
                    facts = {"layer": member.pooler.row or 0}
                facts["learner"] = results.settings.streams[stream].learner(number)
                metrics = {
                    **_prefixed("cv_", results.cv.measures(ensemble.cv[index])),
                    **_prefixed("test_", results.test.measures(ensemble.test[index])),
                }
                with run.active(), run.artifacts() as folder:
                    params = {**ensemble.params, "member": number, **facts}
                    run.log(params, {**metrics, **member.pooler.curves()})
                    model = _member_model(results, stream, ensemble, index)
                    save_model(model, folder / "model", standalone=False)
                    if isinstance(member.pooler, XVector):  # It can be borrowed by itself.
                        lender = results.settings.codebook
                        write_training_audio(results.training, folder / "model", lender=lender)
                    if isinstance(pooler := member.pooler, ResidualBag):
                        pooler = Boaw(scaler=pooler.scaler, codebooks=(pooler.words,), a=1)
                    if isinstance(pooler, Boaw):
                        text = openxbow.export(pooler)
                        (folder / "codebook.txt").write_text(text, encoding="utf-8")


def _member_model(results: Results, stream: str, ensemble: EnsembleResult, index: int) -> Model:
    model = results.model
    if scaling := model.head.speaker_scaling:
        scaling = scaling.model_copy(
            update={"fusion": Fusion.of_one(stream, ensemble.members[index])}
        )
        number = ensemble.numbers[index]
        ensemble = results.globally_scaled[stream].chosen  # It may have chosen other blocks.
        index = int(np.abs(np.subtract(ensemble.numbers, number)).argmin())
    alone = model.with_head(
        # The threshold was chosen for the fused posteriors.
        decision=results.decision.model_copy(update={"detector": None}),
        fusion=Fusion.of_one(stream, ensemble.members[index]),
        speaker_scaling=scaling,
        shifts=results.cv.speaker_shifts(ensemble.cv[index]),
    )
    shared = {
        "frontends": {stream: results.settings.streams[stream].frontend},
        "reference": None,
        "widths": {stream: results.streams[stream].width},
        "screening": (model.screening or Screening()).model_copy(update={"gate": None}),
    }
    return alone.model_copy(update=shared).slimmed()


def log_scores(run: Run, results: Results, summary: JobSummary) -> None:
    metric = summary.metric
    metrics = {
        **_prefixed("cv_", results.cv.measures()),
        **_prefixed("test_", results.test.measures(results.test.finished)),
        **_prefixed("clustering_", summary.clustering or {}),
    }
    for case in ("test_unrounded", "test_clustered", "test_single", "nested"):
        if (score := getattr(summary, case)) is not None:
            metrics[f"{case}_{metric}"] = score
    for condition, score in (summary.robustness or {}).items():
        metrics[f"robustness.{condition}_{metric}"] = score
    for name, score in (summary.corpora or {}).items():
        metrics[re.sub(r"[^\w.-]", "_", f"left_out.{name}_{metric}")] = score
    metrics |= _prefixed(f"{results.least_biased[0]}_", summary.detection or {})
    if summary.declined is not None:
        metrics["declined"] = summary.declined
    for name, score in (summary.pearson or {}).items():
        metrics[re.sub(r"[^\w.-]", "_", f"{name}_pearson")] = score
    if summary.agreement:
        figures = summary.agreement.model_dump(exclude={"lead"}, exclude_none=True)
        metrics |= _prefixed("agreement_", figures)
    params: dict[str, object] = {}
    for name, stream in summary.streams.items():
        params |= {f"chosen.{name}.{key}": value for key, value in stream.params.items()}
        params[f"chosen.{name}.weight"] = stream.weight
        metrics[f"{name}.cv_{metric}"] = stream.cv
        if stream.test is not None:
            metrics[f"{name}.test_{metric}"] = stream.test
            metrics[f"{name}.mean_member_test_{metric}"] = float(np.mean(stream.member_test))
    studies = {f"boaw.study.{subject}": name for subject, name in results.studies.items()}
    logged = run.client.get_run(run.id)
    links = "" if logged.data.tags[KIND] == "outer fold" else job_links(run.client, logged, summary)
    tags = {NOTE: describe_scores(summary, links), **choice_tags(params), **studies}
    run.log(params, metrics, tags)
    _mark_chosen_trials(run, results)


def log_targets(parent: Run, summary: TargetsSummary) -> None:
    """Repeat the main scores of the targets' runs in the job's, as ``age.test_pearson``."""
    client = parent.client
    runs = {name: client.get_run(own.run_id) for name, own in summary.targets.items()}
    metrics = {
        f"{prefix}{key}": value
        for name, prefix in safe_prefixes(runs).items()
        for key, value in runs[name].data.metrics.items()
        if key.startswith(("cv_", "test_", "nested_"))
    }
    links = job_links(client, client.get_run(parent.id), summary)
    tags = {NOTE: describe_scores(summary, links), **_target_tags(summary)}
    parent.log(metrics=metrics, tags=tags)


def _target_tags(summary: TargetsSummary) -> dict[str, str]:
    """Fill the row of such a job in the table of jobs, whose metrics are those of one target."""
    cells = {"scores": list[str](), "weights": list[str]()}
    for name, own in summary.targets.items():
        case, score = own.least_biased
        cells["scores"].append(f"{name}: {case} {MEASURES[own.metric].show(score)}")
        cells["weights"].append(f"{name}: {own.describe_weights()}")
    return {column: "; ".join(texts)[:LONGEST_TEXT] for column, texts in cells.items()}


def _prefixed(prefix: str, measures: Mapping[str, float]) -> dict[str, float]:
    return {prefix + name: value for name, value in measures.items()}
