"""Lhotse's cuts, whose segments are timed from the start of their cut."""

from collections.abc import Mapping
from typing import Any

from boaw_mlops.corpus.readers.columns import CHANNEL
from boaw_mlops.errors import InputError

_TO_KALDI = (
    "Give simple cuts of audio files, or run `lhotse kaldi export RECORDINGS SUPERVISIONS FOLDER`, "
    "add a file `utt2label` to that folder, and give the folder."
)


def recognises(record: Mapping[str, Any]) -> bool:
    return (
        str(record.get("type")).endswith("Cut")
        or record.keys() >= {"id", "recording_id", "start", "duration"}
        or record.keys() >= {"id", "sources", "sampling_rate"}
    ) and not record.keys() & {"file", "path", "audio", "wav", "audio_filepath"}


def segments(cut: Mapping[str, Any], place: str) -> list[dict[str, object]]:
    """Give a record for each supervision, or for the cut if it has none."""
    try:
        recording, first = cut["recording"], cut["start"]
        (audio,) = (s for s in recording["sources"] if cut["channel"] in s["channels"])
        if audio["type"] != "file" or recording.get("transforms"):
            raise ValueError(audio["type"])
        channel = audio["channels"].index(cut["channel"]) + 1 if audio["channels"][1:] else None
        return [
            {"file": audio["source"], CHANNEL: channel}
            | {"start": round(first + max(part["start"], 0), 9)}
            | {"end": round(first + min(part["start"] + part["duration"], cut["duration"]), 9)}
            | {key: part[key] for key in ("speaker", "gender", "language") if key in part}
            | (cut.get("custom") or {})
            | (part.get("custom") or {})
            for part in cut.get("supervisions") or [{"start": 0, "duration": cut["duration"]}]
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{place} is from Lhotse, but is not a plain cut of one audio file. {_TO_KALDI}"
        ) from error
