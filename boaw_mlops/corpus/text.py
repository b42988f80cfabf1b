"""What names and numbers mean as people write them: those of files, splits, labels and cells."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePath
from typing import Literal

Split = Literal["train", "dev", "test"]
Task = Literal["classification", "regression"]

SPLITS: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "develop", "development"], "dev"),
    **dict.fromkeys(["val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
NO_VALUE = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "\\N"}
"""How programs write a missing value. `None`, `null` and `na` are also words, and so are not."""
_WITH_HEADER = (
    "3g2 3ga 3gp 3gpp aac ac3 aif aifc aiff amr ape au avi awb caf ds2 dss eac3 flac flv gsm m2ts "
    "m4a m4b m4r m4v mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf nsp oga ogg opus rm sph tta vob "
    "voc w64 wav wave weba webm wma wmv wv"
)
_BARE = "al alaw g722 g726 g729 mulaw pcm raw sln sln16 ul ulaw vox"
_AUDIO = frozenset(f".{suffix}" for suffix in f"{_WITH_HEADER} {_BARE}".split())
"""Also formats that are not decoded, so that they are refused and not passed over."""
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def is_audio(name: str | PurePath) -> bool:
    return os.path.splitext(name)[1].lower() in _AUDIO  # noqa: PTH122  Far quicker.


def lacks_header(path: PurePath) -> bool:
    """Tell whether the suffix is one of samples that do not state their rate."""
    return path.suffix[1:].lower() in _BARE.split()


def recording_name(file: str) -> str:
    return file.rpartition(".")[0] if is_audio(file) else file


def normal_form(text: str) -> str:
    """Give what is left of a label or a name without its case, spacing and needless decimals."""
    parts = unicodedata.normalize("NFKC", text).casefold().split()
    return re.sub(r"(?<=\w)\.$|(?<=\d)[.,]0+$", "", " ".join(parts))


def unescaped(cell: str) -> str:
    """Take away the apostrophe that `write_csv` gives to text that could pass for a formula.

    >>> unescaped("'+ve"), unescaped("'tis")
    ('+ve', "'tis")
    """
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def words(name: str) -> list[str]:
    """Split a name into words of letters, in lower case.

    >>> words("SpkrID_2"), words("Test1")
    (['spkr', 'id'], ['test'])
    """
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


@lru_cache(1024)
def split_in(name: str) -> Split | None:
    """Give the split that a name mentions, if it mentions one alone.

    >>> split_in("emodb_valid_fold_1"), split_in("train+dev"), split_in("latest")
    ('dev', None, None)
    """
    found = {SPLITS[word] for word in words(name) if word in SPLITS}
    return found.pop() if len(found) == 1 else None


@lru_cache(1024)
def split_called(name: str) -> Split | None:
    """Give the split with which a name begins, such as `Test2` or `dev-clean`."""
    return split_in(name) if "".join(words(name)[:1]) in SPLITS else SPLITS.get(name.casefold())


def read_numbers(cells: Iterable[str]) -> dict[str, float]:
    """Give the value of each cell of a column that is a finite number beyond doubt.

    ``1,234`` counts as a decimal only where other cells show that the column uses decimal commas,
    and ``1.234`` only where they do not.

    >>> read_numbers(["0,5", "1,234", "high"])
    {'0,5': 0.5, '1,234': 1.234}
    >>> read_numbers(["900", "1,234"])
    {'900': 900.0}
    """
    texts = {cell: cell.replace("−", "-") for cell in cells}
    numbers = {cell: text for cell, text in texts.items() if _NUMBER.fullmatch(text)}
    doubtful = {cell for cell, text in numbers.items() if _MAYBE_THOUSANDS.fullmatch(text)}
    clear = "".join(numbers.keys() - doubtful)
    decimal_mark = "." if "," not in clear else "," if "." not in clear else None
    values = {
        cell: float(text.replace(",", "."))
        for cell, text in numbers.items()
        if cell not in doubtful or cell[-4] == decimal_mark
    }
    return {cell: value for cell, value in values.items() if math.isfinite(value)}


def number_text(value: float) -> str:
    """Write equal numbers alike.

    >>> number_text(-0.0), number_text(2.50)
    ('0', '2.5')
    """
    return repr(value + 0.0).removesuffix(".0")
