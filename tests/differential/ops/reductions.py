"""Ops along a dimension, and at lists of positions."""

from typing import Any

import torch
import torch.nn.functional as functional

from ..author import Author
from ..call import OUTPUT, READS_OUTPUT, Call, Reference
from ..rules import Rule
from ..session import operation
from ..values import FLOAT, INEXACT, REAL, Dense, Sparse
from .common import dimension, draw_put, either, put, with_dim


def draw_along(g: Author) -> list[Any]:
    return [*with_dim(g, g.any_dense(1)), g.flag()]


@operation("sum", lambda g: [either(g)], weight=3)
def total(call: Call, x: Dense | Sparse) -> Dense:
    return call.compute(torch.sum, [x])


@operation("sum_along", draw_along, weight=2, known_as=["sum"])
def sum_along(call: Call, x: Dense, dim: int, keepdim: bool) -> Dense:
    return call.compute(lambda t: t.sum(dimension(x, dim), keepdim), [x])


@operation("sparse_sum_along", lambda g: with_dim(g, g.any_sparse()), weight=2, known_as=["sum"])
def sparse_sum_along(call: Call, a: Sparse, dim: int) -> Dense:
    return call.compute(lambda t: t.sum(dim), [a])


# Over no elements a mean is 0, where PyTorch's is NaN.
@operation("mean", lambda g: [g.any_dense()], dtypes=INEXACT)
def mean(call: Call, x: Dense) -> Dense:
    return call.compute(torch.sum if 0 in x.shape else torch.mean, [x])


@operation("mean_along", draw_along, dtypes=INEXACT, known_as=["mean"])
def mean_along(call: Call, x: Dense, dim: int, keepdim: bool) -> Dense:
    reduce = torch.mean if x.shape[dim] else torch.sum
    return call.compute(lambda t: reduce(t, dim, keepdim), [x])


def normalise(call: Call, reference: Reference, x: Dense, dim: int) -> Dense:
    is_last = dimension(x, dim) == len(x.shape) - 1
    reads = READS_OUTPUT if is_last else READS_OUTPUT.or_copies(OUTPUT)
    return call.compute(lambda t: reference(t, dim), [x], reads)


@operation("softmax", lambda g: with_dim(g, g.any_dense(1)), dtypes=FLOAT)
def softmax(call: Call, x: Dense, dim: int) -> Dense:
    return normalise(call, torch.softmax, x, dim)


@operation("log_softmax", lambda g: with_dim(g, g.any_dense(1)), dtypes=FLOAT)
def log_softmax(call: Call, x: Dense, dim: int) -> Dense:
    return normalise(call, torch.log_softmax, x, dim)


@operation("row_softmax", lambda g: [g.any_sparse()], weight=2, dtypes=FLOAT, known_as=["softmax"])
def row_softmax(call: Call, a: Sparse) -> Sparse:
    stored = a.pattern.mask()
    absent = ~stored & stored.any(-1, keepdim=True)  # an empty row would give NaN
    return call.compute_sparse(
        a.pattern.merged(),
        lambda t: t.masked_fill(absent, -torch.inf).softmax(-1),
        [a],
        READS_OUTPUT,
    )


def draw_cross_entropy(g: Author) -> list[Any]:
    x = g.any_dense(1)
    *rows, classes = x.shape or (1,)
    labels = [g.random.randrange(classes or 1) for _ in range(torch.Size(rows).numel())]
    return [x, g.make("tensor", labels, rows, "int64")]


@operation("cross_entropy", draw_cross_entropy, dtypes=None)
def cross_entropy(call: Call, x: Dense, labels: Dense) -> Dense:
    call.require(Rule.DTYPE, x.dtype not in FLOAT)
    if not x.shape:
        raise ValueError("there is no dimension of classes")
    flat = labels.data.flatten().clone()

    def reference(logits: torch.Tensor) -> torch.Tensor:
        rows = logits.reshape(len(flat), x.shape[-1])
        return functional.cross_entropy(rows, flat) if len(flat) else rows.sum()

    return call.compute(reference, [x])


@operation("argmax", lambda g: with_dim(g, g.any_dense(1)), weight=0.5, dtypes=REAL)
def argmax(call: Call, x: Dense, dim: int) -> Dense:
    if x.shape[dim] == 0:
        raise ValueError("there is no maximum")
    return call.compute(lambda: call.snapshot(x).argmax(dim), [])


@operation("index_put", lambda g: draw_put(g, g.any_dense(1)), weight=2)
def index_put(call: Call, x: Dense, indices: list[list[int]], v: Dense, accumulate: bool) -> Dense:
    return call.compute(lambda t, values: put(t, indices, values, accumulate), [x, v])
