"""From a pipe to the frames of its audio track, each as soon as it has arrived."""

import logging
from collections.abc import Generator, Iterator
from io import BufferedIOBase

import av
from av.container import InputContainer

from boaw_mlops.corpus.decoding.containers import (
    OWN_AUDIO_FORMATS,
    Stretch,
    demuxer,
    stretches,
    videos,
)
from boaw_mlops.corpus.decoding.packets import only_track, silence_like
from boaw_mlops.errors import InputError

log = logging.getLogger(__name__)

_BLOCK_SECONDS = 0.04
_OPTIONS = {
    "format_whitelist": OWN_AUDIO_FORMATS,
    "analyzeduration": "500000",  # Microseconds.
    # Bare AAC shows its rate only when it is decoded, and FFmpeg would read megabytes to find it.
    "codec_whitelist": "aac,aac_latm",
}
_UNKNOWN_SIZE = 0x7FFF0000
"""A recorder that writes WAV to a pipe claims so many bytes or more, and may then go beyond."""
_UNREADABLE = (
    "The stream is not audio that can be read from a pipe. Samples need a header, which "
    "`ffmpeg -f s16le -ar 16000 -i - -f wav -` adds. Give an M4A or MP4 file by its path."
)


class _Pipe:
    """Gives FFmpeg what has arrived, without waiting for all that it asks for."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file, self.head, self._ended = file, file.read(8), False

    def read(self, size: int) -> bytes:
        head, self.head = self.head, b""
        try:
            return head or (b"" if self._ended else self._file.read1(size))
        except KeyboardInterrupt:  # PyAV would lose it.
            self._ended = True
            return b""


def read_pipe(file: BufferedIOBase) -> Generator[tuple[Stretch, av.AudioFrame], None, None]:
    """As `read_frames` with timestamps, but in short frames."""
    if not (pipe := _Pipe(file)).head:
        raise InputError("The stream is empty.")
    options = dict(_OPTIONS)
    if pipe.head[:4] == b"RIFF" and int.from_bytes(pipe.head[4:], "little") >= _UNKNOWN_SIZE:
        options["ignore_length"] = "1"
    try:
        container = demuxer(pipe, None, options)
    except av.FFmpegError as error:
        raise InputError(_UNREADABLE) from error
    with container:
        if not any(track.codec_context for track in container.streams.audio):
            raise InputError("The stream has no audio track that can be decoded.")
        starts = [
            v.start_time * v.time_base for v in videos(container) if v.start_time and v.time_base
        ]
        first_picture = float(starts[0]) if starts else None
        yield from stretches(
            container,
            _frames(container),
            timestamps=True,
            first_picture=first_picture,
            seconds=_BLOCK_SECONDS,
        )


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """A bad packet becomes silence. Unlike a file, a stream cannot be mended and sent again."""
    lost, heard = 0.0, False
    try:
        for packet in container.demux(only_track(container)):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                lost += float((packet.duration or 0) * (packet.time_base or 0))
                continue
            for frame in frames:
                if missing := round(lost * frame.sample_rate):
                    log.warning("%.2f s of the stream are damaged, and count as silence.", lost)
                    yield silence_like(frame, missing)
                lost, heard = 0.0, True
                yield frame
    except av.FFmpegError as error:
        if heard:
            raise InputError("The stream is damaged, and cannot be read any further.") from error
    if not heard:
        raise InputError(_UNREADABLE)
