"""NIST's RTTM, in which diarisers write who speaks when."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from boaw_mlops.corpus.numbers import read_numbers
from boaw_mlops.corpus.readers.columns import CHANNEL, channel_number
from boaw_mlops.corpus.readers.tables import Cells, Source, as_text, read_text
from boaw_mlops.errors import InputError

_OTHER_TYPES = (
    "SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP CB A/P SU"
)


def segments(path: Path, source: Source) -> Iterator[Cells]:
    turns = dict(_turns(path, source))
    seconds = read_numbers(time for turn in turns.values() for time in turn[2:4])
    channels = defaultdict(set)
    for file, channel, *_ in turns.values():
        channels[file].add(channel)
    for number, (file, channel, start, duration, speaker) in turns.items():
        if start not in seconds or duration not in seconds:
            raise _no_turn(number, path)
        # Diarisers write 1, or 0, although they have heard the mix.
        is_mix = channels[file] in ({""}, {"0"}, {"1"})
        side = channel_number(channel, first=0 if "0" in channels[file] else 1) or channel
        yield {
            "file": file,
            CHANNEL: None if is_mix else side,
            "start": seconds[start],
            "end": round(seconds[start] + seconds[duration], 9),
            "speaker": speaker,
        }


def _turns(path: Path, source: Source) -> Iterator[tuple[int, list[str]]]:
    """Give the file, channel, start, duration and speaker of each line that is a turn."""
    for number, line in enumerate(read_text(path, source.settings).splitlines(), 1):
        fields = ["" if field == "<NA>" else field for field in as_text(line).split()]
        if not fields or fields[0][:1] in (";", "#") or fields[0] in _OTHER_TYPES.split():
            continue
        # A space within a name would shift the fields.
        shifted = len(fields) > 8 and fields[8] and not read_numbers(fields[8:9])
        if fields[0].upper() != "SPEAKER" or not 8 <= len(fields) <= 10 or shifted:
            raise _no_turn(number, path)
        yield number, [*fields[1:5], fields[7]]


def _no_turn(number: int, path: Path) -> InputError:
    return InputError(
        f"Line {number} of {path} is not a turn in RTTM. Write `SPEAKER FILE 1 START DURATION <NA> "
        "<NA> NAME <NA> <NA>`, with times in seconds and no space within a name."
    )
