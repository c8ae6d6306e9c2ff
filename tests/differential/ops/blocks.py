"""Sparse matrices that are cut out of others, or put together."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from ..author import SLIP, Author
from ..call import READS_THE_OTHER, Call
from ..session import operation
from ..values import Pattern, Sparse
from .common import positions

Grid = list[list[Sparse | None]]


def draw_submatrix(g: Author) -> list[Any]:
    a = g.any_sparse()
    return [a, *(g.indices(n, g.extent() if n and g.flag() else None) for n in a.shape[-2:])]


@operation("submatrix", draw_submatrix, weight=2)
def submatrix(call: Call, a: Sparse, rows: list[int], cols: list[int]) -> Sparse:
    i = np.array(positions(rows, a.shape[-2]), dtype=np.int64)
    j = np.array(positions(cols, a.shape[-1]), dtype=np.int64)
    pattern = Pattern.of(a.pattern.layout, a.pattern.mask().numpy()[i][:, j])
    result = call.compute_sparse(pattern, lambda t: t[..., i, :][..., j], [a])
    call.ask_scipy(result, lambda matrix: matrix[i][:, j], a)
    return result


def draw_kron(g: Author) -> list[Any]:
    a = g.any_sparse()
    b = g.sparse_beside(a, tuple(min(n, 3) for n in g.shape(2)))
    return [a, b] if g.flag() else [b, a]


@operation("kron", draw_kron, weight=1.5)
def kron(call: Call, a: Sparse, b: Sparse) -> Sparse:
    stored = np.kron(a.pattern.mask().numpy(), b.pattern.mask().numpy())
    call.avoid(stored.size > 3000)

    def reference(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        terms = left[..., :, None, :, None] * right[..., None, :, None, :]
        return terms.flatten(-4, -3).flatten(-2)

    pattern = Pattern.of(a.pattern.layout, stored)
    result = call.compute_sparse(pattern, reference, [a, b], READS_THE_OTHER.or_merged(a, b))
    # Without entries, SciPy's is always float64.
    call.ask_scipy(result, lambda x, y: sp.kron(x, y).astype(a.dtype), a, b)
    return result


def draw_bmat(g: Author) -> list[Any]:
    first = g.any_sparse()
    heights, widths = (
        [n, *(min(g.extent(), 5) for _ in range(g.pick([0, 1, 1, 2])))] for n in first.shape[-2:]
    )

    def block(i: int, j: int) -> Sparse | None:
        if i == j == 0:
            return first
        is_needed = i in (0, j) or j == 0
        if g.chance(0.1 if is_needed else 0.6):
            return None
        return g.sparse_beside(first, (heights[i], widths[j]))

    grid = [[block(i, j) for j in range(len(widths))] for i in range(len(heights))]
    if len(grid) > 1 and g.chance(SLIP):
        grid[-1].pop()
    return [grid]


def common_extent(blocks: Any, dim: int) -> int:
    """A ValueError unless there is just one."""
    (extent,) = {block.shape[dim] for block in blocks if block}
    return int(extent)


@operation("bmat", draw_bmat, weight=1.5)
def bmat(call: Call, grid: Grid) -> Sparse:
    heights = [common_extent(row, -2) for row in grid]
    widths = [common_extent(column, -1) for column in zip(*grid, strict=True)]
    blocks = [block for row in grid for block in row if block]

    def joined(*matrices: torch.Tensor) -> torch.Tensor:
        batch = torch.broadcast_shapes(*(matrix.shape[:-2] for matrix in matrices))
        given = iter(matrices)
        rows = [
            [
                (next(given) if block else matrices[0].new_zeros(())).expand(*batch, m, n)
                for block, n in zip(row, widths, strict=True)
            ]
            for row, m in zip(grid, heights, strict=True)
        ]
        return torch.cat([torch.cat(row, -1) for row in rows], -2)

    def in_scipy(*matrices: Any) -> Any:
        given = iter(matrices)
        return sp.bmat([[next(given) if block else None for block in row] for row in grid])

    stored = joined(*(block.pattern.mask() for block in blocks))
    pattern = Pattern.of(blocks[0].pattern.layout, stored.numpy())
    result = call.compute_sparse(pattern, joined, blocks)
    call.ask_scipy(result, in_scipy, *blocks)
    return result


def draw_hermitian(g: Author) -> list[Any]:
    a = g.any_sparse()
    if a.shape[-2] != a.shape[-1] and not g.chance(SLIP):
        a = g.new_sparse((a.shape[-1], a.shape[-1]), g.batch())
    return [a, g.pick(["lower", "upper"])]


@operation("hermitian", draw_hermitian, weight=1.5)
def hermitian(call: Call, a: Sparse, stored: str) -> Sparse:
    if a.shape[-2] != a.shape[-1]:
        raise ValueError("the matrix is not square")

    def reference(t: torch.Tensor) -> torch.Tensor:
        strict = t.tril(-1) if stored == "lower" else t.triu(1)
        return strict + strict.mH + torch.diag_embed(t.diagonal(0, -2, -1).real)

    pattern = Pattern.of(a.pattern.layout, reference(a.pattern.mask().double()).numpy())
    return call.compute_sparse(pattern, reference, [a])
