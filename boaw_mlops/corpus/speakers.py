"""Who speaks. Rows of equal speakers get one decision, wherever a model is trained or asked."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from boaw_mlops.corpus.names import gist, recording_name


@dataclass(frozen=True)
class Speaker:
    """A name, and where it holds. The same name elsewhere may be another person's.

    >>> str(Speaker("03", corpus="emodb")), str(Speaker("03")), bool(Speaker.named("Unknown"))
    ('emodb/03', '03', False)
    """

    name: str = ""
    """Empty if nobody knows."""
    corpus: str = ""
    recording: str = ""
    """For a name such as a diariser's, which means someone else in each recording."""
    channel: int | None = None
    """Where the sides of a call are judged in turn, under one name."""

    @classmethod
    def named(cls, cell: str, file: str = "") -> Self:
        """Read a cell of a table or a request, in the row of this `file`.

        >>> Speaker.named("call/A", "call.wav") == Speaker("A", recording="call")
        True
        """
        if cell.casefold() in ("unknown", "?"):
            return cls()
        text, recording = (unicodedata.normalize("NFC", x) for x in (cell, recording_name(file)))
        name = text.removeprefix(f"{recording}/") if recording else text
        return cls(name, recording=recording) if name and name != text else cls(text)

    def __bool__(self) -> bool:
        return bool(self.name)

    def __str__(self) -> str:
        """Give the text by which tables show the speaker, and models tell speakers apart."""
        if not self.name:
            return ""
        side = f" (channel {self.channel})" if self.channel else ""
        return f"{self.corpus}/{self.cell}{side}" if self.corpus else self.cell + side

    @property
    def cell(self) -> str:
        """The speaker as their own corpus's table has them."""
        return f"{self.recording}/{self.name}" if self.recording else self.name


def name_key(cell: str) -> str:
    """Give what namesakes in two tables share, also if a spreadsheet has dropped their zeros.

    >>> name_key("P01") == name_key("p1") != name_key("p10")
    True
    """
    return re.sub(r"(?<!\d)0+(?=\d)", "", gist(cell))


def namesakes(speakers: Iterable[Speaker], logged: Iterable[str]) -> set[Speaker]:
    """Find the speakers with a name that a run has logged, with or without a corpus in front."""
    paths = [text.split("/") for text in logged]
    keys = {name_key("/".join(parts[start:])) for parts in paths for start in range(len(parts))}
    return {speaker for speaker in set(speakers) if speaker and name_key(speaker.cell) in keys}


def files_stand_for_speakers(rows: Iterable[tuple[str, str]]) -> bool:
    """Tell from pairs of a file and its speaker's text whether most speakers are merely files.

    Nothing then shows that two speakers are two people.

    >>> files_stand_for_speakers([("a.wav", "1"), ("b.wav", "2")])
    True
    >>> files_stand_for_speakers([("a.wav", "1"), ("b.wav", "1")])
    False
    """
    pairs = {(file, speaker) for file, speaker in rows if speaker}
    speakers_in, files_of = Counter(f for f, _ in pairs), Counter(s for _, s in pairs)

    def is_file(file: str, speaker: str) -> bool:
        stem = PurePosixPath(file.replace("\\", "/")).stem
        return speakers_in[file] == files_of[speaker] == 1 or stem in speaker.split("/")

    return 2 * sum(is_file(*pair) for pair in pairs) > len(pairs)
