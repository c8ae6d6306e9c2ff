"""New tensors, and conversions between layouts."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from ..author import Author
from ..call import Call
from ..graph import Memory
from ..rules import Rule
from ..session import operation
from ..values import Buffer, Dense, Frozen, Pattern, Sparse

BUFFER_LENGTH = 12


@operation("tensor", lambda _: (), weight=0)  # drawn only as an operand
def tensor(call: Call, numbers: list[complex], shape: list[int], dtype: str) -> Dense:
    return call.compute(lambda: torch.tensor(numbers, dtype=getattr(torch, dtype)).view(shape), [])


@operation("full", lambda g: (g.shape(2), g.number(g.dtype), g.dtype), weight=0.3)
def full(call: Call, shape: list[int], value: complex, dtype: str) -> Dense:
    return call.compute(lambda: torch.full(shape, value, dtype=getattr(torch, dtype)), [])


@operation("eye", lambda g: (g.extent(), g.dtype), weight=0.3)
def eye(call: Call, n: int, dtype: str) -> Dense:
    return call.compute(lambda: torch.eye(n, dtype=getattr(torch, dtype)), [])


@operation("zeros_like", lambda g: [g.any_dense()], weight=0.3)
def zeros_like(call: Call, x: Dense) -> Dense:
    return call.compute(lambda: torch.zeros_like(x.data), [])


@operation("ones_like", lambda g: [g.any_dense()], weight=0.3)
def ones_like(call: Call, x: Dense) -> Dense:
    return call.compute(lambda: torch.ones_like(x.data), [])


@operation("arange", lambda g: (g.extent(), g.dtype), weight=0.3)
def arange(call: Call, end: int, dtype: str) -> Dense:
    return call.compute(lambda: torch.arange(end).to(getattr(torch, dtype)), [])


def draw_linspace(g: Author) -> list[Any]:
    return [g.number("float64"), g.number("float64"), g.extent(), g.dtype]


@operation("linspace", draw_linspace, weight=0.3)
def linspace(call: Call, first: float, last: float, count: int, dtype: str) -> Dense:
    call.require(Rule.DTYPE, dtype == "int64")
    return call.compute(lambda: torch.linspace(first, last, count, dtype=getattr(torch, dtype)), [])


@operation("buffer", lambda _: (), weight=0)
def buffer(call: Call, numbers: list[float]) -> Buffer:
    call.run()
    return Buffer(torch.tensor(numbers, dtype=torch.float64))


def draw_borrow(g: Author) -> list[Any]:
    numbers = [g.number("float64") for _ in range(BUFFER_LENGTH)]
    shape = [min(g.extent(), 3) for _ in range(g.pick([1, 2]))]
    owner = g.existing(Buffer, lambda old: len(old.data) >= BUFFER_LENGTH)
    return [owner or g.make("buffer", numbers), g.pick(range(4)), shape, g.chance(0.3)]


@operation("borrow", draw_borrow, weight=2)
def borrow(call: Call, owner: Buffer, offset: int, shape: list[int], read_only: bool) -> Dense:
    call.run()
    data = owner.data[offset : offset + torch.Size(shape).numel()].view(shape)
    return Dense(data, Memory(call.is_inference, borrowed=True, read_only=read_only))


def rows_of(offsets: list[int]) -> list[int]:
    return [row for row, (begin, end) in enumerate(pairwise(offsets)) for _ in range(begin, end)]


def sharing(call: Call, pattern: Pattern, values: Dense) -> Sparse:
    result = Sparse(pattern, values)
    call.run()
    return result


def merged_copy(call: Call, a: Sparse, layout: str) -> Sparse:
    result = call.compute_sparse(replace(a.pattern.merged(), layout=layout), torch.clone, [a])
    call.ask_scipy(result, sp.csr_array, a)
    return result


def draw_csr(g: Author) -> list[Any]:
    return g.sparse_arguments("csr_from_unsorted" if g.flag() else "csr", g.shape(2), g.batch())


@operation("csr", draw_csr, weight=0.5)
def csr(call: Call, offsets: list[int], cols: list[int], values: Dense, size: list[int]) -> Sparse:
    pattern = Pattern("csr", tuple(size), rows_of(offsets), cols)
    call.require(Rule.INDEX, not pattern.is_canonical)
    return sharing(call, pattern, values)


@operation("csr_from_unsorted", draw_csr)
def csr_from_unsorted(
    call: Call, offsets: list[int], cols: list[int], values: Dense, size: list[int]
) -> Sparse:
    listed = Sparse(Pattern("coo", tuple(size), rows_of(offsets), cols), values)
    return merged_copy(call, listed, "csr")


@operation("coo", lambda g: g.sparse_arguments("coo", g.shape(2), g.batch()), weight=0.5)
def coo(call: Call, rows: list[int], cols: list[int], values: Dense, size: list[int]) -> Sparse:
    return sharing(call, Pattern("coo", tuple(size), rows, cols), values)


def draw_with_values(g: Author) -> list[Any]:
    a = g.any_sparse()
    return [a, g.dense((*g.batch(), len(a.pattern.rows)), g.dtype)]


@operation("with_values", draw_with_values, dtypes=None)
def with_values(call: Call, a: Sparse, values: Dense) -> Sparse:
    return sharing(call, a.pattern, values)


@operation("values", lambda g: [g.any_sparse()], weight=4)
def values_of(call: Call, a: Sparse) -> Dense:
    call.run()
    return a.values


def sparsify(call: Call, x: Dense, layout: str) -> Sparse:
    if len(x.shape) < 2:
        raise ValueError("not a matrix")
    stored = np.any(x.data.numpy() != 0, axis=tuple(range(len(x.shape) - 2)))
    return call.compute_sparse(Pattern.of(layout, stored), torch.clone, [x])


@operation("dense_to_csr", lambda g: [g.any_dense(2)], known_as=["to_csr"])
def dense_to_csr(call: Call, x: Dense) -> Sparse:
    return sparsify(call, x, "csr")


@operation("dense_to_coo", lambda g: [g.any_dense(2)], known_as=["to_coo"])
def dense_to_coo(call: Call, x: Dense) -> Sparse:
    return sparsify(call, x, "coo")


@operation("to_csr", lambda g: [g.any_sparse()])
def to_csr(call: Call, a: Sparse) -> Sparse:
    return merged_copy(call, a, "csr")


@operation("coalesce", lambda g: [g.existing(Sparse, is_coo) or g.make("to_coo", g.any_sparse())])
def coalesce(call: Call, a: Sparse) -> Sparse:
    return merged_copy(call, a, "coo")


def is_coo(a: Sparse) -> bool:
    return a.pattern.layout == "coo"


@operation("to_coo", lambda g: [g.any_sparse()])
def to_coo(call: Call, a: Sparse) -> Sparse:
    return Sparse(replace(a.pattern, layout="coo"), call.compute(torch.clone, [a.values]))


@operation("to_dense", lambda g: [g.any_sparse()], weight=2)
def to_dense(call: Call, a: Sparse) -> Dense:
    result = call.compute(torch.clone, [a])
    call.ask_scipy(result, sp.csr_array.toarray, a)
    return result


@operation("diag", lambda g: (g.any_dense(1), g.pick(["csr", "coo"])))
def diag(call: Call, x: Dense, layout: str) -> Sparse:
    if not x.shape:
        raise ValueError("not a vector")
    return call.compute_sparse(Pattern.of(layout, np.eye(x.shape[-1])), torch.diag_embed, [x])


@operation("sparse_eye", lambda g: (g.extent(), g.dtype), weight=0.3)
def sparse_eye(call: Call, n: int, dtype: str) -> Sparse:
    identity = torch.eye(n, dtype=getattr(torch, dtype))
    return call.compute_sparse(Pattern.of("csr", identity.numpy()), identity.clone, [])


def draw_blocks(g: Author) -> list[Any]:
    first = g.any_sparse()
    return [[first, *(g.sparse_beside(first, g.shape(2)) for _ in range(g.pick([0, 1, 1, 2])))]]


@operation("block_diag", draw_blocks)
def block_diag(call: Call, blocks: list[Sparse]) -> Sparse:
    rows: list[int] = []
    cols: list[int] = []
    top = left = 0
    for block in blocks:
        rows += [top + row for row in block.pattern.rows]
        cols += [left + col for col in block.pattern.cols]
        top, left = top + block.shape[-2], left + block.shape[-1]
    batch = torch.broadcast_shapes(*(block.shape[:-2] for block in blocks))
    values = call.compute(
        lambda *parts: torch.cat([part.expand(*batch, -1) for part in parts], -1),
        [block.values for block in blocks],
    )
    result = Sparse(Pattern(blocks[0].pattern.layout, (top, left), rows, cols), values)
    call.ask_scipy(result, lambda *parts: sp.block_diag(parts), *blocks)
    return result


@operation("freeze", lambda g: [g.any_sparse()], weight=0.5)
def freeze(call: Call, a: Sparse) -> Frozen:
    call.run()
    return Frozen(a.pattern, Dense(a.values.data.clone(), Memory()))
