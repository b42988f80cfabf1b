"""openXBOW's text formats: frames and numeric codebooks in, bags and codebooks out."""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.errors import InputError
from boaw_mlops.poolers.bag import Boaw
from boaw_mlops.poolers.codebook import FrameScaler, Scaling
from boaw_mlops.poolers.kernel.quantise import LARGEST, count_words

_SCALINGS: dict[str, Scaling] = {"standardizeInput": "standard", "normalizeInput": "minmax"}


class _Line(NamedTuple):
    path: Path
    number: int
    cells: list[str]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {problem}")

    def numbers(self, count: int, *, skip: int = 0) -> Array:
        """Read the `count` numbers that follow the first `skip` cells."""
        cells = self.cells[skip:]
        if len(cells) != count:
            raise self.error(
                f"expected {'a name and ' if skip else ''}{count} numbers separated by ';', but "
                f"found {len(self.cells)} field(s), starting with {self.cells[0][:40]!r}."
            )
        return np.array([self._number(cell) for cell in cells], np.float32)

    def _number(self, cell: str) -> float:
        try:
            if abs(value := float(cell)) < LARGEST:
                return value
        except ValueError:
            pass
        raise self.error(
            f"{cell[:40]!r} is not a usable number. Write finite numbers with a decimal point, "
            "and no header line."
        )


def _lines(path: Path) -> Iterator[_Line]:
    """Give the lines that are not blank, without the empty cells that spreadsheets append."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=";", skipinitialspace=True)
            for row in reader:
                cells = [cell.strip() for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield _Line(path, reader.line_num, cells)
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text separated by ';': {error}") from error


def read_frames(path: Path, n_dims: int) -> Iterator[tuple[str, Array]]:
    """Give each utterance's name and (n_frames, n_dims) frames, from ``name;v1;v2;…`` lines."""
    seen = set()
    for name, group in groupby(_lines(path), key=lambda line: _unquoted(line.cells[0])):
        frames = []
        for line in group:
            frames.append(line.numbers(n_dims, skip=1))
            if not name:
                raise line.error("the name is empty. Start each line with its utterance's name.")
            if name in seen:
                raise line.error(
                    f"{name!r} comes back after other utterances. Keep its frames together."
                )
        seen.add(name)
        yield name, np.stack(frames)
    if not seen:
        raise InputError(f"{path} holds no frames. Give one line per frame: name;v1;v2;…")


def _unquoted(name: str) -> str:
    """openSMILE and openXBOW write names in single quotes."""
    return name[1:-1] if name.startswith("'") and name.endswith("'") else name


class _Part(NamedTuple):
    words: Array
    a: int
    sigma: float


@dataclass
class Codebook:
    """A codebook file. Unlike in `Boaw`, its parts may differ in size, width and assignment."""

    parts: list[_Part] = field(default_factory=list)
    scaler: FrameScaler | None = None
    log: bool = False
    idf: Array | None = None

    @property
    def n_dims(self) -> int:
        return sum(part.words.shape[1] for part in self.parts)

    def bag(self, frames: Array, norm: int | None) -> Array:
        """Give the bag of one utterance's (n_frames, n_dims) frames."""
        scaled = frames if self.scaler is None else self.scaler.apply(frames)
        edges = np.cumsum([part.words.shape[1] for part in self.parts[:-1]], dtype=int)
        offsets = np.array([0, len(frames)], np.int64)
        counts = [
            count_words(columns.copy(), offsets, words, sizes=[len(words)], a=a, sigma=sigma)[0]
            for (words, a, sigma), columns in zip(self.parts, np.hsplit(scaled, edges), strict=True)
        ]
        bag: Array = np.hstack(counts, dtype=np.float64)[0]
        if self.log:
            bag = np.log10(bag + 1)
        if self.idf is not None:
            bag *= self.idf
        if norm is not None:
            divisor = {1: len(frames), 2: bag.sum(), 3: np.linalg.norm(bag)}[norm]
            bag *= len(bag) / (divisor or 1)
        return bag


def read_codebook(path: Path) -> Codebook:
    lines = deque(_lines(path))
    codebook = Codebook()
    scaling, idf = None, None
    while lines:
        heading = lines.popleft()
        keyword = ";".join(heading.cells)
        if keyword == "codebookNumeric":
            codebook.parts.append(_read_part(lines, heading))
        elif keyword in _SCALINGS and scaling is None:
            scaling = _SCALINGS[keyword], _take(lines, 2, heading)
        elif keyword == "idf":
            (idf,) = _take(lines, 1, heading)
        elif keyword == "log":
            codebook.log = True
        else:
            raise heading.error(
                f"{keyword[:40]!r} is not expected here. A codebook may hold codebookNumeric "
                "sections, log, idf, and either standardizeInput or normalizeInput."
            )
    if not codebook.parts:
        raise InputError(f"{path} has no codebookNumeric section. Give an openXBOW codebook.")
    if scaling is not None:
        offset, width = (line.numbers(codebook.n_dims, skip=1) for line in scaling[1])
        width[width == 0] = 1
        codebook.scaler = FrameScaler(method=scaling[0], offset=offset, width=width)
    if idf is not None:
        codebook.idf = idf.numbers(sum(len(part.words) for part in codebook.parts))
    return codebook


def _take(lines: deque[_Line], count: int, heading: _Line) -> list[_Line]:
    if len(lines) < count:
        raise heading.error(
            f"{count} more line(s) should follow, but the file has {len(lines)}. Is it cut short?"
        )
    return [lines.popleft() for _ in range(count)]


def _read_part(lines: deque[_Line], heading: _Line) -> _Part:
    (header,) = _take(lines, 1, heading)
    size, n_dims, a, sigma, off_threshold = header.numbers(5).tolist()
    if size % 1 or n_dims % 1 or a % 1 or not (1 <= a <= size and n_dims >= 1 and sigma >= 0):
        raise header.error(
            f"{';'.join(header.cells)!r} should be size;dimensions;assignments;sigma;threshold, "
            "with positive whole numbers first, no more assignments than words, and sigma >= 0."
        )
    if off_threshold:
        raise header.error(
            f"an off threshold ({off_threshold:g}) is not supported. Learn the codebook without."
        )
    words = [line.numbers(int(n_dims)) for line in _take(lines, int(size), header)]
    return _Part(np.stack(words), int(a), sigma)


def encode_file(frames: Path, codebook: Path, norm: int | None) -> Iterator[str]:
    """Give a ``name;v1;v2;…`` line for each utterance, with the values that openXBOW gives.

    `norm` 1, 2 and 3 divide the bag by the frame count, its sum or its Euclidean length, and
    multiply it by the number of words.
    """
    if norm not in (None, 1, 2, 3):
        raise InputError(f"There is no norm {norm}. Use 1, 2 or 3, or leave it out.")
    book = read_codebook(codebook)
    # All are pooled first, so that a fault late in the file does not leave half an answer.
    bags = [(name, book.bag(values, norm)) for name, values in read_frames(frames, book.n_dims)]
    return (f"{_name_cell(name)};{_joined(bag)}" for name, bag in bags)


def _name_cell(name: str) -> str:
    """Quote a name that would break the line, or that a spreadsheet would take for a formula."""
    cell = io.StringIO()
    csv.writer(cell, delimiter=";").writerow([f"'{name}'" if name[0] in "=+-@" else name])
    return cell.getvalue().removesuffix("\r\n")


def _joined(values: Iterable[float]) -> str:
    return ";".join(np.asarray(values, np.float32).astype(str))


def _word_lines(words: Array) -> str:
    """Arrow writes numbers ten times as fast as NumPy, which counts with 16,384 words."""
    import pyarrow.csv  # An exported model has no Arrow.

    table = pyarrow.table({str(number): column for number, column in enumerate(words.T)})
    text, options = io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False, delimiter=";")
    pyarrow.csv.write_csv(table, text, options)
    return text.getvalue().decode().removesuffix("\n")


def export(pooler: Boaw) -> str:
    """Write a pooler as an openXBOW codebook, for frames that have a name and no time column.

    The format cannot express the square root, so that weighting is left out. Nor does it hold
    the division by length: apply it with ``-norm 1``, which gives ``N`` times our values. The
    frames must come from our front end; openSMILE's MFCCs are other numbers.
    """
    lines = []
    scaler = pooler.scaler
    for keyword, method in _SCALINGS.items():
        if scaler.method == method:  # The first entries belong to the name column.
            lines += [keyword, f"0.0;{_joined(scaler.offset)}", f"1.0;{_joined(scaler.width)}"]
    if pooler.weighting == "log":
        lines.append("log")
    if pooler.idf is not None:
        lines += ["idf", _joined(pooler.idf)]
    for words in pooler.codebooks:
        header = f"{len(words)};{words.shape[1]};{pooler.a};{pooler.sigma};0.0"
        lines += ["codebookNumeric", header, _word_lines(words)]
    return "\n".join(lines) + "\n"
