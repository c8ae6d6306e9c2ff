"""What the ops of several files draw and check alike."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ..author import Author
from ..values import Dense, Operand, Shape, Sparse

MARGIN = 0.05  # from a pole or a branch cut, where derivatives magnify rounding

X = TypeVar("X", bound=Operand)


def either(g: Author, min_rank: int = 0) -> Dense | Sparse:
    return g.any_sparse() if g.chance(0.4) else g.any_dense(min_rank)


def with_dim(g: Author, x: X) -> tuple[X, int]:
    return x, g.index(len(x.shape))


def dimension(x: Operand, dim: int) -> int:
    """Counted from 0. PyTorch would let a scalar have dimensions 0 and -1."""
    return range(len(x.shape))[dim]


def extent_at(shape: Shape, dim: int) -> int:
    return shape[dim] if -len(shape) <= dim < len(shape) else 1


def positions(indices: list[int], extent: int) -> list[int]:
    return [range(extent)[index] for index in indices]


def on_values(x: Dense | Sparse, op: Callable[[Dense], Dense]) -> Dense | Sparse:
    """A dense op, which on a sparse tensor keeps the pattern, order and duplicates included."""
    return op(x) if isinstance(x, Dense) else Sparse(x.pattern, op(x.values))


def draw_put(g: Author, x: Dense) -> list[Any]:
    """The arguments of `index_put` and `index_put_`."""
    indexed = g.random.randint(1, max(len(x.shape), 1))
    count = 0 if 0 in x.shape[:indexed] else g.pick(range(5))
    indices = [g.indices(extent, count) for extent in (*x.shape, 1)[:indexed]]
    return [x, indices, g.dense(g.narrowed((count, *x.shape[indexed:])), x.dtype), g.flag()]


def put(
    x: torch.Tensor, indices: list[list[int]], values: torch.Tensor, accumulate: bool
) -> torch.Tensor:
    """One index at a time: with repeats, PyTorch gives overwritten values a gradient."""
    if len(indices) > x.dim():
        raise IndexError("more indices than dimensions")
    rows = values.expand(len(indices[0]), *x.shape[len(indices) :])
    places = [positions(index, extent) for index, extent in zip(indices, x.shape, strict=False)]
    for row, *place in zip(rows, *places, strict=True):
        x = x.index_put([torch.tensor(index) for index in place], row, accumulate)
    return x.clone()
