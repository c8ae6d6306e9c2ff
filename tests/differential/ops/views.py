"""Views and copies, and the ops that keep part of a tensor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from ..author import Author
from ..call import Call, Reference
from ..rules import Rule
from ..session import operation
from ..values import ALL, Dense, Pattern, Sparse
from .common import dimension, either, extent_at, on_values, positions, with_dim


def view(call: Call, x: Dense, reference: Reference) -> Dense:
    return call.compute(reference, [x], is_view=True)


def draw_reshape(g: Author) -> list[Any]:
    x = g.any_dense()
    shape, rest = [], math.prod(x.shape)
    for _ in range(g.pick([0, 1, 1, 2])):
        shape.append(g.pick([n for n in range(1, max(rest, 3) + 1) if rest % n == 0]))
        rest //= shape[-1]
    shape.insert(g.random.randint(0, len(shape)), g.random.choices([rest, -1, 7], [9, 9, 1])[0])
    return [x, shape]


@operation("reshape", draw_reshape, weight=3)
def reshape(call: Call, x: Dense, shape: list[int]) -> Dense:
    is_view = x.data.reshape(shape).data_ptr() == x.data.data_ptr()
    return call.compute(lambda t: t.reshape(shape), [x], is_view=is_view)


def draw_expand(g: Author) -> list[Any]:
    x = g.any_dense()
    extents = [g.pick([-1, 0, 2, 3] if n == 1 else [-1, n]) for n in x.shape]
    return [x, [*g.batch()[:1], *extents]]


@operation("expand", draw_expand, weight=2)
def expand(call: Call, x: Dense, shape: list[int]) -> Dense:
    return view(call, x, lambda t: t.expand(shape))


def draw_two_dims(g: Author) -> list[Any]:
    x, dim = with_dim(g, g.any_dense(2))
    return [x, dim, g.index(len(x.shape))]


@operation("transpose_dims", draw_two_dims, known_as=["transpose"])
def transpose_dims(call: Call, x: Dense, dim0: int, dim1: int) -> Dense:
    return view(call, x, lambda t: t.transpose(dimension(x, dim0), dimension(x, dim1)))


@operation("transpose", lambda g: [either(g, 2)], weight=3)
def transpose(call: Call, x: Dense | Sparse) -> Dense | Sparse:
    if isinstance(x, Dense):
        return view(call, x, lambda t: t.transpose(dimension(x, -2), -1))
    old = x.pattern
    if old.layout == "csr":
        return call.compute_sparse(Pattern.of("csr", old.scipy().T), lambda t: t.mT, [x])
    swapped = Pattern("coo", old.size[::-1], old.cols, old.rows)
    return Sparse(swapped, call.compute(torch.clone, [x.values]))


def draw_permute(g: Author) -> list[Any]:
    x = g.any_dense(2)
    return [x, g.random.sample(range(len(x.shape)), len(x.shape))]


@operation("permute", draw_permute)
def permute(call: Call, x: Dense, order: list[int]) -> Dense:
    return view(call, x, lambda t: t.permute(order))


def draw_select(g: Author) -> list[Any]:
    x, dim = with_dim(g, g.any_dense(1))
    return [x, dim, g.index(extent_at(x.shape, dim))]


@operation("select", draw_select, weight=2)
def select(call: Call, x: Dense, dim: int, index: int) -> Dense:
    return view(call, x, lambda t: t.select(dim, index))


def draw_squeeze(g: Author) -> list[Any]:
    x, dim = with_dim(g, g.existing(Dense, lambda x: 1 in x.shape) or g.any_dense(1))
    return [x, x.shape.index(1) if 1 in x.shape and g.chance(0.8) else dim]


@operation("squeeze", draw_squeeze)
def squeeze(call: Call, x: Dense, dim: int) -> Dense:
    call.require(Rule.SHAPE, x.shape[dim] != 1)  # PyTorch ignores such a dimension
    return view(call, x, lambda t: t.squeeze(dim))


def draw_unsqueeze(g: Author) -> list[Any]:
    x = g.any_dense()
    return [x, g.index(len(x.shape) + 1)]


@operation("unsqueeze", draw_unsqueeze)
def unsqueeze(call: Call, x: Dense, dim: int) -> Dense:
    return view(call, x, lambda t: t.unsqueeze(dim))


@operation("detach", lambda g: [either(g)], weight=3)
def detach(call: Call, x: Dense | Sparse) -> Dense | Sparse:
    call.run()
    return on_values(x, lambda values: Dense(values.data, values.memory))


@operation("clone", lambda g: [either(g)])
def clone(call: Call, x: Dense | Sparse) -> Dense | Sparse:
    return on_values(x, lambda values: call.compute(torch.clone, [values]))


@operation("contiguous", lambda g: [g.any_dense()])
def contiguous(call: Call, x: Dense) -> Dense:
    return call.unchanged(x) if x.data.is_contiguous() else call.compute(torch.clone, [x])


@operation("to", lambda g: (either(g), g.pick([g.dtype, *ALL])))
def to(call: Call, x: Dense | Sparse, dtype: str) -> Dense | Sparse:
    if dtype == x.dtype:
        return on_values(x, call.unchanged)
    call.require(Rule.DTYPE, x.dtype == "complex128")  # PyTorch drops the imaginary parts
    return on_values(x, lambda v: call.compute(lambda t: t.to(getattr(torch, dtype)), [v]))


# ---- Parts


def take(call: Call, x: Dense | Sparse, dim: int, kept: list[int]) -> Dense | Sparse:
    """A copy of those elements along a dimension."""
    index = torch.tensor(kept, dtype=torch.int64)
    if isinstance(x, Dense):
        return call.compute(lambda t: t.index_select(dim, index), [x])
    stored = x.pattern.scipy()
    if dim >= len(x.shape) - 2:
        stored = stored[:, index.numpy()] if dim == len(x.shape) - 1 else stored[index.numpy()]
    pattern = Pattern.of(x.pattern.layout, stored)
    return call.compute_sparse(pattern, lambda t: t.index_select(dim, index), [x])


def draw_slice(g: Author) -> list[Any]:
    x, dim = with_dim(g, either(g, 1))
    n = extent_at(x.shape, dim)
    begin = g.pick([0, 1, g.random.randint(-n - 1, n + 1)])
    end = g.pick([n, n + 2, -1, g.random.randint(-n - 1, n + 1)])
    return [x, dim, begin, end, g.pick([1, 1, 2, 3])]


@operation("slice", draw_slice, weight=5)
def slice_of(
    call: Call, x: Dense | Sparse, dim: int, begin: int, end: int, step: int
) -> Dense | Sparse:
    dim, part = dimension(x, dim), slice(begin, end, step)
    if isinstance(x, Dense):
        return view(call, x, lambda t: t[(*[slice(None)] * dim, part)])
    return take(call, x, dim, list(range(x.shape[dim]))[part])


def draw_index_select(g: Author) -> list[Any]:
    x, dim = with_dim(g, either(g, 1))
    return [x, dim, g.indices(extent_at(x.shape, dim))]


@operation("index_select", draw_index_select, weight=3)
def index_select(call: Call, x: Dense | Sparse, dim: int, indices: list[int]) -> Dense | Sparse:
    return take(call, x, dimension(x, dim), positions(indices, x.shape[dim]))


def draw_offset(g: Author) -> list[Any]:
    return [g.any_sparse(), g.pick([0, g.random.randint(-6, 6)])]


def triangle(call: Call, a: Sparse, part: Callable[..., Any], offset: int) -> Sparse:
    pattern = Pattern.of(a.pattern.layout, part(a.pattern.scipy(), offset))
    return call.compute_sparse(pattern, torch.clone, [a])


@operation("tril", draw_offset)
def tril(call: Call, a: Sparse, offset: int) -> Sparse:
    return triangle(call, a, sp.tril, offset)


@operation("triu", draw_offset)
def triu(call: Call, a: Sparse, offset: int) -> Sparse:
    return triangle(call, a, sp.triu, offset)


@operation("diagonal", draw_offset)
def diagonal(call: Call, a: Sparse, offset: int) -> Dense:
    return call.compute(lambda t: t.diagonal(offset, -2, -1), [a])


def magnitudes(call: Call, a: Sparse) -> Any:
    """The largest in the batch, at each position."""
    matrices = call.matrix(a).numpy()
    sizes = np.hypot(matrices.real, matrices.imag)
    return sizes.max(axis=tuple(range(len(a.shape) - 2)), initial=0)


@operation("prune", lambda g: (g.any_sparse(), g.pick([0, 0.5, 1])))
def prune(call: Call, a: Sparse, threshold: float) -> Sparse:
    pattern = Pattern.of(a.pattern.layout, magnitudes(call, a) > threshold)
    return call.compute_sparse(pattern, torch.clone, [a])


@operation("prune_top", lambda g: (g.any_sparse(), g.pick(range(6))), known_as=["prune"])
def prune_top(call: Call, a: Sparse, count: int) -> Sparse:
    sizes = magnitudes(call, a)
    kept = np.zeros(sizes.shape)
    kept.flat[sorted(a.pattern.merged().places, key=lambda at: -sizes.flat[at])[:count]] = 1
    return call.compute_sparse(Pattern.of(a.pattern.layout, kept), torch.clone, [a])


def draw_cat(g: Author) -> list[Any]:
    x, dim = with_dim(g, g.any_dense(1))
    shapes = [
        tuple(g.extent() if d in (dim, dim + len(x.shape)) else n for d, n in enumerate(x.shape))
        for _ in range(g.pick([0, 1, 1, 2]))
    ]
    return [[x, *(g.dense(shape, x.dtype) for shape in shapes)], dim]


@operation("cat", draw_cat)
def cat(call: Call, parts: list[Dense], dim: int) -> Dense:
    dim = dimension(parts[0], dim)
    if len({len(part.shape) for part in parts}) > 1:  # PyTorch skips any of shape [0]
        raise ValueError("the ranks differ")
    return call.compute(lambda *tensors: torch.cat(tensors, dim), parts)


def draw_stack(g: Author) -> list[Any]:
    x = g.any_dense()
    others = [g.dense(x.shape, x.dtype) for _ in range(g.pick([0, 1, 1, 2]))]
    return [[x, *others], g.index(len(x.shape) + 1)]


@operation("stack", draw_stack)
def stack(call: Call, parts: list[Dense], dim: int) -> Dense:
    call.allow(Rule.SHAPE, len({part.shape for part in parts}) > 1)  # if `dim` is wrong too
    return call.compute(lambda *tensors: torch.stack(tensors, dim), parts)
