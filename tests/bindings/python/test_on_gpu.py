"""The package on a GPU, against dense PyTorch on the CPU.

Each test also runs on the CPU, so that a mistake in it shows on a machine without a GPU. The GPU
bundle runs each function in a process of its own.
"""

import copy

import pytest
import torch
from op_table import CASES, FORMS, make_matrix, random
from torch.testing import assert_close

import spgrad
import spgrad.torch as st
from spgrad import _core

needs_gpu = pytest.mark.skipif(
    not (torch.cuda.is_available() and _core.cuda_available()), reason="there is no GPU"
)
pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def with_gradients(function, operands):
    """Returns the result and its gradients, on the CPU."""
    leaves = [x.clone().requires_grad_() for x in operands]
    y = function(*leaves)
    grad = random(*y.shape, dtype=y.dtype).to(y.device)
    results = [y, *torch.autograd.grad(y, leaves, grad, materialize_grads=True)]
    assert {x.device for x in results} == {leaves[0].device}
    return [x.detach().cpu() for x in results]


def assert_equals_dense(case, device, form="csr", dtype=torch.float64, batch=()):
    ours, _, operands = case.prepare(form, dtype, batch, device)
    _, dense, host_operands = case.prepare(form, dtype, batch)
    assert_close(with_gradients(ours, operands), with_gradients(dense, host_operands))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_op_and_its_gradients(case, device):
    for form in FORMS:
        assert_equals_dense(case, device, form)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_batches_and_complex_values(case, device):
    dtype = torch.complex128 if case.is_complex else torch.float64
    assert_equals_dense(case, device, dtype=dtype, batch=(3, 1) if case.has_batches else ())


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.int64], ids=str
)
@pytest.mark.parametrize("shape", [(50,), (50, 5), (50, 64), (4, 50, 5)], ids=str)
def test_products_of_small_integers_are_exact(dtype, shape, device):
    a = make_matrix("csr", 40, 50, torch.float64)
    a, x = a.with_values(a.values.sign()), random(*shape, seed=2).sign()
    y = a.to(device, dtype) @ x.to(device, dtype)
    assert (y.dtype, y.device.type) == (dtype, device)
    assert torch.equal(y.cpu().double(), a.to_dense() @ x)


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_csc, torch.sparse_coo], ids=str)
def test_pytorchs_own_sparse_tensors(layout, device):
    dense, x = make_matrix("csr", 6, 5, torch.float64).to_dense(), random(5, 3, seed=2)
    t = dense.to_sparse(layout=layout).to(device).requires_grad_()
    y = st.matmul(t, x.to(device))
    (grad,) = torch.autograd.grad(y.sum(), t)
    assert_close(y.cpu(), dense @ x)
    assert (grad.layout, grad.device.type) == (layout, device)
    assert_close(grad.to_dense().cpu(), x.sum(1) * (dense != 0))


def test_a_sparse_layer_trains_as_a_masked_dense_one(device):
    torch.manual_seed(0)
    dense = torch.nn.Linear(12, 7, dtype=torch.float64)
    mask = random(7, 12) > 0.5
    dense.weight.data *= mask
    sparse = st.SparseLinear.from_dense(copy.deepcopy(dense)).to(device)
    dense.weight.register_hook(lambda grad: grad * mask)
    x = random(9, 12, seed=2)
    for layer, inputs in ((dense, x), (sparse, x.to(device))):
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
        for _ in range(5):
            optimizer.zero_grad()
            layer(inputs).square().mean().backward()
            optimizer.step()
    with torch.inference_mode():
        assert_close(sparse.eval()(x.to(device)).cpu(), dense(x))


def test_a_failed_solve_gives_its_best_iterate_and_can_go_on(device):
    n = 200
    dense = 2 * torch.eye(n).double() - torch.ones(n - 1).diag(1) - torch.ones(n - 1).diag(-1)
    a, b = st.SparseMatrix.from_dense(dense).to(device), random(n).to(device)
    with pytest.raises(spgrad.ConvergenceError) as caught:
        st.solve(a, b, method="cg", max_iterations=10)
    assert caught.value.stats.iterations == 10
    assert caught.value.best_iterate.device.type == device
    x = st.solve(a, b, method="cg", preconditioner="amg", guess=caught.value.best_iterate)
    assert_close(dense @ x.cpu(), b.cpu())
