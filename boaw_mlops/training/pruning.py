"""What a search can leave out, because it costs much and is not going to be chosen."""

from collections.abc import Sequence

from boaw_mlops.base.records import Array
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.learning.selection import Criterion
from boaw_mlops.poolers import Stream
from boaw_mlops.training.members import Params
from boaw_mlops.training.trials import Trial, best

FIRST_COMPLEXITIES, FIRST_SIZES = 5, 4
"""So many of the smallest C and N are always tried. A larger one may cost more than all of them."""
_WORTH_MORE_WORDS = 0.01
"""In merit. Gains shrink as N grows, so after a smaller one there is next to nothing to come."""
_HOPELESS_GAP = 0.1
"""In UAR or Spearman's correlation: more than a stream gains from all its words and members."""
_TRIAL_WEIGHT = 0.1
_FEW_VALUES = 100_000


def is_costly(frames: Frames) -> bool:
    """A small table is cheap at any C, and needs a large one: the first C may all score alike."""
    return frames.values.size > _FEW_VALUES


def worth_trying(trials: Sequence[Trial], untried: list[Params]) -> list[Params]:
    """Give the points of small C and N, and larger ones only while the largest so far leads.

    C grows by one step at a time. N grows at once, since all sizes share a pass over the frames.
    """
    points = [*untried, *(trial.params for trial in trials)]
    complexities, sizes = (sorted({float(p.get(key, 0)) for p in points}) for key in ("C", "N"))
    top = {"C": complexities[:FIRST_COMPLEXITIES][-1], "N": sizes[:FIRST_SIZES][-1]}

    def within(point: Params) -> bool:
        return all(float(point.get(key, 0)) <= limit for key, limit in top.items())

    while not (owed := list(filter(within, untried))):
        leader = best(tried := [trial for trial in trials if within(trial.params)])
        smaller = [trial for trial in tried if float(trial.params.get("N", 0)) < top["N"]]
        if leader.params["C"] == top["C"] != complexities[-1]:
            top["C"] = complexities[complexities.index(top["C"]) + 1]
        elif top["N"] != sizes[-1] and leader.merit > best(smaller).merit + _WORTH_MORE_WORDS:
            top["N"] = sizes[-1]
        else:
            break
    return owed


def small_form(stream: Stream) -> Stream | None:
    """Give one member with the first sizes. That cannot stand for a search of other settings."""
    space = stream.space()
    if not (sizes := space.pop("N", None)) or any(values[1:] for values in space.values()):
        return None
    return stream.model_copy(update={"N": sizes[:FIRST_SIZES], "members": 1})


def is_hopeless(probe: Array, leader: Array, criterion: Criterion) -> bool:
    """Whether these decisions are surely far behind the leader's, and add nothing to them."""
    alone, fused = criterion.fusion_merits(
        [leader, probe], [(1, 0), (1 - _TRIAL_WEIGHT, _TRIAL_WEIGHT)]
    )
    return bool(fused <= alone) and criterion.sure_lead(leader, probe) > _HOPELESS_GAP
