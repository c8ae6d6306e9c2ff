"""Products of dense, sparse and frozen matrices."""

import math
import operator
from typing import Any

import torch
import torch.nn.functional as functional

from ..author import Author
from ..call import OUTPUT, READS_THE_OTHER, Call, Reads
from ..rules import Rule
from ..session import operation
from ..values import ALL, FLOAT, REAL, Dense, Frozen, Operand, Pattern, Shape, Sparse
from .common import either


def right_factor(g: Author, a: Operand) -> Dense:
    inner = a.shape[-1:]
    shape = inner if g.chance(0.2) else (*g.batch_beside(a.shape[:-2]), *inner, g.extent())
    return g.dense(shape, a.dtype)


def left_factor(g: Author, a: Operand, inner: Shape) -> Dense:
    shape = inner if g.chance(0.2) else (*g.batch_beside(a.shape[:-2]), g.extent(), *inner)
    return g.dense(shape, a.dtype)


def product_shape(x: Shape, y: Shape) -> Shape:
    """Any shape at all, if they don't fit."""
    try:
        return tuple((torch.empty(x) @ torch.empty(y)).shape)
    except RuntimeError:
        return x


def draw_matmul(g: Author) -> list[Any]:
    a = g.any_frozen() if g.chance(0.1) else g.any_sparse() if g.chance(0.7) else g.any_dense(1)
    if isinstance(a, Sparse) and g.flag():
        if g.flag():
            return [a, g.sparse_beside(a, (a.shape[-1], g.extent()))]
        return [left_factor(g, a, a.shape[-2:-1]), a]
    return [a, right_factor(g, a)]


@operation("matmul", draw_matmul, weight=12)
def matmul(call: Call, a: Operand, b: Operand) -> Dense | Sparse:
    if not (isinstance(a, Sparse) and isinstance(b, Sparse)):
        return call.compute(torch.matmul, [a, b], READS_THE_OTHER)
    pattern = Pattern.of(a.pattern.layout, a.pattern.scipy() @ b.pattern.scipy())
    result = call.compute_sparse(pattern, torch.matmul, [a, b], READS_THE_OTHER.or_merged(a, b))
    call.ask_scipy(result, operator.matmul, a, b)
    return result


def draw_dot(g: Author) -> list[Any]:
    x = g.existing(Dense, lambda x: len(x.shape) == 1) or g.dense(g.shape(1), g.dtype)
    return [x, g.dense(x.shape, x.dtype)]


@operation("dot", draw_dot)
def dot(call: Call, x: Dense, y: Dense) -> Dense:
    reads = READS_THE_OTHER.or_copies(0) if x.dtype == "complex128" else READS_THE_OTHER
    return call.compute(torch.vdot, [x, y], reads)


def draw_addmm(g: Author) -> list[Any]:
    a = either(g, 1)
    x = right_factor(g, a)
    c = g.dense(g.narrowed(product_shape(a.shape, x.shape)), a.dtype)
    return [c, a, x, g.scalar(a.dtype), g.scalar(a.dtype)]


@operation("addmm", draw_addmm, weight=3)
def addmm(call: Call, c: Dense, a: Operand, x: Dense, alpha: complex, beta: complex) -> Dense:
    alpha, beta = call.scalar(alpha, a.dtype), call.scalar(beta, a.dtype)

    def reference(left: torch.Tensor, right: torch.Tensor, addend: torch.Tensor) -> torch.Tensor:
        product = left @ right
        return beta * addend.expand(product.shape) + alpha * product

    return call.compute(reference, [a, x, c], READS_THE_OTHER)


def draw_linear(g: Author, weight: Operand) -> list[Any]:
    x = left_factor(g, weight, weight.shape[-1:])
    shape = product_shape(x.shape, (*weight.shape[:-2], *weight.shape[:-3:-1]))
    bias = g.pick([shape[-1:], g.narrowed(shape), None])
    return [x, weight, None if bias is None else g.dense(bias, x.dtype)]


def affine(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    if weight.dim() < 2:
        raise ValueError("the weight is not a matrix")
    product = x @ weight.mT
    return product if bias is None else product + bias.expand(product.shape)


@operation("linear", lambda g: draw_linear(g, either(g, 2)), weight=3)
def linear(call: Call, x: Dense, weight: Operand, bias: Dense | None) -> Dense:
    return call.compute(affine, [x, weight, *filter(None, [bias])], READS_THE_OTHER)


ACTIVATION_DTYPES = {"none": ALL, "relu": REAL, "gelu": FLOAT, "silu": FLOAT}


def draw_layer(g: Author) -> list[Any]:
    return [*draw_linear(g, g.any_frozen()), g.pick(list(ACTIVATION_DTYPES))]


def activated(call: Call, activation: str, *operands: torch.Tensor) -> torch.Tensor:
    """A frozen layer."""
    y = affine(*operands)
    if activation == "none":
        return y
    if activation != "relu":
        return functional.gelu(y) if activation == "gelu" else functional.silu(y)
    # Near the kink rounding would pick the gradient, unless the terms are all zero.
    terms = affine(*(operand.abs() for operand in operands))
    call.avoid(y.requires_grad and ((y.abs() < 1e-9) & (terms > 0)).any())
    return y.relu()


@operation("layer", draw_layer, weight=3, known_as=["linear"])
def layer(call: Call, x: Dense, weight: Frozen, bias: Dense | None, activation: str) -> Dense:
    call.require(Rule.DTYPE, x.dtype not in ACTIVATION_DTYPES[activation])
    operands: list[Operand] = [x, weight, *filter(None, [bias])]
    reads = Reads({i: [OUTPUT] for i in range(len(operands))} if activation == "relu" else {})
    return call.compute(lambda *dense: activated(call, activation, *dense), operands, reads)


def draw_sddmm(g: Author) -> list[Any]:
    a = g.any_sparse()
    inner = g.extent()
    u = g.dense((*g.batch_beside(a.shape[:-2]), a.shape[-2], inner), g.dtype)
    return [a, u, g.dense((*g.batch_beside(u.shape[:-2]), inner, a.shape[-1]), g.dtype)]


@operation("sddmm", draw_sddmm, weight=3, dtypes=None)
def sddmm(call: Call, a: Sparse, u: Dense, v: Dense) -> Sparse:
    call.require(Rule.DTYPE, u.dtype != v.dtype)
    if min(len(u.shape), len(v.shape)) < 2:
        raise ValueError("a factor is not a matrix")

    def reference(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        product = left @ right
        return product.expand(*torch.broadcast_shapes(a.shape[:-2], product.shape[:-2]), -1, -1)

    return call.compute_sparse(a.pattern.merged(), reference, [u, v], READS_THE_OTHER)


def draw_attention(g: Author) -> list[Any]:
    a = g.any_sparse()
    (rows, cols), depth = a.shape[-2:], g.extent()
    heads = g.batch_beside(a.shape[:-2])
    sizes = (rows, depth), (cols, depth), (cols, g.extent())
    return [a, *(g.dense((*g.narrowed(heads), *size), g.dtype) for size in sizes)]


@operation("attention", draw_attention, weight=3, dtypes=None)
def attention(call: Call, a: Sparse, q: Dense, k: Dense, v: Dense) -> Dense:
    call.require(Rule.DTYPE, any(x.dtype not in FLOAT for x in (q, k, v)))
    if min(len(x.shape) for x in (q, k, v)) < 2 or (q.shape[-2], k.shape[-2]) != a.shape[-2:]:
        raise ValueError("the operands don't fit the pattern")
    stored = a.pattern.mask()
    absent = ~stored & stored.any(-1, keepdim=True)  # an empty row would give NaN

    def reference(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        scores = queries @ keys.mT / math.sqrt(max(q.shape[-1], 1))
        y = (scores.masked_fill(absent, -torch.inf).softmax(-1) * stored) @ values
        return y.expand(*torch.broadcast_shapes(a.shape[:-2], y.shape[:-2]), -1, -1)

    return call.compute(reference, [q, k, v], Reads({0: [0, 1, 2], 1: [0, 1, 2], 2: [0, 1]}))


def draw_spmm_reduce(g: Author) -> list[Any]:
    a = g.any_sparse()
    return [a, right_factor(g, a), g.pick(["sum", "mean", "max", "min"])]


@operation("spmm_reduce", draw_spmm_reduce, weight=4)
def spmm_reduce(call: Call, a: Sparse, x: Dense, reduce: str) -> Dense:
    is_extreme = reduce in ("max", "min")
    call.require(Rule.DTYPE, is_extreme and a.dtype == "complex128")
    call.require(Rule.DTYPE, reduce == "mean" and a.dtype == "int64")
    stored = a.pattern.mask()

    def reference(matrix: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
        if dense.dim() == 1:
            return reference(matrix, dense.unsqueeze(1)).squeeze(-1)
        sums = matrix @ dense
        if reduce == "sum" or not stored.any():
            return sums
        if reduce == "mean":
            return sums / stored.sum(-1, keepdim=True).clamp(min=1)
        # An empty row picks a term that isn't stored, which is 0.
        terms = matrix.unsqueeze(-1) * dense.unsqueeze(-3)
        ranks = (terms if reduce == "max" else -terms).double()
        first = ranks.masked_fill(~stored.unsqueeze(-1), -torch.inf).argmax(-2, keepdim=True)
        return terms.gather(-2, first).squeeze(-2)

    reads = READS_THE_OTHER.or_merged(a) if is_extreme else READS_THE_OTHER
    return call.compute(reference, [a, x], reads)
