"""The ``boaw`` evaluator of `mlflow.models.evaluate`.

MLflow imports this module for everybody's evaluations, so the work is imported only when asked for.
"""

import sys
from typing import Any

from mlflow.models.evaluation import EvaluationResult, ModelEvaluator


class BoawEvaluator(ModelEvaluator):
    """Gives UAR or Spearman's correlation, with each speaker's score and an interval."""

    @classmethod
    def can_evaluate(cls, *, model_type: str | None, **_: Any) -> bool:
        # MLflow asks once while it looks for volunteers, and again just before it evaluates.
        # A call that names this evaluator skips the first question, and nothing but the asker
        # tells the two apart.
        named = sys._getframe(1).f_code.co_name == "_evaluate"
        return named and model_type in {"classifier", "regressor"}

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
    ) -> EvaluationResult:
        from boaw_mlops.plugin.answers import log_result, score_answers

        card = score_answers(model, dataset, predictions, classify=model_type == "classifier")
        # MLflow itself logs a plugin's metrics, but only if it has a model to link them to.
        return log_result(run_id, card, with_metrics=model_id is None)
