"""The names under which manifests hold their columns and splits."""

import re
from collections.abc import Sequence

from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Split
from boaw_mlops.errors import InputError

SYNONYMS = {
    "file": "file_id file_name file_path path audio audio_file audio_path audio_filepath "
    "wav wav_file wav_path",
    "label": "labels class emotion category target",
    "speaker": "speaker_id speaker_name spk spk_id subject subject_id participant participant_id "
    "actor actor_id client_id",
    "split": "partition set subset",
    "start": "start_time start_s start_sec start_seconds begin begin_time onset",
    "end": "end_time end_s end_sec end_seconds stop stop_time offset",
}

SPLITS: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "develop", "development"], "dev"),
    **dict.fromkeys(["val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}


def plain(name: str) -> str:
    """Reduce a column's name to what distinguishes it.

    >>> plain(" Speaker ID") == plain("speaker_id")
    True
    """
    return re.sub(r"[\W_]", "", name.casefold())


def known_names(settings: DataSettings) -> set[str]:
    """Give the `plain` names that mark a row as the header."""
    usual = " ".join([*SYNONYMS, *SYNONYMS.values()]).split()
    return {
        plain(name) for name in usual + [_chosen(role, settings) or "" for role in SYNONYMS]
    } - {""}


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
            raise InputError(f"--{role}-column is {chosen!r}, but {_listed(header)}.")
    if len(found) > 1:
        names = " and ".join(repr(header[i]) for i in found)
        flag = "" if role in ("start", "end") else f", or name one with --{role}-column"
        raise InputError(f"The columns {names} could each be the {role}. Keep only one{flag}.")
    return found[0] if found else None


def missing_column(role: str, header: Sequence[str], settings: DataSettings) -> str:
    if settings.pattern:
        return f"The pattern {settings.pattern!r} gives no {role}. Add the field {{{role}}} to it."
    return (
        f"There is no {role} column: {_listed(header)}. "
        f"Add one named {role!r}, or name yours with --{role}-column."
    )


def _chosen(role: str, settings: DataSettings) -> str | None:
    return getattr(settings, f"{role}_column", None)


def _positions(names: set[str], header: Sequence[str]) -> list[int]:
    return [i for i, name in enumerate(header) if plain(name) in names]


def _listed(header: Sequence[str]) -> str:
    return "the columns are " + ", ".join(repr(name[:80]) for name in header[:40] if name)
