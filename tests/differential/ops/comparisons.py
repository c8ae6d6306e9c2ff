"""Comparing, choosing and ranking elements."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from ..author import Author
from ..call import READS_INPUT, Call, Reads, Reference
from ..rules import Rule
from ..session import operation
from ..values import ALL, REAL, Dense, Value
from .common import dimension, extent_at, with_dim

Side = Dense | complex


def shape_beside(g: Author, x: Dense) -> tuple[int, ...]:
    return g.narrowed((*g.batch_beside(x.shape[:-2]), *x.shape[-2:]))


def draw_sides(g: Author) -> list[Any]:
    x = g.any_dense()
    return [x, g.scalar(x.dtype) if g.chance(0.3) else g.dense(shape_beside(g, x), x.dtype)]


def as_tensor(call: Call, side: Side, dtype: str) -> torch.Tensor:
    """A copy outside the graph."""
    if isinstance(side, Dense):
        return call.snapshot(side)
    number = call.scalar(side, dtype)
    if Rule.DTYPE in call.required:
        return torch.zeros((), dtype=torch.float64)
    return torch.tensor(number, dtype=getattr(torch, dtype))


def comparison(name: str, holds: Reference, dtypes: Sequence[str]) -> None:
    @operation(name, draw_sides, weight=0.5, dtypes=dtypes)
    def model(call: Call, x: Dense, y: Side) -> Dense:
        right = as_tensor(call, y, x.dtype)
        return call.compute(lambda: holds(call.snapshot(x), right).to(x.data.dtype), [])


comparison("less", operator.lt, REAL)
comparison("greater", operator.gt, REAL)
comparison("equal", operator.eq, ALL)


def extreme_of_two(name: str, reference: Reference) -> None:
    @operation(name, draw_sides, dtypes=REAL)
    def model(call: Call, x: Dense, y: Side) -> Dense:
        if isinstance(y, Dense):
            return call.compute(reference, [x, y], Reads({0: [0, 1], 1: [0, 1]}))
        number = as_tensor(call, y, x.dtype)
        return call.compute(lambda t: reference(t, number), [x], READS_INPUT)


extreme_of_two("maximum", torch.maximum)
extreme_of_two("minimum", torch.minimum)


def draw_where(g: Author) -> list[Any]:
    x, y = draw_sides(g)
    mask = g.dense(shape_beside(g, x), g.pick([x.dtype, *ALL]))
    if g.flag():
        mask = g.make("greater", g.make("real", mask), 0)
    return [mask, x, y] if g.flag() else [mask, y, x]


@operation("where", draw_where, weight=2, dtypes=None)
def where(call: Call, mask: Dense, x: Side, y: Side) -> Dense:
    tensors = [side for side in (x, y) if isinstance(side, Dense)]
    dtype = tensors[0].dtype
    call.require(Rule.DTYPE, tensors[-1].dtype != dtype)
    numbers = [as_tensor(call, side, dtype) for side in (x, y) if not isinstance(side, Dense)]
    picks = mask.data != 0

    def reference(_: torch.Tensor, *sides: torch.Tensor) -> torch.Tensor:
        left, right = (*sides, *numbers) if isinstance(x, Dense) else (*numbers, *sides)
        return torch.where(picks, left, right)

    # The mask gets no gradient. One of another dtype is saved as a copy.
    reads = Reads({1: [0], 2: [0]} if len(tensors) == 2 else {1: [0]})
    untracked = Dense(mask.data, mask.memory)
    return call.compute(
        reference, [untracked, *tensors], reads if mask.dtype == dtype else Reads({})
    )


def draw_clamp(g: Author) -> list[Any]:
    x = g.any_dense()
    limits = sorted((g.scalar(x.dtype) for _ in range(2)), key=lambda limit: limit.real)
    return [x, *(None if g.chance(0.2) else limit for limit in limits)]


@operation("clamp", draw_clamp, dtypes=REAL)
def clamp(call: Call, x: Dense, *limits: complex | None) -> Dense:
    low, high = (None if n is None else call.scalar(n, x.dtype).real for n in limits)

    def reference(t: torch.Tensor) -> torch.Tensor:
        """An element that is on a limit gets its gradient, where PyTorch 2.16 gives it none."""
        if low is None and high is None:
            return t.clone()
        limited = t.detach().clamp(low, high)
        return torch.where(limited == t, t, limited)

    return call.compute(reference, [x], READS_INPUT)


def extreme(name: str, reference: Reference) -> None:
    """Along a dimension, PyTorch too gives the gradient to the first of equal elements."""

    def along(t: torch.Tensor, dim: int, keepdim: bool) -> torch.Tensor:
        if t.shape[dim] == 0:
            raise ValueError("there is no element to take")
        values: torch.Tensor = reference(t, dim, keepdim)[0]
        return values

    @operation(name, lambda g: [g.any_dense()], weight=0.5, dtypes=REAL)
    def of_all(call: Call, x: Dense) -> Dense:
        return call.compute(lambda t: along(t.flatten(), 0, False), [x])

    def draw(g: Author) -> list[Any]:
        return [*with_dim(g, g.any_dense(1)), g.flag()]

    @operation(f"{name}_along", draw, weight=0.5, dtypes=REAL, known_as=[name])
    def of_lines(call: Call, x: Dense, dim: int, keepdim: bool) -> Dense:
        return call.compute(lambda t: along(t, dim, keepdim), [x])


extreme("max", torch.max)
extreme("min", torch.min)


def draw_topk(g: Author) -> list[Any]:
    x, dim = with_dim(g, g.any_dense(1))
    length = extent_at(x.shape, dim)
    return [x, g.pick([-1, length + 1]) if g.chance(0.05) else g.random.randint(0, length), dim]


@operation("topk", draw_topk, dtypes=REAL)
def topk(call: Call, x: Dense, k: int, dim: int) -> list[Value]:
    dim = dimension(x, dim)
    if not 0 <= k <= x.shape[dim]:
        raise ValueError("there are not so many elements")
    # PyTorch's topk leaves the order of ties open.
    places = call.snapshot(x).argsort(dim=dim, descending=True, stable=True).narrow(dim, 0, k)
    values = call.compute(lambda t: t.gather(dim, places), [x])
    return [values, call.adopt(call.results[1], places, tolerance=0)]
