"""Links into MLflow's UI."""

from collections.abc import Sequence
from urllib.parse import quote, urlencode

from mlflow.entities import Run

from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.runs import KIND


def runs_table(run: Run, conditions: Sequence[str] = ()) -> str:
    """Give the fragment that shows a run's experiment, with the columns that matter."""
    metric = "spearman" if run.data.params.get("task") == "regression" else "uar"
    columns = [f"metrics.`cv_{metric}`", f"metrics.`test_{metric}`", "params.`N`", "params.`C`"]
    query = {
        "workflowType": "machine_learning",  # Without it, a fresh browser opens the GenAI pages.
        "selectedColumns": ",".join(["attributes.`Models`", *columns]),
        "searchFilter": " AND ".join(conditions),
    }
    return f"#/experiments/{run.info.experiment_id}/runs?{urlencode(query, quote_via=quote)}"


def runs_link(address: str, run_id: str | None = None) -> str:
    """Link to the runs table that holds this run, by default the last one of `boaw run`."""
    with connect() as client:
        if run_id is not None:
            return f"{address}/{runs_table(client.get_run(run_id))}"
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        latest = client.search_runs(experiments, f"tags.`{KIND}` = 'ensemble'", max_results=1)
    return f"{address}/{runs_table(latest[0]) if latest else ''}"
