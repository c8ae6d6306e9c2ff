"""Products. Each takes a SparseMatrix, or PyTorch's own CSR, CSC or COO tensor.

Batch dimensions broadcast as in `torch.matmul`, dense operands may have any strides, and the
operands must share a dtype and a device.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from spgrad.errors import ShapeError
from spgrad.torch import _conversion, _engine_ops, _product_ops
from spgrad.torch._autocast import lowered
from spgrad.torch._exchange import check_dense
from spgrad.torch._matrix import SparseMatrix, apply_layer, as_matrix, multiply
from spgrad.torch._op import is_any_autocast_enabled
from spgrad.torch._product_ops import matmul_shortcut


def matmul(m: SparseMatrix | Tensor, x: SparseMatrix | Tensor) -> Tensor:
    """Returns `m @ x`, where one of the two is sparse and the other dense."""
    dense: Any = x  # the op refuses it if it isn't
    if isinstance(m, SparseMatrix):
        # As in `SparseMatrix.__matmul__`, whose frame this saves.
        if not (is_dynamo_compiling() or is_any_autocast_enabled()):
            results = matmul_shortcut(m._pattern.left_settings, (m.values, dense))
            if results is not None:
                return results[0]
        return multiply(m, dense, _product_ops.LEFT)
    if not _is_sparse(m) and _is_sparse(x):
        return multiply(as_matrix("matmul", x), m, _product_ops.RIGHT)
    return _by_rows("matmul", m, dense, matmul)


def linear(x: Tensor, weight: SparseMatrix | Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns `x @ weight.T + bias`, for `x` of shape [..., in] and `weight` [out, in]."""
    a = as_matrix("linear", weight)
    return apply_layer(x, (*a._pattern.settings, False), a.values, bias)


def spmm_reduce(
    m: SparseMatrix | Tensor, x: Tensor, reduce: Literal["sum", "mean", "max", "min"]
) -> Tensor:
    """Returns `m @ x` with the terms of each row combined by `reduce`. An empty row gives 0.

    The gradient of an extreme goes to the first term that reaches it.
    """
    if not isinstance(m, SparseMatrix):
        return _by_rows("spmm_reduce", m, x, lambda a, dense: spmm_reduce(a, dense, reduce))
    return _engine_ops.spmm_reduce.run((*m._pattern.settings, reduce), *lowered(m.values, x))[0]


def sddmm(m: SparseMatrix | Tensor, u: Tensor, v: Tensor) -> SparseMatrix:
    """Returns `u @ v` at the positions that `m` stores, for [..., rows, k] and [..., k, columns].

    The values of `m` aren't read. The entries keep their order, unless there are duplicates.
    """
    a = as_matrix("sddmm", m)
    pattern = a._pattern
    if pattern.merged is not None and pattern.has_duplicates:
        pattern = pattern.merged
    operands = lowered(_over_batch("sddmm", a, u), v)
    return SparseMatrix(pattern, _product_ops.sddmm(pattern.settings, *operands)[0])


def softmax(m: SparseMatrix | Tensor) -> SparseMatrix:
    """Returns the softmax over each row's stored entries.

    The entries keep their order, unless there are duplicates, which are added up first.
    """
    a = as_matrix("softmax", m).coalesce()
    return SparseMatrix(a._pattern, _engine_ops.softmax.run(a._pattern.settings, a.values)[0])


def attention(m: SparseMatrix | Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Returns softmax(q kᵀ / √d) v, with each row's softmax over the positions that `m` stores.

    `q` is [..., rows, d], `k` is [..., columns, d] and `v` is [..., columns, e]. The values of `m`
    aren't read, and an empty row gives zeros.
    """
    a = as_matrix("attention", m)
    operands = lowered(_over_batch("attention", a, q), k, v)
    return _engine_ops.attention.run(a._pattern.settings, *operands)[0]


def _is_sparse(m: object) -> bool:
    return isinstance(m, SparseMatrix) or (isinstance(m, Tensor) and m.layout != torch.strided)


def _broadcast(op: str, batch: torch.Size, x: Tensor) -> torch.Size:
    check_dense(op, [x])
    for ours, theirs in zip(reversed(batch), reversed(x.shape[:-2]), strict=False):
        if ours != theirs and ours != 1 and theirs != 1:
            raise ShapeError(
                f"{op}: the batches {list(batch)} and {list(x.shape[:-2])} don't broadcast; make "
                "each pair of sizes equal, or one of them 1"
            )
    return torch.broadcast_shapes(batch, x.shape[:-2])  # type: ignore[no-any-return]


def _over_batch(op: str, a: SparseMatrix, x: Tensor) -> Tensor:
    """Gives an operand the batch dimensions of values that the op doesn't read."""
    if a.values.dim() == 1:
        return x
    batch = _broadcast(op, a.values.shape[:-1], x)
    return x.expand(*batch, *x.shape[-2:]) if x.dim() > 1 else x


def _by_rows(
    op: str, t: Tensor, x: Tensor, product: Callable[[SparseMatrix, Tensor], Tensor]
) -> Tensor:
    """Applies one of PyTorch's tensors, as a block diagonal matrix if its patterns differ."""
    _conversion.check_sparse(op, t)
    parts = _conversion.unpack(op, t)
    if parts is not None:
        return product(SparseMatrix(*parts), x)

    batch, (rows, cols) = t.shape[:-2], t.shape[-2:]
    whole = _broadcast(op, batch, x)
    columns = x.unsqueeze(-1) if x.dim() == 1 else x
    if columns.shape[-2:-1] != (cols,) or whole[-len(batch) :] != batch:
        raise ShapeError(
            f"{op}: cannot multiply matrices {list(t.shape)} of different patterns by a tensor "
            f"{list(x.shape)}; make it broadcast to {[*batch, cols]} and any number of columns"
        )
    outer, width = whole[: -len(batch)], columns.shape[-1]
    stacked = columns.expand(*whole, cols, width).reshape(*outer, math.prod(batch) * cols, width)
    y = product(SparseMatrix(*_conversion.unpack_blocks(op, t)), stacked)
    return y.reshape(*whole, rows) if x.dim() == 1 else y.reshape(*whole, rows, width)
