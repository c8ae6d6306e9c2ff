"""Each op's values and derivatives, and its registration with PyTorch."""

import pytest
import torch
from op_table import CASES, FORMS, make_matrix, random
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import spgrad
import spgrad.torch as st

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def dtypes_of(case):
    return [torch.float64, torch.complex128][: 1 + case.is_complex]


def leaves(operands):
    return [x.clone().requires_grad_() for x in operands]


def gradients(function, operands, create_graph=False):
    y = function(*operands)
    return torch.autograd.grad(
        y,
        operands,
        random(*y.shape, dtype=y.dtype),
        create_graph=create_graph,
        materialize_grads=True,
    )


@each_case
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("batch", [(), (3, 1)], ids=["single", "batched"])
def test_values_and_gradients_equal_the_dense_ones(case, form, batch):
    for dtype in dtypes_of(case):
        ours, dense, operands = case.prepare(form, dtype, batch if case.has_batches else ())
        for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
            with mode():
                assert_close(ours(*operands), dense(*operands))
        operands = leaves(operands)
        assert_close(gradients(ours, operands), gradients(dense, operands))


@each_case
@pytest.mark.parametrize("form", ["csr", "duplicates"])
def test_gradcheck(case, form):
    for dtype in dtypes_of(case):
        ours, _, operands = case.prepare(form, dtype)
        smooth = case.order == 2
        assert torch.autograd.gradcheck(
            ours, leaves(operands), check_forward_ad=smooth, check_batched_grad=True, fast_mode=True
        )
        if smooth:
            assert torch.autograd.gradgradcheck(ours, leaves(operands), fast_mode=True)


def test_a_derivative_that_the_library_lacks_is_an_error():
    ours, _, operands = next(case for case in CASES if case.name == "eigsh").prepare()
    (first,) = gradients(ours, leaves(operands), create_graph=True)
    with pytest.raises(spgrad.AutogradError, match="eigsh"):
        first.square().sum().backward()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "spgrad":
            self.calls.append((func, args))
        return func(*args, **(kwargs or {}))


def calls_of(case, dtype=torch.float64):
    ours, _, operands = case.prepare("duplicates", dtype)
    with Recorder() as recorder:
        gradients(ours, leaves(operands))
    return recorder.calls


def test_the_cases_reach_every_op():
    reached = {op.name() for case in CASES for op, _ in calls_of(case)}
    registered = {name for name in torch._C._dispatch_get_all_op_names() if "spgrad::" in name}
    assert reached == registered - {"spgrad::coordinates", "spgrad::checked_pattern"}


def test_opcheck_of_the_ops_that_only_the_compiler_uses():
    a = make_matrix("transposed", 4, 6, torch.float32)
    handle, layer = a._pattern.settings[0], st.SparseLinear(a)
    for op, arguments in (
        (torch.ops.spgrad.coordinates, (handle, a.nnz)),
        (torch.ops.spgrad.checked_pattern, (handle, layer._signer_handle, layer.signature)),
    ):
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


@each_case
def test_opcheck(case):
    for op, (operands, *settings) in calls_of(case, dtypes_of(case)[-1]):
        has_gradient = case.order == 2 or "backward" not in op.name()
        operands = [x.detach().clone().requires_grad_(has_gradient) for x in operands]
        results = torch.library.opcheck(op, (operands, *settings))
        assert set(results.values()) == {"SUCCESS"}


@each_case
def test_meta_tensors_give_the_shape(case):
    _, dense, operands = case.prepare()
    on_meta, _, meta_operands = case.prepare(device="meta")
    assert on_meta(*meta_operands).shape == dense(*operands).shape
