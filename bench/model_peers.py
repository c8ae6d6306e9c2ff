"""Times what a model needs around its sparse products, beside PyTorch, ONNX Runtime and SciPy.

The contenders take turns, in rounds of a few milliseconds, and every result is checked. A peer's
time is that of its fastest route. The exit status is 0, or 1 if a result was wrong, or 2 if the
benchmark could not run.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import torch
import torch_mkl
from torch import Tensor
from torch.nn import functional

ROUND_SECONDS = 0.01
SETTLE_SECONDS = 0.03  # workers spin after a job, and would take the next turn's cores

Shapes = Sequence[tuple[int, ...]]
Timer = Callable[[int], float]  # the seconds for that many calls

DENSE_OPS: dict[str, Callable[..., Tensor]] = {
    "gelu": functional.gelu,
    "softmax": partial(torch.softmax, dim=-1),
    "layer_norm": lambda x, weight, bias: torch.layer_norm(x, weight.shape, weight, bias),
    "matmul": torch.bmm,
    "linear": lambda a, b: torch.bmm(a, b.mT),
}
DENSE_CASES: list[tuple[str, Shapes]] = [
    *(("gelu", [shape]) for shape in [(16, 1536), (128, 1536), (2048, 1536)]),
    *(("softmax", [shape]) for shape in [(12, 16, 16), (12, 128, 128), (2708, 7), (64, 30522)]),
    *(("layer_norm", [(m, n), (n,), (n,)]) for m, n in [(16, 384), (128, 384), (4096, 64)]),
    *(("linear", [(12, n, 32), (12, n, 32)]) for n in (16, 128)),
    *(("matmul", [(12, n, n), (12, n, 32)]) for n in (16, 128)),
    *(("matmul", [(count, n, n)] * 2) for count, n in [(4096, 4), (1024, 8), (256, 20), (64, 64)]),
]
MATRIX = (256, 384)
HALF_CASES: list[tuple[str, Shapes]] = [
    *(
        (op, [MATRIX])
        for op in ("tanh", "gelu", "sin", "relu", "dropout", "softmax", "log_softmax")
    ),
    *((op, [MATRIX]) for op in ("sum", "norm", "argmax", "transpose", "index_select")),
    ("add", [MATRIX, MATRIX]),
    ("add", [MATRIX, (256, 1)]),
    ("where", [MATRIX] * 3),
    ("layer_norm", [MATRIX, (384,), (384,)]),
    ("linear", [(12, 128, 32)] * 2),
]


class WrongResultError(Exception):
    pass


class Worker:
    """A process of spgrad-bench-models, which holds one case at a time."""

    def __init__(self, program: Path, folder: Path, threads: int) -> None:
        self.folder, self.threads = folder, threads
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(program, stdin=pipe, stdout=pipe, text=True, bufsize=1)

    def ask(self, *words: object) -> str:
        assert self.process.stdin and self.process.stdout
        print(*words, sep="\t", file=self.process.stdin)
        answer: str = self.process.stdout.readline()
        if not answer:
            raise ValueError("spgrad-bench-models has stopped")
        return answer

    def prepare(self, op: str, inputs: Sequence[Tensor | Path], dtype: str = "float32") -> Tensor:
        """Returns the result of the first call."""
        paths = [
            x if isinstance(x, Path) else self.folder / f"{i}.npy" for i, x in enumerate(inputs)
        ]
        for path, x in zip(paths, inputs, strict=True):
            if not isinstance(x, Path):
                np.save(path, x.numpy())
        self.ask(op, dtype, self.threads, self.folder / "result.npy", *paths)
        return torch.from_numpy(np.load(self.folder / "result.npy"))

    def __call__(self, count: int) -> float:
        return float(self.ask(count))


def timer(work: Callable[..., Any], *arguments: Any) -> Timer:
    def seconds(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work(*arguments)
        return time.perf_counter() - start

    return seconds


def check(name: str, result: Tensor, expected: Tensor, tolerance: float = 1e-5) -> float:
    """Returns the largest error, relative to the largest element."""
    error = float((result.double() - expected.double()).abs().max() / expected.abs().max())
    if not error <= tolerance:
        raise WrongResultError(f"{name} is wrong by {error:.1e}")
    return error


class Benchmark:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        program = args.build.resolve() / "spgrad-bench-models"
        self.ours, self.other = (Worker(program, folder, args.threads) for _ in range(2))

    def race(self, *timers: Timer) -> list[float]:
        """Each contender's median time for a call, in microseconds."""
        counts = [max(1, int(ROUND_SECONDS * 3 / min(run(3), run(3)))) for run in timers]
        times: list[list[float]] = [[] for _ in timers]
        for _ in range(self.args.rounds):
            for run, count, own in zip(timers, counts, times, strict=True):
                if self.args.threads > 1:
                    time.sleep(SETTLE_SECONDS)
                run(1 + count // 4)  # brings its data back into the cache
                own.append(run(count) / count * 1e6)
        return [statistics.median(own) for own in times]

    @staticmethod
    def report(case: str, ours: float, peers: dict[str, float], note: str = "") -> None:
        cells = (f"{name} {micros:9.1f} us {micros / ours:6.2f}x" for name, micros in peers.items())
        print(f"{case:<52}{ours:9.1f} us", *cells, note, sep="   ", flush=True)

    @torch.inference_mode()  # type: ignore[untyped-decorator]  # torch is unchecked
    def dense(self) -> None:
        for op, shapes in DENSE_CASES:
            inputs = [torch.randn(shape) for shape in shapes]
            check(op, self.ours.prepare(op, inputs), DENSE_OPS[op](*inputs))
            ours, theirs = self.race(self.ours, timer(DENSE_OPS[op], *inputs))
            self.report(f"{op} {shapes[:2]}", ours, {"PyTorch": theirs})

    def halves(self) -> None:
        for dtype in ("float16", "bfloat16"):
            for op, shapes in HALF_CASES:
                inputs = [torch.randn(shape) for shape in shapes]
                expected = self.other.prepare("converted " + op, inputs, dtype)
                check(op, self.ours.prepare(op, inputs, dtype), expected, 0.01)
                ours, converted = self.race(self.ours, self.other)
                self.report(f"{dtype} {op} {shapes[:2]}", ours, {"through float32": converted})

    def adam(self) -> None:
        for shape in [(1, 590_000), (100, 5_900), (1, 16_000_000)]:
            values, gradients = torch.randn(shape), torch.randn(shape)
            parameters = [row.clone().requires_grad_() for row in values]
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient.clone()
            adam = torch.optim.Adam(parameters, fused=True)
            adam.step()
            check("Adam", self.ours.prepare("adam", [values, gradients]), parameters[0].detach())
            ours, theirs = self.race(self.ours, timer(adam.step))
            self.report(f"Adam, {shape[0]} x {shape[1]}", ours, {"PyTorch, fused": theirs})

    def submatrix(self) -> None:
        size, random = 200_000, np.random.default_rng(1)
        a = scipy.sparse.random_array(
            (size, size), density=20 / size, format="csr", dtype=np.float32, rng=random
        )
        scipy.sparse.save_npz(self.folder / "a.npz", a, compressed=False)
        for count in (2_000, 100_000):
            shuffled = random.permutation(size)[:count]
            for order, nodes in (("sorted", np.sort(shuffled)), ("shuffled", shuffled)):
                select = partial(lambda at: a[at][:, at], nodes)
                result = self.ours.prepare(
                    "submatrix", [self.folder / "a.npz", torch.tensor(nodes)]
                )
                check("submatrix", result, torch.from_numpy(select().sorted_indices().data), 0)
                ours, theirs = self.race(self.ours, timer(select))
                self.report(f"submatrix, {count} {order} nodes", ours, {"SciPy": theirs})

    @torch.inference_mode()  # type: ignore[untyped-decorator]  # torch is unchecked
    def encoder(self) -> None:
        import encoder_peers  # here, as nothing else needs ONNX

        weights = encoder_peers.load_weights(self.args.model)
        pytorch = [encoder_peers.pytorch_functions(weights), encoder_peers.pytorch_module(weights)]
        peers = [*pytorch, encoder_peers.onnx_runtime(weights, self.args.threads)]
        for tokens in (1, 16, 128):
            x = torch.randn(tokens, len(weights["output.dense.bias"]))
            result = self.ours.prepare("encoder", [self.args.model, x])
            errors = [check("the layer", result, peer(x)) for peer in peers]
            check(
                "bfloat16",
                self.other.prepare("encoder", [self.args.model, x], "bfloat16"),
                result,
                0.05,
            )
            ours, half, *theirs = self.race(self.ours, self.other, *(timer(p, x) for p in peers))
            times = {"PyTorch": min(theirs[:2]), "ONNX Runtime": theirs[2], "our bfloat16": half}
            largest = float((result - peers[0](x)).abs().max())
            self.report(
                f"encoder, {tokens} tokens",
                ours,
                times,
                f"error {largest:.1e} ({errors[0]:.1e} relative)",
            )


def main() -> None:
    groups = ("dense", "halves", "adam", "submatrix", "encoder")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder, such as build/release")
    parser.add_argument("--model", type=Path, help="all-MiniLM-L6-v2's model.safetensors")
    parser.add_argument("--group", choices=groups, action="append", help="default: all")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    if min(args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if args.model is None and "encoder" in (args.group or groups):
        parser.error("the encoder needs --model; give it, or choose other groups")

    try:
        torch_mkl.use_best_kernels(args.build)
        if args.threads == 1 and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # one core for every contender
        torch.set_num_threads(args.threads)
        torch.manual_seed(1)
        print(f"{torch_mkl.description()}; threads: {args.threads}")
        print("spgrad's time, then each other time and its ratio to spgrad's")
        with tempfile.TemporaryDirectory() as folder:
            benchmark = Benchmark(args, Path(folder))
            for group in args.group or groups:
                print()
                getattr(benchmark, group)()
    except WrongResultError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    except (OSError, ValueError, ImportError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
