"""The names under which manifests hold their columns and splits."""

import re
from collections.abc import Sequence

from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

SYNONYMS = {
    "file": "file_id file_name file_path path audio audio_file audio_path audio_filepath "
    "wav wav_file wav_path",
    "label": "labels class emotion category target",
    "speaker": "speaker_id speaker_name spk spk_id subject subject_id participant participant_id "
    "actor actor_id client_id",
    "split": "partition set subset",
    "start": "start_time start_s start_sec start_seconds start_time_s begin begin_time "
    "begin_time_s onset tmin",
    "end": "end_time end_s end_sec end_seconds end_time_s stop stop_time offset tmax",
    "channel": "",
}

_HINTS = {
    "file": "\nIf that is a title above the header, remove it. If several names have run together, "
    "say what separates them, as in --separator ' ' for R's write.table."
}
"""Without a file column, the row that was taken for the header may be none."""
_CHANNELS = {"a": 1, "b": 2, "l": 1, "r": 2, "left": 1, "right": 2}


def channel_number(cell: str, *, first: int = 1) -> int | None:
    """Give the channel that a cell names, counted from 1. Its own numbers start at `first`.

    >>> channel_number("B"), channel_number("2.0"), channel_number("1", first=0)
    (2, 2, 2)
    """
    if number := re.fullmatch(r"([0-9]{1,3})([.,]0*)?", cell):
        return int(number[1]) + 1 - first or None
    return _CHANNELS.get(cell.casefold())


def plain(name: str) -> str:
    """Reduce a column's name to what distinguishes it.

    >>> plain(" Speaker ID") == plain("speaker_id")
    True
    """
    return re.sub(r"[\W_]", "", name.casefold())


def find_column(role: str, header: Sequence[str], settings: DataSettings) -> int | None:
    """Find the column that the user named, else the one named `role`, else a usual synonym."""
    chosen = _chosen(role, settings)
    if chosen is None:
        taken = {plain(_chosen(other, settings) or "") for other in SYNONYMS}
        usual = {plain(name) for name in SYNONYMS[role].split()} - taken
        found = _positions({role} - taken, header) or _positions(usual, header)
    elif not chosen:
        return None
    else:
        found = [i for i, name in enumerate(header) if name == chosen]
        found = found or _positions({plain(chosen)}, header)
        if not found:
            hint = _HINTS.get(role, "")
            raise InputError(f"--{role}-column is {chosen!r}, but {_listed(header)}.{hint}")
    if len(found) > 1:
        names = " and ".join(repr(header[i]) for i in found)
        raise InputError(
            f"The columns {names} could each be the {role}. "
            f"Keep only one, or name one with --{role}-column."
        )
    return found[0] if found else None


def missing_column(role: str, header: Sequence[str], settings: DataSettings) -> str:
    if settings.pattern:
        return f"The pattern {settings.pattern!r} gives no {role}. Add the field {{{role}}} to it."
    return (
        f"There is no {role} column: {_listed(header)}. "
        f"Add one named {role!r}, or name yours with --{role}-column.{_HINTS.get(role, '')}"
    )


def _chosen(role: str, settings: DataSettings) -> str | None:
    return getattr(settings, f"{role}_column", None)


def _positions(names: set[str], header: Sequence[str]) -> list[int]:
    return [i for i, name in enumerate(header) if plain(name) in names]


def _listed(header: Sequence[str]) -> str:
    return "the columns are " + ", ".join(repr(name[:80]) for name in header[:40] if name)
