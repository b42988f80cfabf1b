"""The names under which manifests hold their columns and splits."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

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
    "begin_time_s onset tmin begin_time_ss_msec begin_time_msec begin_time_hh_mm_ss_ms",
    "end": "end_time end_s end_sec end_seconds end_time_s stop stop_time offset tmax "
    "end_time_ss_msec end_time_msec end_time_hh_mm_ss_ms",
    "duration": "duration_s duration_sec duration_seconds dur length",
    "channel": "",
}
ROLES = tuple(SYNONYMS)
_USUAL_FILES = "file", *SYNONYMS["file"].split()
_RARER = {
    "file": "name fname slice_file_name recording recording_path wav_name audio_name sound_file",
    "label": "emo emo_class emotion_label emotion_class class_label class_name label_name",
    "speaker": "spkr spkr_id speaker_no speaker_number speaker_code talker talker_id patient "
    "patient_id person_id subj subj_id",
    "split": "split_set split_name data_split dataset_split",
    "start": "start_ms start_time_ms begin_ms onset_ms onset_s start_sample start_samples "
    "begin_sample segment_start seg_start time_start t_start xmin",
    "end": "end_ms end_time_ms stop_ms offset_ms offset_s end_sample end_samples stop_sample "
    "segment_end seg_end time_end t_end xmax",
    "duration": "duration_ms dur_ms duration_samples",
}
"""Names that count only where a table has no usual name, and just one of these."""
NESTED = " > "
"""Joins the name of a nested record to that of its field."""
CHANNEL = "channel of the file"
"""The column that a reader adds where its format says which channel is meant."""
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_FOR_A_TITLE = (
    "If that is a title above the header, remove it. If several names have run together, "
    "say what separates them, as in --separator ' ' for R's write.table. Labels from "
    "Audacity need no header, but must begin with two times and a tab between them."
)
"""Without any known column, the row that was taken for the header may be none."""
_WAYS_OUT = {
    "file": "If columns make up the file's name, say how, as in --file-column "
    "'{COLUMN}_{COLUMN}.wav'. If this is a table of speakers, join it to their folder: "
    "FOLDER --pattern '{speaker}_*' --labels TABLE. If it holds the segments of one recording, "
    "give their folder, and say how such tables are named: FOLDER --segments '*_turns.csv'.",
    "label": "Labels can also come from the files' names, with --pattern, or from another table, "
    "with --labels.",
    "speaker": "Without speakers, a voice could be on both sides of a fold. If the files' names "
    "hold them, say where, as in --pattern '{speaker}_*'. With a dev split, none are needed. "
    "Only if no voice is in two files, --pattern '{speaker}' makes each file a speaker.",
}
_CHANNELS = {"a": 1, "b": 2, "l": 1, "r": 2, "left": 1, "right": 2}


def channel_number(cell: str, *, first: int = 1) -> int | None:
    """Give the channel that a cell names, counted from 1. Its own numbers start at `first`.

    >>> channel_number("B"), channel_number("2.0"), channel_number("1", first=0)
    (2, 2, 2)
    """
    if number := re.fullmatch(r"([0-9]{1,3})([.,]0*)?", cell):
        return int(number[1]) + 1 - first or None
    return _CHANNELS.get(cell.casefold())


@lru_cache(2**16)
def plain(name: str) -> str:
    """Reduce a column's name to what distinguishes it.

    >>> plain(" Speaker ID") == plain("speaker_id") == plain("\uff53peaker_id")
    True
    """
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def find_column(role: str, header: Sequence[str], settings: DataSettings) -> int | None:
    """Find the column that the user named, else the one named `role`, else a synonym."""
    chosen = chosen_column(role, settings)
    found = _usual(role, header, settings) if chosen is None else named_column(chosen, header)
    if len(found) > 1:
        names = " and ".join(repr(header[i]) for i in found)
        flag = "" if role == "duration" else f", or name one with --{role}-column"
        raise InputError(f"The columns {names} could each be the {role}. Keep only one{flag}.")
    return found[0] if found else None


def named_column(name: str, header: Sequence[str]) -> list[int]:
    """Find the columns with this very name, or else with one like it."""
    if not name:
        return []
    exact = [i for i, own in enumerate(header) if own == name]
    return exact or _positions({plain(name)}, header) or _positions({plain(name)}, _leaves(header))


def role_of(name: str, settings: DataSettings) -> str | None:
    """Give the role that a column would have if it were alone."""
    return next((role for role in ROLES if find_column(role, [name], settings) is not None), None)


def is_usual(name: str) -> bool:
    """Tell whether a column has one of the names that leave no doubt of their meaning."""
    return plain(name) in map(plain, " ".join([*ROLES, *SYNONYMS.values()]).split())


def chosen_column(role: str, settings: DataSettings) -> str | None:
    return getattr(settings, f"{role}_column", None)


def missing_column(role: str, header: Sequence[str], settings: DataSettings) -> str:
    if chosen := chosen_column(role, settings):
        problem = f"--{role}-column is {chosen!r}, but {list_columns(header)}."
    elif settings.pattern and not settings.labels and role != "file":
        problem = (
            f"The pattern {settings.pattern!r} gives no {role}, and {list_columns(header)}. "
            f"Add the field {{{role}}} to it, or name a column with --{role}-column."
        )
    else:
        problem = (
            f"There is no {role} column: {list_columns(header)}. "
            f"Add one named {role!r}, or name yours with --{role}-column."
        )
    is_header = role != "file" or any(role_of(name, settings) for name in header)
    way_out = ("" if chosen else _WAYS_OUT.get(role, "")) if is_header else _FOR_A_TITLE
    return f"{problem}\n{way_out}".strip()


def list_columns(header: Sequence[str]) -> str:
    return "the columns are " + ", ".join(repr(name[:80]) for name in header[:40] if name)


def _usual(role: str, header: Sequence[str], settings: DataSettings) -> list[int]:
    chosen = (chosen_column(other, settings) or "" for other in ROLES)
    taken = set(map(plain, [*chosen, *settings.tasks]))
    own, usual, rarer = (
        {plain(name) for name in names.split()} - taken
        for names in (role, SYNONYMS[role], _RARER.get(role, ""))
    )
    for names in (header, _leaves(header)):
        if found := _positions(own, names) or _positions(usual, names):
            return found if names is header or len(found) == 1 else []
        if len(found := _positions(rarer, names)) == 1:
            return found
    if role == "file" and settings.speaker_column:  # Each file may be a speaker.
        speakers = named_column(settings.speaker_column, header)
        return [i for i in speakers if plain(header[i]) in map(plain, _USUAL_FILES)]
    return []


def _leaves(header: Sequence[str]) -> list[str]:
    """Give what the fields of nested records, such as `meta > speaker`, are called within them."""
    return [name.rpartition(NESTED)[2] if NESTED in name else "" for name in header]


def _positions(names: set[str], header: Sequence[str]) -> list[int]:
    return [i for i, name in enumerate(header) if name and plain(name) in names]
