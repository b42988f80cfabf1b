"""Dual coordinate descent with shrinking, on a Gram matrix or on the vectors themselves.

One dual moves at a time, so the constraints that couple them are left to the method of
multipliers. Those multipliers are the bias and, in regression, the half-width of the tube.
"""

from contextlib import suppress

import numpy as np
from numba import njit

from boaw_mlops.base.records import Array
from boaw_mlops.learning.solvers.dual import Dual

TOLERANCE = 1e-3
"""Of the optimality conditions, in units of the targets. It is also LIBSVM's."""


class Descent:
    """Follows one problem through ascending C, each solution starting from the one before."""

    def __init__(self, dual: Dual, rows: Array, *, is_gram: bool) -> None:
        """`rows` is the Gram matrix or the vectors, as contiguous float32."""
        self.dual, self.rows, self.is_gram = dual, rows, is_gram
        self.norms = (rows.diagonal() if is_gram else np.vecdot(rows, rows)).astype(np.float64)
        self.duals = np.zeros(len(rows))
        self.multipliers = np.zeros(2)

    def visit_cost(self) -> float:
        """Give the time of a visit to one dual, as floating-point operations of a BLAS routine."""
        return 600 + 4 * int(self.rows.shape[1])

    def solve(self, C: float, max_visits: int) -> bool:
        """Improve `duals`, and say whether they became optimal within `max_visits`."""
        dual, n = self.dual, len(self.duals)
        # The second term keeps the multipliers moving when C leaves the duals hardly any room.
        penalty = 0.1 * self.norms.mean() + 1 / (C * n)
        budget = np.inf if dual.nu is None else C * dual.nu * n
        problem = (self.norms, dual.targets, C * dual.lower, C * dual.upper, budget, penalty)
        combined = self.duals.astype(np.float32) @ self.rows
        state = (self.duals, combined, self.multipliers, np.arange(n))
        return bool(_compiled(self.rows, self.is_gram, problem, state, max_visits))


def _descend(
    rows: Array,
    is_gram: bool,
    problem: tuple[Array, Array, Array, Array, float, float],
    state: tuple[Array, Array, Array, Array],
    max_visits: int,
) -> bool:
    """Visit the duals in random order, and keep `combined` equal to ``duals @ rows``.

    That is the decision values if the rows are a Gram matrix, and otherwise the weights.
    """
    norms, targets, lower, upper, budget, penalty = problem
    duals, combined, multipliers, order = state
    imbalance, excess = 0.0, -budget
    for dual in duals:
        imbalance += dual
        excess += abs(dual)
    bias, tube = multipliers[0], multipliers[1]
    stiffness = penalty if budget == np.inf else 2 * penalty
    n_active, visits, random = len(duals), 0, 1
    reach, goal, next_check = np.inf, 0.0, 0
    while visits < max_visits:
        complete, worst, position = n_active == len(duals), 0.0, 0
        visits += n_active
        while position < n_active:
            random = (random * 1664525 + 1013904223) & 0xFFFFFFFF
            drawn = position + (random * (n_active - position) >> 32)
            i = order[drawn]
            order[drawn], order[position] = order[position], i
            row, old = rows[i], duals[i]
            if is_gram:
                value = combined[i]
            else:
                value = np.float32(0)
                for k in range(len(row)):
                    value += row[k] * combined[k]
            residual = targets[i] - value - bias - penalty * imbalance
            width = max(0.0, tube + penalty * excess)
            rise = residual - (width if old >= 0 else -width) if old < upper[i] else -np.inf
            fall = -residual - (width if old <= 0 else -width) if old > lower[i] else -np.inf
            violation = max(rise, fall)
            if violation < -reach:  # Firmly held, so it rests until the next complete pass.
                n_active -= 1
                order[position], order[n_active] = order[n_active], i
                continue
            position += 1
            if violation > TOLERANCE / 10:
                worst = max(worst, violation)
                curvature = norms[i] + stiffness
                free = old + residual / curvature
                free -= min(max(free, -width / curvature), width / curvature)
                duals[i] = new = min(max(free, lower[i]), upper[i])
                imbalance += new - old
                excess += abs(new) - abs(old)
                change = np.float32(new - old)
                for k in range(len(row)):
                    combined[k] += change * row[k]
        width = max(0.0, tube + penalty * excess)
        drift = max(abs(penalty * imbalance), abs(width - tube))
        multipliers[0] = bias = bias + penalty * imbalance
        multipliers[1] = tube = width
        reach = max(worst, drift)
        if complete:
            if reach < TOLERANCE:
                return True
            goal, next_check = max(TOLERANCE, reach / 10), visits + 10 * len(duals)
        # Multipliers run away if the active duals alone cannot meet the constraints.
        if reach < goal or drift >= worst or visits > next_check:
            n_active = len(duals)
    return False


_compiled = njit(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")(_descend)
with suppress(RuntimeError):  # Numba has no folder to write to.
    _compiled.enable_caching()
