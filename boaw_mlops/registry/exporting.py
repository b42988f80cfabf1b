"""A model folder for someone else: pip installs it, and it has a card and no local paths."""

import logging
import re
import sys
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import mlflow
from jinja2 import Environment, StrictUndefined
from mlflow.models.model import MLMODEL_FILE_NAME

from boaw_mlops import __version__
from boaw_mlops.base.display import MEASURES
from boaw_mlops.corpus.audit.overview import without_names
from boaw_mlops.corpus.speakers import Speaker, files_stand_for_speakers, namesakes
from boaw_mlops.errors import BoawError
from boaw_mlops.learning.tasks import EQUAL_PRIORS
from boaw_mlops.model.model import Model
from boaw_mlops.model.storage import read_model, without_paths
from boaw_mlops.model.tables import column_prefixes
from boaw_mlops.registry.own_split import logged_predictions
from boaw_mlops.registry.publishing import read_summary
from boaw_mlops.tracking.connection import connect, looking_up
from boaw_mlops.tracking.flavor import require_empty, requirements, save_model
from boaw_mlops.tracking.loading import DATA, TRAINING_AUDIO, model_folder
from boaw_mlops.tracking.markdown import describe_answers, literal, table
from boaw_mlops.tracking.run_tree import AUDIT, lent_audio
from boaw_mlops.tracking.runs import Run
from boaw_mlops.training.summary import Summary

_CARD = "README.md"
_COMMANDS_NEED = (
    "joblib", "openpyxl", "praatio", "prometheus-client", "python-multipart", "pyyaml",
    "starlette", "tqdm", "typer", "uvicorn", "websockets", "webvtt-py",
)  # fmt: skip
"""Beyond what the model itself needs."""
log = logging.getLogger(__name__)


def export(model: Path | str, folder: Path | str, *, training_audio: bool = False) -> Path:
    """Write a model, from a URI or a folder, into a new or empty folder. Give its card's path.

    `training_audio` adds the record that tells which recordings the model was trained on.
    """
    require_empty(folder := Path(folder).expanduser())
    with model_folder(model) as source:
        _write(source, folder, _card_title(str(model)), training_audio=training_audio)
    return folder / _CARD


def _card_title(model_uri: str) -> str:
    """Give a registered model's name. That of a folder may be private.

    >>> _card_title("models:/emotions@champion"), _card_title("/home/ann/model")
    ('emotions', 'Speech model')
    """
    registered = re.fullmatch(r"models:/([^/@]+)[/@].+", model_uri)
    return registered[1] if registered else "Speech model"


def _write(source: Path, folder: Path, title: str, *, training_audio: bool) -> None:
    """Fill an empty folder from a model folder. It stays empty unless all of it can be written."""
    model = without_paths(read_model(source / DATA))
    run_id = mlflow.models.Model.load(source).run_id
    record = lent_audio(str(source)) if training_audio else None
    card = model_card(model, title, find_training(run_id), has_record=training_audio)
    folder.mkdir(parents=True, exist_ok=True)
    # Inside, since the folder may be the working directory or a mount, which nothing can replace.
    with TemporaryDirectory(prefix="partial-", dir=folder) as scratch:
        staged = Path(scratch, "model")
        save_model(model, staged, mlflow_model=mlflow.models.Model(run_id=run_id))
        (staged / _CARD).write_text(card, encoding="utf-8")
        for name in ("pyproject.toml", "Dockerfile"):
            text = _render(f"{name}.jinja", needs=requirements(model, *_COMMANDS_NEED))
            (staged / name).write_text(text, encoding="utf-8")
        if record:
            (staged / TRAINING_AUDIO).write_text(record.model_dump_json(), encoding="utf-8")
        for part in sorted(staged.iterdir(), key=lambda part: part.name == MLMODEL_FILE_NAME):
            part.rename(folder / part.name)


class Training(NamedTuple):
    """What a run knows, and its model does not."""

    summary: Summary
    corpus: str
    new_speakers: bool
    """Whether the test speakers are known to be other people than the training speakers."""


def find_training(run_id: str | None) -> Training | None:
    """Give None, with a warning, for a model whose run is not at hand."""
    reason = "The model does not name the run that trained it."
    if run_id:
        try:
            with connect("read") as client, looking_up(f"the run {run_id}"):
                return _read_training(Run(client, client.get_run(run_id).info))
        except BoawError as error:
            reason = str(error)
    log.warning("The model card will lack the training data and the scores. %s", reason)
    return None


def _read_training(run: Run) -> Training:
    summary = read_summary(run)
    with TemporaryDirectory() as scratch:
        audit = Path(run.client.download_artifacts(run.id, AUDIT, scratch))
        corpus = without_names(audit.read_text(encoding="utf-8"))
    return Training(summary, corpus, _has_new_speakers(run))


def _has_new_speakers(run: Run) -> bool:
    test, cv = (logged_predictions(run, f"predictions{part}.csv") for part in ("", "_cv"))
    rows = [(row["file"], row["speaker"]) for row in test + cv]
    if not all(speaker for _, speaker in rows) or files_stand_for_speakers(rows):
        return False
    tested = (Speaker.named(row["speaker"], row["file"], row.get("corpus", "")) for row in test)
    return not namesakes(tested, {row["speaker"] for row in cv})


def _declined(model: Model) -> list[str]:
    if model.screening is None:
        return []
    kinds = {
        "silence": not model.screening.answers_silence,
        f"less than {model.lengths.shortest:g} s of sound": model.lengths.shortest,
        "sound that is unlike its training audio": model.screening.gate,
    }
    return [kind for kind, applies in kinds.items() if applies]


def model_card(model: Model, title: str, training: Training | None, *, has_record: bool) -> str:
    """Give Markdown. `has_record` says whether the folder has digests of the training audio."""
    return _render(
        "card.md.jinja",
        title=_legible(literal(title)),
        literal=lambda text: _legible(literal(text)),
        model=model,
        prefixes=column_prefixes(model.heads),
        answers=lambda head: _legible(describe_answers(head.decision)),
        declined=_declined(model),
        equal_priors=EQUAL_PRIORS,
        measures=MEASURES,
        encoders=sorted({f.model for f in model.frontends.values() if f.kind == "pretrained"}),
        training=training,
        has_record=has_record,
        features="".join(_feature_cell(model, stream) for stream in model.feature_tables),
    )


def _render(name: str, **values: object) -> str:
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters["table"] = table
    template = environment.from_string(files(__package__).joinpath(name).read_text("utf-8"))
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return template.render(version=__version__, python=python, **values)


def _legible(markdown: str) -> str:
    """A card is also read as plain text, so escape only what could be markup where it stands.

    >>> print(_legible(literal("'low_arousal-1.5' (-1, 50%) गुस्सा _a_ <b>")))
    'low_arousal-1.5' (-1, 50%) गुस्सा &#95;a&#95; &#60;b&#62;
    """

    def plain(match: re.Match[str]) -> str:
        character = chr(int(match[1]))
        safe = character in "'\",;?%()/=" or (not character.isascii() and character.isprintable())
        return character if safe else match[0]

    within_words = r"(?<=\w)&#(46|95);(?=\w)|&#(45);(?=\w)"
    markdown = re.sub(within_words, lambda match: chr(int(match[1] or match[2])), markdown)
    return re.sub(r"&#(\d+);", plain, markdown)


def _feature_cell(model: Model, stream: str) -> str:
    """Give Python for a request's cell of zeros, to follow that of the audio."""
    zeros = f"[0.0] * {model.widths[stream]}"
    cell = f"[{zeros}]" if model.feature_tables[stream].frames else zeros
    return f", {model.feature_columns[stream]!r}: {cell}"
