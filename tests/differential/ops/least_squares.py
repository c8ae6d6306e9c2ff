"""Least squares."""

from typing import Any

import torch

from ..author import Author
from ..call import OUTPUT, Call, Reads
from ..checks import MANY_OPS
from ..session import operation
from ..values import INEXACT, Dense, Sparse
from .solvers import WORST_CONDITION

NEGLIGIBLE = 1e-15  # of the largest singular value


def draw_lstsq(g: Author) -> list[Any]:
    a = g.any_sparse()
    rows = a.shape[-2]
    shape = (rows,) if g.chance(0.2) else (*g.batch_beside(a.shape[:-2]), rows, g.extent())
    return [a, g.dense(shape, a.dtype), g.pick([0, 0, 0.5, 2])]


def minimiser(call: Call, damp: float, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    projected = a.mH @ b  # which has the answer's shape
    if call.required or projected.numel() == 0 or a.numel() == 0:
        return projected
    if damp:
        return (
            torch.linalg.inv(a.mH @ a + damp**2 * torch.eye(a.shape[-1], dtype=a.dtype)) @ a.mH @ b
        )
    sizes = torch.linalg.svdvals(a.detach())
    largest = sizes[..., :1]
    is_small = sizes * WORST_CONDITION < largest.clamp(min=1)
    call.avoid((is_small & (sizes > NEGLIGIBLE * largest)).any())
    inverse: torch.Tensor = torch.linalg.pinv(a, rtol=1e-8)
    return inverse @ b


@operation("lstsq", draw_lstsq, weight=3, dtypes=INEXACT)
def lstsq(call: Call, a: Sparse, b: Dense, damp: float) -> Dense:
    # The matrix's gradient reads b only if there can be a residual.
    reads = Reads({0: [0, 1, OUTPUT]}).or_copies(1).or_merged(a)
    if damp or a.shape[-2] < a.shape[-1]:
        reads = reads.or_copies(0, OUTPUT)
    return call.compute(lambda *ab: minimiser(call, damp, *ab), [a, b], reads, tolerance=MANY_OPS)
