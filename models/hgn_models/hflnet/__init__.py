"""HFL-Net: Lin et al., Harmonious Feature Learning for Interactive Hand-Object Pose Estimation."""

from hgn_models.hflnet.config import HFLConfig
from hgn_models.hflnet.model import HFLNet

__all__ = ["HFLConfig", "HFLNet"]
