"""A model's answers as one row for each speaker."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from boaw_mlops.learning.units import Units
from boaw_mlops.model.screening import OK


def one_row_each(answers: pd.DataFrame, speakers: Sequence[str]) -> pd.DataFrame:
    """Keep one of each speaker's rows, all of which have the same answer unless they are declined.

    ``recordings`` counts the rows that had a say in it.

    >>> answers = pd.DataFrame({"label": ["", "ill", "well"], "status": ["silent", "ok", "ok"]})
    >>> one_row_each(answers, ["b", "b", "a"]).to_numpy().tolist()
    [['b', 1, 'ill', 'ok'], ['a', 1, 'well', 'ok']]
    """
    units = Units.of(speakers)
    declined = np.broadcast_to(answers.get("status", OK) != OK, len(answers))
    rows = units.largest(~declined)
    answered = np.bincount(units.owners[~declined], minlength=len(rows))
    who = pd.DataFrame({"speaker": [speakers[row] for row in rows], "recordings": answered})
    return who.join(answers.iloc[rows].reset_index(drop=True))
