"""A paragraph for a paper, on the model that the job chose and on how it was scored."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from boaw_mlops import __version__
from boaw_mlops.base.display import count_of
from boaw_mlops.corpus.speakers import files_stand_for_speakers
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.frontends import FrontEnd
from boaw_mlops.learning.intervals import MIN_SPEAKERS, N_RESAMPLES
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.poolers.base import Value
from boaw_mlops.report.blocks import show_params
from boaw_mlops.report.scoring import Scoring
from boaw_mlops.training.results import Results

_POOLERS = {
    "boaw": (
        "Bag-of-Audio-Words histograms (Pancoast and Akbacak, 2012; Gosztolya and Busa-Fekete, "
        "2021) of"
    ),
    "fisher": "Fisher vectors (Perronnin et al., 2010) of",
    "residual": "residual bags, a form of VLAD (Jégou et al., 2010), of",
    "summary": "statistics over time of",
    "xvector": "x-vectors (Snyder et al., 2018) of",
}
_OPENSMILE = {
    "compare": "the ComParE functionals",
    "egemaps": "the eGeMAPS functionals",
    "compare-frames": "the ComParE descriptors",
}


def methods(results: Results) -> str:
    parts = _data, _audio, _streams, _learning, _selection, _final, _evaluation
    return " ".join(sentence for part in parts for sentence in part(results))


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _amount(utterances: Sequence[Utterance]) -> str:
    names = {u.speaker for u in utterances}
    known = [count_of(len(names - {""}), "speaker")] * any(names)
    speakers = " and ".join(known + ["unknown speakers"] * ("" in names))
    minutes = sum(u.seconds for u in utterances) / 60
    return f"{count_of(len(utterances), 'utterance')} ({minutes:,.1f} minutes) from {speakers}"


def _by_file(results: Results) -> bool:
    rows = [*results.training.utterances, *results.test.utterances]
    return files_stand_for_speakers((str(u.path), u.speaker) for u in rows)


def folded_by(results: Results) -> str:
    if results.same_voices:
        parts = {(u.recording, u.group) for u in results.training.utterances}
        return "recording" if len(parts) == len(dict(parts)) else "clip"
    return "file" if _by_file(results) else "speaker"


def _data(results: Results) -> Iterator[str]:
    task, test = results.task, results.test
    goal = f"{len(task.classes)} classes" if isinstance(task, Classification) else "numeric labels"
    train = results.training.only("train").labelled()
    names = sorted({u.corpus for u in results.training.utterances} - {""})
    source = f" of the corpora {_listed(names)}" if names else ""
    yield f"We trained on {_amount(train.utterances)}{source}, with {goal}."
    if dev := results.training.only("dev").labelled().utterances:
        yield f"The development set had {_amount(dev)}."
    if test.utterances:
        unlabelled = sum(not utterance.label for utterance in test.utterances)
        rest = f"; {unlabelled:,} had no label and were not scored" if unlabelled else ""
        yield f"The test set had {_amount(test.utterances)}{rest}."
    if results.agreement:
        rule = "most frequent" if isinstance(task, Classification) else "mean"
        yield f"An utterance's label was the {rule} rating."
    if others := [n for n in results.settings.data.tasks if n not in results.model.heads]:
        yield f"The split, the folds and the features were shared with {_listed(others)}."
    if chosen := sum(u.chosen for u in results.training.utterances):
        yield (
            f"A model had chosen {chosen:,} training utterances for labelling, which therefore "
            "counted in no test or nested score."
        )
    if results.same_voices:
        yield "Speakers were not known, so a person may have been on both sides of a fold."
    elif _by_file(results):
        yield "Each file counted as a speaker, so a person may have been on both sides of a split."
    elif len(set(results.training.groups)) < len({u.voice for u in results.training.utterances}):
        yield "Speakers who shared a name or a recording were kept in one group."


def _audio(results: Results) -> Iterator[str]:
    audio, augmentation = results.settings.audio, results.settings.augmentation
    if not results.settings.hears_audio:
        return
    steps = ["trimmed of pauses at its ends"] * audio.trim + ["loudness-normalised"] * audio.level
    yield f"Audio was {_listed(['read at 16 kHz', *steps])}."
    if (lengths := results.model.lengths).cuts_clips:
        yield (
            f"Utterances with over {lengths.longest:.1f} s of sound, a long pause or a step in "
            "loudness were first cut into pieces, whose outputs were averaged by length."
        )
    if copies := augmentation.copies:
        recorded = " or recorded" if augmentation.noise or augmentation.rooms else ""
        minutes = results.settings.copy_minutes
        whole = copies * sum(u.seconds for u in results.training.utterances) / 60
        limit = f", limited to a sample of {minutes:g} minutes" if 0 < minutes < whole else ""
        yield (
            f"We added {copies} degraded {'copy' if copies == 1 else 'copies'} of each training "
            f"utterance (generated{recorded} noise and reverberation, phone lines and codecs)"
            f"{limit}{limit and ', and penalised answering a copy and its original differently'}. "
            "Copies stayed in their original's fold, and counted in no reported score."
        )


def _streams(results: Results) -> Iterator[str]:
    used = [name for name, stream in results.streams.items() if stream.weight]
    used.sort(key=lambda name: -results.streams[name].weight)
    if len(used) > 1:
        yield f"The model was a weighted mean of the outputs of {len(used)} systems."
    for position, name in enumerate(used):
        subject = "Another" if position else "One" if used[1:] else "The model"
        subject += f" (weight {results.streams[name].weight:.2g})" * (len(used) > 1)
        yield from _stream(results, name, subject)


def _stream(results: Results, name: str, subject: str) -> Iterator[str]:
    stream, found = results.settings.streams[name], results.streams[name]
    params, members = dict(found.chosen.params), len(found.chosen.cv)
    features = _features(stream.frontend, str(params.pop("blocks", "")))
    if stream.frontend.gives_frames or stream.frontend.kind == "pretrained":
        features = f"{_POOLERS[getattr(stream, 'form', stream.encoder)]} {features}"
    svm = "linear SVM" if results.task.kind == "classification" else "linear nu-SVR"
    kinds = [{"svm": svm, "ridge": "ridge regression"}[each] for each in stream.learners[:members]]
    learners = f"was a {kinds[0]}"
    if members > 1:
        learners = f"averaged {members} {_listed([f'{kind}s' for kind in kinds])}"
        learners += " in all," * (len(kinds) > 1)
    learners += " (Schölkopf et al., 2000)" * ("linear nu-SVR" in kinds)
    fixed = {key: own[0] for key, own in stream.space().items() if own[0] and key != "blocks"}
    values = params | {key: value for key, value in fixed.items() if key not in params}
    shown = (_setting(k, v, [t.params.get(k, v) for t in found.trials]) for k, v in values.items())
    clipped = f", clipped at {stream.clip:g} standard deviations" if stream.clip else ""
    yield f"{subject} {learners} on {features}{clipped}, with {_listed(list(shown))}."
    if stream.encoder != "summary":
        yield _pooler(results, name)
    if stream.copies_as_pairs and results.settings.augmentation.copies:
        penalty = ", with a penalty for answering their degraded copies differently"
        penalty *= not results.settings.speaker_scaling
        yield f"This system learnt the labels from the original recordings alone{penalty}."


def _pooler(results: Results, name: str) -> str:
    stream, members = results.settings.streams[name], len(results.streams[name].chosen.cv)
    learnt = {"xvector": "network", "fisher": "mixture"}.get(
        getattr(stream, "form", stream.encoder), "codebook"
    )
    if getattr(stream, "borrowed", None):
        source = f"borrowed from {results.settings.codebook or 'another job'}"
    elif stream.shared:
        source = "learnt without labels from all training audio, including the held-out folds"
    else:
        source = "learnt anew in each fold"
    own = "Each of them had its own randomly seeded" if members > 1 else "It had one"
    return f"{own} {learnt}, {source}."


def _features(frontend: FrontEnd, blocks: str) -> str:
    match frontend.kind:
        case "pretrained":
            layers = frontend.layers if isinstance(frontend.layers, tuple) else ()
            part = "the blocks"
            if blocks or layers:
                part = f"blocks {blocks.replace('-', ' to ') or _listed(list(map(str, layers)))}"
            elif frontend.layer is not None:
                part = f"layer {frontend.layer}"
            name = PurePath(frontend.model).name
            cited = " (Radford et al., 2023)" * ("whisper" in name.lower())
            return f"{part} of the frozen {name} encoder{cited}"
        case "mfcc":
            deltas = " and their deltas" if frontend.deltas else ""
            return f"{frontend.coefficients} MFCCs with log energy{deltas}"
        case "opensmile":
            return f"{_OPENSMILE[frontend.features]} of openSMILE (Eyben et al., 2010)"
        case "functionals":
            return "1,836 functionals of cepstral, spectral and prosodic descriptors"
        case "table":
            return f"the features in {frontend.path.name}"
    return f"the {frontend.kind} features"


def _setting(key: str, chosen: Value, tried: Sequence[Value]) -> str:
    text, values = show_params({key.replace("_", " "): chosen}), sorted(set(tried))
    if len(values) == 1:
        return text
    if key in ("N", "C"):
        return f"{text} (searched from {values[0]:g} to {values[-1]:g})"
    return f"{text} (of {_listed(list(map(str, values)))})"


def _learning(results: Results) -> Iterator[str]:
    settings = results.settings
    scaling = "Features were standardised on the training data"
    if settings.speaker_scaling:
        scaling += (
            ", and then within each speaker who had at least "
            f"{settings.min_speaker_utterances} utterances"
            + (" and whose outputs showed a mix of the labels" if settings.spare_one_mood else "")
        )
    yield f"{scaling}."
    if isinstance(results.task, Classification):
        yield "Classes were weighted equally, and posteriors calibrated on held-out predictions."
    else:
        scale = results.decision.scale
        rounded = f", and rounded to whole numbers from {scale[0]} to {scale[1]}" if scale else ""
        yield f"Predictions were mapped linearly to the labels' mean and deviation{rounded}."
    if results.decision.per_speaker:
        yield (
            "Each speaker got one decision, from the mean of their utterances' outputs, and all "
            "speakers weighed the same."
        )


def _selection(results: Results) -> Iterator[str]:
    search, metric = results.settings.search, "Spearman's correlation"
    if isinstance(results.task, Classification):
        metric = "the class-balanced log-likelihood" if search.rule == "steady" else "UAR"
    n_folds, kind = len(results.folds), folded_by(results)
    each_speaker = n_folds == len(set(results.training.speakers))
    scheme = f"leave-one-{kind}-out" if each_speaker else f"{kind}-disjoint"
    where = f"in {n_folds}-fold {scheme} cross-validation"
    if results.training.only("dev"):
        where = "on the development set"
    sampler = "a TPE search" if search.sampler == "tpe" else "a grid search"
    weights = f", as were the weights of {len(results.streams)} candidate systems"
    yield (
        f"Hyperparameters were chosen by {sampler} that maximised {metric} {where}"
        f"{weights * bool(results.fusion_trials)}."
    )


def _final(results: Results) -> Iterator[str]:
    parts = (
        "the training and development sets"
        if results.training.only("dev")
        else "the whole training set"
    )
    yield f"The final model was fitted on {parts}."
    if detector := results.decision.detector:
        yield f"Its threshold for {detector.positive} was chosen on the held-out predictions."
    if results.nested and results.settings.leave_corpus_out:
        corpora = len(results.nested.by_corpus())
        yield (
            f"The whole search and fit were repeated without each of {corpora} "
            "corpora, whose labelled utterances were then all scored."
        )
        if results.n_outer_folds > corpora:
            yield (
                "A corpus that shared many speakers with the others was scored in parts, each by "
                "a model that had not learnt from that part's speakers."
            )
    elif results.nested:
        yield (
            "For the nested score, the whole search was repeated without each of "
            f"{results.n_outer_folds} {folded_by(results)}-disjoint outer folds, and their "
            "predictions were scored together."
        )


def _evaluation(results: Results) -> Iterator[str]:
    scored, seed = Scoring.least_biased(results).sets[-1], results.settings.seed
    measure = "Spearman's and Pearson's correlations"
    if isinstance(results.task, Classification):
        measure = "the unweighted average recall (UAR)"
    where = {
        "test": "on the test set",
        "nested": "of these predictions",
        "cv": "of the predictions that chose the hyperparameters, for lack of a test set",
    }
    intervals = all(scored.speakers) and len(set(scored.speakers)) >= MIN_SPEAKERS
    resampled = f", with 95% intervals from {N_RESAMPLES:,} bootstrap resamples of the speakers"
    yield f"We report {measure} {where[scored.key]}{resampled * intervals}."
    yield f"We used boaw-mlops {__version__} with the seed {seed}."
