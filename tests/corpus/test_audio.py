import io
import socket
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from boaw_mlops.corpus.audio import decode, decode_with_format, to_wav
from boaw_mlops.errors import InputError
from tests.corpus.samples import (
    audio_bytes,
    noise,
    phone_bytes,
    tones,
    write_audio,
    write_silent_flac,
)


@pytest.mark.parametrize(
    ("container", "subtype", "rate", "channels", "tolerance"),
    [
        ("WAV", "PCM_16", 16_000, 1, 1e-4),
        ("WAV", "PCM_24", 44_100, 2, 1e-3),
        ("WAV", "FLOAT", 48_000, 1, 1e-3),
        ("WAV", "DOUBLE", 22_050, 3, 1e-3),
        ("WAV", "PCM_U8", 16_000, 1, 1e-2),
        ("WAV", "ULAW", 8_000, 1, 2e-2),
        ("WAV", "IMA_ADPCM", 16_000, 2, 5e-2),
        ("RF64", "PCM_32", 96_000, 1, 1e-3),
        ("W64", "PCM_16", 16_000, 2, 1e-4),
        ("FLAC", "PCM_24", 44_100, 8, 1e-3),
        ("AIFF", "PCM_16", 44_100, 1, 1e-3),
        ("NIST", "PCM_16", 16_000, 1, 1e-4),
        ("AU", "PCM_16", 16_000, 1, 1e-4),
        ("CAF", "PCM_16", 16_000, 1, 1e-4),
        ("OGG", "VORBIS", 44_100, 2, 5e-2),
        ("OGG", "OPUS", 48_000, 1, 5e-2),
        ("MP3", None, 44_100, 1, 5e-2),
    ],
)
def test_one_signal_in_any_format(container, subtype, rate, channels, tolerance):
    content = audio_bytes(np.tile(tones(rate)[:, None], channels), rate, container, subtype)
    samples, stored = decode_with_format(content)
    assert (samples.dtype, samples.ndim, stored.sample_rate) == (np.float32, 1, rate)
    assert len(samples) == pytest.approx(16_000, abs=300 if tolerance > 0.02 else 0)
    np.testing.assert_allclose(samples[800:15_000], tones(16_000)[800:15_000], atol=tolerance)


@pytest.mark.parametrize(
    ("container", "codec", "layout", "channels"),
    [("mp4", "aac", "mono", 1), ("mp4", "aac", "7.1", 8), ("webm", "libopus", "stereo", 2)],
)
def test_phone_recordings_from_path_and_bytes(tmp_path, container, codec, layout, channels):
    content = phone_bytes(np.tile(tones(48_000), (channels, 1)), container, codec, layout)
    path = tmp_path / "misnamed 100%d: größe.wav"
    path.write_bytes(content)
    np.testing.assert_array_equal(decode(path), decode(content))
    assert np.corrcoef(decode(path)[:15_000], tones(16_000)[:15_000])[0, 1] > 0.98


@pytest.mark.parametrize("channels", [2, 6, 16])
def test_mono_is_the_plain_mean_of_the_channels(channels):
    tracks = np.stack([noise(seed) for seed in range(channels)], axis=1)
    decoded = decode(audio_bytes(tracks, subtype="PCM_24"))
    np.testing.assert_allclose(decoded, tracks.mean(axis=1), atol=1e-7)


def test_resampling_has_no_seams_between_blocks():
    decoded = decode(audio_bytes(tones(44_100, 14), 44_100))
    np.testing.assert_allclose(decoded[100:-100], tones(16_000, 14)[100:-100], atol=1e-3)


def test_resampling_removes_what_would_alias():
    whistle = 0.5 * np.sin(2 * np.pi * 10_000 * np.arange(48_000) / 48_000)
    assert np.abs(decode(audio_bytes(whistle, 48_000))[100:-100]).max() < 0.005


@given(arrays(np.float32, st.integers(1600, 5000), elements=st.floats(-2, 2, width=32)))
def test_to_wav_is_lossless(samples):
    np.testing.assert_array_equal(decode(to_wav(samples)), samples)
    np.testing.assert_array_equal(soundfile.read(io.BytesIO(to_wav(samples)))[0], samples)


@pytest.mark.parametrize("seconds", [0, 0.01, 0.06, 0.0999])
def test_too_short(seconds):
    with pytest.raises(InputError, match=r"too short.*100 ms"):
        decode(audio_bytes(noise(0, seconds)))


@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 44_100, 48_000])
def test_the_minimum_is_accepted_at_any_rate(rate):
    assert len(decode(audio_bytes(noise(0, 0.1 + 0.5 / rate, rate), rate))) >= 1600


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
def test_samples_that_would_make_features_infinite(value):
    samples = noise(0)
    samples[77] = value
    with pytest.raises(InputError, match="NaN, infinite"):
        decode(to_wav(samples))


def test_silence_and_clipping_pass_unchanged():
    for samples in np.zeros(16_000, np.float32), np.sign(noise(0)):
        np.testing.assert_array_equal(decode(to_wav(samples)), samples)


@pytest.mark.parametrize("content", [b"", b"secret words " * 99, b"RIFF\xff\xff\xff\xffWAVEsecret"])
def test_other_content_is_refused_without_an_echo(tmp_path, content):
    (tmp_path / "text.mp3").write_bytes(content)
    for source in content, tmp_path / "text.mp3":
        with pytest.raises(InputError, match="not audio") as error:
            decode(source)
        assert "secret" not in str(error.value)


def test_an_absurd_sample_rate_is_refused():
    with pytest.raises(InputError, match="sample rate is 1 Hz"):
        decode(audio_bytes(noise(0), 1))


@given(st.sampled_from(["WAV", "FLAC", "AIFF", "CAF", "W64", "MP3"]), st.data())
def test_damage_gives_finite_samples_or_an_input_error(container, data):
    content = bytearray(audio_bytes(noise(0), container=container))
    for position in data.draw(st.lists(st.integers(0, 100), max_size=6)):
        content[position] = data.draw(st.integers(0, 255))
    try:
        samples = decode(bytes(content[: data.draw(st.integers(40, len(content)))]))
    except InputError:
        samples = decode(to_wav(noise(0)))  # The failure leaves nothing behind for the next call.
    assert np.isfinite(samples).all()


def test_playlists_open_no_file_and_no_connection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = write_audio(tmp_path / "target.wav", noise(0))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/target.wav"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        concat = "ffconcat version 1.0\nfile target.wav\n"
        for text in concat, hls.format(target), hls.format(url), str(target), url:
            (tmp_path / "list.m3u8").write_text(text)
            for source in text.encode(), tmp_path / "list.m3u8":
                with pytest.raises(InputError, match="not audio"):
                    decode(source)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_limit_is_exact():
    assert len(decode(to_wav(noise(0, 2)), max_seconds=2)) == 32_000
    with pytest.raises(InputError, match=r"too long.*`start` and `end`"):
        decode(to_wav(noise(0, 2.001)), max_seconds=2)


@pytest.mark.parametrize("max_seconds", [10, 15 * 60])
def test_a_long_file_with_a_lying_header_is_refused_in_bounded_memory(tmp_path, max_seconds):
    content = bytearray(write_silent_flac(tmp_path / "long.flac", 16).read_bytes())
    content[22:26] = (16_000).to_bytes(4, "big")
    assert soundfile.info(io.BytesIO(content)).duration == 1
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="too long"):
            decode(bytes(content), max_seconds=max_seconds)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6  # The samples up to 15 minutes would take 58 MB.


def test_a_streamed_wav_whose_header_has_no_length():
    content = bytearray(audio_bytes(noise(0)))
    content[4:8] = content[40:44] = b"\xff" * 4
    np.testing.assert_array_equal(decode(bytes(content), max_seconds=1), noise(0))


def test_padding_after_an_mp3_is_harmless_but_a_cut_flac_is_refused():
    mp3, flac = (audio_bytes(noise(0, 2), container=kind) for kind in ("MP3", "FLAC"))
    assert len(decode(mp3 + bytes(3000))) >= 32_000 - 576
    with pytest.raises(InputError, match="cut short"):
        decode(flac[: len(flac) // 2])


def test_the_decoder_imports_little():
    heavy = "{'pandas', 'pydantic', 'scipy', 'librosa'}"
    code = f"import sys, boaw_mlops.corpus.audio; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 16000, 1) as file:
        file.title = "Gr??e"
        file.write(np.full(3200, 0.25))
    content = (tmp_path / "a.wav").read_bytes()
    assert b"Gr??e" in content
    assert decode(content.replace(b"Gr??e", "Größe".encode("cp1252"))).tolist() == [0.25] * 3200
