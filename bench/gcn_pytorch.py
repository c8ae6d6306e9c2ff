"""Times a training epoch of examples/gcn.cpp against the same model in PyTorch.

PyTorch runs twice: with its own gradient of sparse.mm, which transposes the matrix on every call,
and "tuned", with a custom gradient that keeps the transposed patterns. The three take turns, a seed
at a time, on the same number of threads.
"""

import argparse
import platform
import re
import statistics
import subprocess
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch_mkl
from torch import Tensor
from torch.nn.functional import cross_entropy

HIDDEN_UNITS = 16
DROPOUT_RATE = 0.5
LEARNING_RATE = 0.01
WEIGHT_DECAY = 5e-4
EPOCHS = 200
SETTLE_SECONDS = 0.25  # OpenMP's workers spin after a job, and would take the next turn's cores


@dataclass(frozen=True)
class Graph:
    propagation: Tensor  # CSR: D^-1/2 (A + I) D^-1/2
    features: Tensor  # CSR, with normalised rows
    labels: Tensor
    train: Tensor
    test: Tensor


@dataclass(frozen=True)
class Trial:
    accuracy_percent: float
    epoch_ms: float


def read_pattern(path: Path) -> Tensor:
    """Reads a Matrix Market pattern as a COO matrix of ones."""
    banner, *lines = path.read_text().splitlines()
    kind = banner.lower().split()[2:]
    if kind not in (["coordinate", "pattern", "general"], ["coordinate", "pattern", "symmetric"]):
        raise ValueError(f"{path}: only general and symmetric patterns are supported")
    size, *entries = (
        [int(word) for word in line.split()] for line in lines if line and not line.startswith("%")
    )
    indices = torch.tensor(entries).T - 1
    if kind[-1] == "symmetric":
        indices = torch.cat([indices, indices.flip(0)[:, indices[0] != indices[1]]], dim=1)
    ones = torch.ones(indices.shape[1])
    return torch.sparse_coo_tensor(indices, ones, size[:2], check_invariants=True).coalesce()


def read_integers(path: Path) -> Tensor:
    return torch.tensor([int(word) for word in path.read_text().split()])


def to_csr(matrix: Tensor) -> Tensor:
    """With 32-bit indices, which are faster than the default."""
    csr = matrix.to_sparse_csr()
    offsets, cols = csr.crow_indices().int(), csr.col_indices().int()
    return torch.sparse_csr_tensor(offsets, cols, csr.values(), csr.shape, check_invariants=True)


def with_values(matrix: Tensor, values: Tensor) -> Tensor:
    return torch.sparse_csr_tensor(
        matrix.crow_indices(), matrix.col_indices(), values, matrix.shape, check_invariants=False
    )


def load_graph(folder: Path) -> Graph:
    adjacency = read_pattern(folder / "adjacency.mtx")
    nodes = adjacency.shape[0]
    identity = torch.sparse.spdiags(torch.ones(nodes), torch.tensor([0]), (nodes, nodes))
    looped = (adjacency + identity).coalesce()
    scale = looped.sum(1).to_dense().rsqrt()
    features = read_pattern(folder / "features.mtx")
    return Graph(
        propagation=to_csr(looped * scale[:, None] * scale),
        features=to_csr(features * features.sum(1).to_dense().reciprocal()[:, None]),
        labels=read_integers(folder / "labels.txt"),
        train=read_integers(folder / "train.txt"),
        test=read_integers(folder / "test.txt"),
    )


def glorot(rows: int, cols: int) -> Tensor:
    return torch.nn.init.xavier_uniform_(torch.empty(rows, cols)).requires_grad_()


def dropout(x: Tensor, p: float) -> Tensor:
    """On a CPU this is faster than torch.nn.functional.dropout."""
    return x * torch.rand_like(x).ge_(p).div_(1 - p)


class Multiplier:
    """Multiplies by a CSR matrix, after dropout of its values."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix

    def dropped(self, p: float) -> Tensor:
        return with_values(self.matrix, dropout(self.matrix.values(), p)) if p else self.matrix

    def __call__(self, x: Tensor, p: float = 0) -> Tensor:
        return torch.sparse.mm(self.dropped(p), x, reduce="sum")


class ProductGivenTranspose(torch.autograd.Function):  # type: ignore[misc]  # torch is unchecked
    @staticmethod
    def forward(context: Any, a: Tensor, transpose: Tensor, x: Tensor) -> Tensor:
        context.transpose = transpose
        return a @ x  # faster than reduce="sum", whose advantage is its gradient

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.transpose @ grad


class TunedMultiplier(Multiplier):
    """Transposes the pattern once."""

    def __init__(self, matrix: Tensor) -> None:
        super().__init__(matrix)
        self.transpose = to_csr(matrix.t())
        self.order = matrix.col_indices().argsort(stable=True)

    def __call__(self, x: Tensor, p: float = 0) -> Tensor:
        a, transpose = self.dropped(p), self.transpose
        if p:
            transpose = with_values(transpose, a.values().index_select(0, self.order))
        return ProductGivenTranspose.apply(a, transpose, x)


def train_pytorch(graph: Graph, multiplier: type[Multiplier], seed: int) -> Trial:
    torch.manual_seed(seed)
    propagate, features_times = multiplier(graph.propagation), multiplier(graph.features)
    w1 = glorot(graph.features.shape[1], HIDDEN_UNITS)
    w2 = glorot(HIDDEN_UNITS, int(graph.labels.max()) + 1)

    def logits(p: float) -> Tensor:
        hidden = dropout(propagate(features_times(w1, p)).relu_(), p)
        return propagate(hidden @ w2)

    groups = [{"params": [w1], "weight_decay": WEIGHT_DECAY}, {"params": [w2]}]
    adam = torch.optim.Adam(groups, lr=LEARNING_RATE, fused=True)
    train_labels = graph.labels[graph.train]
    seconds = []
    for _ in range(EPOCHS):
        start = time.perf_counter()
        adam.zero_grad()
        train_logits = logits(DROPOUT_RATE).index_select(0, graph.train)
        cross_entropy(train_logits, train_labels).backward()
        adam.step()
        seconds.append(time.perf_counter() - start)

    with torch.no_grad():
        hits = logits(0).argmax(1) == graph.labels
    return Trial(100 * float(hits[graph.test].double().mean()), 1000 * statistics.median(seconds))


def train_spgrad(gcn: Path, folder: Path, threads: int, seed: int) -> Trial:
    command: list[str | Path] = [
        gcn.resolve(),
        "--threads",
        str(threads),
        "--first-seed",
        str(seed),
        folder,
    ]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    found = re.search(r"mean test accuracy: (\S+)%\nmedian training epoch: (\S+) ms", output)
    if not found:
        raise ValueError(f"{gcn} did not print an accuracy and a time:\n{output}")
    return Trial(float(found[1]), float(found[2]))


def summarize(trials: Sequence[Trial]) -> Trial:
    return Trial(
        statistics.mean(trial.accuracy_percent for trial in trials),
        statistics.median(trial.epoch_ms for trial in trials),
    )


def print_row(name: str, trials: list[Trial]) -> None:
    """The first trial is spgrad's."""
    cells = (
        f"{trial.epoch_ms:9.3f} ms {trial.epoch_ms / trials[0].epoch_ms:6.2f}x"
        f"{trial.accuracy_percent:7.2f}%"
        for trial in trials
    )
    print(f"{name:<8}", *cells, sep="", flush=True)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def compare(gcn: Path, folder: Path, threads: int, seeds: int) -> None:
    torch.set_num_threads(threads)
    graph = load_graph(folder)
    print(f"{torch_mkl.description()} on {cpu_name()}; threads: {threads}")
    print("Median time of a training epoch, its ratio to spgrad's, and test accuracy\n")
    print(f"{'spgrad':>36}{'PyTorch':>28}{'PyTorch, tuned':>28}")
    rounds = []
    for seed in range(seeds):
        time.sleep(SETTLE_SECONDS)
        trials = [
            train_spgrad(gcn, folder, threads, seed),
            train_pytorch(graph, Multiplier, seed),
            train_pytorch(graph, TunedMultiplier, seed),
        ]
        print_row(f"seed {seed}", trials)
        rounds.append(trials)
    print_row("overall", [summarize(column) for column in zip(*rounds, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gcn", type=Path, help="the built example: build/release/examples/gcn")
    parser.add_argument("folder", type=Path, help="its data folder; the matrices must be patterns")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seeds", type=int, default=5, help="how many, from 0 (default: 5)")
    args = parser.parse_args()
    if min(args.threads, args.seeds) < 1:
        parser.error("--threads and --seeds must be at least 1")

    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    try:
        torch_mkl.use_best_kernels(args.gcn.resolve().parent.parent)
        compare(args.gcn, args.folder, args.threads, args.seeds)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
