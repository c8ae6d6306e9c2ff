"""Times spgrad's Matrix Market loaders against scipy.io.mmread, on the same number of threads.

The two take turns on each file, which is in the page cache, and their results are compared. A
speed-up is SciPy's median time over spgrad's. Without files, it writes a seeded set of its own.
"""

import argparse
import gzip
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.io._fast_matrix_market
import scipy.sparse

ENTRIES_PER_ROW = 10
COLUMNS = ("load/mmread", "csr/tocsr", "csr/mmread")


@dataclass(frozen=True)
class Trial:
    seconds: float
    count: int
    magnitude: float


def generate(folder: Path, entries: int) -> Iterator[Path]:
    """Writes one file of each kind, with about `entries` lines of entries."""
    random = np.random.default_rng(1)
    size = entries // ENTRIES_PER_ROW
    rows, cols = np.divmod(np.unique(random.integers(size * size, size=entries)), size)
    reals = random.normal(size=len(rows))

    def sparse(values: Any, order: Any = slice(None)) -> Any:
        return scipy.sparse.coo_array((values[order], (rows[order], cols[order])), (size, size))

    def write(name: str, matrix: Any, field: str | None = None, symmetry: str = "general") -> Path:
        path = folder / f"{name}.mtx"
        scipy.io.mmwrite(path, matrix, field=field, symmetry=symmetry)
        return path

    by_row = write("real_by_row", sparse(reals))
    yield by_row
    yield write("real_by_column", sparse(reals).T)
    yield write("real_shuffled", sparse(reals, random.permutation(len(rows))))
    lower = scipy.sparse.tril(sparse(reals) + sparse(reals).T).tocsc().tocoo()
    yield write("real_symmetric", lower, symmetry="symmetric")
    yield write("pattern", sparse(reals).T, field="pattern")
    yield write("integer", sparse(random.integers(-999, 1000, len(rows))).T)
    yield write("complex", sparse(reals + 1j * reals[::-1]).T)
    yield write("array", random.normal(size=(math.isqrt(entries),) * 2))
    packed = by_row.with_suffix(".mtx.gz")
    packed.write_bytes(gzip.compress(by_row.read_bytes(), compresslevel=6))
    yield packed


def run_scipy(layout: str, threads: int, path: Path) -> Trial:
    scipy.io._fast_matrix_market.PARALLELISM = threads
    start = time.perf_counter()
    matrix = scipy.io.mmread(path, spmatrix=False)
    result = matrix.tocsr() if layout == "csr" else matrix
    seconds = time.perf_counter() - start
    values = result if layout == "dense" else result.data
    return Trial(seconds, values.size, float(np.abs(values.real).sum() + np.abs(values.imag).sum()))


def run_spgrad(program: subprocess.Popen[str], layout: str, threads: int, path: Path) -> Trial:
    assert program.stdin and program.stdout
    print(layout, threads, path, file=program.stdin, flush=True)
    answer = program.stdout.readline()
    if not answer:
        raise SystemExit(f"spgrad could not load {path}")
    seconds, count, magnitude = answer.split()
    return Trial(float(seconds), int(count), float(magnitude))


def race(
    program: subprocess.Popen[str], layout: str, threads: int, path: Path, rounds: int
) -> tuple[float, float]:
    """The median seconds of spgrad and of SciPy."""
    ours, theirs = [], []
    for _ in range(rounds):
        a, b = run_spgrad(program, layout, threads, path), run_scipy(layout, threads, path)
        if a.count != b.count or not math.isclose(a.magnitude, b.magnitude, rel_tol=1e-9):
            raise SystemExit(f"{path} as {layout}: spgrad gives {a}, but SciPy {b}")
        ours.append(a.seconds)
        theirs.append(b.seconds)
    return statistics.median(ours), statistics.median(theirs)


def print_table(
    program: subprocess.Popen[str], threads: int, paths: list[Path], rounds: int
) -> None:
    """Here `load` is load_coo, or load_dense for an array, which SciPy doesn't make sparse."""
    print(f"\n{f'{threads} thread(s)':30}{'load ms':>12}{'mmread ms':>12}", end="")
    print("".join(f"{column:>13}" for column in COLUMNS))
    speedups: dict[str, list[float]] = {column: [] for column in COLUMNS}
    for path in paths:
        is_array = scipy.io.mminfo(path)[3] == "array"
        load, mmread = race(program, "dense" if is_array else "coo", threads, path, rounds)
        row = [mmread / load]
        if not is_array:
            csr, tocsr = race(program, "csr", threads, path, rounds)
            row += [tocsr / csr, mmread / csr]
        for column, speedup in zip(COLUMNS, row, strict=False):
            speedups[column].append(speedup)
        print(f"{path.name:30}{1e3 * load:12.1f}{1e3 * mmread:12.1f}", end="")
        print("".join(f"{speedup:13.2f}" for speedup in row), flush=True)
    columns = [column for column in speedups.values() if column]
    print(f"{'geometric mean':54}", *(f"{statistics.geometric_mean(c):12.2f}" for c in columns))
    print(f"{'worst':54}", *(f"{min(c):12.2f}" for c in columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the path of spgrad-bench-load")
    parser.add_argument("files", type=Path, nargs="*", help=".mtx or .mtx.gz files")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--entries", type=int, default=3_000_000, help="in each generated file")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([options.program], stdin=pipe, stdout=pipe, text=True) as program,
    ):
        paths = options.files or list(generate(Path(folder), options.entries))
        print(f"SciPy {scipy.__version__}")
        for threads in options.threads:
            print_table(program, threads, paths, options.rounds)


if __name__ == "__main__":
    main()
