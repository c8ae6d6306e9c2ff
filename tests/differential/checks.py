"""Comparisons of the model with the state that the interpreter reports."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import torch

from .interpreter import Json
from .rules import MismatchError, Rule
from .values import Dense, Sparse, Value

# Both are relative to the largest element, or to 1. Each step starts from the same bits on both
# sides, so rounding doesn't build up, but for that along a backward pass or an iterative solve.
ONE_OP = 1e-11
MANY_OPS = 1e-7


@dataclass
class Tally:
    """What was tested."""

    calls: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    comparisons: Counter[str] = field(default_factory=Counter)
    required: Counter[Rule] = field(default_factory=Counter)
    allowed: Counter[Rule] = field(default_factory=Counter)
    waived: Counter[Rule] = field(default_factory=Counter)  # allowed, and not thrown


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise MismatchError(f"{what} is {found}, and should be {expected}")


def elements(state: Json) -> torch.Tensor:
    flat = np.frombuffer(bytes.fromhex(state["elements"]), dtype=state["dtype"])
    return torch.tensor(flat).reshape(state["shape"])


def expect_close(what: str, found: torch.Tensor, expected: torch.Tensor, tolerance: float) -> None:
    expect(f"the type of {what}", (found.dtype, found.shape), (expected.dtype, expected.shape))
    if found.numel() == 0:
        return
    scale = max(1, expected.abs().max())
    if not (found - expected).abs().max() <= tolerance * scale:
        raise MismatchError(f"{what} is\n{found.numpy()}\nand should be\n{expected.numpy()}")


def expect_state(name: str, state: Json, model: Value) -> None:
    """Everything that can be seen of a variable, bit for bit."""
    if isinstance(model, Dense):
        _expect_dense(name, state, model)
    elif isinstance(model, Sparse):
        _expect_sparse(name, state, model)


def _expect_dense(name: str, state: Json, model: Dense) -> None:
    expect(f"the dtype of {name}", state["dtype"], model.dtype)
    expect(f"the shape of {name}", tuple(state["shape"]), model.shape)
    if state["elements"] != model.data.numpy().tobytes().hex():
        raise MismatchError(f"{name} is\n{elements(state).numpy()}\nnot\n{model.data.numpy()}")
    if state["elements"]:
        for found, stride, extent in zip(
            state["strides"], model.data.stride(), model.shape, strict=True
        ):
            if extent > 1:
                expect(f"a stride of {name}", found, stride)
    version = None if model.memory.inference else model.memory.version
    expect(f"the version of {name}", state["version"], version)
    expect(f"requires_grad of {name}", state["requires_grad"], model.requires_grad)
    expect(f"whether {name} has a gradient", state["grad"] is not None, model.grad is not None)
    if model.grad:
        _expect_dense(f"the gradient of {name}", state["grad"], model.grad)


def _expect_sparse(name: str, state: Json, model: Sparse) -> None:
    expect(f"the layout of {name}", "csr" if "offsets" in state else "coo", model.pattern.layout)
    expect(f"the shape of {name}", tuple(state["shape"]), model.shape)
    if "offsets" in state:
        rows = np.repeat(np.arange(model.shape[-2]), np.diff(state["offsets"])).tolist()
    else:
        rows = state["rows"]
    expect(f"the rows of {name}", rows, model.pattern.rows)
    expect(f"the columns of {name}", state["cols"], model.pattern.cols)
    _expect_dense(f"the values of {name}", state["values"], model.values)
