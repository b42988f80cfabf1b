"""Numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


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
