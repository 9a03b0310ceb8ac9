"""Rating predictions against a store or a file of labels."""

lazy from hgn_models.scoring.formats.npz import write_predictions
lazy from hgn_models.scoring.published import Trained
lazy from hgn_models.scoring.rating import score
lazy from hgn_models.scoring.result import Result
lazy from hgn_models.scoring.scorer import Scorer
lazy from hgn_models.scoring.submission import write_submission

__all__ = ["Result", "Scorer", "Trained", "score", "write_predictions", "write_submission"]
