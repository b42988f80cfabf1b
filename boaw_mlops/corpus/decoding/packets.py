"""From the packets of an audio track to its frames, without losing any unnoticed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias, cast

import av
from av.container import InputContainer

from boaw_mlops.corpus.decoding.headers import CUT_SHORT, DAMAGED, Content, Part, framing_bytes
from boaw_mlops.corpus.decoding.joined import require_no_other
from boaw_mlops.errors import InputError

Packets: TypeAlias = "Iterator[av.Packet[av.AudioStream]]"

JITTER_SECONDS = 0.05
"""How far timestamps stray, through rounding and a codec's delay, without meaning anything."""
_COUNTS_SAMPLES = {"ape", "flac", "nistsphere", "wv"}
"""Formats whose duration FFmpeg takes from the header, and never estimates."""
_KEEP_COUNT = {"flac", "mov", "mp3"}
"""Formats in which it is known how much time a bad packet stands for."""
_LOSS_SECONDS, _LOSS_SHARE = 0.1, 0.01
"""Bad packets may last this long, plus this share of the sound before them."""
_SKIPS_DAMAGE = {"asf", "avi", "matroska"}
"""Formats in which FFmpeg goes on at the next good packet, without a word."""
_UNKNOWN_LENGTH = 2**30
"""What the header of a streamed AVI file says."""


@dataclass
class Track:
    """The audio of one part of a file."""

    container: InputContainer
    content: Content
    part: Part
    limit: int
    """Where the next part begins, or the file ends."""
    first: int = 0
    last: int = 0
    """Where in the part the first and the last good packet begin."""

    def frames(self) -> Iterator[av.AudioFrame]:
        """Decode the track. An appended file is reported as such, and not as damage."""
        try:
            yield from _decode(self)
        except (InputError, av.FFmpegError):
            self._require_no_other(self.first)
            raise
        # AU is read past its stated end.
        self._require_no_other(self.first if kind_of(self.container) == "au" else self.last)

    def _require_no_other(self, at: int) -> None:
        codec = self.container.streams.audio[0].codec_context.name
        if (kind_of(self.container), codec) == ("mov", "aac"):
            codec = ""  # There its frames lack the headers that they have in a file of their own.
        if at:  # Before the first packet, the file's own header could be taken for another's.
            require_no_other(self.content, self.part.start + at + 1, self.limit, codec)


def kind_of(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def _decode(track: Track) -> Iterator[av.AudioFrame]:
    container = track.container
    stream, kind, samples = only_track(container), kind_of(container), 0
    slack = JITTER_SECONDS * stream.codec_context.sample_rate
    promised = (stream.duration or 0) - slack if kind in _COUNTS_SAMPLES else 0
    packets = _unbroken(track, stream) if kind in _SKIPS_DAMAGE else container.demux(stream)
    first = None
    try:
        for frame in _frames(packets, kind, track):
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
    # An excerpt that FFmpeg cuts from a FLAC file keeps the length of the whole in its header.
    if kind != "flac" and samples < promised:
        raise InputError(CUT_SHORT)


def _frames(packets: Packets, kind: str, track: Track) -> Iterator[av.AudioFrame]:
    """A bad packet becomes silence, as in a player, so that what follows keeps its time.

    If no good packet follows it, its error is raised.
    """
    seconds = size = lost = gap = 0.0
    error = None
    for packet in packets:
        if error and not packet.size:
            raise InputError(DAMAGED) if gap > _LOSS_SECONDS and kind == "mp3" else error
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
        track.last = max(track.last, packet.pos or 0)
        track.first = track.first or track.last
        for frame in frames:
            if lost > _LOSS_SECONDS + _LOSS_SHARE * seconds:
                raise InputError(DAMAGED)
            if missing := round(gap * frame.sample_rate):
                yield silence_like(frame, missing)
            seconds, gap = seconds + frame.samples / frame.sample_rate, 0.0
            yield frame


def _unbroken(track: Track, stream: av.AudioStream) -> Packets:
    """Refuse missing time where bytes were skipped too. A pause in recording skips none.

    AVI has no timestamps, so there the time is missing from the length that the header states.
    """
    framing, tick = framing_bytes(track.content), float(stream.time_base or 0)
    kind = kind_of(track.container)
    end, due, skipped, missing = None, None, False, False
    for packet in track.container.demux():
        if packet.pos is not None:
            skipped |= end is not None and packet.pos >= end + framing
            extras = sum(data.data_size for data in packet.iter_sidedata())  # Such as transparency.
            end = max(end or 0, packet.pos) + packet.size + extras
        if packet.stream is not stream:
            continue
        if packet.pts is not None:
            missing |= kind != "avi" and due is not None and packet.pts * tick > due
            if skipped and missing:
                raise InputError(DAMAGED)
            due = (packet.pts + (packet.duration or 0)) * tick + JITTER_SECONDS
            if kind == "matroska":  # ASF shows a skip some packets late.
                skipped = missing = False
        yield cast("av.Packet[av.AudioStream]", packet)
    if skipped and stream.frames < _UNKNOWN_LENGTH and stream.frames * tick > (due or 0):
        raise InputError(DAMAGED)


def only_track(container: InputContainer) -> av.AudioStream:
    """Several tracks may be speakers, languages or mixes, so none is chosen or mixed.

    One in an unknown codec does not count, such as an iPhone's track of spatial audio.
    """
    if (count := sum(track.codec_context is not None for track in container.streams.audio)) > 1:
        raise InputError(
            f"The file has {count} audio tracks. Mix them with `ffmpeg -i FILE -filter_complex "
            f"amix=inputs={count} out.wav`, or keep the first with `ffmpeg -i FILE -map 0:a:0 "
            "out.wav`."
        )
    return container.streams.audio[0]


def silence_like(like: av.AudioFrame, samples: int) -> av.AudioFrame:
    frame = av.AudioFrame(like.format.name, like.layout.name, samples)
    frame.sample_rate = like.sample_rate
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return frame
