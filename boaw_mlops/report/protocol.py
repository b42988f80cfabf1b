"""A paragraph on what was really run, from the job's results rather than from its preset."""

from collections.abc import Iterator, Sequence

from boaw_mlops.corpus.speakers import files_stand_for_speakers
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.report.blocks import counted, show_params
from boaw_mlops.training.results import Results

_POOLERS = {
    "boaw": "Bag-of-Audio-Words histograms",
    "fisher": "Fisher vectors",
    "residual": "residual bags (VLAD)",
    "summary": "utterance summaries",
    "xvector": "x-vectors",
}


def protocol(results: Results) -> str:
    streams = [sentence for name in results.streams for sentence in _stream(results, name)]
    start = [*_data(results), *_audio(results), *_selection(results)]
    return " ".join([*start, *streams, *_learning(results), *_final(results)])


def _amount(utterances: Sequence[Utterance]) -> str:
    names = {u.speaker for u in utterances}
    known = [counted(len(names - {""}), "speaker")] * any(names)
    speakers = " and ".join(known + ["unknown speakers"] * ("" in names))
    minutes = sum(u.seconds for u in utterances) / 60
    return f"{counted(len(utterances), 'utterance')} ({minutes:,.1f} minutes) from {speakers}"


def _by_file(results: Results) -> bool:
    rows = [*results.training.utterances, *results.test.utterances]
    return files_stand_for_speakers((str(u.path), u.speaker) for u in rows)


def _folded_by(results: Results) -> str:
    if results.same_voices:
        parts = {(u.recording, u.group) for u in results.training.utterances}
        return "recording" if len(parts) == len(dict(parts)) else "clip"
    return "file" if _by_file(results) else "speaker"


def _data(results: Results) -> Iterator[str]:
    task, test = results.task, results.test
    goal = f"{len(task.classes)} classes" if isinstance(task, Classification) else "numeric labels"
    train = results.training.only("train").labelled()
    yield f"The training set had {_amount(train.utterances)}, with {goal}."
    if others := [n for n in results.settings.data.tasks if n not in results.model.heads]:
        yield f"The split, the folds and the features were shared with {', '.join(others)}."
    if names := sorted({u.corpus for u in results.training.utterances} - {""}):
        yield f"It came from the corpora {', '.join(names)}."
    if results.decision.per_speaker:
        yield (
            "Each speaker got one decision, from the mean of their utterances' outputs. Speakers "
            "weighed the same in fitting, calibration, selection and scoring."
        )
    if chosen := sum(u.chosen for u in results.training.utterances):
        yield (
            f"A model had chosen {chosen:,} of them for labelling. Those counted in CV, but in no "
            "test or nested score."
        )
    if results.same_voices:
        yield "Without speakers, a person may have been on both sides of a fold."
    elif _by_file(results):
        yield "Each file counted as a speaker, so a person may have been on both sides of a split."
    elif len(set(results.training.groups)) < len({u.voice for u in results.training.utterances}):
        yield "Speakers who shared a name or a recording were kept in one group."
    if dev := results.training.only("dev").labelled().utterances:
        yield f"The dev set had {_amount(dev)}."
    if not test.utterances:
        yield "There was no test set."
        return
    unlabelled = sum(not utterance.label for utterance in test.utterances)
    rest = f"; {unlabelled:,} had no label and were not scored" if unlabelled else ""
    yield f"The test set had {_amount(test.utterances)}{rest}."


def _audio(results: Results) -> Iterator[str]:
    audio, augmentation = results.settings.audio, results.settings.augmentation
    if not results.settings.hears_audio:
        return
    if (lengths := results.model.lengths).cuts_clips:
        yield (
            f"An utterance with over {lengths.longest:.1f} s of sound, a long pause or a step in "
            "loudness was heard in pieces, whose outputs were averaged by length."
        )
    part = "piece" if lengths.cuts_clips else "utterance"
    if audio.trim:
        yield f"The pauses at the ends of each {part} were cut."
    if audio.level:
        yield f"Each {part} was brought to one loudness."
    if copies := augmentation.copies:
        source = (
            "generated or recorded" if augmentation.noise or augmentation.rooms else "generated"
        )
        minutes = results.settings.copy_minutes
        limit = (
            f", up to {minutes:g} minutes in all. If that was a sample, members were penalised for "
            "answering a copy and its original differently"
            if minutes
            else ""
        )
        yield (
            f"Training utterances had {copies} degraded {'copy' if copies == 1 else 'copies'} each "
            f"({source} noise and rooms, phone lines and codecs){limit}. A copy stayed in its "
            "original's fold. Held-out copies took part in every choice, but in no reported score."
        )


def _selection(results: Results) -> Iterator[str]:
    metric = "UAR" if isinstance(results.task, Classification) else "Spearman's correlation"
    if isinstance(results.task, Classification) and results.settings.search.rule == "steady":
        metric = "the class-balanced log-likelihood"
    n_folds = len(results.folds)
    if results.training.only("dev"):
        yield f"Settings were chosen by {metric} on the dev set."
        return
    each_speaker, kind = n_folds == len(set(results.training.speakers)), _folded_by(results)
    scheme = f"leave-one-{kind}-out" if each_speaker else f"{kind}-disjoint"
    yield (
        f"Settings were chosen by {metric} on the joined predictions of {n_folds}-fold "
        f"{scheme} cross-validation (CV)."
    )


def _stream(results: Results, name: str) -> Iterator[str]:
    stream, found = results.settings.streams[name], results.streams[name]
    front = stream.frontend.model_dump(mode="json", exclude_none=True)
    searched = found.trials[0].params
    fixed = {key: values[0] for key, values in stream.space().items() if key not in searched}
    vectors = _POOLERS[getattr(stream, "form", stream.encoder)] + _aside(show_params(fixed))
    source = f"{front.pop('kind')} front end{_aside(show_params(front))}"
    yield f"Stream {name} used {vectors} of the {source}."
    if stream.clip:
        yield f"Its standardised features were clipped at {stream.clip:g}."
    if getattr(stream, "borrowed", None):
        yield f"Its poolers were borrowed from {results.settings.codebook or 'another job'}."
    elif stream.encoder != "summary":
        yield (
            "Each member's pooler was fitted once, without labels, on all training audio, "
            "including the utterances held out for selection."
            if stream.shared
            else "Its poolers were fitted without the utterances held out for selection."
        )
    ranges = ", ".join(_range(key, [t.params[key] for t in found.trials]) for key in searched)
    sampler = "TPE" if results.settings.search.sampler == "tpe" else "A grid search"
    used, members = len(found.trials[0].member_scores), len(found.chosen.cv)
    team = f" with {counted(used, 'member')} each" if members > 1 else ""
    yield f"{sampler} tried {counted(len(found.trials), 'point')} ({ranges}){team}."
    if found.hopeless:
        yield "It lay far behind another stream, so its larger N and other members were left out."
    if len(found.finalists) > 1:
        yield "Each N was then run with its best C and all members, and those results chose N."
    averaged = f", and the outputs of {members} members were averaged" if members > 1 else ""
    yield f"The choice was {show_params(found.chosen.params)}{averaged}."


def _aside(text: str) -> str:
    return text and f" ({text})"


def _range(key: str, tried: Sequence[int | float | str]) -> str:
    values = sorted(set(tried))
    if len(values) == 1:
        return show_params({key: values[0]})
    if key in ("N", "C"):
        return f"{key} from {values[0]:g} to {values[-1]:g}"
    return f"{key} {' or '.join(map(str, values))}"


def _learning(results: Results) -> Iterator[str]:
    task, settings = results.task, results.settings
    scaling = "Features were standardised on the training data"
    if settings.speaker_scaling:
        scaling += (
            ", and then within each speaker who had at least "
            f"{settings.min_speaker_utterances} utterances"
            + (" and whose outputs showed a mix of the labels" if settings.spare_one_mood else "")
        )
    yield f"{scaling}."
    ridges = [name for name, s in settings.streams.items() if "ridge" in s.learners]
    but = f" (or, in {' and '.join(ridges)}, a ridge regression)" if ridges else ""
    if isinstance(task, Classification):
        yield (
            f"Each member was a linear SVM{but} with upsampled classes, whose posteriors were "
            "calibrated on the held-out predictions."
        )
    else:
        yield (
            f"Each member was a linear nu-SVR{but}. Predictions were mapped linearly to the "
            "training labels' mean and deviation, with the slope fitted on the held-out "
            "predictions."
        )
        if scale := results.decision.scale:
            yield f"The model rounds them to whole numbers from {scale[0]} to {scale[1]}."
    if results.fusion_trials:
        weights = ", ".join(f"{name} {each.weight:g}" for name, each in results.streams.items())
        yield (
            f"The streams were fused by a weighted mean ({weights}), the best of "
            f"{len(results.fusion_trials)} on the same held-out predictions."
        )
        if settings.search.rule == "steady":
            yield (
                "Weights were judged by their gain over even weights for the streams within "
                "0.03 of the best score, less half the gain's standard error across speakers."
            )


def _final(results: Results) -> Iterator[str]:
    parts = (
        "the training and dev sets" if results.training.only("dev") else "the whole training set"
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
            f"{results.n_outer_folds} {_folded_by(results)}-disjoint outer folds, and their "
            "predictions were scored together."
        )
    yield f"The seed was {results.settings.seed}."
