"""Times a product and a softmax, forward and backward, on a GPU beside PyTorch's fastest route.

It imports nothing from the other benchmarks, as the GPU bundle carries it alone.
"""

import argparse
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

import spgrad
import spgrad.torch as st

Step = Callable[[], Sequence[Tensor]]
"""Gives the result and its gradients."""

TARGET = 2


class WrongResultError(Exception):
    pass


@dataclass
class Case:
    name: str
    ours: Step
    peers: dict[str, Step]


def step(forward: Callable[..., Tensor], operands: Sequence[Tensor], grad: Tensor) -> Step:
    leaves = [x.detach().requires_grad_() for x in operands]

    def run() -> Sequence[Tensor]:
        y = forward(*leaves)
        return (y, *torch.autograd.grad(y, leaves, grad))

    return run


def product(a: st.SparseMatrix, batch: int, width: int) -> Case:
    rows, cols = a.edge_index()
    x = torch.randn(batch, a.shape[1], width, device=a.device).squeeze(0)
    grad = torch.randn(batch, a.shape[0], width, device=a.device).squeeze(0)

    def by_csr(csr: Tensor, x: Tensor) -> Tensor:
        """PyTorch has no batched product, so the items go side by side."""
        y: Tensor = torch.sparse.mm(csr, x if batch == 1 else x.transpose(0, 1).flatten(1))
        return y if batch == 1 else y.unflatten(1, (batch, width)).transpose(0, 1)

    def by_gathering(values: Tensor, x: Tensor) -> Tensor:
        terms = values[:, None] * x.index_select(-2, cols)
        return torch.zeros_like(grad).index_add_(-2, rows, terms)

    return Case(
        f"product {batch}x{width}",
        step(lambda values, x: a.with_values(values) @ x, [a.values, x], grad),
        {
            "CSR": step(by_csr, [a.to_torch(), x], grad),
            "gather": step(by_gathering, [a.values, x], grad),
        },
    )


def softmax(a: st.SparseMatrix) -> Case:
    edges = a.edge_index()
    rows = edges[0]
    grad = torch.randn_like(a.values)
    coo = torch.sparse_coo_tensor(edges, a.values, a.shape).coalesce()
    coo_grad = torch.sparse_coo_tensor(edges, grad, a.shape).coalesce()

    def by_scattering(values: Tensor) -> Tensor:
        zeros = values.new_zeros(a.shape[0])
        most = zeros.scatter_reduce(0, rows, values.detach(), "amax", include_self=False)
        powers = (values - most.index_select(0, rows)).exp()
        return powers / zeros.index_add(0, rows, powers).index_select(0, rows)

    return Case(
        "softmax",
        step(lambda values: st.softmax(a.with_values(values)).values, [a.values], grad),
        {
            "COO": step(lambda m: torch.sparse.softmax(m, 1), [coo], coo_grad),
            "scatter": step(by_scattering, [a.values], grad),
        },
    )


def elements(x: Tensor) -> Tensor:
    x = x.detach()
    return x if x.layout == torch.strided else (x.coalesce() if x.is_sparse else x).values()


def agree(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> bool:
    pairs = zip(ours, map(elements, theirs), strict=True)
    return all(x.shape == y.shape and (x - y).norm() <= 1e-4 * y.norm() for x, y in pairs)


def seconds_per_call(run: Step, device: str, least: float) -> float:
    """Calls are queued without a wait between them, as in a training loop."""
    calls = 1
    while True:
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        torch.get_device_module(device).synchronize()
        seconds = time.perf_counter() - start
        if seconds >= least:
            return seconds / calls
        calls *= 4


def measure(case: Case, args: argparse.Namespace) -> float:
    """Prints each route's time, and returns the best peer's over ours."""
    results = case.ours()
    routes = {"spgrad": case.ours}
    for name, peer in case.peers.items():
        try:
            theirs = peer()
        except RuntimeError as error:  # it has no such kernel, or too little memory
            print(f"  {case.name}: {name} is left out: {str(error).splitlines()[0]}")
            continue
        if not agree(results, theirs):
            raise WrongResultError(f"wrong result: spgrad and {name} disagree on {case.name}")
        routes[name] = peer
    if len(routes) == 1:
        raise ValueError(f"PyTorch has no route for {case.name}")

    rounds = [
        [seconds_per_call(run, args.device, args.round_ms / 1000) for run in routes.values()]
        for _ in range(args.rounds)
    ]
    times = [float(statistics.median(each)) for each in zip(*rounds, strict=True)]
    ratio = min(times[1:]) / times[0]
    cells = (f"{name} {1e3 * each:.3f}" for name, each in zip(routes, times, strict=True))
    print(f"  {case.name:<14} {ratio:6.2f}x  {'  '.join(cells)}", flush=True)
    return ratio


def run(args: argparse.Namespace) -> None:
    if args.device == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch can use no GPU")
    processor = torch.cuda.get_device_name() if args.device == "cuda" else "the CPU"
    print(f"PyTorch {torch.__version__} on {processor}; ms, forward and backward, in float32")
    products, softmaxes = [], []
    for file in args.files:
        a = st.SparseMatrix.from_scipy(spgrad.load(file))
        a = a.with_values(torch.randn(a.nnz, device=args.device))
        print(f"{file.stem}: {a.shape[0]} x {a.shape[1]}, {a.nnz} entries", flush=True)
        for batch, width in ((1, 32), (1, 128), (4, 5)):
            case = product(a, batch, width)
            products.append((measure(case, args), f"{file.stem} {case.name}"))
        softmaxes.append((measure(softmax(a), args), file.stem))

    print("\nTargets")
    for name, ratios in (("product", products), ("softmax", softmaxes)):
        met = sum(ratio >= TARGET for ratio, _ in ratios)
        mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
        worst, where = min(ratios)
        print(
            f"  {name} and gradients {TARGET}x PyTorch: met in {met} of {len(ratios)} cases; "
            f"mean {mean:.2f}x, worst {worst:.2f}x {where}"
        )


def main() -> int:
    """Returns 0, or 1 if a result was wrong, or 2 if the benchmark could not run."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", type=Path, help="matrices, such as spgrad-bench-matrix writes")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="(default: cuda)")
    add("--rounds", type=int, default=3, help="to take the median of (default: 3)")
    add("--round-ms", type=float, default=20, help="least duration of a round (default: 20)")
    args = parser.parse_args()
    if min(args.rounds, args.round_ms) <= 0:
        parser.error("--rounds and --round-ms must be positive")
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    torch.manual_seed(1)
    try:
        run(args)
    except (WrongResultError, spgrad.Error, ValueError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1 if isinstance(error, WrongResultError) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
