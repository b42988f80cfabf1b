import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boaw_mlops
from boaw_mlops.base.records import digest, dump, parse
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.frontends.pretrained import Pretrained
from boaw_mlops.poolers import BoawStream

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tdnn = pytest.importorskip("boaw_mlops.poolers.tdnn")

WHISPER = {
    "d_model": 16,
    "encoder_layers": 2,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "max_source_positions": 100,
}
WAVEFORM = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "conv_dim": (8,) * 7,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
LARGE = WAVEFORM | {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
MODELS = {
    "whisper": ("WhisperForConditionalGeneration", WHISPER),
    "whisper-128": ("WhisperModel", WHISPER | {"num_mel_bins": 128}),
    "wav2vec2": ("Wav2Vec2ForCTC", WAVEFORM),
    "wav2vec2-large": ("Wav2Vec2Model", LARGE),
    "hubert": ("HubertModel", WAVEFORM),
    "hubert-large": ("HubertForCTC", LARGE),
    "wavlm": ("WavLMModel", WAVEFORM),
    "wavlm-large": ("WavLMForCTC", LARGE),
}


def save(name, folder, seed=0, **options):
    class_name, settings = MODELS[name]
    kind = getattr(transformers, class_name)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        model = kind(kind.config_class(**settings))
        # Fresh norms and biases are ones and zeros, which would hide a step that was skipped.
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder, **options)
    if not name.startswith("whisper"):
        transformers.Wav2Vec2FeatureExtractor(do_normalize="large" in name).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: save(name, tmp_path_factory.mktemp(name)) for name in MODELS}


@pytest.fixture
def folder(folders, tmp_path):
    return shutil.copytree(folders["hubert"], tmp_path / "model")


def sound(n_samples):
    noise = np.random.default_rng(0).normal(0.02, 0.1, n_samples)
    return (noise * np.linspace(0, 1, n_samples) ** 4).astype(np.float32)


@torch.no_grad()
def reference(name, samples):
    """Every layer's frames, by transformers' own loader, feature extractor and forward pass."""
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    options = {"sampling_rate": 16000, "return_tensors": "pt"}
    if model.config.model_type == "whisper":
        extractor = transformers.WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
        inputs = extractor(samples, padding="longest", **options).input_features
        model, n_frames = model.encoder, inputs.shape[-1] // 2
        model.config.max_source_positions = n_frames
        table = model.embed_positions.weight[:n_frames]
        model.embed_positions = torch.nn.Embedding.from_pretrained(table)
    else:
        extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(name)
        inputs = extractor(samples, **options).input_values
    output = model(inputs, output_hidden_states=True)
    return torch.cat([*output.hidden_states[:-1], output.last_hidden_state]).numpy()


def summarise(layers):
    return np.hstack([np.mean(layers, 1), np.std(layers, 1)])


@pytest.mark.parametrize("name", MODELS)
def test_layers_equal_those_of_transformers(folders, name):
    samples = sound(16000)
    expected = reference(folders[name], samples)
    summaries = Pretrained(model=folders[name]).extract(samples)
    assert (summaries.shape, summaries.dtype) == ((3, 32), np.float32)
    np.testing.assert_allclose(summaries, summarise(expected), atol=1e-4)
    for layer, frames in enumerate(expected):
        actual = Pretrained(model=folders[name], layer=layer).extract(samples)
        np.testing.assert_allclose(actual, frames, atol=1e-4)


@pytest.mark.parametrize(("name", "seconds"), [("whisper", 3), ("wavlm", 21)])
def test_long_audio_goes_in_equal_chunks(folders, name, seconds):
    samples = sound(16000 * seconds)
    expected = np.hstack([reference(folders[name], half) for half in np.split(samples, 2)])
    frames = Pretrained(model=folders[name], layer=2).extract(samples)
    np.testing.assert_allclose(frames, expected[2], atol=1e-4)
    summaries = Pretrained(model=folders[name]).extract(samples)
    np.testing.assert_allclose(summaries, summarise(expected), atol=1e-4)


@given(st.sampled_from(["whisper", "wav2vec2-large"]), st.integers(1, 40000), st.booleans())
def test_any_audio_gives_finite_summaries(folders, name, n_samples, silent):
    samples = np.zeros(n_samples, np.float32) if silent else sound(n_samples)
    summaries = Pretrained(model=folders[name]).extract(samples)
    assert summaries.shape == (3, 32)
    assert np.isfinite(summaries).all()


def test_threads_give_the_same_numbers_and_stay_quiet(tmp_path, workers, capfd):
    frontend = Pretrained(model=save("wav2vec2", tmp_path, seed=1))
    clips = [sound(n_samples) for n_samples in range(800, 8000, 900)]
    state = torch.get_rng_state()
    capfd.readouterr()
    together = list(workers.executor.map(frontend.extract, clips))
    np.testing.assert_array_equal(together, [frontend.extract(clip) for clip in clips])
    assert capfd.readouterr() == ("", "")
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", ["whisper", "wavlm"])
@pytest.mark.parametrize("layer", [None, 1])
def test_bundle_needs_no_files(tmp_path, name, layer):
    frontend = Pretrained(model=save(name, tmp_path / name, max_shard_size="20KB"), layer=layer)
    expected, identity = frontend.extract(sound(8000)), frontend.identity()
    stored = dump(frontend.bundled())
    shutil.rmtree(frontend.model)

    served = parse(Pretrained, *stored)
    np.testing.assert_array_equal(served.extract(sound(8000)), expected)
    assert served.identity() == identity
    assert repr(served) == repr(frontend)
    assert not any("decoder" in weight for weight in served.bundle.weights)
    assert any(".layers.1." in f".{weight}" for weight in served.bundle.weights) == (layer is None)


def test_identity_and_numbers_follow_the_weights(folders, folder):
    frontend = Pretrained(model=str(folder))
    identity, before = digest(frontend.identity()), frontend.extract(sound(800))
    assert identity == digest(Pretrained(model=folders["hubert"]).identity())
    assert identity != digest(Pretrained(model=str(folder), layer=1).identity())
    save("hubert", folder, seed=1)
    assert identity != digest(frontend.identity())
    assert not np.allclose(frontend.extract(sound(800)), before)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "bert"}', "of type 'bert'.*whisper, wav2vec2"),
        ("config.json", "{", "Cannot read .*config.json"),
        ("config.json", None, "no config.json"),
        ("config.json", '{"model_type": "hubert"}', "lacks 'num_hidden_layers'"),
        ("config.json", '{"model_type": "hubert", "num_hidden_layers": 2}', "lacks the weight"),
        ("model.safetensors", None, "pickled weights are never loaded"),
        ("model.safetensors", "cut short", "Cannot read .*model.safetensors"),
    ],
)
def test_unusable_folder_is_refused(folder, file, content, message):
    if content is None:
        (folder / file).unlink()
    else:
        (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        Pretrained(model=str(folder)).extract(sound(800))


def test_check_names_what_is_wrong(folder, monkeypatch):
    with pytest.raises(InputError, match=r"no layer 3\. Choose one from 0 to 2"):
        Pretrained(model=str(folder), layer=3).check()
    with pytest.raises(InputError, match="absent' is not a folder"):
        Pretrained(model=str(folder / "absent")).check()
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r'pip install "\.\[neural\]"'):
        Pretrained(model=str(folder)).check()


def test_a_missing_extra_can_be_installed_without_a_clone(folder, monkeypatch):
    for name in ("torch", "transformers"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match="pip install torch transformers") as refusal:
        Pretrained(model=str(folder)).check()
    assert "pip install boaw" not in str(refusal.value)


@pytest.mark.slow
def test_a_run_and_its_seed_models_hold_on_to_their_encoder(folder, manifest, workspace):
    frontend = {"kind": "pretrained", "model": str(folder)}
    changes = {"streams.pretrained": {"frontend": frontend, "C": 0.1}, "folds": 2}
    boaw_mlops.run(manifest, boaw_mlops.load_settings("pretrained", changes=changes), name="p")
    seed = boaw_mlops.load_model(min(workspace.rglob("artifacts/model/MLmodel")).parent)
    boaw_mlops.predict(seed, min(manifest.parent.rglob("*.wav")))
    save("hubert", folder, seed=1)
    with pytest.raises(InputError, match="has changed"):
        boaw_mlops.predict(seed, min(manifest.parent.rglob("*.wav")))
    (logged,) = workspace.rglob("settings.json")
    assert seed.frontends["pretrained"].fingerprint in logged.read_text()


def learn(frontend):
    stream = BoawStream(frontend=frontend, N=8, members=1)
    return stream.learn_codebooks(Frames.of([frontend.extract(sound(8000))]), seed=0, seconds=1)


def test_codebooks_follow_the_weights_and_not_their_folder(folders, folder):
    codebooks = learn(Pretrained(model=str(folder), layer=1))
    save("hubert", folder, seed=1)
    with pytest.raises(InputError, match="same front end"):
        codebooks.check_front_end(Pretrained(model=str(folder), layer=1))
    with pytest.raises(InputError, match="has changed"):
        codebooks.frontend.check()
    shutil.rmtree(folder)
    codebooks.check_front_end(Pretrained(model=folders["hubert"], layer=1))


def test_encoding_leaves_the_hosts_threads_alone_and_does_not_depend_on_them(folders, workers):
    frontend, frames = (
        Pretrained(model=folders["wavlm"]),
        Frames.of([sound(600).reshape(-1, 3)] * 2),
    )

    def encode(_):
        trained = tdnn.train(
            list(frames), np.arange(2), width=8, epochs=1, learning_rate=0.1, seed=0
        )
        return digest(frontend.extract(sound(8000)), tdnn.embed(frames, *trained[:3]))

    original, results = torch.get_num_threads(), set()
    try:
        for count in (3, 1):
            torch.set_num_threads(count)
            results |= {encode(0), *workers.executor.map(encode, range(4))}
            with ThreadPoolExecutor(1) as new:
                assert (
                    torch.get_num_threads() == new.submit(torch.get_num_threads).result() == count
                )
    finally:
        torch.set_num_threads(original)
    assert len(results) == 1


def test_settings_and_cache_keys_need_no_torch(folder):
    script = (
        "import sys, boaw_mlops.poolers.xvector, boaw_mlops.frontends as frontends;"
        "frontends.Pretrained(model=sys.argv[1]).identity();"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, folder], check=True)


@pytest.mark.slow
def test_whisper_tiny_by_name():
    frontend, samples = Pretrained(model="openai/whisper-tiny"), sound(32000)
    summaries = frontend.extract(samples)
    np.testing.assert_allclose(summaries, summarise(reference(frontend.model, samples)), atol=2e-3)
    served = parse(Pretrained, *dump(frontend.bundled()))
    np.testing.assert_array_equal(served.extract(samples), summaries)
    assert sum(weight.nbytes for weight in served.bundle.weights.values()) < 20e6
