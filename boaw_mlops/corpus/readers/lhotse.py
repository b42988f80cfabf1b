"""Lhotse's cuts, whose segments are timed from the start of their cut."""

from collections.abc import Mapping
from typing import Any

from boaw_mlops.corpus.readers.columns import CHANNEL
from boaw_mlops.corpus.readers.tables import Cells
from boaw_mlops.errors import InputError

_TO_CUTS = (
    "is a recording or a supervision from Lhotse. Join them into cuts, and give those: "
    "`lhotse cut simple -r RECORDINGS -s SUPERVISIONS cuts.jsonl.gz`."
)
_TO_FILES = (
    "is a cut from Lhotse whose audio is in no file as it is. Save the audio, and give the new "
    'cuts: `CutSet.from_file(CUTS).save_audios("audio").to_file("saved.jsonl.gz")`.'
)


def recognises(record: Mapping[str, Any]) -> bool:
    return (
        _is_cut(record)
        or record.keys() >= {"id", "recording_id", "start", "duration"}
        or record.keys() >= {"id", "sources", "sampling_rate"}
    ) and not record.keys() & {"file", "path", "audio", "wav", "audio_filepath"}


def segments(cut: Mapping[str, Any], place: str) -> list[Cells]:
    """Give a record for each supervision, or for the cut if it has none."""
    try:
        first = cut["start"]
        return [
            _audio(cut, part)
            | {"start": round(first + max(part["start"], 0), 9)}
            | {"end": round(first + min(part["start"] + part["duration"], cut["duration"]), 9)}
            | {key: part[key] for key in ("speaker", "gender", "language") if key in part}
            | (cut.get("custom") or {})
            | (part.get("custom") or {})
            for part in cut.get("supervisions") or [{"start": 0, "duration": cut["duration"]}]
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{place} {_TO_FILES if _is_cut(cut) else _TO_CUTS}") from error


def _is_cut(record: Mapping[str, Any]) -> bool:
    return str(record.get("type")).endswith("Cut")


def _audio(cut: Mapping[str, Any], supervision: Mapping[str, Any]) -> dict[str, Any]:
    """Give the file, and the channel unless all of them are meant."""
    recording, channels = cut["recording"], _as_set(cut["channel"])
    channels = channels & _as_set(supervision.get("channel", [])) or channels
    (audio,) = (each for each in recording["sources"] if channels <= set(each["channels"]))
    # All audio is resampled here anyway, and that changes no time.
    changes = {each["name"] for each in recording.get("transforms") or ()} - {"Resample"}
    if audio["type"] != "file" or changes:
        raise ValueError(audio["type"])
    if channels == set(audio["channels"]):
        return {"file": audio["source"], CHANNEL: None}
    (channel,) = channels
    return {"file": audio["source"], CHANNEL: audio["channels"].index(channel) + 1}


def _as_set(channels: int | list[int]) -> set[int]:
    return set(channels) if isinstance(channels, list) else {channels}
