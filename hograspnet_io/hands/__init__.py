"""Hand and body models, for NumPy and PyTorch.

from hograspnet_io.hands import load_model

vertices, joints = load_model("builtin")(pose, betas)
"""

from hograspnet_io.hands.inverse import HandPose, inverse_kinematics
from hograspnet_io.hands.loading import FINGERTIPS, load_model
from hograspnet_io.hands.model import SkinnedModel
from hograspnet_io.hands.placed import HandMeshes
from hograspnet_io.hands.registry import ModelMissingError, register
from hograspnet_io.hands.skinning import Posed

__all__ = [
    "FINGERTIPS",
    "HandMeshes",
    "HandPose",
    "ModelMissingError",
    "Posed",
    "SkinnedModel",
    "inverse_kinematics",
    "load_model",
    "register",
]
