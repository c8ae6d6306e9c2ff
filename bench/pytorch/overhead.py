"""Times what a call costs beyond its kernel.

On a tiny matrix the kernel takes a fraction of a microsecond, so the whole time is overhead. On a
large one, PyTorch's CSR tensor and a SparseLinear in evaluation also pay for the comparison that
keeps their cache from going stale. That is their time less that of the same kernel without it.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from python_peers import as_array, load_matrix, torch_csr
from torch import Tensor, nn

import spgrad
import spgrad.torch as st
from pytorch import program
from pytorch.loop import Loop, Route
from pytorch.products import forward_problem, widened

MODES = {"inference": torch.inference_mode, "no_grad": torch.no_grad, "grad": torch.enable_grad}
ROWS, INPUTS = 8, 5


class BareFunction(torch.autograd.Function):
    """The least that a gradient written in Python costs. It is given its result."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, results: list[Tensor]) -> Tensor:
        ctx.save_for_backward(weight, x)
        return results[0].detach()

    @staticmethod
    def backward(ctx: Any, _grad: Tensor) -> tuple[Tensor | None, ...]:
        return *ctx.saved_tensors, None


def tiny_calls(weight: Tensor, x: Tensor) -> Iterator[tuple[str, Callable[[], Tensor], Tensor]]:
    """Yields a name, a call that gives weight @ x, and its matrix's leaf."""
    a = st.SparseMatrix.from_dense(weight).requires_grad_()
    yield "SparseMatrix", partial(st.matmul, a, x), a.values
    csr = weight.to_sparse_csr().requires_grad_()
    yield "CSR tensor", partial(st.matmul, csr, x), csr
    coo = weight.to_sparse_coo().requires_grad_()
    yield "COO tensor", partial(st.matmul, coo, x), coo
    layer = st.SparseLinear(st.SparseMatrix.from_dense(weight), torch.zeros(ROWS)).eval()
    yield "SparseLinear", partial(layer, x.T), layer.values

    yield "PyTorch's sparse.mm", partial(torch.sparse.mm, csr, x), csr
    dense = nn.Linear(ROWS, ROWS)
    dense.load_state_dict({"weight": weight, "bias": torch.zeros(ROWS)})
    yield "PyTorch's nn.Linear", partial(dense, x.T), dense.weight
    results = [(weight @ x).detach()]
    yield "A bare Function", partial(BareFunction.apply, dense.weight, x, results), dense.weight


def time_tiny_calls(loop: Loop, threads: int) -> None:
    weight = torch.randn(ROWS, ROWS) * (torch.rand(ROWS, ROWS) < 0.3)
    x = torch.randn(ROWS, INPUTS, requires_grad=True)
    expected = (weight @ x).detach()

    def is_right(results: Sequence[Tensor]) -> bool:
        y = results[0]
        return torch.allclose(y if len(y) == ROWS else y.T, expected, atol=1e-5)

    table = {}
    for name, call, leaf in tiny_calls(weight, x):
        row = [Route(f"{name}, {key}", name, threads, call, mode=MODES[key]) for key in MODES]
        grad_y = torch.ones_like(call())
        row[-1].backward = partial(torch.autograd.grad, inputs=(leaf, x), grad_outputs=grad_y)
        table[name] = row
    loop.race([route for row in table.values() for route in row], is_right)

    print(f"\nIn µs, threads {threads:<7}", *(f"{each:>9}" for each in [*MODES, "backward"]))
    for name, row in table.items():
        seconds = [*(route.times.forward for route in row), row[-1].times.backward]
        print(f"{name:<22}", *(f"{1e6 * each:9.1f}" for each in seconds))


def time_comparisons(loop: Loop) -> None:
    """On one thread, and with one input, for which the kernel is shortest."""
    problem = forward_problem(load_matrix("pruned"), 1)
    csr, x = torch_csr(problem.a), torch.tensor(problem.x)
    a = st.SparseMatrix.from_torch(csr)
    calls: dict[str, Callable[[], object]] = {
        "SparseMatrix": partial(st.matmul, a, x),
        "CSR tensor, int32": partial(st.matmul, csr, x),
        "CSR tensor, int64": partial(st.matmul, widened(csr), x),
        "frozen, in NumPy": partial(spgrad.freeze(problem.a).linear, problem.x),
        "SparseLinear": partial(st.SparseLinear(a).eval(), x),
    }
    routes = [Route(name, name, 1, call, mode=torch.inference_mode) for name, call in calls.items()]
    spgrad.set_num_threads(1)
    loop.race(routes, lambda results: problem.first_wrong([as_array(results[0])]) is None)
    print(f"\nIn µs, with {a.nnz} entries and one input")
    for route in routes:
        print(f"{route.name:<22} {1e6 * route.times.forward:9.1f}")


def measure(args: argparse.Namespace, loop: Loop) -> None:
    for threads in args.threads:
        time_tiny_calls(loop, threads)
    time_comparisons(loop)


if __name__ == "__main__":
    sys.exit(program.run(program.parser_for(__doc__, rounds=15), measure))
