"""HOGraspNet's grasp classifier: CoMA (Ranjan et al., ECCV 2018), with contact."""

from hgn_models.grasp.config import GraspConfig
from hgn_models.grasp.model import GraspClassifier

__all__ = ["GraspClassifier", "GraspConfig"]
