"""Weka's ARFF, as openSMILE writes it."""

import csv
import re

from boaw_mlops.corpus.readers.tables import Source, Table, read_text
from boaw_mlops.errors import InputError

SUFFIXES = (".arff",)
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)


def read(source: Source) -> Table:
    header: list[str] = []
    rows = []
    for number, line in enumerate(read_text(source.path, source.settings).splitlines(), 1):
        line = line.strip()
        if attribute := _ATTRIBUTE.match(line):
            header.append("".join(filter(None, attribute.groups())))
        elif line and line[0] not in "@%":
            quote = next(iter(re.findall("['\"]", line)), "'")
            cells = next(csv.reader([line], quotechar=quote, skipinitialspace=True))
            if len(cells) != len(header) or line[0] == "{":
                raise InputError(
                    f"Line {number} of {source.path} does not have one value for each of the "
                    f"{len(header)} attributes. Sparse ARFF is not read: save it as CSV."
                )
            rows.append((number, ["" if cell == "?" else cell.strip() for cell in cells]))
    return Table(header, rows)
