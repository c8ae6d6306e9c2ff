"""Ops along a dimension, and at lists of positions."""

from typing import Any

import torch
import torch.nn.functional as functional

from ..author import Author
from ..call import OUTPUT, READS_OUTPUT, Call, Reads, Reference
from ..rules import Rule
from ..session import operation
from ..values import FLOAT, INEXACT, REAL, Dense, Sparse
from .common import MARGIN, dimension, draw_put, either, put, with_dim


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


def euclidean(call: Call, x: Dense, reference: Reference, reads: Reads) -> Dense:
    lengths = reference(call.snapshot(x))
    call.avoid(((lengths > 0) & (lengths < MARGIN)).any())
    return call.compute(reference, [x], reads.or_copies(OUTPUT))


def length_along(t: torch.Tensor, dim: int, keepdim: bool) -> torch.Tensor:
    """At 0 its derivatives of every order are 0. PyTorch's second ones are NaN."""
    is_zero = (t == 0).all(dim, keepdim=True)
    lengths = torch.linalg.vector_norm(t.masked_fill(is_zero, 1), dim=dim, keepdim=True)
    kept: torch.Tensor = lengths.masked_fill(is_zero, 0)
    return kept if keepdim else kept.squeeze(dim)


@operation("norm", lambda g: [g.any_dense()], dtypes=INEXACT)
def norm(call: Call, x: Dense) -> Dense:
    reads = Reads({0: [0, OUTPUT]}, copied=() if x.data.is_contiguous() else [0])
    return euclidean(call, x, lambda t: length_along(t.flatten(), 0, False), reads)


@operation("norm_along", draw_along, dtypes=INEXACT, known_as=["norm"])
def norm_along(call: Call, x: Dense, dim: int, keepdim: bool) -> Dense:
    dim = dimension(x, dim)
    return euclidean(call, x, lambda t: length_along(t, dim, keepdim), Reads({0: [0, OUTPUT]}))


def draw_layer_norm(g: Author) -> list[Any]:
    x = g.any_dense(1)
    vectors = [g.dense(x.shape[-1:], x.dtype) if g.chance(0.6) else None for _ in range(2)]
    return [x, *vectors, g.pick([1e-5, 0.1])]


@operation("layer_norm", draw_layer_norm, weight=2, dtypes=FLOAT)
def layer_norm(call: Call, x: Dense, weight: Dense | None, bias: Dense | None, eps: float) -> Dense:
    vectors = [vector for vector in (weight, bias) if vector]
    if not x.shape or any(vector.shape != x.shape[-1:] for vector in vectors):
        raise ValueError("x has no features, or a vector has other ones")

    def reference(t: torch.Tensor, *given: torch.Tensor) -> torch.Tensor:
        """Spelled out, as the third derivatives of PyTorch's own are wrong."""
        count = max(x.shape[-1], 1)
        centred = t - t.sum(-1, keepdim=True) / count
        y = centred / (centred.square().sum(-1, keepdim=True) / count + eps).sqrt()
        y = y * given[0] if weight else y
        return y + given[-1] if bias else y

    reads = Reads({0: [0, 1], 1: [0]} if weight else {0: [0]})
    return call.compute(reference, [x, *vectors], reads)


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


def draw_binary_loss(g: Author) -> list[Any]:
    x = g.any_dense()
    return [x, g.dense(x.shape, x.dtype)]


@operation("binary_cross_entropy_with_logits", draw_binary_loss, dtypes=FLOAT)
def binary_loss(call: Call, x: Dense, targets: Dense) -> Dense:
    def reference(logits: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        reduction = "mean" if logits.numel() else "sum"
        return functional.binary_cross_entropy_with_logits(logits, t, reduction=reduction)

    return call.compute(reference, [x, targets], Reads({0: [0, 1], 1: [0]}))


@operation("argmax", lambda g: with_dim(g, g.any_dense(1)), weight=0.5, dtypes=REAL)
def argmax(call: Call, x: Dense, dim: int) -> Dense:
    if x.shape[dim] == 0:
        raise ValueError("there is no maximum")
    return call.compute(lambda: call.snapshot(x).argmax(dim), [])


@operation("index_put", lambda g: draw_put(g, g.any_dense(1)), weight=2)
def index_put(call: Call, x: Dense, indices: list[list[int]], v: Dense, accumulate: bool) -> Dense:
    return call.compute(lambda t, values: put(t, indices, values, accumulate), [x, v])
