"""How scores are written for people."""

METRIC_TITLES = {"uar": "UAR %", "spearman": "Spearman"}


def show_score(metric: str, score: float | None) -> str:
    if score is None:
        return ""
    return f"{100 * score:.1f}" if metric == "uar" else f"{score:.3f}"
