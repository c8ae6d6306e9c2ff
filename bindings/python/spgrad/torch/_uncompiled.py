"""Keeps the compiler out of a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])


def uncompiled(function: _Function) -> _Function:
    """The compiler skips a function of a sparse tensor, but not those that it calls."""
    return cast(_Function, torch.compiler.disable(function))
