"""Files that are sound but unusual, and files that only look sound."""

import io
import struct

import numpy as np
import pytest
import soundfile

from boaw_mlops.corpus.audio import decode
from boaw_mlops.errors import InputError
from tests.corpus.samples import audio_bytes, mention, noise, phone_bytes, tones

ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")
PICTURE = np.random.default_rng(0).bytes(2000) + b"\xff\xfb\x90\x00" * 12
ID3V2 = b"ID3\3\0\0\0\0\x10\0" + PICTURE


def mp3(seed, rate=16_000, channels=1, *, xing=True):
    samples = np.tile(noise(seed, 1, rate)[:, None], channels)
    content = audio_bytes(samples, rate, "MP3")
    return content if xing else content[content.index(content[:2], 100) :]


def sphere(coding, data, count):
    header = (
        f"NIST_1A\n   1024\nsample_count -i {count}\nchannel_count -i 1\nsample_rate -i 16000\n"
        f"sample_n_bytes -i 2\nsample_byte_format -s2 01\nsample_coding -s26 {coding}\nend_head\n"
    )
    return header.encode().ljust(1024) + data


def shorten(integers):
    """Shorten's version 2, in blocks of 256 samples with no prediction."""

    def rice(value, bits):
        return "0" * (value >> bits) + "1" + (f"{value:032b}"[-bits:] if bits else "")

    def long(value):
        return rice(value.bit_length(), 2) + rice(value, value.bit_length())

    bits = "".join(map(long, [5, 1, 256, 0, 0, 0]))  # Type, channels, block size, three unused.
    for block in integers.reshape(-1, 256).tolist():
        bits += rice(0, 2) + rice(12, 3)
        bits += "".join(rice(2 * x if x >= 0 else ~(2 * x), 13) for x in block)
    bits += rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    return b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8)


@pytest.mark.parametrize("scale", [2**7, 2**15, 2**23, 2**31])
@pytest.mark.parametrize("subtype", ["FLOAT", "DOUBLE"])
def test_floats_on_the_scale_of_integers_are_refused_as_such(scale, subtype):
    with pytest.raises(InputError, match=r"scale of integers.*32768"):
        decode(audio_bytes(noise(0) * scale, subtype=subtype))


def test_floats_that_overshoot_stay_as_they_are():
    np.testing.assert_array_equal(
        decode(audio_bytes(noise(0) * 20, subtype="FLOAT")), noise(0) * 20
    )


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
)
def test_big_endian_wav_equals_little_endian(subtype, channels):
    samples = np.stack([noise(seed, rate=22_050) for seed in range(channels)], axis=1)
    big = io.BytesIO()
    soundfile.write(big, samples, 22_050, subtype, "BIG", "WAV")
    assert big.getvalue()[:4] == b"RIFX"
    little = audio_bytes(samples, 22_050, subtype=subtype)
    np.testing.assert_array_equal(decode(big.getvalue() + b"LIST\0\0\0\4INFO"), decode(little))


@pytest.mark.parametrize("gain", [-1, -0.9, -0.6, -1.2])
def test_an_inverted_channel_does_not_cancel_the_other(gain):
    voice = np.concatenate([np.zeros(160_000), noise(0, 10)])  # Silent for the first block.
    decoded = decode(audio_bytes(np.stack([voice, gain * voice], axis=1), subtype="FLOAT"))
    np.testing.assert_allclose(decoded, voice * (1 - gain) / 2, atol=1e-7)


def test_channels_that_do_not_cancel_are_averaged_exactly():
    voice, other = noise(0, 8.2), noise(1, 8.2)
    opposed_at_the_end = np.concatenate([voice[: 2**17], -voice[2**17 :]])
    for right in other, 0 * voice, -voice / 8, other - voice, opposed_at_the_end:
        decoded = decode(audio_bytes(np.stack([voice, right], axis=1), subtype="FLOAT"))
        np.testing.assert_array_equal(decoded, (voice + right) / 2)


@pytest.mark.parametrize("share", [0.25, 0.9])
@pytest.mark.parametrize(
    "kind",
    [
        *["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "MP3"],
        *["mp4 aac", "webm libopus", "avi pcm_s16le", "wv wavpack", "mp3 libmp3lame"],
    ],
)
def test_a_file_shorter_than_its_header_says_is_refused(kind, share):
    if " " in kind:
        content = phone_bytes(noise(0, 2, 48_000)[None], *kind.split())
    else:
        content = audio_bytes(noise(0, 2), container=kind)
    assert len(decode(content)) == pytest.approx(32_000, abs=400)
    with pytest.raises(InputError, match="cut short"):
        decode(content[: int(share * len(content))])


def test_a_download_that_ends_in_zeros_is_cut_short():
    content = mp3(0)
    with pytest.raises(InputError, match="cut short"):
        decode(content[: len(content) // 2].ljust(len(content), b"\0"))


def test_a_file_that_is_cut_short_can_be_skipped(tmp_path, rows, load, refusal):
    path = tmp_path / rows[0]["file"]
    path.write_bytes(path.read_bytes()[:5000])
    mention(refusal(rows), "row 2", "cut short", "--skip-bad")
    assert len(load(rows, skip_bad=True)) == len(rows) - 1


@pytest.mark.parametrize(
    "size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x7FFF0000, 0x80000000, 6400 + 44]
)
def test_a_wav_with_a_placeholder_for_its_length_is_read(size):
    content = bytearray(audio_bytes(noise(0)))
    content[4:8], content[40:44] = (struct.pack("<I", n % 2**32) for n in (size + 36, size))
    np.testing.assert_array_equal(decode(bytes(content)), noise(0))


def test_streams_that_state_no_length_are_read_as_far_as_they_go():
    webm = bytearray(phone_bytes(tones(48_000, 2)[None], "webm", "libopus"))
    at = webm.index(b"\x18\x53\x80\x67\x01") + 5
    webm[at : at + 7] = b"\xff" * 7  # As a browser writes it.
    for content in bytes(webm), mp3(0, xing=False):
        assert 4000 < len(decode(content[: len(content) // 2])) < len(decode(content))


@pytest.mark.parametrize("xing", [True, False])
@pytest.mark.parametrize(("before", "after"), [(ID3V2, b""), (b"", ID3V1), (ID3V2, ID3V1)], ids=len)
def test_joined_mp3_files_are_read_whole(xing, before, after):
    files = [mp3(0, xing=xing), mp3(1, 44_100, 2, xing=xing), mp3(2, 8_000, xing=xing)]
    joined = b"".join(before + file + after for file in files)
    np.testing.assert_array_equal(decode(joined), np.concatenate([decode(f) for f in files]))


@pytest.mark.parametrize(
    ("container", "subtypes"),
    [("MP3", [None, None]), ("OGG", ["VORBIS", "OPUS", "VORBIS"]), ("WAV", ["PCM_16", "FLOAT"])],
)
def test_files_joined_without_tags_are_read_whole(container, subtypes):
    files = [
        audio_bytes(noise(i, 1, rate), rate, container, subtype)
        for i, (subtype, rate) in enumerate(zip(subtypes, [16_000, 48_000, 44_100], strict=False))
    ]
    whole = np.concatenate([decode(file) for file in files])
    np.testing.assert_array_equal(decode(b"".join(files)), whole)


def test_junk_after_the_last_tag_is_no_second_file():
    junk = b"junk" + b"\xff\xfb\x90\x00" + b"junk"
    np.testing.assert_array_equal(decode(mp3(0) + ID3V1 + junk)[:16_000], decode(mp3(0)))


def test_endless_empty_files_in_one_are_refused():
    with pytest.raises(InputError, match="joined"):
        decode(audio_bytes(noise(0)) + audio_bytes(noise(0, 0)) * 10_000)


def test_sphere_with_shorten_is_read_if_it_holds_pcm():
    samples = noise(0, 0.8)
    content = sphere("pcm,embedded-shorten-v2.00", shorten((samples * 2**15).astype(int)), 12_800)
    np.testing.assert_array_equal(decode(content), samples)


def test_an_unsupported_codec_is_not_called_damage():
    wav = audio_bytes(noise(0))
    unknown = wav[:20] + b"\x77\x77" + wav[22:]
    for content in sphere("ulaw,embedded-shorten-v2.00", b"ajkg\2" + bytes(999), 3200), unknown:
        with pytest.raises(InputError, match=r"unsupported codec.*sph2pipe -f wav -p") as error:
            decode(content)
        assert "damaged" not in str(error.value)


def test_a_whole_piece_of_flac_is_read_although_its_header_has_the_old_length():
    content = bytearray(audio_bytes(noise(0, 1), container="FLAC"))
    expected = decode(bytes(content))
    content[22:26] = (48_000).to_bytes(4)
    np.testing.assert_array_equal(decode(bytes(content)), expected)


def test_sixteen_bit_values_in_a_wav_of_32_bits_are_refused():
    values = np.round(noise(0) * 32767).astype(np.int32)
    with pytest.raises(InputError, match="use only 16"):
        decode(audio_bytes(values, subtype="PCM_32"))
    np.testing.assert_allclose(decode(audio_bytes(values << 16, subtype="PCM_32")), values / 32768)
