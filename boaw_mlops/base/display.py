"""How scores are written for people."""

from typing import NamedTuple


class Measure(NamedTuple):
    title: str
    factor: int = 1
    decimals: int = 3

    def show(self, value: float | None, sign: str = "") -> str:
        return "" if value is None else f"{value * self.factor:{sign}z.{self.decimals}f}"


MEASURES = {
    "uar": Measure("UAR (%)", 100, 1),
    "accuracy": Measure("Accuracy (%)", 100, 1),
    "spearman": Measure("Spearman"),
    "pearson": Measure("Pearson"),
    "ccc": Measure("CCC"),
    "mae": Measure("MAE"),
}
