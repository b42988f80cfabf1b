"""The ``boaw`` evaluator of `mlflow.models.evaluate`.

MLflow imports this module for everybody's evaluations, so the work is imported only when asked for.
"""

from typing import Any

from mlflow.models.evaluation import EvaluationResult, ModelEvaluator


class BoawEvaluator(ModelEvaluator):
    """Gives UAR or Spearman's correlation, with each speaker's score and an interval."""

    _times_asked = 0

    def can_evaluate(self, *, model_type: str | None, **_: Any) -> bool:  # type: ignore[override]
        self._times_asked += 1
        return model_type in {"classifier", "regressor"}

    def evaluate(
        self,
        *,
        model_type: str,
        dataset: Any,
        run_id: str,
        model: Any = None,
        model_id: str | None = None,
        predictions: str | None = None,
        **_: Any,
    ) -> EvaluationResult | None:
        # MLflow makes an evaluator for each call, and asks it just before it evaluates. If it has
        # asked earlier too, it was looking for volunteers, and the user has not named this one.
        if self._times_asked > 1:
            return None
        from boaw_mlops.plugin.answers import log_result, score_answers

        card = score_answers(model, dataset, predictions, classify=model_type == "classifier")
        # MLflow itself logs a plugin's metrics, but only if it has a model to link them to.
        return log_result(run_id, card, with_metrics=model_id is None)
