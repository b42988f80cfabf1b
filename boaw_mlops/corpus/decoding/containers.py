"""From a file to the frames of its audio track, and their place in time."""

import io
import struct
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import groupby, islice, repeat
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition

from boaw_mlops.corpus.decoding.headers import (
    UNSUPPORTED,
    Content,
    Part,
    is_continuation,
    require_complete,
    unannounced_samples,
    whole_part,
)
from boaw_mlops.corpus.decoding.joined import has_header, require_no_other, split
from boaw_mlops.corpus.decoding.packets import JITTER_SECONDS, Track, kind_of
from boaw_mlops.corpus.text import lacks_header
from boaw_mlops.errors import InputError

AudioSource = bytes | Path
"""The content of an audio file, or its path."""

_OPTIONS = {
    # Only formats that hold their own audio, and no protocol at all: FFmpeg sees the one file that
    # it is handed, so a playlist cannot make it open another, or a connection.
    "format_whitelist": "aac,aiff,amr,ape,asf,au,avi,caf,flac,matroska,mov,mp3,nistsphere,nsp,"
    "ogg,w64,wav,wv",
    "protocol_whitelist": "none",
    # Opening a file would otherwise decode a sample of every track, even a huge cover picture.
    "codec_whitelist": "none",
    # Searching 16-bit WAV for a hidden codec would otherwise take five times as long as decoding.
    "max_probe_packets": "1",
}
OWN_AUDIO_FORMATS = _OPTIONS["format_whitelist"] + (
    ",aa,ac3,act,avr,dsf,dss,dts,dv,eac3,flv,ilbc,ircam,loas,mmf,mpc,mpc8,mpeg,mpegts,mxf,nut,oma,"
    "qcp,rm,shn,sox,tak,truehd,tta,voc,wtv,xwma"
)
"""The added ones are opened only from a pipe, and to tell a folder's recordings."""
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}
"""Windows writes tags that are not UTF-8. PyAV 18, the last for Python 3.11, must be told."""
_USE = "Use WAV, FLAC, Ogg, MP3, M4A, WebM, AIFF or SPHERE, as from `ffmpeg -i FILE out.wav`."
_BARE = (
    "The file seems to hold samples without a header. Convert it with their coding and rate, as "
    "in `ffmpeg -f s16le -ar 16000 -i FILE out.wav`, or with `-f mulaw -ar 8000` for a telephone's."
)
_CONTINUATION = (
    "This is a later piece of a recording, and only the first piece has the header. Join the "
    "pieces in order, as in `cat 1.webm 2.webm > all.webm`. In a browser, put all the chunks so "
    "far into one Blob, or start the recorder anew for each clip."
)

_BARE_FRAMES = {"aac", "ac3", "amr", "dts", "eac3", "loas", "mp3"}
"""Formats that are a mere sequence of frames."""
_HAS_GAPS = {"asf", "matroska", "mov"}
"""Formats whose timestamps can leave gaps. Ogg counts only with Opus, since in PyAV 19, Vorbis that
starts late looks like a gap after a page."""
_RESET_SECONDS = 1.0
BLOCK_VALUES = 2**18
_SNIFFED_BYTES = 8192
_MAX_PARTS = 10_000
"""Opening a part takes time even if it is empty, which no limit on seconds would count."""


class Stretch(NamedTuple):
    """What consecutive frames have in common, between two gaps or changes of format."""

    part: int
    silence: float
    """The seconds before them that the timestamps leave without audio."""
    codec: str
    rate: int
    sample_format: str
    channels: int


def read_frames(
    source: AudioSource, *, timestamps: bool
) -> Generator[tuple[Stretch, av.AudioFrame], None, None]:
    """Decode to frames of some seconds each. Gaps are noted only with `timestamps`."""
    silence = 0.0
    with _open(source) as tracks:
        for part, track in enumerate(tracks):
            is_video = timestamps and part == 0 and videos(track.container)
            for stretch, frame in stretches(
                track.container,
                track.frames(),
                timestamps=timestamps,
                first_picture=_first_picture(source) if is_video else None,
                silence=silence,
            ):
                silence = stretch.silence
                yield stretch._replace(part=part), frame


def stretches(
    container: InputContainer,
    frames: Iterator[av.AudioFrame],
    *,
    timestamps: bool,
    first_picture: float | None,
    silence: float = 0.0,
    seconds: float | None = None,
) -> Iterator[tuple[Stretch, av.AudioFrame]]:
    """Place a track's frames after `silence`, and join them to so many `seconds`, or to several."""
    codec = container.streams.audio[0].codec_context.name
    placed: Iterator[tuple[float, av.AudioFrame]] = zip(repeat(silence), frames)
    has_gaps = first_picture is not None or codec == "opus" or kind_of(container) in _HAS_GAPS
    if timestamps and has_gaps:
        placed = _place(frames, first_picture, silence)
    for (silence, rate, sample_format, _), alike in groupby(placed, _frame_kind):
        for frame in _join((frame for _, frame in alike), round((seconds or 0) * rate)):
            yield Stretch(0, silence, codec, rate, sample_format, frame.layout.nb_channels), frame


def holds_audio(path: Path) -> bool:
    """Tell by a file's content whether it is a recording, also one that cannot be decoded."""
    options = {"formatprobesize": str(_SNIFFED_BYTES), "format_whitelist": OWN_AUDIO_FORMATS}
    is_media = False
    try:
        with path.open("rb") as file:
            is_media = has_header(file.read(64))
            with _demuxer(file, Part(0, path.stat().st_size, options=options)) as container:
                if is_media or not container.streams.audio:
                    return bool(container.streams.audio)
                # Any bytes can look like the start of a frame, but they do not decode.
                packets = islice(container.demux(container.streams.audio[0]), 8)
                is_frames = kind_of(container) in _BARE_FRAMES
                return not is_frames or any([packet.decode() for packet in packets])  # noqa: C419
    except (av.FFmpegError, ValueError, OSError):
        return is_media


def packet_seconds(source: AudioSource) -> Generator[float, None, None]:
    """Give the length of each packet, without decoding it."""
    with _open(source) as tracks:
        for container in (track.container for track in tracks):
            stream = container.streams.audio[0]
            tick = float(stream.time_base or 0)
            yield from (tick * (packet.duration or 0) for packet in container.demux(stream))


class _Window:
    """A part as FFmpeg should see it: with no name, so that its content alone gives the format."""

    def __init__(self, file: BinaryIO, part: Part) -> None:
        self._file, self._start, self._size, self._at = file, part.start, part.end - part.start, 0

    def read(self, size: int) -> bytes:
        if self._at >= self._size:
            return b""
        self._file.seek(self._start + self._at)
        data = self._file.read(min(size, self._size - self._at))
        self._at += len(data)
        return data

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int) -> int:
        target = offset + (0, self._at, self._size)[whence]
        if not 0 <= target < 2**63:
            return -1  # A damaged header points anywhere, and FFmpeg expects a return code.
        self._at = target
        return target


@contextmanager
def _open(source: AudioSource) -> Iterator[Iterator[Track]]:
    """Give the track of each part in turn, and name the cause of whatever goes wrong."""
    try:
        with ExitStack() as stack:
            file: BinaryIO = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
            stack.enter_context(file)
            content = _map(file, stack) if isinstance(source, Path) else source
            yield stack.enter_context(closing(_tracks(file, content)))
    except (av.error.PatchWelcomeError, av.error.DecoderNotFoundError) as error:
        raise InputError(UNSUPPORTED) from error
    except (av.FFmpegError, ValueError, LookupError, struct.error) as error:
        if isinstance(source, Path) and lacks_header(source):
            raise InputError(_BARE) from error
        raise InputError(f"This is not audio, or it is damaged. {_USE}") from error
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror}.") from error


def _map(file: BinaryIO, stack: ExitStack) -> Content:
    with suppress(OSError):  # Some mounted stores cannot be mapped.
        return stack.enter_context(mmap(file.fileno(), 0, access=ACCESS_READ))
    return file.read()


def _tracks(file: BinaryIO, content: Content) -> Generator[Track, None, None]:
    if is_continuation(content):
        raise InputError(_CONTINUATION)
    require_complete(content)
    with _container(file, part := whole_part(content)) as whole:
        parts = split(content, kind_of(whole), whole.streams.audio[0].codec_context.name)
        if len(parts) < 2:
            yield _track(whole, content, part, len(content))
            return
    if len(parts) > _MAX_PARTS:
        raise InputError(f"More than {_MAX_PARTS} files are joined in this one. Convert it to WAV.")
    for part, limit in zip(parts, [*(p.start for p in parts[1:]), len(content)], strict=True):
        require_complete(content[part.start : part.end])
        with _container(file, part) as container:
            yield _track(container, content, part, limit)


def _track(container: InputContainer, content: Content, part: Part, limit: int) -> Track:
    """Refuse a part with more samples than its header counts."""
    own = content if limit - part.start == len(content) else content[part.start : limit]
    if (at := unannounced_samples(own)) is None:
        return Track(container, content, part, limit)
    stream = container.streams.audio[0]
    codec, flags = stream.codec_context, "-ignore_length 1"
    require_no_other(content, part.start + at, limit, codec.name)
    if kind_of(container) != "wav":
        flags = (
            f"-f {codec.name.removeprefix('pcm_')} -ar {codec.sample_rate} -ac {codec.channels} "
            f"-skip_initial_bytes {part.start + (next(container.demux(stream)).pos or 0)}"
        )
    raise InputError(
        "The file holds more audio than its header says, as when a recorder stops abruptly. Get "
        f"all of it with `ffmpeg {flags} -i FILE out.wav`."
    )


def demuxer(file: Any, kind: str | None, options: Mapping[str, str]) -> InputContainer:
    opened: InputContainer = av.open(
        file, "r", kind, container_options={**_OPTIONS, **options}, **_ANY_TAGS
    )
    return opened


def _demuxer(file: BinaryIO, part: Part) -> InputContainer:
    return demuxer(_Window(file, part), part.format, part.options)


@contextmanager
def _container(file: BinaryIO, part: Part) -> Iterator[InputContainer]:
    try:
        opened = _demuxer(file, part)
    except av.error.ArgumentError as error:  # FFmpeg knows the format, but it is not on the list.
        raise InputError(f"This is not audio, or its format is unsupported. {_USE}") from error
    with opened as container:
        if not container.streams.audio:
            raise InputError("The file has no audio track.")
        if container.streams.audio[0].codec_context is None:
            raise InputError(UNSUPPORTED)
        yield container


def _frame_kind(placed: tuple[float, av.AudioFrame]) -> tuple[float, int, str, str]:
    silence, frame = placed
    return silence, frame.sample_rate, frame.format.name, frame.layout.name


def _join(frames: Iterable[av.AudioFrame], size: int) -> Iterator[av.AudioFrame]:
    """Gather a codec's many small frames into ones of this size or, for 0, a few large ones."""
    queue = av.AudioFifo()
    for frame in frames:
        size = size or BLOCK_VALUES // frame.layout.nb_channels
        frame.pts = None
        queue.write(frame)
        if queue.samples >= size and (block := queue.read()):
            yield block
    if block := queue.read():
        yield block


def videos(container: InputContainer) -> list[av.VideoStream]:
    return [v for v in container.streams.video if Disposition.attached_pic not in v.disposition]


def _first_picture(source: AudioSource) -> float | None:
    """Give the time at which a video begins. FFmpeg's `start_time` misses it in some files."""
    with _open(source) as tracks:
        container = next(tracks).container
        video = videos(container)[0]
        shown = (p for p in container.demux(video) if p.size and not p.is_discard)
        # Pictures are not stored in the order in which they are shown.
        ticks = [p.dts or 0 if p.pts is None else p.pts for p in islice(shown, 16)]
        return min(ticks) * float(video.time_base or 0) if ticks else None


def _place(
    frames: Iterator[av.AudioFrame], first_picture: float | None, silence: float
) -> Iterator[tuple[float, av.AudioFrame]]:
    """Give each frame with all the silence before it. Time starts at the first picture or sound."""
    due = None
    for frame in frames:
        time = due if frame.pts is None else frame.time
        if due is None:
            due = min((t for t in (time, first_picture) if t is not None), default=0.0)
        late = 0.0 if time is None else time - due
        if late < -_RESET_SECONDS:  # The clock has started again.
            due += late
        elif late < -JITTER_SECONDS:  # The sound runs ahead of the clock.
            continue
        elif late > JITTER_SECONDS:
            due, silence = due + late, silence + late
        due += frame.samples / frame.sample_rate
        yield silence, frame
