"""Tensors to the kernels and back, by DLPack, and the threads and the stream that they run on."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, get_num_threads

from spgrad import _core
from spgrad.errors import DeviceError, DTypeError, ShapeError

# PyTorch's OpenMP threads spin after each op, so a second pool would fight them for the cores.
_core.share_openmp_with(torch._C.__file__)

DTYPES = (
    torch.float32,
    torch.float64,
    torch.float16,
    torch.bfloat16,
    torch.complex64,
    torch.complex128,
    torch.int32,
    torch.int64,
)

_INDEX_DTYPES = (torch.int32, torch.int64)

Launch: TypeAlias = tuple[int, int]
"""A number of threads and a CUDA stream."""

from_capsule = torch._C._from_dlpack


def to_capsule(x: Tensor, op: str = "spgrad") -> Any:
    # Without memory, as when FSDP has freed it, a view's address is just its offset.
    if x.data_ptr() == x.storage_offset() * x.element_size() and x.numel() > 0:
        raise ShapeError(f"{op}: an operand's storage has no memory; restore it first")
    return torch._C._to_dlpack(x)


def launch_for(x: Tensor) -> Launch:
    stream = 0 if x.is_cpu else torch.cuda.current_stream(x.device).cuda_stream
    return get_num_threads(), stream


def tensor_of(array: _core.Array) -> Tensor:
    layout = array.gpu_layout()
    if layout is None:
        return from_capsule(array.capsule())
    # `record_stream`, on which autograd and NCCL rely too, protects only PyTorch's own memory.
    shape, dtype, index = layout
    result = torch.empty(shape, dtype=getattr(torch, dtype), device=torch.device("cuda", index))
    array.copy_to(to_capsule(result), launch_for(result)[1])
    return result


def capsule_of(op: str, x: Tensor) -> Any:
    """For a tensor that hasn't come through the dispatcher, which settles a lazy conjugate."""
    check_dense(op, [x])
    return to_capsule(x.resolve_conj().resolve_neg(), op)


def host_indices(op: str, indices: Tensor) -> Any:
    """Indices have no gradient, so a transform's wrapper around them holds nothing."""
    check_dense(op, [indices])
    if indices.dtype not in _INDEX_DTYPES:
        raise DTypeError(f"{op}: the indices are {indices.dtype}; use torch.int32 or torch.int64")
    if indices.is_meta:
        raise DeviceError(f"{op}: the indices are on meta, which has no data; put them on the CPU")
    plain = torch.func.debug_unwrap(indices.cpu())
    with torch._C._DisableFuncTorch():  # PyTorch 2.7 exports a view, which would be wrapped again
        return to_capsule(plain, op)


def check_dense(op: str, operands: Sequence[object]) -> None:
    for x in operands:
        if not isinstance(x, Tensor):
            raise DTypeError(f"{op}: an operand is a {type(x).__name__}; pass a dense torch.Tensor")
        if x.layout != torch.strided or x.is_nested:
            kind = "nested" if x.is_nested else x.layout
            raise DTypeError(
                f"{op}: an operand is {kind}, and only the matrix may be; make it dense"
            )
        if x.dtype not in DTYPES:
            raise DTypeError(
                f"{op}: an operand is {x.dtype}; convert it to a float or complex dtype, int32 or "
                "int64"
            )
        if not (x.is_cpu or x.is_cuda or x.is_meta):
            raise DeviceError(f"{op}: an operand is on {x.device}; move it to the CPU or to CUDA")
