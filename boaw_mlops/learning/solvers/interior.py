"""An interior-point method, whose 10 to 30 steps do not grow with C as coordinate descent's do."""

from collections.abc import Callable

import numpy as np
from numpy.linalg import cholesky
from scipy.linalg import cho_solve

from boaw_mlops.base.records import Array
from boaw_mlops.learning.solvers.dual import Dual

_MAX_STEPS = 60
_RELATIVE_GAP = 1e-7
_SIDES = np.array([1.0, -1.0])[:, None, None]
"""How the distances to the lower and to the upper bound change with a dual."""


def step_cost(n_utterances: int, n_features: int) -> float:
    """Give the floating-point operations of one step, in the cheaper of its two forms."""
    return min(n_utterances**3 / 3, n_features**2 * (n_utterances + n_features / 3))


class Interior:
    """Mehrotra's predictor-corrector method, in float64.

    The duals are split into groups that each have a fixed sum: one for classification, and for
    regression the positive and the negative parts. Arrays are (n_groups, n_utterances), with a
    leading axis for the lower and the upper bound where they have one.
    """

    def __init__(self, dual: Dual, vectors: Array) -> None:
        self.dual, self.vectors = dual, vectors.astype(np.float64)
        wide = step_cost(*vectors.shape) == len(vectors) ** 3 / 3
        self.gram = self.vectors @ self.vectors.T if wide else None
        # Keeps Newton's equations solvable when utterances repeat. It does not move the optimum.
        self.damping = 1e-10 * np.vdot(self.vectors, self.vectors) / len(vectors)

    def solve(self, C: float) -> Array:
        """Give the (n_utterances,) optimal duals."""
        dual = self.dual
        if dual.nu is None:
            bounds = C * np.array([[dual.lower], [dual.upper]])
            duals = bounds.mean(axis=0)
        else:
            zero = np.zeros_like(dual.upper)
            bounds = C * np.array([[zero, dual.lower], [dual.upper, zero]])
            duals = dual.nu * bounds.mean(axis=0)
        sums = duals.sum(axis=1) * (dual.nu is not None)
        slacks = _SIDES * (duals - bounds)
        prices = np.ones_like(slacks)
        biases = np.zeros((len(duals), 1))
        for _ in range(_MAX_STEPS):
            values = self._values(duals.sum(axis=0))
            residuals = dual.targets - values - biases
            error = np.abs(residuals + prices[0] - prices[1]).max()
            gap = np.vdot(slacks, prices)
            size = abs(duals.sum(axis=0) @ (dual.targets - values / 2))
            if gap < _RELATIVE_GAP * size + 1e-12 * C and error < 1e-4:
                break
            barrier = (prices / slacks).sum(axis=0) + self.damping
            newton = self._newton(barrier, sums - duals.sum(axis=1))
            aim = np.zeros_like(slacks)
            for predicting in (True, False):
                move, shift = newton(residuals + (_SIDES * aim / slacks).sum(axis=0))
                slack_move = _SIDES * move
                price_move = (aim - prices * slack_move) / slacks - prices
                length = 1 / max(1, -(slack_move / slacks).min(), -(price_move / prices).min())
                if predicting:
                    left = np.vdot(slacks + length * slack_move, prices + length * price_move)
                    aim = (left / gap) ** 3 * gap / slacks.size - slack_move * price_move
            length *= 0.995
            duals += length * move
            biases += length * shift
            slacks += length * slack_move
            prices += length * price_move
        return np.asarray(duals.sum(axis=0))

    def _values(self, duals: Array) -> Array:
        if self.gram is None:
            return np.asarray(self.vectors @ (duals @ self.vectors))
        return np.asarray(self.gram @ duals)

    def _newton(self, barrier: Array, shortfall: Array) -> Callable[[Array], tuple[Array, Array]]:
        """Factorise Newton's equations, and give their solver for a right-hand side.

        They are ``gram @ move.sum(0) + barrier * move + shift = rhs`` with one shift per group,
        and ``move.sum(1) = shortfall``.
        """
        response = self._response((1 / barrier).sum(axis=0))

        def unconstrained(rhs: Array) -> Array:
            return np.asarray((rhs - response((rhs / barrier).sum(axis=0))) / barrier)

        per_shift = np.array([unconstrained(unit[:, None]) for unit in np.eye(len(barrier))])

        def solve(rhs: Array) -> tuple[Array, Array]:
            move = unconstrained(rhs)
            shift = np.linalg.solve(per_shift.sum(axis=2), move.sum(axis=1) - shortfall)
            return move - np.tensordot(shift, per_shift, 1), shift[:, None]

        return solve

    def _response(self, ease: Array) -> Callable[[Array], Array]:
        """Give the product with ``gram @ inverse(identity + diag(ease) @ gram)``."""
        vectors = self.vectors
        if self.gram is not None:
            matrix = self.gram.copy()
            matrix.flat[:: len(matrix) + 1] += 1 / ease
            factor = cholesky(matrix).T, False
            return lambda push: (push - cho_solve(factor, push / ease, check_finite=False)) / ease
        scaled = vectors * np.sqrt(ease)[:, None]
        matrix = scaled.T @ scaled
        matrix.flat[:: len(matrix) + 1] += 1
        factor = cholesky(matrix).T, False
        return lambda push: vectors @ cho_solve(factor, push @ vectors, check_finite=False)
