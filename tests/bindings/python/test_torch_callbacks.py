"""A solve's monitor and preconditioner live as long as its graph, and no longer."""

import gc
import weakref

import pytest
import torch
from op_table import random
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import spgrad.torch as st

DENSE = torch.diag(torch.arange(2.0, 8.0, dtype=torch.float64)) + 0.1
A = st.SparseMatrix.from_dense(DENSE)


class Model:
    def __init__(self):
        self.steps = 0

    def monitor(self, _stats):
        self.steps += 1

    def precondition(self, residual):
        return residual / 2

    def solve(self, b):
        return st.solve(A, b, method="cg", monitor=self.monitor, preconditioner=self.precondition)


def test_a_cycle_through_the_result_is_collected():
    model = Model()
    model.result = model.solve(random(6).requires_grad_())
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_the_cycle_stays_whole_while_a_loss_needs_it():
    model, b = Model(), random(6).requires_grad_()
    model.result = model.solve(b)
    loss, forward_steps, reference = model.result.sum(), model.steps, weakref.ref(model)
    del model
    gc.collect()
    loss.backward()
    assert reference().steps > forward_steps
    del loss
    gc.collect()
    assert reference() is None


def _backward_of(run):
    def prepare(solve, b):
        y = run(solve, b.requires_grad_())
        return lambda g: torch.autograd.grad(y, b, g)

    return prepare


ROUTES = {
    "eager": _backward_of(lambda solve, b: solve(b)),
    "checkpoint": _backward_of(lambda solve, b: checkpoint(solve, b, use_reentrant=False)),
    "compiled": _backward_of(lambda solve, b: torch.compile(solve, backend="aot_eager")(b)),
    "vjp": lambda solve, b: torch.func.vjp(solve, b)[1],
    "vmap": _backward_of(lambda solve, b: torch.func.vmap(solve)(b[None])[0]),
}


@pytest.mark.parametrize("route", ROUTES)
def test_only_the_graph_need_keep_them(route):
    def solve(b):
        return st.solve(A, b, method="cg", monitor=lambda _: None, preconditioner=lambda r: r / 2)

    g, pull_back = random(6), ROUTES[route](solve, random(6))
    gc.collect()
    assert_close(pull_back(g)[0], torch.linalg.solve(DENSE, g))
