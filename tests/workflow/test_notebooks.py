"""The package as one meets it in a notebook: its names, tables, results and errors."""

import pickle
import subprocess
import sys
from inspect import isfunction, signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import boaw_mlops
from boaw_mlops import DataSettings, InputError

FUNCTIONS = [name for name in boaw_mlops.__all__ if isfunction(getattr(boaw_mlops, name))]


@pytest.fixture(scope="module")
def model(finished):
    return boaw_mlops.load_model(finished.model)


@pytest.fixture
def table(manifest, workspace):
    """Some rows, in another order than their index."""
    rows = pd.read_csv(manifest).iloc[[40, 3, 17, 8]]
    return rows.assign(file=[str(manifest.parent / file) for file in rows.file])


def test_answers_keep_the_index_of_a_table_or_column(model, table):
    expected = model.predict(list(table.file)).set_axis(table.index)
    assert expected.p_calm.is_unique
    for answers in [
        model.predict(table.file),
        boaw_mlops.predict(model, table),
        boaw_mlops.predict(model, table.file),
        boaw_mlops.predict(model, table.file.map(soundfile.read)),
    ]:
        pd.testing.assert_frame_equal(answers[expected.columns], expected, atol=1e-5)
    with pytest.raises(InputError, match=r"boaw_mlops\.predict\(model, table\)"):
        model.predict(table)


def test_a_skipped_file_keeps_its_row(model, table):
    Path("bad.wav").write_text("no audio")
    table.loc[3, "file"] = "bad.wav"
    for given in (table, table.file):
        answers = boaw_mlops.predict(model, given, data=DataSettings(skip_bad=True))
        assert answers.file.to_dict() == table.file.to_dict()
        assert answers.query("status == 'skipped' and label == ''").index.tolist() == [3]
        assert answers.filter(like="p_").loc[3].isna().all()


def test_samples_enrol_a_speaker_as_their_files_do(model, table):
    samples = [soundfile.read(file)[0] for file in table.file]
    rate = soundfile.info(table.file[3]).samplerate
    assert boaw_mlops.enrol(model, samples, sample_rate=rate) == model.enrol(table.file)


def test_a_model_and_a_corpus_show_themselves_briefly(model, manifest, workspace):
    corpus = boaw_mlops.check(manifest, boaw_mlops.load_settings("quick"), jobs=np.int64(1))
    assert "72 utterances, 8 speakers" in repr(corpus)
    assert "tired (24)" in repr(corpus)
    assert "'tired'" in repr(model)
    assert max(len(show(each)) for show in (repr, str) for each in (model, corpus)) < 1000


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("wrong", [7.5, None, {"a": 1}, object()], ids=lambda x: type(x).__name__)
def test_a_wrong_first_argument_is_an_input_error(name, wrong, workspace):
    function = getattr(boaw_mlops, name)
    parameters = signature(function).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD]
    with pytest.raises(InputError, match=type(wrong).__name__):
        function(wrong, *["text"] * len(needed[1:]))
    assert not list(workspace.iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: boaw_mlops.run("corpus.csv", "quick"), r"`settings` .*load_settings\(\)"),
        (lambda m: boaw_mlops.evaluate(m, "corpus.csv"), "must be text or a path, not Model"),
        (lambda m: boaw_mlops.compare("a", "b", data=pd.DataFrame()), "must be DataSettings"),
        (lambda m: boaw_mlops.promote("name", force="no"), "`force` must be True or False"),
        (lambda m: boaw_mlops.predict(m, None), "NoneType is no recording"),
        (lambda m: boaw_mlops.predict(m, 7), "int is no recording"),
        (lambda m: boaw_mlops.predict(m, []), "no audio"),
        (lambda m: m.predict(7), "int is no recording"),
        (lambda m: m.enrol([], 7), "`labels` must be a list"),
    ],
)
def test_a_wrong_type_is_named(model, workspace, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_the_package_lists_its_api_before_importing_any_of_it():
    program = "import sys, boaw_mlops; print(*dir(boaw_mlops)); assert 'numpy' not in sys.modules"
    listed = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert (
        listed == dir(boaw_mlops) == sorted([*FUNCTIONS, "BoawError", "DataSettings", "InputError"])
    )
    assert {"compare", "predict", "run"} < set(listed)


def test_a_public_function_can_go_to_another_process():
    assert pickle.loads(pickle.dumps(boaw_mlops.predict)) is boaw_mlops.predict
