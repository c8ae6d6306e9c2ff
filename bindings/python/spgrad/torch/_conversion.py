"""PyTorch's own sparse tensors to patterns and values, and back."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from spgrad import _core
from spgrad.errors import DTypeError, ShapeError
from spgrad.torch import _engine_ops
from spgrad.torch._exchange import host_indices, tensor_of
from spgrad.torch._pattern import Pattern
from spgrad.torch._uncompiled import uncompiled

_COMPRESSED = (torch.sparse_csr, torch.sparse_csc)
_LAYOUTS = (*_COMPRESSED, torch.sparse_coo)

# The pattern that was last made from each storage of indices, for as long as that lives. With it
# are its native form, and the layout and the shape of the tensor.
_remembered: WeakKeyDictionary[object, tuple[Pattern, _core.Pattern, object]] = WeakKeyDictionary()


def _untransformable(op: str) -> DTypeError:
    return DTypeError(
        f"{op}: torch.func can't transform PyTorch's sparse tensors; make a SparseMatrix outside "
        "the function, and use with_values inside it"
    )


def check_sparse(op: str, t: object) -> None:
    if not isinstance(t, Tensor):
        raise DTypeError(
            f"{op}: the matrix is a {type(t).__name__}; pass a spgrad.torch.SparseMatrix, or a "
            "CSR or COO tensor"
        )
    layout = t.layout
    if layout not in _LAYOUTS:
        if torch.func.debug_unwrap(t).layout != layout:  # as in PyTorch 2.7
            raise _untransformable(op)
        raise DTypeError(f"{op}: the matrix is {layout}; convert it with to_sparse_csr()")
    is_one_matrix = layout in _COMPRESSED and t.dim() == 2  # which is quicker to ask
    if not is_one_matrix and (t.dense_dim() > 0 or t.dim() < 2):
        raise ShapeError(
            f"{op}: the tensor has {t.sparse_dim()} sparse and {t.dense_dim()} dense dimensions; "
            "give a matrix whose entries are numbers"
        )


def _stored_indices(t: Tensor) -> tuple[Tensor, Tensor]:
    layout = t.layout
    if layout == torch.sparse_csr:
        return t.crow_indices(), t.col_indices()
    if layout == torch.sparse_csc:
        return t.ccol_indices(), t.row_indices()
    rows, cols = t._indices().unbind()[-2:]
    return rows, cols


def _checked_pattern(op: str, t: Tensor, first: Tensor, second: Tensor) -> Pattern:
    """No version counter sees every write, so a pattern is reused only if its indices are equal."""
    form = layout, shape = t.layout, t.shape
    compressed = layout is not torch.sparse_coo
    try:
        storage = second.untyped_storage()
    except NotImplementedError:
        raise _untransformable(op) from None
    known = _remembered.get(storage)
    if known is not None and known[2] == form:
        native, threads = known[1], torch.get_num_threads()
        is_same = native.has_indices_direct(compressed, (first, second), threads)
        if is_same is None:
            indices = host_indices(op, first), host_indices(op, second)
            is_same = native.has_indices(compressed, *indices, threads)
        if is_same:
            return known[0]
    make = _core.Pattern.csr if compressed else _core.Pattern.coo
    by_column, (rows, cols) = layout is torch.sparse_csc, shape[-2:]
    height, width = (cols, rows) if by_column else (rows, cols)
    native = make(op, host_indices(op, first), host_indices(op, second), height, width)
    pattern = Pattern.of(native.transposed() if by_column else native)
    _remembered[storage] = pattern, pattern.native, form
    return pattern


def coalesce(pattern: Pattern, values: Tensor) -> tuple[Pattern, Tensor]:
    if pattern.merged is None:
        return pattern, values
    settings = (*pattern.settings, pattern.merged.nnz)
    return pattern.merged, _engine_ops.coalesce.run(settings, values)[0]


def _merged_values(t: Tensor, pattern: Pattern) -> Tensor:
    values = (t._values() if t.is_sparse else t.values()).detach()  # for the reason of _Alias
    return values if pattern.merged is None else coalesce(pattern, values)[1]


class _Values(torch.autograd.Function):
    """Unlike PyTorch's `values`, it sorts only once, and a graph through it can be used again."""

    @staticmethod
    def forward(ctx: Any, t: Tensor, pattern: Pattern, index_dtype: torch.dtype) -> Tensor:
        ctx.form = pattern.merged or pattern, t.layout, index_dtype
        return _merged_values(t, pattern)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        pattern, layout, index_dtype = ctx.form
        return pack(pattern, grad, layout, index_dtype), None, None


class _Alias(torch.autograd.Function):
    """The same memory, but not as a view, as the compiler fails on a view of a sparse tensor."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return values.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad


def unpack(op: str, t: Tensor) -> tuple[Pattern, Tensor] | None:
    """Returns the sorted pattern and its values, or None for a batch whose patterns differ."""
    if t.dim() > 2:
        return _unpack_batch(op, t)
    first, second = _stored_indices(t)
    pattern = _checked_pattern(op, t, first, second)
    if t.requires_grad and torch.is_grad_enabled():
        values = _Values.apply(t, pattern, second.dtype)
    else:
        values = _merged_values(t, pattern)
    return pattern.merged or pattern, values


@uncompiled
def _unpack_batch(op: str, t: Tensor) -> tuple[Pattern, Tensor] | None:
    batch = t.shape[:-2]
    count = math.prod(batch)
    if t.is_sparse:
        t = t.coalesce()
        if count == 0 or t._nnz() % count != 0:
            return None
        items = torch.arange(count, device=t.device).repeat_interleave(t._nnz() // count)
        if not torch.equal(_item_of_each_entry(t), items):
            return None
    first, second = (x.reshape(count, x.numel() // max(count, 1)) for x in _stored_indices(t))
    if count == 0 or not all(bool((x == x[0]).all()) for x in (first, second)):
        return None
    pattern = _checked_pattern(op, t, first[0], second[0])
    return coalesce(pattern, _Alias.apply(t.values().reshape(*batch, pattern.nnz)))


def _item_of_each_entry(t: Tensor) -> Tensor:
    items = torch.zeros(t._nnz(), dtype=torch.int64, device=t.device)
    for indices, extent in zip(t._indices()[:-2], t.shape[:-2], strict=True):
        items = items * extent + indices
    return items


@uncompiled
def unpack_blocks(op: str, t: Tensor) -> tuple[Pattern, Tensor]:
    """Returns a batch as one matrix, with its items along the diagonal."""
    count, (height, width) = math.prod(t.shape[:-2]), t.shape[-2:]
    if t.is_sparse:
        t = t.coalesce()
        items, (rows, cols) = _item_of_each_entry(t), _stored_indices(t)
    else:
        first, second = (x.flatten(end_dim=-2) for x in _stored_indices(t))
        each = [
            _checked_pattern(op, t, *item).coordinates() for item in zip(first, second, strict=True)
        ]
        none = torch.arange(0, device="cpu")
        rows, cols = (torch.cat([none, *(item[i] for item in each)]) for i in (0, 1))
        items = torch.arange(count, device="cpu").repeat_interleave(second.shape[-1])
    # An index that is out of range must not land in another item.
    _core.Pattern.coo(op, host_indices(op, rows), host_indices(op, cols), height, width)
    rows, cols = host_indices(op, items * height + rows), host_indices(op, items * width + cols)
    native = _core.Pattern.coo(op, rows, cols, count * height, count * width)
    return Pattern.of(native), _Alias.apply(t.values().flatten())


def pack(
    pattern: Pattern, values: Tensor, layout: torch.layout, index_dtype: torch.dtype = torch.int64
) -> Tensor:
    """The pattern must be sorted for a compressed layout: by row for CSR, and by column for CSC."""
    batch = values.shape[:-1]
    shape = (*batch, *pattern.size)
    if layout in _COMPRESSED:
        first, second = map(tensor_of, pattern.native.indices(compressed=True))
        if index_dtype != torch.int64 or not values.is_cpu:
            first, second = (each.to(values.device, index_dtype) for each in (first, second))
        if batch:
            first, second = (each.expand(*batch, -1).contiguous() for each in (first, second))
        return torch.sparse_compressed_tensor(
            first,
            second,
            values.contiguous(),
            shape,
            layout=layout,
            device=values.device,
            check_invariants=False,
        )
    indices = torch.stack(pattern.coordinates())
    if batch:
        in_batch = torch.ones(batch, device="cpu").nonzero().T.repeat_interleave(pattern.nnz, 1)
        indices = torch.cat([in_batch, indices.repeat(1, math.prod(batch))])
    return torch.sparse_coo_tensor(
        indices.to(values.device),
        values.flatten().contiguous(),
        shape,
        device=values.device,
        is_coalesced=pattern.merged is None and not pattern.native.is_transposed,
        check_invariants=False,
    )
