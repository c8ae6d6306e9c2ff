"""Times lstsq against the faster of SciPy's lsmr and lsqr, on seeded problems with known answers.

SciPy runs on one thread, and has its columns scaled wherever that doesn't change the answer. It is
asked for 1e-12, and is stopped after about --limit seconds. Errors are relative to the answer.
"""

import argparse
import math
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, lsmr, lsqr, norm

SCIPY_TOLERANCE = 1e-12
LARGEST_ERROR = 1e-9


def whole_numbers(shape: int | tuple[int, ...], seed: int) -> Any:
    random = np.random.default_rng(seed)
    return random.integers(1, 10, shape) * random.choice([-1.0, 1.0], shape)


def scattered(rows: int, cols: int, values: Any) -> Any:
    """Each row of `values` goes to random columns."""
    columns = np.random.default_rng(1).integers(cols, size=values.size)
    places = np.repeat(np.arange(rows), values.shape[1]), columns
    return sp.csr_array((values.ravel(), places), (rows, cols))


def regression(rows: int) -> Any:
    return scattered(rows, rows // 10, whole_numbers((rows, 8), 2))


def ranking(rows: int) -> Any:
    """Differences between random pairs."""
    return scattered(rows, rows // 10, np.tile([1.0, -1.0], (rows, 1)))


def gradient(rows: int) -> Any:
    """Differences on a square grid."""
    side = math.isqrt(rows // 2)
    line = sp.eye_array(side - 1, side, k=1) - sp.eye_array(side - 1, side)
    return sp.vstack(
        [sp.kron(line, sp.eye_array(side), "csr"), sp.kron(sp.eye_array(side), line, "csr")]
    )


def anchored(rows: int, weight: float) -> Any:
    a = gradient(rows)
    return sp.vstack([a, weight * sp.eye_array(1, a.shape[1])])


def with_dense_rows(rows: int) -> Any:
    a = gradient(rows)
    return sp.vstack([a, sp.csr_array(abs(whole_numbers((3, a.shape[1]), 3)))])


# For each: how to make the matrix, and whether its columns are independent.
PROBLEMS: dict[str, tuple[Callable[[int], Any], bool]] = {
    "regression": (regression, True),
    "wide": (lambda rows: regression(rows).T, False),
    "ranking": (ranking, False),
    "grid": (lambda rows: anchored(rows, 1), True),
    "grid-null-space": (gradient, False),
    "grid-dense-rows": (with_dense_rows, True),
    "grid-weak-anchor": (lambda rows: anchored(rows, 2.0**-24), True),
}


def time_scipy(a: Any, b: Any, may_scale: bool, limit: float) -> tuple[float, Any, bool]:
    """The seconds, the answer, and whether it converged."""
    scales = 1 / norm(a, axis=0) if may_scale else np.ones(a.shape[1])
    scaled = sp.csr_array(a @ sp.diags_array(scales))
    operator = LinearOperator(a.shape, scaled.dot, scaled.T.dot, dtype=a.dtype)
    start = time.perf_counter()
    lsmr(operator, b, maxiter=20)
    cap = math.ceil(20 * limit / (time.perf_counter() - start))
    trials = []
    for method, cap_name in ((lsmr, "maxiter"), (lsqr, "iter_lim")):
        start = time.perf_counter()
        options = {"atol": SCIPY_TOLERANCE, "btol": SCIPY_TOLERANCE, "conlim": 0, cap_name: cap}
        x, _, iterations, *_ = method(operator, b, **options)
        trials.append((time.perf_counter() - start, x * scales, iterations < cap))
    return min(trials, key=lambda trial: (not trial[2], trial[0]))


def compare(name: str, options: argparse.Namespace, folder: Path) -> None:
    make, has_full_rank = PROBLEMS[name]
    a = sp.csr_array(make(options.rows))
    x = whole_numbers(a.shape[1], 4) if has_full_rank else a.T @ whole_numbers(a.shape[0], 4)
    b = a @ x
    paths = [folder / file for file in ("a.npz", "b.npy", "x.npy")]
    sp.save_npz(paths[0], a, compressed=False)
    np.save(paths[1], b)
    command = [options.program, *paths, str(options.threads)]
    first, again = map(float, subprocess.check_output(command, text=True).split())
    seconds, answer, has_converged = time_scipy(a, b, has_full_rank, options.limit)
    ours, theirs = (np.linalg.norm(y - x) / np.linalg.norm(x) for y in (np.load(paths[2]), answer))
    speed_up = f"{'' if has_converged else '>'}{seconds / first:.1f}"
    print(
        f"{name:17}{a.shape[0]:9}{a.shape[1]:9}{first:8.2f}{again:8.2f}{ours:8.0e}"
        f"{seconds:8.2f}{theirs:8.0e}{speed_up:>10}",
        flush=True,
    )
    if not ours <= LARGEST_ERROR:
        raise SystemExit(f"spgrad's answer to {name} is wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the path of spgrad-bench-lstsq")
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--rows", type=int, default=100_000, help="about the longer side")
    parser.add_argument("--threads", type=int, default=1, help="for spgrad")
    parser.add_argument("--limit", type=float, default=60, help="for each of SciPy's methods")
    options = parser.parse_intermixed_args()
    print(f"{'':22}rows  columns   first   again   error   SciPy   error  speed-up")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.problems:
            compare(name, options, Path(folder))


if __name__ == "__main__":
    main()
