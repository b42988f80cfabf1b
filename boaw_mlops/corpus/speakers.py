"""Who speaks. Rows of equal speakers get one decision, wherever a model is trained or asked."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Self

from boaw_mlops.corpus.text import normal_form, recording_name

DIARISED = re.compile(r"SPEAKER_\d\d")
"""A name that a diariser gave, and that thus means someone else in each recording."""
ROLE = re.compile(
    r"speaker[ _-]?(?:\d\d?|[a-z])|spk_\d"
    r"|participant|patient|control|interviewee|customer|caller|client",
    re.IGNORECASE,
)
"""Names that in annotations mean someone else in each recording. `common_names` finds more."""
_MOST = 2 / 3


@dataclass(frozen=True)
class Speaker:
    """A name, with its corpus or recording if the same name elsewhere may be another person's.

    >>> str(Speaker("03", corpus="emodb")), str(Speaker("03")), bool(Speaker.named("Unknown"))
    ('emodb/03', '03', False)
    """

    name: str = ""
    """Empty if nobody knows."""
    corpus: str = ""
    recording: str = ""
    """For a name such as a diariser's, which may mean someone else in each recording."""
    channel: int | None = None
    """Set where the sides of a call have one name, and each gets its own answer."""

    @classmethod
    def named(cls, cell: str, file: str = "", corpus: str = "") -> Self:
        """Read a cell of a table or a request, without the `corpus` or the `file` of its row.

        >>> Speaker.named("call/A", "call.wav") == Speaker("A", recording="call")
        True
        """
        if cell.casefold() in ("unknown", "?"):
            return cls()
        text, recording = (unicodedata.normalize("NFC", x) for x in (cell, recording_name(file)))
        text = text.removeprefix(f"{corpus}/") if corpus else text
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


@lru_cache(2**16)
def name_key(cell: str) -> str:
    """Give what namesakes in two tables share, also if a spreadsheet has dropped their zeros.

    >>> name_key("P01") == name_key("p1") != name_key("p10")
    True
    """
    return re.sub(r"(?<!\d)0+(?=\d)", "", normal_form(cell))


def common_names(names: Iterable[tuple[str, Hashable]], share: float = 1 / 3) -> list[str]:
    """Find the names that occur in so many recordings that they may be roles, such as `patient`.

    `names` are pairs of a name and a recording. The commonest name comes first.

    >>> common_names([("PAR", 1), ("PAR", 2), ("Ann", 2)])
    ['PAR']
    """
    pairs = set(names)
    least = max(2, share * len({recording for _, recording in pairs}))
    counts = Counter(sorted(name for name, _ in pairs))
    return [name for name, count in counts.most_common() if count >= least]


def namesakes(speakers: Iterable[Speaker], logged: Iterable[str]) -> set[Speaker]:
    """Find the speakers whose name a run has logged, with any corpus or recording in front.

    A name that holds within a recording does not count if most logged recordings have it too.

    >>> logged = ["a/PAR", "a/Ann", "b/PAR"]
    >>> [s.name for s in namesakes([Speaker(n, recording="c") for n in ("PAR", "Ann")], logged)]
    ['Ann']
    """
    paths = [text.split("/") for text in logged]
    keys = {name_key("/".join(parts[start:])) for parts in paths for start in range(len(parts))}
    places = ((name_key(name), tuple(front)) for *front, name in paths if front)
    people = keys.difference(common_names(places, share=_MOST))
    return {
        s for s in set(speakers) if s and (name_key(s.cell) in keys or name_key(s.name) in people)
    }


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
