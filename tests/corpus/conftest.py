from itertools import product

import pytest

from boaw_mlops.corpus.loading import load_corpus
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError
from tests.corpus.samples import noise, write_audio, write_csv


@pytest.fixture
def rows(tmp_path):
    """6 speakers × 2 labels × 2 clips; s4 and s5 are the test split. Item i is row i + 2."""
    rows = []
    for i, (speaker, label, take) in enumerate(product(range(6), ["anger", "calm"], range(2))):
        file = f"wav/s{speaker}_{label}_{take}.wav"
        write_audio(tmp_path / file, noise(i, 0.2 + 0.03 * take))
        split = "test" if speaker >= 4 else "train"
        rows.append({"file": file, "label": label, "speaker": f"s{speaker}", "split": split})
    return rows


@pytest.fixture
def load(tmp_path, cache, workers):
    """Load a path, or rows as a manifest in the test's folder."""

    def load(source, *, task="classification", seed=0, hold_out_test=True, **settings):
        if isinstance(source, list):
            source = write_csv(tmp_path / "manifest.csv", source)
        return load_corpus(
            source,
            DataSettings(**settings),
            task=task,
            seed=seed,
            hold_out_test=hold_out_test,
            cache=cache,
            workers=workers,
        )

    return load


@pytest.fixture
def refusal(load):
    """Give the message with which `load` refuses."""

    def refusal(source, **options):
        with pytest.raises(InputError) as error:
            load(source, **options)
        return str(error.value)

    return refusal
