"""Convolutions and sampling on a mesh. Features are (vertices, rows, channels), in float32."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from hgn_models.grasp.thinning import Thinned, coarse_faces
from hograspnet_io.store.labels import Array


class Level(nn.Module):
    """The stored result of thinning a mesh. It holds no face or vertex of the hand model."""

    kept: Tensor
    merged: Tensor
    corners: Tensor
    weights: Tensor

    def __init__(self, fine: int, coarse: int) -> None:
        super().__init__()
        shapes = {"kept": (coarse,), "merged": (fine,), "corners": (fine, 3)}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.int64))
        self.register_buffer("weights", torch.zeros(fine, 3))

    def fill(self, thinned: Thinned) -> None:
        self.load_state_dict({n: torch.from_numpy(each) for n, each in thinned._asdict().items()})


class Operator(NamedTuple):
    """A sparse matrix and its transpose, which torch would make again in every backward pass."""

    matrix: Tensor
    transposed: Tensor

    @classmethod
    def of(cls, matrix: Any, device: torch.device) -> Self:
        dense = torch.tensor(matrix.toarray(), dtype=torch.float32, device=device)
        with warnings.catch_warnings(action="ignore"):
            return cls(dense.to_sparse_csr(), dense.T.to_sparse_csr())

    def __call__(self, features: Tensor) -> Tensor:
        moved: Tensor = _Product.apply(features, self)
        return moved


class Operators(NamedTuple):
    laplacian: Operator
    down: Operator
    up: Operator


def operators_of(faces: Array, levels: list[Level]) -> list[Operators]:
    made = []
    for level in levels:
        own = Thinned(*(getattr(level, name).cpu().numpy() for name in Thinned._fields))
        fine, coarse = len(own.merged), len(own.kept)
        ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
        edges = sparse.csr_array((np.ones(faces.size), ends), (fine, fine))
        edges = (edges + edges.T).sign()
        scale = sparse.diags_array(np.maximum(edges.sum(axis=1), 1) ** -0.5)
        places = np.arange(fine).repeat(3), own.corners.ravel()
        matrices = (
            -scale @ edges @ scale,
            sparse.eye_array(fine, format="csr")[own.kept],
            sparse.csr_array((own.weights.ravel(), places), (fine, coarse)),
        )
        made.append(Operators(*(Operator.of(each, level.kept.device) for each in matrices)))
        faces = coarse_faces(faces, own.merged)
    return made


class Chebyshev(nn.Module):
    def __init__(self, before: int, after: int, terms: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(terms, before, after) * (2 / terms / before) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(after))

    def forward(self, features: Tensor, laplacian: Operator) -> Tensor:
        summed: Tensor = _Convolution.apply(features, self.weight, self.bias, laplacian.matrix)
        return summed


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, operator: Operator) -> Tensor:
        context.transposed = operator.transposed
        return (operator.matrix @ features.flatten(1)).view(-1, *features.shape[1:])

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (outer,) = gradients
        return (context.transposed @ outer.flatten(1)).view(-1, *outer.shape[1:]), None


class _Convolution(torch.autograd.Function):
    """The polynomials are symmetric, so one recursion on the gradient gives both gradients."""

    @staticmethod
    def forward(
        context: Any, features: Tensor, weight: Tensor, bias: Tensor, laplacian: Tensor
    ) -> Tensor:
        context.save_for_backward(features := features.contiguous(), weight)
        context.laplacian = laplacian
        summed = bias.repeat(features.shape[:2].numel(), 1)
        for own, term in zip(weight, _polynomials(laplacian, features), strict=False):
            summed.addmm_(term, own)
        return summed.view(*features.shape[:2], -1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        (features, weight), outer = context.saved_tensors, gradients[0].contiguous()
        flat, of_weight = features.flatten(0, 1), torch.empty_like(weight)
        if not context.needs_input_grad[0]:
            for out, term in zip(
                of_weight, _polynomials(context.laplacian, features), strict=False
            ):
                torch.mm(term.T, outer.flatten(0, 1), out=out)
            return None, of_weight, outer.sum(dim=0).sum(dim=0), None
        of_features = torch.zeros_like(flat)
        terms = _polynomials(context.laplacian, outer)
        for own, out, term in zip(weight, of_weight, terms, strict=False):
            torch.mm(flat.T, term, out=out)
            of_features.addmm_(term, own.T)
        return of_features.view_as(features), of_weight, outer.sum(dim=0).sum(dim=0), None


def _polynomials(laplacian: Tensor, features: Tensor) -> Iterator[Tensor]:
    """Yield each Chebyshev polynomial of the Laplacian times the features, as (N, channels)."""
    before = features.flatten(1)
    yield before.view(-1, features.shape[2])
    term = laplacian @ before
    while True:
        yield term.view(-1, features.shape[2])
        before, term = term, torch.addmm(before, laplacian, term, beta=-1, alpha=2)
