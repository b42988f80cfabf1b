"""A timeline as a TextGrid, for Praat and ELAN."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from praatio.textgrid import IntervalTier, Textgrid

from boaw_mlops.model.tables import target_tables


def textgrid(channels: Mapping[str, pd.DataFrame], seconds: float) -> bytes:
    """Give each named channel its own tiers, which run from 0 to `seconds`."""
    grid = Textgrid(0, seconds)
    for channel, answers in channels.items():
        for name, texts in _tiers(answers).items():
            filled = texts.astype("string").fillna("")
            intervals = list(zip(answers["start"], answers["end"], filled, strict=True))
            grid.addTier(IntervalTier(f"{channel} {name}".strip(), intervals, 0, seconds))
    with TemporaryDirectory() as scratch:
        grid.save(str(file := Path(scratch, "grid")), "long_textgrid", includeBlankSpaces=True)
        return file.read_bytes()


def _tiers(answers: pd.DataFrame) -> dict[str, pd.Series]:
    tiers = {
        f"{target}.{name}" if target else name: texts
        for target, own in target_tables(answers).items()
        for name, texts in _tiers_of_target(own).items()
    }
    return tiers | ({"status": answers["status"]} if "status" in answers else {})


def _tiers_of_target(answers: pd.DataFrame) -> dict[str, pd.Series]:
    if "value" in answers:
        return {"value": answers["value"].map("{:.6g}".format, na_action="ignore")}
    # With a threshold, the label's posterior need not be the highest.
    own = [row.get(f"p_{row['label']}") for row in answers.to_dict("records")]
    posteriors = pd.Series(own, dtype=float).map("{:.2f}".format, na_action="ignore")
    return {"label": answers["label"], "posterior": posteriors}
