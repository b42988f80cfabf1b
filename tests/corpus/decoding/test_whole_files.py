"""A file is read in full, or refused with the cause and a command that mends it."""

import io
import re
import shlex
import shutil
import struct
import subprocess
from itertools import permutations

import av
import numpy as np
import pytest

from boaw_mlops.corpus.audio import decode
from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError
from tests.corpus.samples import audio_bytes, noise, phone_bytes, write_audio

FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "200000"}


def encoded(*tracks, container="mp4", codec="aac", options=None, video=False):
    file = io.BytesIO()
    with av.open(file, "w", format=container, options=options) as output:
        streams = [output.add_stream(codec, rate=16_000, layout="mono") for _ in tracks]
        if codec == "wmav2":
            streams[0].bit_rate = 64_000
        if video:
            pictures = output.add_stream("libvpx", rate=1, width=16, height=16)
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            output.mux([*pictures.encode(picture), *pictures.encode(None)])
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = 16_000, 0
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def nsp(samples):
    data = (samples * 2**15).astype("<i2").tobytes()
    head = b"Jan 01 00:00:00 2000" + struct.pack("<IIHH", 16_000, len(samples), 9000, 0xFFFF)
    body = b"HEDR" + struct.pack("<I", 32) + head + b"SDA_" + struct.pack("<I", len(data)) + data
    return b"FORMDS16" + struct.pack("<I", len(body)) + body


def mended(content, cause, folder):
    """Run the first command of the refusal, and decode its result."""
    with pytest.raises(InputError, match=cause) as error:
        decode(content)
    if not shutil.which("ffmpeg"):
        pytest.skip("The refusal's command needs ffmpeg")
    (folder / "FILE").write_bytes(content)
    command = shlex.split(re.search("`(.*?)`", str(error.value))[1])
    subprocess.run(command, cwd=folder, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    return decode(folder / "out.wav")


def test_a_path_may_be_text(tmp_path):
    np.testing.assert_array_equal(decode(str(write_audio(tmp_path / "a.wav", noise(0)))), noise(0))


def test_a_folder_gives_audio_whatever_it_is_called(tmp_path):
    webm = phone_bytes(noise(0, 0.2, 48_000)[None], "webm", "libopus")
    audio = {"a.weba": webm, "b": encoded(noise(0)), "c.voice": audio_bytes(noise(0)), "d.dss": b""}
    others = {"e.txt": b"notes", "f.npy": noise(0, 2).tobytes(), "g": b"", "h.bin": b"\xff\xfb\x90"}
    for name, content in (audio | others).items():
        (tmp_path / name).write_bytes(content)
    assert [u.path.name for u in list_audio(tmp_path, DataSettings())] == list(audio)


def test_kay_csl_files():
    np.testing.assert_array_equal(decode(nsp(noise(0))), noise(0))
    with pytest.raises(InputError, match="cut short"):
        decode(nsp(noise(0))[:5000])


@pytest.mark.parametrize("kind", ["mp4", "fragments", "AIFF", "CAF", "W64", "RF64", "AU", "NIST"])
def test_joined_files_are_read_whole(kind):
    files = [
        audio_bytes(noise(seed, 0.5), container=kind)
        if kind.isupper()
        else encoded(noise(seed, 0.5), options=FRAGMENTS if kind == "fragments" else None)
        for seed in range(3)
    ]
    np.testing.assert_array_equal(decode(b"".join(files)), np.concatenate([*map(decode, files)]))


def test_a_tag_between_wav_files_hides_none():
    joined = audio_bytes(noise(0)) + b"TAG".ljust(128) + audio_bytes(noise(1))
    np.testing.assert_array_equal(decode(joined), np.r_[noise(0), noise(1)])


def test_several_tracks_are_refused(tmp_path):
    first, second = np.r_[noise(0), 0 * noise(0)], np.r_[0 * noise(0), noise(1)]
    content = encoded(first, second, container="matroska", codec="pcm_s16le")
    np.testing.assert_allclose(
        mended(content, "2 audio tracks", tmp_path), (first + second) / 2, atol=1e-4
    )


def test_a_wav_whose_header_stopped_counting(tmp_path):
    early, whole = audio_bytes(noise(0, 1)[:3200]), audio_bytes(noise(0, 1))
    samples = mended(early[:44] + whole[44:], "more audio than its header", tmp_path)
    np.testing.assert_array_equal(samples, noise(0, 1))


@pytest.mark.parametrize(("kind", "name", "size"), [("AIFF", b"SSND", 4), ("CAF", b"data", 8)])
def test_other_headers_that_stopped_counting(tmp_path, kind, name, size):
    early, whole = (audio_bytes(noise(0, 1)[:n], container=kind) for n in (3200, None))
    at = whole.index(name) + 4 + size
    samples = mended(early[:at] + whole[at:], "more audio than its header", tmp_path)
    np.testing.assert_array_equal(samples, noise(0, 1))


TAILS = {
    "zeros": bytes(9000),
    "erased memory": b"\xff" * 9000,
    "chunk": b"LIST" + struct.pack("<I", 9000) + b"\7" * 9000,
    "XML": '<?xpacket begin="\ufeff"?><title>Größe</title>'.encode() * 200,
    "UTF-16": ("Recorded in the clinic.\r\n" * 200).encode("utf-16"),
    "Latin-1": "Die Größe des Raumes. ".encode("cp1252") * 300,
    "picture": b"\xff\xd8\xff\xe0" + bytes(range(99)) * 90,
    "random": np.random.default_rng(0).bytes(5000),
}


@pytest.mark.parametrize("tail", TAILS)
def test_what_follows_the_samples_is_no_audio(tail):
    for kind in "WAV", "AIFF":
        content = audio_bytes(noise(0), container=kind) + TAILS[tail]
        np.testing.assert_array_equal(decode(content), noise(0))


def test_joined_files_of_unlike_formats_are_refused_with_the_place():
    files = [audio_bytes(noise(0, 0.5), container=k) for k in ("WAV", "AIFF", "FLAC", "OGG", "MP3")]
    files += [encoded(noise(0, 0.5)), encoded(noise(0, 0.5), container="adts")]
    files += [encoded(noise(0, 0.5), container="webm", codec="libopus")]
    for first, second in permutations(files, 2):
        with pytest.raises(InputError, match=rf"joined.*head -c {len(first)} "):
            decode(first + second)


def test_a_folder_gives_audio_that_cannot_be_decoded(tmp_path):
    audio = {
        "a.ts": encoded(noise(0), container="mpegts"),
        "b.bak": encoded(noise(0), container="tta", codec="tta"),
        "c.old": encoded(noise(0))[:500],
        "d.pcm": audio_bytes(noise(0))[44:],
    }
    others = {"e.ts": b"let a = 1;", "f.m3u8": b"#EXTM3U\n#EXTINF:1,\na.ts\n"}
    for name, content in (audio | others).items():
        (tmp_path / name).write_bytes(content)
    assert [u.path.name for u in list_audio(tmp_path, DataSettings())] == list(audio)
    for name in audio:
        with pytest.raises(InputError, match="`ffmpeg -f" if name == "d.pcm" else "`ffmpeg -i"):
            decode(tmp_path / name)


@pytest.mark.parametrize(
    ("container", "codec"), [("asf", "wmav2"), ("avi", "libmp3lame"), ("webm", "libopus")]
)
def test_lost_data_is_no_gap(container, codec):
    video, clusters = container == "webm", {"cluster_time_limit": "500"}
    options = {"container": container, "codec": codec, "options": clusters if video else None}
    content = bytearray(encoded(noise(0, 5), **options, video=video))
    assert len(decode(bytes(content))) == pytest.approx(80_000, abs=2000)
    start = 6400 + content.find(b"\x82\0\0") if container == "asf" else len(content) // 2
    content[start : start + 3200] = bytes(3200)
    with pytest.raises(InputError, match="Part of the audio is damaged"):
        decode(bytes(content))


def test_one_bad_frame_of_an_mp3_moves_nothing():
    whole = audio_bytes(noise(0, 2), container="MP3")
    middle = len(whole) // 2
    samples, expected = decode(whole[:middle] + b"0" * 26 + whole[middle:]), decode(whole)
    assert len(samples) == len(expected)
    np.testing.assert_array_equal(samples[:12_000], expected[:12_000])
    np.testing.assert_allclose(samples[24_000:], expected[24_000:], atol=1e-4)


@pytest.mark.parametrize("kind", ["OGG", "FLAC", "webm"])
def test_a_hole_is_not_closed_up(tmp_path, kind):
    clusters = {"cluster_time_limit": "500"}
    content = bytearray(
        audio_bytes(noise(0, 5), container=kind)
        if kind.isupper()
        else encoded(noise(0, 5), container=kind, codec="libopus", options=clusters)
    )
    middle, size = len(content) // 2, len(content) // 10
    content[middle : middle + size] = bytes(size)
    samples = mended(bytes(content), "Part of the audio is damaged", tmp_path)
    assert len(samples) == pytest.approx(80_000, abs=800)


def test_an_ogg_that_ends_within_a_page_is_cut_short():
    content = audio_bytes(noise(0, 3), container="OGG")
    assert len(decode(content + b"TAG".ljust(128))) == len(decode(content))
    with pytest.raises(InputError, match="cut short"):
        decode(content[:-500])


def test_a_later_chunk_of_a_recorder_is_named_as_such():
    webm = encoded(noise(0, 1), container="webm", codec="libopus")
    mp4 = encoded(noise(0, 1), options=FRAGMENTS)
    cluster = webm.index(b"\x1f\x43\xb6\x75")
    block = re.compile(rb"\xa3..\x81..\x80", re.DOTALL).search(webm, cluster).start()
    for chunk in webm[cluster:], webm[block:], webm[block + 1 :], mp4[mp4.rindex(b"moof") - 4 :]:
        with pytest.raises(InputError, match=r"later piece.*cat 1\.webm"):
            decode(chunk)
