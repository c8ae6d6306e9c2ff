"""Objects dressed as tensors, so that they pass through PyTorch's dispatcher and compiler.

A handle's storage owns its object. So a graph that saves the handle keeps the object alive, and a
compiled function serves any other object without compiling again.
"""

import array
import secrets
from typing import Any
from weakref import WeakValueDictionary, finalize

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from spgrad.errors import SettingError
from spgrad.torch._uncompiled import uncompiled


class _Box(array.array):  # type: ignore[type-arg]  # generic only from Python 3.12
    content: Any


_by_key: WeakValueDictionary[int, _Box] = WeakValueDictionary()
# By the address of their handle, which is quicker to read than its key. The compiler must not see
# this table, as it would guard on its size, and replay its writes.
originals: dict[int, Any] = {}
_by_address: WeakValueDictionary[int, _Box] = WeakValueDictionary()


def _boxed(element: int, content: object) -> tuple[_Box, Tensor]:
    box = _Box("q", [element])
    box.content = content
    return box, torch.frombuffer(box, dtype=torch.int64)


@uncompiled
def handle_of(content: object) -> Tensor:
    """Returns a handle that holds a key, so its copies work too while it lives."""
    key = secrets.randbits(63)  # so that another process's handle can't find the wrong object
    with torch.inference_mode(False):  # an inference tensor can't be saved for backward
        box, handle = _boxed(key, content)
    _by_key[key], originals[handle.data_ptr()] = box, content
    finalize(box, originals.pop, handle.data_ptr()).atexit = False
    return handle


def copy_of(handle: Tensor) -> Tensor:
    """Returns a copy that keeps the handle alive."""
    return _boxed(int(handle), handle)[1]


def content_of(handle: Tensor) -> Any:
    if not is_dynamo_compiling() and (content := originals.get(handle.data_ptr())) is not None:
        return content
    try:
        return _by_key[handle.item()].content  # type: ignore[index]
    except KeyError:
        raise SettingError(
            "spgrad.torch: this graph refers to a sparse pattern that is gone, or was in another "
            "process; keep the matrix alive, or trace the graph again"
        ) from None


def handle_of_tape(tape: object) -> Tensor:
    """Returns a zero that is known by its address, so that an op's results repeat exactly."""
    box, handle = _boxed(0, tape)
    _by_address[handle.data_ptr()] = box
    return handle


def tape_of(handle: Tensor | None) -> Any:
    """A copy of a handle has no tape, and backward then runs the function again."""
    box = None if handle is None else _by_address.get(handle.data_ptr())
    return None if box is None else box.content
