"""A plain product takes PyTorch's own tensors, and leaves anything unusual to the general path."""

import gc
import sys
import weakref

import pytest
import torch
from op_table import make_matrix, random
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from spgrad import ShapeError, _core
from spgrad.torch import _handles, _product_ops
from spgrad.torch._exchange import DTYPES, tensor_of, to_capsule

needs_exchange = pytest.mark.skipif(
    not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"),
    reason="this PyTorch lacks DLPack's C exchange API",
)

A = make_matrix("csr", 4, 6, torch.float64)
X = random(6, 3)


def direct(*operands):
    return _product_ops.matmul_shortcut(A._pattern.left_settings, operands)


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
    "conjugate": lambda: (1j * X).conj(),
    "empty": lambda: X.new_empty(6, 0),
    "functional": lambda: torch._to_functional_tensor(X),
    "functional slice": lambda: torch._to_functional_tensor(random(7, 3)[1:]),
    "lazy zero": lambda: torch._efficientzerotensor(X.shape, dtype=X.dtype),
    "lazy zero's slice": lambda: torch._efficientzerotensor((7, 3), dtype=X.dtype)[1:],
    "mapped": lambda: torch._add_batch_dim(X[None], 0, 1),
    "meta": lambda: X.to("meta"),
    "negative": lambda: (1j * X).conj().imag,
    "sparse": X.to_sparse,
}


@pytest.mark.parametrize("kind", UNUSUAL)
def test_an_operand_without_plain_memory_is_declined(kind):
    assert direct(A.values, UNUSUAL[kind]()) is None


def test_a_slice_of_a_lazy_zero_may_be_the_gradient():
    x = X.clone().requires_grad_()
    torch.cat([random(2, 3), A @ x]).sgn().sum().backward()
    assert_close(x.grad, torch.zeros_like(x))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_a_call_keeps_no_reference(mode):
    a, x, wrong = A.detach().requires_grad_(), X.clone().requires_grad_(), random(5, 3)
    watched = (a.values, x, wrong, *a._pattern.settings, a._pattern.native)
    gc.collect()
    before = [*map(sys.getrefcount, watched)]
    with mode():
        y = a @ x
        with pytest.raises(ShapeError):
            a @ wrong
    result = weakref.ref(y)
    del y
    assert result() is None
    gc.collect()
    assert [*map(sys.getrefcount, watched)] == before


@needs_exchange
def test_a_product_may_run_while_another_is_being_recorded():
    a, inner = A.detach().requires_grad_(), []

    def pack(x):
        if not inner:
            inner.append(None)
            inner.append(a @ (2 * X))
        return x

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x):
        y = a @ X
    assert_close(inner[1], 2 * y)
    with pytest.raises(RuntimeError, match="private"):
        y.grad_fn._forward_cls.apply(a.values, X)


def test_a_write_before_backward_is_noticed():
    x = X.clone()
    y = A.detach().requires_grad_() @ x
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_hooks_see_the_saved_operands():
    a, saved = A.detach().requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: saved.append(x.shape) or x, lambda x: x
    ):
        a @ X
    assert saved == [a.values.shape, X.shape]


def test_an_inference_tensor_is_not_saved():
    with torch.inference_mode():
        x = X.clone()
    with pytest.raises(RuntimeError, match="Inference tensors cannot be saved"):
        A.detach().requires_grad_() @ x


def test_a_dispatch_mode_sees_the_op():
    seen = []

    class Listing(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    with Listing():
        A @ X
    assert torch.ops.spgrad.matmul.default in seen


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
    content, before = object(), len(_handles.originals)
    copy = _handles.copy_of(_handles.handle_of(content))
    assert _handles.content_of(copy) is content
    del copy
    assert len(_handles.originals) == before


@needs_exchange
@pytest.mark.parametrize("of_x", [False, True])
def test_compiled_autograd_traces_the_backward_pass(of_x):
    a, x = A.detach().requires_grad_(), X.clone().requires_grad_(of_x)
    with torch._dynamo.compiled_autograd._enable(
        torch.compile(backend="aot_eager", fullgraph=True)
    ):
        (a @ x).sum().backward()
    assert_close(a.values.grad, X.sum(1)[a.edge_index()[1]])
    if of_x:
        assert_close(x.grad, A.T @ X.new_ones(4, 3))
