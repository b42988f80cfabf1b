"""From a pipe to the frames of its audio track, each as soon as it has arrived."""

import logging
import sys
from collections.abc import Generator, Iterator
from io import BufferedIOBase
from itertools import count

import av
from av.container import InputContainer

from boaw_mlops.corpus.decoding.containers import (
    OWN_AUDIO_FORMATS,
    Stretch,
    demuxer,
    stretches,
    videos,
)
from boaw_mlops.corpus.decoding.joined import WAV_HEADER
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
_HEADER_BYTES = 200
"""Another claims no more than its header, and FFmpeg then reads to the end."""
_TRAILING_BYTES = 4096
"""Less than this after a WAV file is taken for padding or a tag."""
_GOES_ON = (
    "The stream goes on after the end that its WAV header gives, and that was not heard. "
    "`ffmpeg -ignore_length 1 -i - -f wav -` passes all of it on."
)
_UNREADABLE = (
    "The stream is not audio that can be read from a pipe. Samples need a header, which "
    "`ffmpeg -f s16le -ar 16000 -i - -f wav -` adds. Give an M4A or MP4 file by its path."
)


class _Pipe:
    """Gives FFmpeg what has arrived of one file, without waiting for all that it asks for."""

    def __init__(self, file: BufferedIOBase, head: bytes) -> None:
        """`head` is the file's start, which has been read already."""
        self._file, self._head, self._interrupted = file, head, False
        size = int.from_bytes(head[4:8], "little") if head.startswith(b"RIFF") else 0
        self.is_endless_wav = size >= _UNKNOWN_SIZE
        self._is_whole_wav = _HEADER_BYTES < size < _UNKNOWN_SIZE
        self._left = 8 + size if self._is_whole_wav else sys.maxsize

    def read(self, size: int) -> bytes:
        size = min(size, self._left)
        data, self._head = self._head[:size], self._head[size:]
        try:
            data = data or (self._file.read1(size) if size and not self._interrupted else b"")
        except KeyboardInterrupt:  # PyAV would lose it.
            self._interrupted = True
        self._left -= len(data)
        return data

    def next_head(self) -> bytes:
        """Give the start of the WAV file that follows this one, as after `cat`, if there is any."""
        if self._interrupted or not self._is_whole_wav:
            return b""
        while self.read(_TRAILING_BYTES):  # FFmpeg leaves the tags after the samples.
            pass
        rest = self._head + self._file.read(_TRAILING_BYTES)
        if header := WAV_HEADER.search(rest):
            return rest[header.start() :]
        if len(rest) >= _TRAILING_BYTES:
            raise InputError(_GOES_ON)
        return b""


def read_pipe(file: BufferedIOBase) -> Generator[tuple[Stretch, av.AudioFrame], None, None]:
    """As `read_frames` with timestamps, but in short frames."""
    if not (head := file.read(8)):
        raise InputError("The stream is empty.")
    for part in count():
        for stretch, frame in _read_part(pipe := _Pipe(file, head)):
            yield stretch._replace(part=part), frame
        if not (head := pipe.next_head()):
            return


def _read_part(pipe: _Pipe) -> Iterator[tuple[Stretch, av.AudioFrame]]:
    options = _OPTIONS | ({"ignore_length": "1"} if pipe.is_endless_wav else {})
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
