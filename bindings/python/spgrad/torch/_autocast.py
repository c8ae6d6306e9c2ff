"""Under `torch.autocast`, products run in its dtype, and solvers in at least float32."""

import torch
from torch import Tensor

from spgrad.torch._op import is_any_autocast_enabled

_ELIGIBLE = (torch.float32, torch.float16, torch.bfloat16)


def lowered(*operands: Tensor) -> tuple[Tensor, ...]:
    return _cast_all(operands, None) if is_any_autocast_enabled() else operands


def widened(*operands: Tensor) -> tuple[Tensor, ...]:
    return _cast_all(operands, torch.float32) if is_any_autocast_enabled() else operands


def _cast_all(operands: tuple[Tensor, ...], dtype: torch.dtype | None) -> tuple[Tensor, ...]:
    return (*[_cast(x, dtype) for x in operands],)


def _cast(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    if not isinstance(x, Tensor) or x.dtype not in _ELIGIBLE or x.is_meta:
        return x
    kind = x.device.type
    return x.to(dtype or torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else x
