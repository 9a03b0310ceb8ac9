"""Estimators, one trainer for all of them, and metrics that need no model.

from hgn_models import evaluate, from_pretrained

result = evaluate(from_pretrained("run"), "store")
"""

lazy from hgn_models.estimator import Estimator
lazy from hgn_models.evaluation import evaluate
lazy from hgn_models.registry import from_pretrained
lazy from hgn_models.settings import Machine, Training
lazy from hgn_models.training.fitting import fit
lazy from hgn_models.training.sources import source

__all__ = ["Estimator", "Machine", "Training", "evaluate", "fit", "from_pretrained", "source"]
