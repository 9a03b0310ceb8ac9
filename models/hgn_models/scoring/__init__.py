"""Rating predictions against a store or a file of labels."""

lazy from hgn_models.scoring.published import Trained
lazy from hgn_models.scoring.result import Result
lazy from hgn_models.scoring.scorer import Scorer

__all__ = ["Result", "Scorer", "Trained"]
