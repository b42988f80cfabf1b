from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import digest, dump, parse
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import Pretrained
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers.base import Fitting
from boaw_mlops.poolers.xvector import XVector, XVectorStream

torch = pytest.importorskip("torch")
tdnn = pytest.importorskip("boaw_mlops.poolers.tdnn")

SMALL = XVectorStream(width=16, epochs=2)
N_DIMS = 6


def speech(*lengths, n_dims=N_DIMS):
    random = np.random.default_rng(0)
    return [random.normal(size=(length, n_dims)).astype(np.float32) for length in lengths]


def four_speakers(cache):
    """48 utterances, some shorter than a crop. The last eight are held out."""
    utterances = speech(*range(5, 245, 5))
    for row, utterance in enumerate(utterances):
        utterance[:, row % 4] += 3
    return Fitting(
        frames=Frames.of(utterances),
        frames_key="four speakers",
        rows=np.arange(40),
        speakers=list("abcd" * 12),
        member=0,
        seed=0,
        options={},
        sizes=[0],
        cache=cache,
    )


def fit(stream, fitting, **changes):
    (encoded,) = stream.fit(replace(fitting, **changes))
    return encoded


@pytest.fixture
def fitting(cache):
    return four_speakers(cache)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    fitting = four_speakers(Cache(tmp_path_factory.mktemp("cache")))
    return fit(XVectorStream(width=16, epochs=20, learning_rate=0.01), fitting).pooler


def cut(network, layer):
    return network.model_copy(update={"layers": network.layers[:layer]})


def convolved(network, utterance):
    """The embedding by textbook dilated convolutions, in one piece and in double precision."""
    delays = list(zip(network.layers, [5, 3, 3, 1, 1], [1, 2, 3, 1, 1], strict=False))
    context = sum(taps // 2 * gap for _, taps, gap in delays)
    scaled = (utterance - network.mean) / network.deviation
    hidden = np.pad(scaled, ((context, context), (0, 0)), "edge").T.astype(np.float64)
    for layer, taps, gap in delays:
        kernel = torch.tensor(layer.weight.reshape(taps, len(hidden), -1).T).double()
        hidden = torch.conv1d(torch.tensor(hidden), kernel, dilation=gap).numpy().T + layer.bias
        hidden = ((hidden.clip(min=0) - layer.mean) / np.sqrt(layer.variance + 1e-5)).T
    pooled = np.concatenate([hidden.mean(1), np.sqrt(hidden.var(1).clip(min=1e-5))])
    for layer in network.layers[5:]:
        pooled = pooled @ layer.weight + layer.bias
    return pooled


@pytest.mark.parametrize("length", [1, 3, 100, tdnn.BLOCK, 2 * tdnn.BLOCK + 1])
@pytest.mark.parametrize("layer", range(1, 7))
def test_embedding_equals_dilated_convolutions(network, layer, length):
    network, (utterance,) = cut(network, layer), speech(length)
    (vector,) = network.pool(Frames.of([utterance]))
    assert vector.dtype == np.float32
    np.testing.assert_allclose(vector, convolved(network, utterance), atol=1e-4, rtol=1e-4)


def test_training_sees_every_third_frame_of_the_same_network():
    windows = np.stack(speech(60, 60))
    network = tdnn._untrained(windows, 8, 2, np.random.default_rng(0))
    every, third = (network.frame_level(windows, step=step, training=False) for step in (1, 3))
    torch.testing.assert_close(third, every[:, ::3])


def test_default_layers_are_those_of_the_paper(fitting):
    network = fit(XVectorStream(epochs=1), fitting, rows=np.arange(4)).pooler
    assert [layer.weight.shape for layer in network.layers] == [
        (5 * N_DIMS, 512),
        (1536, 512),
        (1536, 512),
        (512, 512),
        (512, 1500),
        (3000, 512),
    ]
    assert list(network.curves()) == ["train_loss"]
    assert XVectorStream().frontend.extract(np.zeros(800, np.float32)).shape[1] == 24


def test_network_learns_its_speakers(network):
    loss, accuracy = network.curves()["train_loss"], network.curves()["held_back_accuracy"]
    assert len(loss) == len(accuracy) == 20
    assert loss[-1] < loss[0] / 4
    assert accuracy[-1] == 1


@given(st.lists(st.integers(1, 150), min_size=2, max_size=5))
def test_embedding_ignores_the_rest_of_the_batch(network, lengths):
    utterances = speech(*lengths)
    alone = [network.pool(Frames.of([utterance]))[0] for utterance in utterances]
    np.testing.assert_array_equal(network.pool(Frames.of(utterances)), alone)


def test_saved_network_gives_the_evaluated_vectors(fitting):
    encoded = fit(SMALL, fitting)
    served = parse(XVector, *dump(encoded.pooler))
    assert encoded.vectors.shape == (48, 16)
    np.testing.assert_array_equal(served.pool(fitting.frames), encoded.vectors)


def test_weights_ignore_held_out_and_held_back_utterances(fitting):
    before = fit(SMALL, fitting).pooler
    for row in [*range(8, 12), *range(40, 48)]:
        fitting.frames[row][:] += 100
    speakers = [*fitting.speakers[:40], *"stuvwxyz"]
    after = fit(SMALL, fitting, frames_key="altered", speakers=speakers).pooler
    assert digest(after.mean, after.layers) == digest(before.mean, before.layers)


def test_seed_alone_decides_the_network(fitting, workers, tmp_path):
    state = torch.get_rng_state()
    together = workers.map(lambda seed: fit(SMALL, fitting, seed=seed).vectors, [0, 1], "")
    alone = fit(SMALL, fitting, cache=Cache(tmp_path / "other")).vectors
    np.testing.assert_array_equal(together[0], alone)
    assert not np.allclose(*together)
    assert torch.equal(torch.get_rng_state(), state)


def test_training_leaves_denormals_to_the_next_task(fitting):
    fit(SMALL, fitting)
    assert np.float32(1e-38) / np.float32(100) > 0


def test_trials_reuse_the_network_and_its_vectors(fitting, monkeypatch):
    first = fit(SMALL, fitting)
    monkeypatch.delattr(tdnn, "train")
    monkeypatch.delattr(tdnn, "embed")
    trial = XVectorStream(width=16, epochs=2, C=0.1, members=3, search_members=2)
    np.testing.assert_array_equal(fit(trial, fitting).vectors, first.vectors)


def test_another_layer_is_read_from_the_same_network(fitting, monkeypatch):
    whole = fit(SMALL, fitting).pooler
    monkeypatch.delattr(tdnn, "train")
    encoded = fit(XVectorStream(width=16, epochs=2, layer=2), fitting)
    assert encoded.vectors.shape == (48, 2 * 16)
    np.testing.assert_array_equal(encoded.vectors, cut(whole, 2).pool(fitting.frames))


def test_without_epochs_the_speakers_do_not_matter(fitting):
    untrained = XVectorStream(width=16, epochs=0)
    first, second = (fit(untrained, fitting, speakers=list(x * 12)) for x in ("abcd", "dcba"))
    np.testing.assert_array_equal(first.vectors, second.vectors)
    assert first.vectors.std(axis=0).all()
    assert not first.pooler.curves()


def test_whatever_training_depends_on_is_in_the_key(fitting, cache):
    fit(SMALL, fitting)
    for setting in [{"width": 8}, {"epochs": 1}, {"learning_rate": 0.1}]:
        fit(SMALL.model_copy(update=setting), fitting)
    fit(SMALL, fitting, seed=1)
    fit(SMALL, fitting, frames_key="other")
    fit(SMALL, fitting, rows=np.arange(4, 44))
    fit(SMALL, fitting, speakers=list("ab" * 24))
    assert cache.usage()["networks"][0] == 8


def test_borrowed_network_is_used_as_it_is(fitting, network, monkeypatch):
    monkeypatch.delattr(tdnn, "train")
    fitting.cache.put("networks", "second", network)
    stream = XVectorStream(borrowed=("first", "second"))
    assert stream.member_count(fitting.frames) == 2
    vectors = fit(stream, fitting, member=1).vectors
    np.testing.assert_array_equal(vectors, network.pool(fitting.frames))
    with pytest.raises(InputError, match="'first' is not in the cache"):
        fit(stream, fitting, member=0)
    with pytest.raises(InputError, match=r"takes 6 values per frame.*gives 9"):
        fit(stream, fitting, member=1, frames=Frames.of(speech(20, n_dims=9)))


def test_borrowed_network_gives_only_the_layers_that_it_has(fitting, network):
    fitting.cache.put("networks", "short", cut(network, 3))
    vectors = fit(XVectorStream(borrowed=("short",), layer=1), fitting).vectors
    np.testing.assert_array_equal(vectors, cut(network, 1).pool(fitting.frames))
    with pytest.raises(InputError, match=r"ends at layer 3.*is 6"):
        fit(XVectorStream(borrowed=("short",)), fitting)


def test_one_speaker_is_refused(fitting):
    with pytest.raises(InputError, match=r"only \['a'\]"):
        fit(SMALL, fitting, speakers=["a"] * 48)


def test_summaries_are_refused():
    with pytest.raises(ValidationError, match="gives frames"):
        XVectorStream(frontend=Pretrained())
