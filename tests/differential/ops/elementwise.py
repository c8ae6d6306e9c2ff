"""Arithmetic and functions."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as functional

from ..author import Author
from ..call import (
    OUTPUT,
    READS_INPUT,
    READS_NOTHING,
    READS_OUTPUT,
    READS_THE_OTHER,
    Call,
    Reads,
    Reference,
)
from ..rules import Rule
from ..session import operation
from ..values import ALL, FLOAT, INEXACT, REAL, Dense, Operand, Pattern, Sparse
from .common import MARGIN, either, on_values

Side = Dense | Sparse | complex


def draw_pair(g: Author, op: str) -> list[Any]:
    x = either(g)
    is_scaling = op in ("mul", "div")
    y: Side
    if isinstance(x, Sparse) and (not is_scaling or (op == "mul" and g.flag())):
        return [x, g.sparse_beside(x, x.pattern.size)]
    if g.chance(0.25):
        y = g.scalar(x.dtype)
    else:
        y = g.dense(g.narrowed((*g.batch_beside(x.shape[:-2]), *x.shape[-2:])), x.dtype)
    return [y, x] if g.flag() and (isinstance(x, Dense) or op == "mul") else [x, y]


def with_scalar(call: Call, op: Reference, x: Side, y: Side, reads: Reads) -> Dense | Sparse:
    if isinstance(x, Operand):
        assert not isinstance(y, Operand)
        number = call.scalar(y, x.dtype)
        return on_values(x, lambda values: call.compute(lambda t: op(t, number), [values], reads))
    return with_scalar(call, lambda t, number: op(number, t), y, x, reads)


def combine(call: Call, op: Reference, x: Side, y: Side, reads: Reads) -> Dense | Sparse:
    if not isinstance(x, Operand) or not isinstance(y, Operand):
        return with_scalar(call, op, x, y, READS_NOTHING)
    if isinstance(x, Dense):
        if isinstance(y, Dense):
            return call.compute(op, [x, y], reads)
        x, y = y, x
    if isinstance(y, Dense):
        reads = reads.or_merged(x).or_copies(1)
        return call.compute_sparse(x.pattern.merged(), op, [x, y], reads)
    if x.pattern.size != y.pattern.size:
        raise ValueError("sparse tensors broadcast only their batches")
    meet = operator.mul if op is operator.mul else operator.add
    pattern = Pattern.of(x.pattern.layout, meet(x.pattern.scipy(), y.pattern.scipy()))
    result = call.compute_sparse(pattern, op, [x, y], reads.or_copies(0, 1))
    call.ask_scipy(result, op, x, y)
    return result


@operation("add", lambda g: draw_pair(g, "add"), weight=3)
def add(call: Call, x: Side, y: Side) -> Dense | Sparse:
    return combine(call, operator.add, x, y, READS_NOTHING)


@operation("sub", lambda g: draw_pair(g, "sub"), weight=2)
def sub(call: Call, x: Side, y: Side) -> Dense | Sparse:
    return combine(call, operator.sub, x, y, READS_NOTHING)


@operation("mul", lambda g: draw_pair(g, "mul"), weight=6)
def mul(call: Call, x: Side, y: Side) -> Dense | Sparse:
    return combine(call, operator.mul, x, y, READS_THE_OTHER)


@operation("div", lambda g: draw_pair(g, "div"), weight=5, dtypes=INEXACT)
def div(call: Call, x: Side, y: Side) -> Dense | Sparse:
    stored = x.pattern.mask() if isinstance(x, Sparse) and isinstance(y, Dense) else None

    def divide(dividend: Any, divisor: Any) -> torch.Tensor:
        if stored is not None:  # an entry that isn't stored meets no zero
            divisor = torch.where(stored, divisor, 1)
        call.avoid((torch.as_tensor(divisor).abs() < MARGIN).any())
        return dividend / divisor

    if not isinstance(x, Operand):
        return with_scalar(call, divide, x, y, READS_INPUT)
    return combine(call, divide, x, y, Reads({0: [1], 1: [0, 1]}))


@operation("neg", lambda g: [either(g)])
def neg(call: Call, x: Dense | Sparse) -> Dense | Sparse:
    return on_values(x, lambda values: call.compute(torch.neg, [values]))


@operation("conj", lambda g: [either(g)])
def conj(call: Call, x: Dense | Sparse) -> Dense | Sparse:
    if x.dtype != "complex128":
        return on_values(x, call.unchanged)
    return on_values(x, lambda values: call.compute(torch.conj, [values]))


@operation("real", lambda g: [g.any_dense()])
def real(call: Call, x: Dense) -> Dense:
    return call.compute(torch.real, [x]) if x.dtype == "complex128" else call.unchanged(x)


@operation("imag", lambda g: [g.any_dense()], weight=0.5)
def imag(call: Call, x: Dense) -> Dense:
    return call.compute(torch.imag if x.dtype == "complex128" else torch.zeros_like, [x])


def draw_off_the_cut(g: Author) -> Dense:
    x = g.any_dense()
    if is_near_the_cut(x.data):
        x = g.make("add", g.make("mul", x, g.make("conj", x)), 1)
    return x


def is_near_the_cut(x: torch.Tensor) -> bool:
    height = x.imag.abs() if x.is_complex() else 0
    return bool(((x.real < MARGIN) & (height < MARGIN)).any())


def function(
    name: str,
    reference: Reference,
    dtypes: Sequence[str],
    reads: Reads,
    is_singular: Callable[[torch.Tensor], bool] = lambda _: False,
) -> None:
    has_cut = is_singular is is_near_the_cut

    @operation(name, lambda g: [draw_off_the_cut(g) if has_cut else g.any_dense()], dtypes=dtypes)
    def model(call: Call, x: Dense) -> Dense:
        call.avoid(is_singular(x.data))
        return call.compute(reference, [x], reads)


def is_tiny_complex(x: torch.Tensor) -> bool:
    return bool(x.is_complex() and ((x != 0) & (x.abs() < MARGIN)).any())


function("abs", torch.abs, ALL, READS_INPUT, is_tiny_complex)
function("exp", torch.exp, INEXACT, READS_OUTPUT)
function("log", torch.log, INEXACT, READS_INPUT, is_near_the_cut)
function("sin", torch.sin, INEXACT, READS_INPUT)
function("cos", torch.cos, INEXACT, READS_INPUT)
function("sqrt", torch.sqrt, INEXACT, READS_OUTPUT, is_near_the_cut)
function("tanh", torch.tanh, INEXACT, READS_OUTPUT)
function("sigmoid", torch.sigmoid, INEXACT, READS_OUTPUT)
function("relu", torch.relu, REAL, READS_OUTPUT)
function("gelu", functional.gelu, FLOAT, READS_INPUT)
function("silu", functional.silu, FLOAT, READS_INPUT)
# By default PyTorch's is x itself from 20 on, which is off by 2e-9.
function("softplus", lambda t: functional.softplus(t, threshold=40), FLOAT, READS_INPUT)


@operation("log1p", lambda g: [g.any_dense() if g.flag() else draw_off_the_cut(g)], dtypes=INEXACT)
def log1p(call: Call, x: Dense) -> Dense:
    call.avoid(is_near_the_cut(x.data + 1))
    return call.compute(torch.log1p, [x], READS_INPUT)


def draw_power(g: Author) -> list[Any]:
    if g.flag():
        return [g.any_dense(), g.pick([0, 1, 2, 3])]
    x = draw_off_the_cut(g)
    return [x, g.scalar(x.dtype)]


@operation("pow", draw_power, dtypes=INEXACT)
def power(call: Call, x: Dense, exponent: complex) -> Dense:
    exponent = call.scalar(exponent, x.dtype)
    call.avoid(exponent not in (0, 1, 2, 3) and is_near_the_cut(x.data))
    return call.compute(lambda t: t**exponent, [x], READS_INPUT if exponent else READS_NOTHING)


@operation("leaky_relu", lambda g: (g.any_dense(), g.pick([0.01, 0, -0.5, 2])), dtypes=FLOAT)
def leaky_relu(call: Call, x: Dense, slope: float) -> Dense:
    return call.compute(lambda t: functional.leaky_relu(t, slope), [x], READS_INPUT)


@operation("cube", lambda g: [g.any_dense()])
def cube(call: Call, x: Dense) -> Dense:
    """A `custom_op`, which saves its input and its output whatever the rule reads."""
    return call.compute(lambda t: t * t * t, [x], Reads({0: [0, OUTPUT]}))


def draw_alike(g: Author) -> list[Dense]:
    x = g.any_dense()
    return [x, g.dense(x.shape, x.dtype)]


@operation("checkpoint", draw_alike, known_as=["checkpoint", "add", "mul"])
def checkpoint(call: Call, x: Dense, y: Dense) -> Dense:
    return call.compute(lambda s, t: s * t * (s + t), [x, y], Reads({0: [0, 1], 1: [0, 1]}))


@operation("jvp", draw_alike, dtypes=INEXACT)
def jvp(call: Call, x: Dense, tangent: Dense) -> Dense:
    call.require(Rule.SHAPE, x.shape != tangent.shape)

    def slope(s: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        return 2 * s * t * s.conj() + s * s * t.conj()

    return call.compute(slope, [x, tangent], Reads({0: [0, 1], 1: [0, 1]}, copied=(0, 1)))
