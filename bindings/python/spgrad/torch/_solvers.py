"""Solvers, in float32, float64, complex64 and complex128.

Each takes a SparseMatrix, or PyTorch's own CSR, CSC or COO tensor. A right-hand side is [n] or
[batch..., n, k], and batches broadcast as in `matmul`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from spgrad._options import SolveOptions, Spectrum, sort_options
from spgrad.torch import _engine_ops
from spgrad.torch._autocast import widened
from spgrad.torch._callbacks import handle_of_callbacks
from spgrad.torch._matrix import SparseMatrix, as_matrix

if TYPE_CHECKING:
    from typing_extensions import Unpack


def solve(m: SparseMatrix | Tensor, b: Tensor, **options: Unpack[SolveOptions]) -> Tensor:
    """Returns the x with `m @ x = b`. Backward takes one adjoint solve, with the same factors.

    The options are those of `spgrad.solve`, with tensors for arrays, and `adjoint_guess` for where
    the adjoint solve starts. A compiled function can't pass a function or a report.
    """
    a = as_matrix("solve", m)
    numbers, vectors, callbacks = sort_options("solve", options)
    handle = None if callbacks is None else handle_of_callbacks(callbacks)
    settings = (*a._pattern.settings, *numbers, handle)
    return _engine_ops.solve.run(settings, *widened(a.values, b, *vectors))[0]


def solve_triangular(
    m: SparseMatrix | Tensor, b: Tensor, *, upper: bool = False, unit_diagonal: bool = False
) -> Tensor:
    """Solves with the lower or upper triangle of `m`, and ignores the other."""
    a = as_matrix("solve_triangular", m)
    settings = (*a._pattern.settings, upper, unit_diagonal)
    return _engine_ops.solve_triangular.run(settings, *widened(a.values, b))[0]


def logdet(m: SparseMatrix | Tensor) -> Tensor:
    """Returns the logarithm of the determinant of each Hermitian positive definite matrix."""
    a = as_matrix("logdet", m)
    return _engine_ops.logdet.run(a._pattern.settings, *widened(a.values))[0]


def lstsq(
    m: SparseMatrix | Tensor, b: Tensor, *, damp: float = 0.0, tolerance: float | None = None
) -> Tensor:
    """Returns the shortest x that minimises ‖m x - b‖² + damp² ‖x‖², for any shape and rank."""
    a = as_matrix("lstsq", m)
    return _engine_ops.lstsq.run((*a._pattern.settings, damp, tolerance), *widened(a.values, b))[0]


def eigsh(
    m: SparseMatrix | Tensor,
    k: int,
    *,
    which: Spectrum = "smallest",
    shift: float | None = None,
    mass: SparseMatrix | Tensor | None = None,
    tolerance: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns `k` eigenvalues of a Hermitian matrix, ascending, and their vectors, [n, k].

    They come from the end of the spectrum that `which` names, or are those nearest to `shift`.
    With a positive definite `mass`, they solve `m v = λ mass v`. They have first derivatives.
    """
    a = as_matrix("eigsh", m)
    operands, mass_handle = [a.values], None
    if mass is not None:
        mass = as_matrix("eigsh", mass)
        operands, mass_handle = [a.values, mass.values], mass._pattern.settings[0]
    settings = (*a._pattern.settings, k, which, shift, tolerance, mass_handle)
    values, vectors = _engine_ops.eigsh.run(settings, *widened(*operands))
    return values, vectors
