import re
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from boaw_mlops.report import searches
from boaw_mlops.report.page import write_report
from boaw_mlops.training.results import SpeakerResult
from tests.report.synthetic import make_results, with_outputs

pytestmark = pytest.mark.filterwarnings("error")


class Report(HTMLParser):
    def __init__(self, results, folder, name="run"):
        super().__init__()
        write_report({"": results}, name, folder)
        self.folder, self.tags, self.text = folder, [], ""
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.figures = {file.stem for file in (folder / "figures").iterdir()}
        self.tables = {file.stem for file in (folder / "tables").glob("*.tex")}
        for file in (folder / "figures").iterdir():
            pixels = np.asarray(Image.open(file).convert("L"))
            edges = np.r_[pixels[[0, -1]].ravel(), pixels[:, [0, -1]].ravel()]
            assert pixels.min() < 100, f"{file.name} is blank"
            assert edges.min() == 255, f"{file.name} is cut off"

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def csv(self, name):
        return pd.read_csv(self.folder / "tables" / f"{name}.csv")

    def tex(self, name):
        return (self.folder / "tables" / f"{name}.tex").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def results():
    return make_results(unlabelled=4, extras=lambda row: {"gender": "fm"[row // 12 % 2]})


@pytest.fixture(scope="module")
def report(results, tmp_path_factory):
    return Report(results, tmp_path_factory.mktemp("report"))


def test_the_page_holds_every_figure_and_refers_to_nothing_outside(report):
    assert report.figures == {
        *("confusion_matrix", "calibration", "speakers"),
        *("search_boaw", "search_functionals", "fusion_weights"),
        *("members_boaw", "ensemble_size_boaw"),
    }
    links, targets, ids = (
        {found[key] for _, found in report.tags if key in found} for key in ("src", "href", "id")
    )
    assert targets <= {f"#{each}" for each in ids}
    inlined = {b64decode(link.removeprefix("data:image/png;base64,")) for link in links}
    assert inlined == {file.read_bytes() for file in (report.folder / "figures").iterdir()}
    assert re.findall(r"Figure (\d+)\.", report.text) == [str(n) for n in range(1, 9)]


def test_page_csv_and_latex_give_the_score_that_scikit_learn_does(report, results):
    true, predicted = results.test.targets, results.test.outputs[:-4].argmax(axis=1)
    expected = balanced_accuracy_score(true, predicted)
    assert report.csv("scores").test.iloc[-1] == pytest.approx(expected)
    assert re.search(rf"fused model &.* & {100 * expected:.1f} \\\\", report.tex("scores"))
    assert re.search(rf"fused model.*\]{100 * expected:.1f}\n", report.text)
    counts = report.csv("confusion_matrix").query("set == 'test'").utterances
    assert counts.tolist() == confusion_matrix(true, predicted).ravel().tolist()


def test_the_page_says_what_not_to_trust(report):
    scores = report.csv("scores")
    assert ((scores.cv_low < scores.cv) & (scores.cv < scores.cv_high)).all()
    assert scores.test_low.isna().all()
    assert "too few for an interval" in report.text
    assert report.text.count("optimistic") == 1
    assert "maximal (test), oracle" in report.tex("paper_boaw")


@pytest.mark.parametrize("table", ["scores", "measures", "classes", "speakers", "columns"])
def test_a_table_taken_out_of_the_page_still_says_that_cv_is_optimistic(report, table):
    assert "CV chose the settings, so it is optimistic" in report.tex(table)


def test_the_paired_comparison_is_of_the_papers_rows(report):
    rows = report.csv("paper_boaw").set_index(["system", "fused"])[["cv", "test"]]
    gains = report.csv("comparisons")[["cv", "test"]].head(2)
    np.testing.assert_allclose(gains, rows.loc["ensemble"] - rows.loc["single"], atol=1e-12)


def test_users_text_stays_text_everywhere(tmp_path):
    labels = ("<script>alert(1)</script>", "=1+1", r"$\nope{$ 50% a_b", "[x] & ~")
    results = make_results(
        labels=labels,
        members=(1,),
        name_speaker="話者<b>{}".format,
        extras=lambda row: {"<iframe>": "@" + "ab"[row % 2], '"><svg>': str(row)},
    )
    report = Report(replace(results, warnings=["<i>x</i>{{ 7 * 7 }}"]), tmp_path, "</title><a>")
    assert [tag for tag, _ in report.tags if tag in ("script", "iframe", "svg")] == ["script"]
    assert ("a", {}) not in report.tags
    for text in (*labels, "話者<b>0", "<iframe>", "<i>x</i>{{ 7 * 7 }}", "</title><a>"):
        assert text in report.text
    assert "'=1+1" in report.csv("classes")["class"].tolist()
    assert set(report.csv("columns").value) == {"'@a", "'@b"}
    assert r"\$\textbackslash{}nope\{\$ 50\% a\_b &" in report.tex("classes")
    assert r"{[}x] \& \textasciitilde{} &" in report.tex("classes")
    # The font cannot draw these speakers, so the figure numbers them and the table is the key.
    assert r"\# & Speaker" in report.tex("speakers")


def test_the_ring_is_on_the_chosen_weights_and_a_fixed_weight_has_no_line(monkeypatch):
    results = make_results(members=(1, 1, 1), sizes=(64,))
    trials = [trial for trial in results.fusion_trials if trial.params["weight.boaw"] == 0]
    trials[0] = chosen = trials[0].model_copy(update={"merit": 2, "score": 0.25})
    rings = []
    monkeypatch.setattr(searches, "_ring", lambda _, x, y, colour: rings.append((x, y)))
    searches.searches(replace(results, fusion_trials=trials))
    assert rings[3:] == [(chosen.params["weight.functionals"], 25)]


def test_every_size_adds_the_papers_figures(tmp_path):
    results = make_results(every_size=True, speakers=(6, 6))
    report = Report(results, tmp_path)
    assert {"subsets_by_size_boaw", "score_by_size_boaw", "cv_against_test_boaw"} <= report.figures
    assert report.csv("correlations_boaw").size_removed.notna().all()
    assert report.csv("comparisons").test_low.notna().all()
    row = report.csv("score_by_size_boaw").query("set == 'test' and not fused").iloc[0]
    scores = [results.test.score(each) for each in results.streams["boaw"].finalists[0].test]
    assert row[["N", "min", "max"]].tolist() == pytest.approx([64, min(scores), max(scores)])


def test_regression_on_a_dev_split_with_networks(tmp_path):
    results = make_results(labels=("-1", "0", "1"), regression=True, dev=True, members=(2,))
    curves = {"train_loss": [2.0, 0.5], "held_back_accuracy": [0.3, 0.75]}
    network = SimpleNamespace(pooler=SimpleNamespace(curves=lambda: curves))
    results.streams["boaw"].chosen.members[:] = [network, network]
    report = Report(results, tmp_path)
    assert "predicted_against_true" in report.figures
    assert "confusion_matrix" not in report.figures
    assert "maximal (Dev)" in report.text
    assert "CV" not in report.text
    assert r"1 & 2 & 0.500 & 75.0 \\" in report.tex("networks_boaw")
    values = results.test.outputs[:, 0]
    expected = [
        stats.spearmanr(results.test.targets, v)[0] for v in (values, values.round().clip(-1, 1))
    ]
    assert report.csv("scores").test.tolist() == pytest.approx(expected)
    assert re.search(r"Spearman (\S+)", report.text)[1] == f"{expected[1]:.3f}"
    first = results.streams["boaw"].chosen.test[0, :, 0]
    pearson = stats.pearsonr(results.test.targets, first)[0]
    assert report.csv("paper_boaw").test_pearson[0] == pytest.approx(pearson)
    assert report.csv("measures").query("set == 'test'").spearman.tolist() == pytest.approx(
        expected[::-1]
    )


def test_regression_without_rounding_or_test_labels(tmp_path):
    labels = tuple(str(value / 7) for value in range(20))
    results = make_results(labels=labels, regression=True, each=1, unlabelled=3, members=(1, 1, 1))
    report = Report(results, tmp_path)
    assert "rounded" not in report.text
    assert "No score here is unbiased" in report.text
    assert "MAE of each speaker" in report.text


def test_nested_score_stands_in_for_a_missing_test_set(tmp_path):
    results = make_results(
        labels=("a", "b"),
        speakers=(6, 0),
        sizes=(64,),
        every_size=True,
        extras=lambda row: {"gender": "fm"[row // 12 % 2]},
    )
    nested = with_outputs(results.cv, results.cv.outputs[:, ::-1])
    report = Report(replace(results, nested=nested, n_outer_folds=3), tmp_path)
    assert report.csv("nested").score.item() == pytest.approx(1 - results.cv.score())
    assert "each of 3 speaker-disjoint outer folds" in report.text
    assert "Test" not in report.text

    true, predicted = nested.targets, nested.outputs.argmax(axis=1)
    counts, speakers = confusion_matrix(true, predicted), report.csv("speakers")
    assert report.csv("confusion_matrix").utterances.tolist() == counts.ravel().tolist()
    assert report.csv("classes").nested_recall.tolist() == pytest.approx(counts.diagonal() / 36)
    assert speakers.uar.mean() == pytest.approx(nested.score())
    assert report.csv("columns").uar.mean() == pytest.approx(nested.score())
    bins = report.csv("calibration")
    assert bins.share @ bins.accuracy == pytest.approx(nested.score())
    assert report.csv("measures").set.tolist() == ["cv", "nested"]
    assert "optimistic" not in report.tex("classes")


def test_the_three_cases_of_speaker_scaling(tmp_path):
    results = make_results(labels=("a", "b"), members=(1,), each=6)
    test = results.test
    wrong, even = with_outputs(test, 1 - test.outputs), with_outputs(test, 0 * test.outputs)
    speakers = SpeakerResult(wrong, even, {"purity": 0.875, "speakers_found": 10.0})
    report = Report(replace(results, speakers=speakers), tmp_path)
    expected = [test.score(), 1 - test.score(), 0.5]
    assert report.csv("speaker_scaling").score.tolist() == pytest.approx(expected)
    assert "purity & 0.875 \\\\\nspeakers found & 10 \\\\" in report.tex("clustering")
    assert "too few utterances to be scaled by: 3." in report.text


def test_many_classes_and_speakers_and_a_stream_without_weight(tmp_path):
    labels = tuple(f"{number} is quite a long name" for number in range(50))
    results = make_results(labels=labels, speakers=(200, 100), each=2, members=(1, 1))
    weighted = zip(results.streams.items(), (1.0, 0.0), strict=True)
    streams = {name: replace(stream, weight=weight) for (name, stream), weight in weighted}
    report = Report(replace(results, streams=streams), tmp_path)
    assert (len(report.csv("classes")), len(report.csv("speakers"))) == (50, 300)
    assert "search_functionals" not in report.figures
    assert len(report.csv("search_functionals")) == 5
    assert not any(name.startswith("paper_") for name in report.tables)
