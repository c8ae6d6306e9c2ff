"""Times spgrad's eigsh against SciPy's in its best mode, for the 10 smallest pairs on one thread.

Both start from a new matrix and work to a tolerance of 1e-10. Each of SciPy's modes is tried once,
and is stopped when it falls behind the best so far. The best then takes turns with spgrad. A
speed-up is SciPy's median time over spgrad's.
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
import scipy.sparse.linalg

PAIRS = 10
TOLERANCE = 1e-10
# Plain Lanczos with this many vectors; shift and invert with SuperLU set up for a symmetric matrix;
# and the same with SciPy's defaults.
MODES = ("lanczos:40", "lanczos:80", "lanczos:21", "symmetric-lu", "default-lu")


@dataclass(frozen=True)
class Trial:
    seconds: float
    total: float  # of the eigenvalues


def generate(name: str) -> Any:
    kind, _, number = name.partition(":")
    if kind in ("poisson2d", "poisson3d"):
        line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(int(number),) * 2)
        return functools.reduce(scipy.sparse.kronsum, [line] * int(kind[-2]))
    if kind == "random":
        size = int(number)
        random = np.random.default_rng(1)
        places = tuple(random.integers(size, size=(2, 5 * size)))
        half = scipy.sparse.coo_array((random.normal(size=5 * size), places), (size, size))
        return half + half.T
    return scipy.io.mmread(name, spmatrix=False) * 1.0


def solve(a: Any, mode: str) -> Any:
    eigsh = functools.partial(scipy.sparse.linalg.eigsh, k=PAIRS, tol=TOLERANCE, rng=1)
    if mode.startswith("lanczos:"):
        return eigsh(a, which="SA", ncv=int(mode.partition(":")[2]))
    if mode == "default-lu":
        return eigsh(a, sigma=0)
    factors = scipy.sparse.linalg.splu(
        a, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    inverse = scipy.sparse.linalg.LinearOperator(a.shape, factors.solve, dtype=a.dtype)
    return eigsh(a, sigma=0, OPinv=inverse)


def serve(matrix: Any, mode: str, pipe: Connection) -> None:
    a = matrix.tocsc() if mode.endswith("-lu") else matrix.tocsr()
    pipe.send(None)
    start = time.perf_counter()
    values, _ = solve(a, mode)
    pipe.send(Trial(time.perf_counter() - start, float(values.sum())))


def run_scipy(matrix: Any, mode: str, limit: float) -> Trial | None:
    """None if it fails, or takes longer than the limit."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=serve, args=(matrix, mode, theirs))
    child.start()
    theirs.close()
    try:
        ours.recv()
        trial: Trial | None = ours.recv() if ours.poll(limit) else None
    except EOFError:
        trial = None
    child.kill()
    child.join()
    return trial


def run_spgrad(program: Path, path: Path) -> Trial:
    command = [str(program), "eigsh", "--threads", "1", "--rounds", "1", str(path)]
    table = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    *_, total, on_new_pattern, _ = table.split()
    return Trial(float(on_new_pattern) / 1e3, float(total))


def compare(name: str, path: Path, options: argparse.Namespace) -> None:
    matrix = generate(name)
    scipy.io.mmwrite(path, matrix)
    ours = [run_spgrad(options.program, path)]
    slack = PAIRS * TOLERANCE * abs(matrix).sum(axis=1).max()
    limit = max(options.patience * ours[0].seconds, 5)
    print(f"\n{name}: {matrix.shape[0]} unknowns")
    best, theirs = None, []
    for mode in options.modes:
        trial = run_scipy(matrix, mode, limit)
        if trial is None:
            print(f"  {mode:14}no answer within {limit:.2f} s", flush=True)
            continue
        # A missed eigenvalue can only raise the sum.
        if trial.total < ours[0].total - slack:
            raise SystemExit(f"{name}: spgrad gives {ours[0]}, but SciPy's {mode} {trial}")
        is_right = trial.total <= ours[0].total + slack
        remark = "" if is_right else ", but it misses an eigenvalue"
        print(f"  {mode:14}{trial.seconds:.3f} s{remark}", flush=True)
        if is_right and trial.seconds < limit:
            best, theirs, limit = mode, [trial], trial.seconds
    if best is None:
        raise SystemExit(f"{name}: no mode of SciPy's gave spgrad's answer in time")
    for _ in range(options.rounds - 1):
        ours.append(run_spgrad(options.program, path))
        theirs.extend(filter(None, [run_scipy(matrix, best, 10 * limit + 5)]))
    our_time, their_time = (statistics.median(t.seconds for t in side) for side in (ours, theirs))
    print(f"  spgrad {our_time:.3f} s, {best} {their_time:.3f} s: {their_time / our_time:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the path of spgrad-bench-solvers")
    parser.add_argument(
        "matrices",
        nargs="*",
        default=["poisson2d:316", "poisson3d:47", "random:100000"],
        help="Matrix Market files, poisson2d:SIDE, poisson3d:SIDE or random:UNKNOWNS",
    )
    parser.add_argument("--modes", nargs="+", default=MODES, help="SciPy's, in the order to try")
    parser.add_argument("--patience", type=float, default=20, help="SciPy's limit over our time")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    # For the children, which load the BLAS afresh.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", OMP_NUM_THREADS="1")
    print(f"SciPy {scipy.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.matrices:
            compare(name, Path(folder) / "matrix.mtx", options)


if __name__ == "__main__":
    main()
