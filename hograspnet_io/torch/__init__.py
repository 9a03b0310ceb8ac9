"""Feeding PyTorch. Start from `Dataset.to_torch`."""

from hograspnet_io.loading.prefetch import Chunks
from hograspnet_io.loading.recipe import Augment
from hograspnet_io.torch.dataset import TorchDataset
from hograspnet_io.torch.loader import Loader
from hograspnet_io.torch.mixing import mix
from hograspnet_io.torch.streaming import StreamLoader

__all__ = ["Augment", "Chunks", "Loader", "StreamLoader", "TorchDataset", "mix"]
