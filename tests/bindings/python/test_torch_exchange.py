"""A plain product takes PyTorch's own tensors, and leaves anything unusual to the general path."""

import gc

import pytest
import torch
from op_table import make_matrix, random
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from spgrad import _core
from spgrad.torch import _handles
from spgrad.torch._exchange import DTYPES, tensor_of, to_capsule

needs_exchange = pytest.mark.skipif(
    not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"),
    reason="this PyTorch lacks DLPack's C exchange API",
)

A = make_matrix("csr", 4, 6, torch.float64)
X = random(6, 3)


def direct(*operands):
    return _core.matmul_direct(A._pattern.native, operands, (1, 0), "a @ x")


@needs_exchange
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_tensors_give_the_bits_of_capsules(dtype):
    values, wide = (3 * A.values).to(dtype), (3 * random(2, 13, 13)).to(dtype)
    for x in (wide[1, 1::2, 2:5], wide[:, :3, :6].mT, wide[0, 0, :1].expand(6)):
        (array,) = _core.matmul(A._pattern.native, [*map(to_capsule, (values, x))], (1, 0), "a @ x")
        assert_close(direct(values, x), [tensor_of(array)], rtol=0, atol=0)


UNUSUAL = {
    "array": X.numpy,
    "bool": X.bool,
    "empty": lambda: X.new_empty(6, 0),
    "functional": lambda: torch._to_functional_tensor(X),
    "lazy zero": lambda: torch._efficientzerotensor(X.shape, dtype=X.dtype),
    "mapped": lambda: torch._add_batch_dim(X[None], 0, 1),
    "meta": lambda: X.to("meta"),
    "sparse": X.to_sparse,
}


@pytest.mark.parametrize("kind", UNUSUAL)
def test_an_operand_without_plain_memory_is_declined(kind):
    assert direct(A.values, UNUSUAL[kind]()) is None


def test_a_subclass_sees_the_op():
    class Marked(torch.Tensor):
        pass

    y = A @ X.as_subclass(Marked)
    assert type(y) is Marked
    assert_close(y.as_subclass(torch.Tensor), A @ X)


def test_a_function_mode_sees_the_op():
    class Doubling(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            results = func(*args, **(kwargs or {}))
            return [2 * results[0]] if func is torch.ops.spgrad.matmul.default else results

    with Doubling():
        y = A @ X
    assert_close(y, 2 * (A @ X))


def test_a_transform_may_hold_a_product_that_it_does_not_wrap():
    a = A.detach().requires_grad_()
    torch.func.vmap(lambda s: s * (a @ X).sum())(torch.ones(2)).sum().backward()
    assert_close(a.values.grad, 2 * X.sum(1)[a.edge_index()[1]])


def test_a_handle_is_forgotten_with_its_last_copy():
    gc.collect()
    content, before = object(), len(_handles._originals)
    copy = _handles.copy_of(_handles.handle_of(content))
    assert _handles.content_of(copy) is content
    del copy
    assert len(_handles._originals) == before
