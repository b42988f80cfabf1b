"""From the packets of an audio track to its frames, without losing any unnoticed."""

from collections.abc import Iterator
from typing import TypeAlias

import av
from av.container import InputContainer

from boaw_mlops.corpus.decoding.headers import CUT_SHORT, DAMAGED
from boaw_mlops.errors import InputError

Packets: TypeAlias = "Iterator[av.Packet[av.AudioStream]]"

JITTER_SECONDS = 0.05
"""How far timestamps stray, through rounding and a codec's delay, without meaning anything."""
_COUNTS_SAMPLES = {"ape", "flac", "nistsphere", "wv"}
"""Formats whose duration FFmpeg takes from the header, and never estimates."""
_KEEP_COUNT = {"flac", "mov", "mp3"}
"""Formats in which it is known how much time a bad packet stands for."""
_SPARE_SECONDS, _SPARE_SHARE = 0.1, 0.01
"""Bad packets may last this long, plus this share of the sound before them."""
_FRAMING_BYTES = 256
"""More than a container needs between two packets."""


def kind_of(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def decode_track(container: InputContainer) -> Iterator[av.AudioFrame]:
    stream, kind, samples = _only_track(container), kind_of(container), 0
    slack = JITTER_SECONDS * stream.codec_context.sample_rate
    promised = (stream.duration or 0) - slack if kind in _COUNTS_SAMPLES else 0
    packets, first = container.demux(stream), None
    if kind == "matroska" and len(container.streams) == 1:
        packets = _unbroken(packets)
    try:
        for frame in _frames(packets, kind):
            if kind == "flac" and frame.pts is not None:  # FFmpeg skips bad frames unasked.
                first = frame.pts if first is None else first
                if frame.pts - first > samples + slack:
                    raise InputError(DAMAGED)
            samples += frame.samples
            yield frame
    except av.InvalidDataError as error:
        if samples < promised:
            raise InputError(CUT_SHORT) from error
        if kind not in ("flac", "mp3"):  # Sound files of these kinds may end in padding or tags.
            raise InputError(DAMAGED) from error
    # A piece that FFmpeg cuts from a FLAC file keeps the length of the whole in its header.
    if kind != "flac" and samples < promised:
        raise InputError(CUT_SHORT)


def _frames(packets: Packets, kind: str) -> Iterator[av.AudioFrame]:
    """A bad packet becomes silence, as in a player, so that what follows keeps its time.

    If no good packet follows it, its error is raised.
    """
    seconds = size = lost = gap = 0.0
    error = None
    for packet in packets:
        if error and not packet.size:
            raise InputError(DAMAGED) if gap > _SPARE_SECONDS and kind == "mp3" else error
        try:
            frames = packet.decode()
        except av.FFmpegError as bad:
            if kind not in _KEEP_COUNT:
                raise
            stated = float((packet.duration or 0) * (packet.time_base or 0))
            # A parser puts all the junk between two frames into one packet.
            lost += max(stated, packet.size * seconds / size if size else 0)
            gap, error = gap + stated, bad
            continue
        size, error = size + packet.size, None
        for frame in frames:
            if lost > _SPARE_SECONDS + _SPARE_SHARE * seconds:
                raise InputError(DAMAGED)
            if missing := round(gap * frame.sample_rate):
                yield _silence(frame, missing)
            seconds, gap = seconds + frame.samples / frame.sample_rate, 0.0
            yield frame


def _unbroken(packets: Packets) -> Packets:
    """Refuse a gap in time where bytes were skipped too. A pause in recording skips none."""
    end, due = 0, None
    for packet in packets:
        if packet.pts is not None and packet.pos is not None:
            time = float(packet.pts * (tick := packet.time_base or 0))
            if due is not None and time > due and packet.pos > end + _FRAMING_BYTES:
                raise InputError(DAMAGED)
            end = max(end, packet.pos) + packet.size
            due = time + float((packet.duration or 0) * tick) + JITTER_SECONDS
        yield packet


def _only_track(container: InputContainer) -> av.AudioStream:
    """Several tracks may be speakers, languages or versions, so none is chosen or mixed.

    One in an unknown codec does not count, such as an iPhone's spatial copy of its sound.
    """
    if (count := sum(track.codec_context is not None for track in container.streams.audio)) > 1:
        raise InputError(
            f"The file has {count} audio tracks. Mix them with `ffmpeg -i FILE -filter_complex "
            f"amix=inputs={count} out.wav`, or keep the first with `ffmpeg -i FILE -map 0:a:0 "
            "out.wav`."
        )
    return container.streams.audio[0]


def _silence(like: av.AudioFrame, samples: int) -> av.AudioFrame:
    frame = av.AudioFrame(like.format.name, like.layout.name, samples)
    frame.sample_rate = like.sample_rate
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return frame
