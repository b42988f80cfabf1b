"""One model for all of a job's targets: a search for each, on the same features and folds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from boaw_mlops.base.progress import doing
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.model.model import Model
from boaw_mlops.model.screening import Screening
from boaw_mlops.poolers import BoawStream
from boaw_mlops.training.folding import labelled_folds
from boaw_mlops.training.gating import fit_gate
from boaw_mlops.training.reference import with_reference
from boaw_mlops.training.results import TrialLog
from boaw_mlops.training.trainer import Fit, Trainer
from boaw_mlops.training.variants import Features


def fit_targets(
    trainer: Trainer,
    features: Features,
    folds: Sequence[Fold],
    trial_log: Callable[[str, str], TrialLog] | None = None,
) -> dict[str, Fit]:
    """Fit each target to the rows that have its label. The models differ only in their head.

    `trial_log` is as for `Trainer.fit`, but takes the target first.
    """
    settings, fits = trainer.settings, {}
    for target, own in settings.by_target().items():
        name = f"{trainer.name}/{target}" if target else trainer.name
        labels = features.variants.source.for_target(target)
        with doing(target):
            fit = replace(trainer, name=name, settings=_for_head(own)).fit(
                with_source(features, _filled(labels, folds)),
                labelled_folds(labels, folds),
                partial(trial_log, target) if trial_log else None,
            )
        fits[target] = replace(fit, features=with_source(features, labels))
    models = [fit.model for fit in fits.values()]
    # The gate knows all the training audio, whichever labels it has.
    first = next(iter(fits.values()))
    every_row = replace(first.problem, utterance_folds=folds)
    with doing("learning what to decline"):
        gate = fit_gate(settings, features, every_row, trainer.cache, trainer.workers)
    silence = any(model.screening and model.screening.answers_silence for model in models)
    shared = {
        "frontends": {name: stream.frontend for name, stream in settings.streams.items()},
        "widths": {name: file.open().values.shape[1] for name, file in features.files.items()},
        "screening": Screening(gate=gate, answers_silence=silence),
    }
    whole = with_all_heads(models).model_copy(update=shared).slimmed()
    whole = with_reference(whole, features, every_row)
    return {t: replace(fit, model=whole.only(*fit.model.heads)) for t, fit in fits.items()}


def _for_head(settings: Settings) -> Settings:
    """Leave the gate for the end, and keep what the next target's search would count again."""
    streams = {
        name: stream.model_copy(update={"keep_counts": True})
        for name, stream in settings.streams.items()
        if isinstance(stream, BoawStream) and settings.data.target
    }
    changes = {"decline_unfamiliar": False, "streams": settings.streams | streams}
    return settings.model_copy(update=changes)


def with_all_heads(models: Sequence[Model]) -> Model:
    """Join models that differ only in their heads."""
    heads = {name: head for model in models for name, head in model.heads.items()}
    return models[0].model_copy(update={"heads": heads})


def with_source(features: Features, source: Corpus) -> Features:
    """Give the same features, as those of these utterances."""
    return replace(features, variants=replace(features.variants, source=source))


def _filled(corpus: Corpus, folds: Sequence[Fold]) -> Corpus:
    """Give a stand-in to the rows without a label, which are in no fold and so are never used."""
    label = next(filter(None, corpus.take(folds[0].train).labels))
    rows = tuple(u if u.label else replace(u, label=label) for u in corpus.utterances)
    return replace(corpus, utterances=rows)
