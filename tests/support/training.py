"""Models small enough to train in a test, and stores for them."""

import safetensors.torch
import torch

import hograspnet_io
from hgn_models.registry import estimator_named
from hgn_models.rows import torch_rows
from hgn_models.settings import changed
from hograspnet_io.torch import Loader
from support.command import hgn

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
_SIZES = {
    "hflnet": "crop=32 backbone=none stem=8 depths=1,1,1 widths=8,8,8 width=8 cells=4",
    "grasp": "factors=4,4 widths=4,4 latent=8 terms=2",
}


def small(name, *more):
    own = [f"model.{each}" for each in _SIZES[name].split()]
    return [*own, "batch_size=4", "steps=3", "validation_rows=4", *more]


def as_options(changes):
    return [word for change in changes for word in ("--set", change)]


def trained(name, store, run, *options, changes=()):
    return hgn("train", name, store, "-o", run, *as_options(small(name, *changes)), *options)


def built(name, store, *changes):
    kind = estimator_named(name)
    config, _ = changed(*kind.presets["tiny"], small(name, *changes))
    torch.manual_seed(0)
    return kind(kind.suited(config, [hograspnet_io.open(store).info]))


def one_batch(model, *views, augment=False):
    dataset = torch_rows(model, list(views), augment=augment)
    return next(iter(Loader(dataset, len(dataset))))


def weights(run):
    return safetensors.torch.load_file(run / "model.safetensors")


def are_equal(first, second):
    return first.keys() == second.keys() and all(first[n].equal(second[n]) for n in first)
