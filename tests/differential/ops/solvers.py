"""Linear systems."""

import math
from dataclasses import replace
from typing import Any

import torch
from scipy.sparse.linalg import spsolve

from ..author import Author
from ..call import OUTPUT, READS_INPUT, Call, Reads
from ..checks import MANY_OPS
from ..rules import Rule
from ..session import operation
from ..values import INEXACT, Dense, Factors, Matrix, Sparse
from .common import positions
from .products import right_factor

DIRECT = ["automatic", "cholesky", "ldl", "lu"]
ITERATIVE = ["cg", "minres", "bicgstab", "gmres"]
WORST_CONDITION = 100

# The factors are kept, so the gradient of the right-hand side reads nothing.
READS_SOLUTION = Reads({0: [0, OUTPUT]})


def draw_matrix(g: Author, hermitian: bool, is_indefinite: bool = False) -> Sparse:
    """Mostly a dominant diagonal plus a random matrix, through which gradients pass."""
    if g.chance(0.05):
        return g.any_sparse()
    a = g.existing(Sparse, lambda a: a.shape[-1] == a.shape[-2] <= 9) if g.flag() else None
    a = a or g.new_sparse((min(g.extent(), 9),) * 2, g.batch())
    if g.chance(0.15):
        return a
    if hermitian:
        a = g.make("add", a, g.make("transpose", g.make("conj", a)))
    n = a.shape[-1]
    shift = math.ceil(a.values.data.abs().sum() / max(n, 1)) + 4
    shifts = [-shift if is_indefinite and g.flag() else shift for _ in range(n)]
    diagonal = g.make("diag", g.make("tensor", shifts, [n], a.dtype), a.pattern.layout)
    total: Sparse = g.make("add", a, diagonal)
    return assembled(g, total) if g.chance(0.3) else total


def assembled(g: Author, a: Sparse) -> Sparse:
    """Twice the matrix, as COO that lists each entry twice."""
    values = g.make("cat", [g.make("values", a)] * 2, -1)
    rows, cols = [*a.pattern.rows] * 2, [*a.pattern.cols] * 2
    doubled: Sparse = g.make("coo", rows, cols, values, a.pattern.size)
    return doubled


def draw_system(g: Author, methods: list[str]) -> tuple[Sparse, str]:
    method = g.pick(methods)
    is_hermitian = method in ("cholesky", "ldl", "cg", "minres") or g.chance(0.3)
    return draw_matrix(g, is_hermitian, is_indefinite=method == "minres"), method


def square(call: Call, a: Matrix) -> torch.Tensor:
    if a.shape[-1] != a.shape[-2]:
        raise ValueError("the matrix is not square")
    return call.matrix(a)


def is_hermitian(call: Call, matrices: torch.Tensor) -> bool:
    asymmetry = (matrices - matrices.mH).abs().max()
    call.avoid(0 < asymmetry <= 1e-6)
    return bool(asymmetry == 0)


def is_positive_definite(call: Call, matrices: torch.Tensor) -> bool:
    if matrices.numel() == 0:
        return True
    if not is_hermitian(call, matrices):
        return False
    smallest = torch.linalg.eigvalsh(matrices).min()
    call.avoid(abs(smallest) < 1e-6)
    return bool(smallest > 0)


def check_matrix(call: Call, matrices: torch.Tensor, method: str) -> None:
    """A direct method must refuse what it can't take. An iterative one promises nothing there."""
    if matrices.numel() == 0:
        return
    has_empty_row = (matrices == 0).all(-1).any()
    if (
        has_empty_row
        or (method in ("cholesky", "cg") and not is_positive_definite(call, matrices))
        or (method in ("ldl", "minres") and not is_hermitian(call, matrices))
    ):
        call.avoid(method in ITERATIVE)
        call.require(Rule.SOLVE)
    else:
        sizes = torch.linalg.svdvals(matrices)
        call.avoid((sizes[..., -1] * WORST_CONDITION < sizes[..., 0].clamp(min=1)).any())


def solution(call: Call, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    product = a @ b  # which has the shapes of a solve, where torch.linalg.solve has its own
    if call.required:
        return product
    if b.dim() == 1:
        return solution(call, a, b.unsqueeze(1)).squeeze(-1)
    return torch.linalg.solve(a.expand(*product.shape[:-2], -1, -1), b.expand(product.shape))


def draw_solve(g: Author) -> list[Any]:
    a, method = draw_system(g, DIRECT + ITERATIVE)
    return [a, right_factor(g, a), method]


@operation("solve", draw_solve, weight=3, dtypes=INEXACT)
def solve(call: Call, a: Sparse, b: Dense, method: str) -> Dense:
    check_matrix(call, square(call, a), method)
    x = call.compute(lambda *ab: solution(call, *ab), [a, b], READS_SOLUTION, tolerance=MANY_OPS)
    call.ask_scipy(x, spsolve, a, b)
    return x


def draw_constrained(g: Author) -> list[Any]:
    a, b, method = draw_solve(g)
    fixed = g.indices(a.shape[-1], g.random.randint(0, min(a.shape[-1], 3)))
    by_column = g.narrowed((*b.shape[:-2], len(fixed), *b.shape[-1:]))
    shape = (len(fixed),) if len(b.shape) == 1 or g.flag() else by_column
    return [a, b, fixed, g.dense(shape, a.dtype), method]


@operation("solve_constrained", draw_constrained, weight=3, dtypes=INEXACT)
def solve_constrained(
    call: Call, a: Sparse, b: Dense, fixed: list[int], values: Dense, method: str
) -> Dense:
    matrices = square(call, a)
    n = a.shape[-1]
    is_listed_well = all(-n <= i < n for i in fixed) and len({i % n for i in fixed}) == len(fixed)
    call.require(Rule.INDEX, not is_listed_well)
    identity = torch.eye(n, dtype=matrices.dtype)
    # Its columns put each value in its row.
    placing = (
        identity[:, positions(fixed, n)] if is_listed_well else identity.new_zeros(n, len(fixed))
    )
    of_fixed = placing @ placing.T
    of_free = identity - of_fixed

    def reference(dense: torch.Tensor, side: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        """Each fixed unknown's row is replaced by its condition."""
        load = of_free @ side
        shape = list((dense @ side).shape)
        if side.dim() == 1:
            given = given.expand(*shape[:-1], len(fixed)).unsqueeze(-1)
            load = load.unsqueeze(-1)
        else:
            given = given.unsqueeze(-1) if given.dim() == 1 else given
            given = given.expand(*shape[:-2], len(fixed), shape[-1])
        return solution(call, of_free @ dense + of_fixed, load + placing @ given).reshape(shape)

    check_matrix(call, of_free @ matrices @ of_free + of_fixed, method)
    # The matrix is gathered into new memory, and so is the solution.
    return call.compute(reference, [a, b, values], Reads({0: [2]}), tolerance=MANY_OPS)


def draw_triangular(g: Author) -> list[Any]:
    a = draw_matrix(g, hermitian=False)
    return [a, right_factor(g, a), g.flag(), g.flag(), g.flag()]


@operation("solve_triangular", draw_triangular, weight=2, dtypes=INEXACT)
def solve_triangular(
    call: Call, a: Sparse, b: Dense, upper: bool, transpose: bool, unit_diagonal: bool
) -> Dense:
    def triangle(matrices: torch.Tensor) -> torch.Tensor:
        part = matrices.triu(int(unit_diagonal)) if upper else matrices.tril(-unit_diagonal)
        part = part + torch.eye(a.shape[-1]) if unit_diagonal else part
        return part.mT if transpose else part

    matrices = triangle(square(call, a))
    if (matrices.diagonal(0, -2, -1) == 0).any():
        call.require(Rule.SOLVE)
    else:
        check_matrix(call, matrices, "lu")
    is_conjugated = transpose and a.dtype == "complex128"
    reads = READS_SOLUTION.or_copies(OUTPUT) if is_conjugated else READS_SOLUTION
    return call.compute(lambda dense, side: solution(call, triangle(dense), side), [a, b], reads)


def log_determinant(matrices: torch.Tensor) -> torch.Tensor:
    return torch.linalg.slogdet(matrices).logabsdet


@operation("logdet", lambda g: [draw_matrix(g, hermitian=True)], dtypes=INEXACT)
def logdet(call: Call, a: Sparse) -> Dense:
    check_matrix(call, square(call, a), "cholesky")
    return call.compute(log_determinant, [a], READS_INPUT)


@operation("factorize", lambda g: draw_system(g, DIRECT), weight=0.5, dtypes=INEXACT)
def factorize(call: Call, a: Sparse, method: str) -> Factors:
    matrices = square(call, a)
    check_matrix(call, matrices, method)
    is_cholesky = method not in ("ldl", "lu") and is_positive_definite(call, matrices)
    call.run()
    return Factors(a.pattern, a.values, a.values.data.clone(), a.values.memory.version, is_cholesky)


def any_factors(g: Author) -> Factors:
    factors: Factors = g.existing(Factors) or g.make("factorize", *draw_system(g, DIRECT))
    return factors


def as_factorised(call: Call, factors: Factors) -> Matrix:
    """After a write that no version shows, factors go on solving the matrix as it was."""
    call.require(Rule.STALE_FACTORS, factors.values.memory.version != factors.version)
    return Matrix(factors.pattern, replace(factors.values, data=factors.factorised))


def draw_factored_solve(g: Author) -> list[Any]:
    factors = any_factors(g)
    return [factors, right_factor(g, factors)]


@operation("factored_solve", draw_factored_solve, weight=2, known_as=["solve"])
def factored_solve(call: Call, factors: Factors, b: Dense) -> Dense:
    a = as_factorised(call, factors)
    return call.compute(lambda *ab: solution(call, *ab), [a, b], READS_SOLUTION)


@operation("factored_logdet", lambda g: [any_factors(g)], known_as=["logdet"])
def factored_logdet(call: Call, factors: Factors) -> Dense:
    call.require(Rule.SOLVE, not factors.is_cholesky)
    return call.compute(log_determinant, [as_factorised(call, factors)], READS_INPUT)


@operation("inverse_diagonal", lambda g: [any_factors(g)])
def inverse_diagonal(call: Call, factors: Factors) -> Dense:
    def diagonal(matrices: torch.Tensor) -> torch.Tensor:
        inverses: torch.Tensor = matrices if call.required else torch.linalg.inv(matrices)
        return inverses.diagonal(0, -2, -1)

    call.require(Rule.SOLVE, not factors.is_cholesky)
    return call.compute(diagonal, [as_factorised(call, factors)], READS_INPUT)
