"""In-place ops. The reference is the out-of-place twin, so an operand may overlap the target."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..author import Author
from ..call import Call, Reference
from ..checks import ONE_OP, elements, expect_close
from ..rules import Rule, UnsuitableError
from ..session import operation
from ..values import Buffer, Dense, Factors, Frozen, Operand, Sparse
from .common import draw_put, put
from .products import ACTIVATION_DTYPES, activated, draw_layer, product_shape, right_factor


def check_target(call: Call, x: Dense) -> None:
    repeats = any(n > 1 and step == 0 for n, step in zip(x.shape, x.data.stride(), strict=True))
    call.require(Rule.EXPANDED_WRITE, repeats and 0 not in x.shape)
    call.require(Rule.INFERENCE_WRITE, x.memory.inference and not call.is_inference)
    call.require(Rule.CONST_WRITE, x.memory.read_only)


def commit(call: Call, x: Dense, expected: torch.Tensor, writes: int = 1) -> None:
    """Writes through PyTorch's view, which then decides what each alias should hold."""
    found = elements(call.state_of(x))
    expect_close("the target", found, expected, ONE_OP)
    if found.numel():
        x.data.copy_(found)
    x.memory.version += writes
    call.tally.comparisons["targets of writes, with PyTorch's"] += 1


def write(call: Call, x: Dense, reference: Reference, *operands: Operand) -> None:
    check_target(call, x)
    is_tracked = any(t.values.requires_grad for t in (x, *operands))
    call.require(Rule.TRACKED_WRITE, is_tracked and call.is_grad_mode)
    expected = reference(*(call.matrix(t) for t in (x, *operands)))
    if expected.shape != x.shape:
        raise ValueError("the result has another shape than the target")
    call.avoid_large(expected)
    call.run()
    commit(call, x, expected)


def target(g: Author, min_rank: int = 0) -> Dense:
    """Often one that the graph or a factorisation depends on."""
    result = g.existing(Dense, lambda x: x.node and x.node.saves)
    if result and result.node and g.chance(0.4):
        memory = g.pick(result.node.saves).memory
        if alias := g.existing(Dense, lambda x: x.memory is memory):
            return alias
    if g.chance(0.7):
        return g.any_dense(min_rank)
    factors = g.existing(Factors)
    factorised = factors and g.existing(Sparse, lambda a: a.values is factors.values)
    values: Dense = g.make("values", factorised or g.any_sparse())
    return values


def draw_scalar(g: Author) -> list[Any]:
    x = target(g)
    return [x, g.scalar(x.dtype)]


def draw_source(g: Author) -> list[Any]:
    """A target and an operand, which is often another view of the same memory."""
    x = target(g)
    if x.shape and x.shape[0] > 1 and g.chance(0.3):
        ends = [g.make("slice", x, 0, 0, -1, 1), g.make("slice", x, 0, 1, x.shape[0], 1)]
        return g.random.sample(ends, 2)
    if len(x.shape) > 1 and x.shape[-1] == x.shape[-2] and g.flag():
        return [x, g.make("transpose", x)]
    return [x, g.dense(g.narrowed(x.shape), x.dtype)]


@operation("fill_", draw_scalar)
def fill_(call: Call, x: Dense, value: complex) -> None:
    value = call.scalar(value, x.dtype)
    write(call, x, lambda t: torch.zeros_like(t) + value)


@operation("mul_", draw_scalar, weight=2)
def mul_(call: Call, x: Dense, factor: complex) -> None:
    factor = call.scalar(factor, x.dtype)
    write(call, x, lambda t: t * factor)


@operation("copy_", draw_source, weight=2)
def copy_(call: Call, x: Dense, source: Dense) -> None:
    write(call, x, lambda t, other: other.expand(t.shape), source)


def draw_add(g: Author) -> list[Any]:
    x, other = draw_source(g)
    return [x, other, g.scalar(x.dtype)]


@operation("add_", draw_add, weight=2)
def add_(call: Call, x: Dense, other: Dense, alpha: complex) -> None:
    alpha = call.scalar(alpha, x.dtype)
    write(call, x, lambda t, addend: t + alpha * addend, other)


@operation("index_put_", lambda g: draw_put(g, target(g, 1)), weight=2)
def index_put_(call: Call, x: Dense, indices: list[list[int]], v: Dense, accumulate: bool) -> None:
    write(call, x, lambda t, values: put(t, indices, values, accumulate), v)


@operation("reverse", lambda g: [target(g)], known_as=["write"])
def reverse(call: Call, x: Dense) -> None:
    """`Tensor::write`, with a function that reverses the elements."""
    write(call, x, lambda t: t.flatten().flip(0).reshape(t.shape))


def draw_matmul_out(g: Author) -> list[Any]:
    a = g.any_frozen() if g.chance(0.3) else g.any_sparse()
    x = right_factor(g, a)
    return [g.dense(product_shape(a.shape, x.shape), a.dtype), a, x]


@operation("matmul_out", draw_matmul_out, weight=2)
def matmul_out(call: Call, out: Dense, a: Sparse | Frozen, x: Dense) -> None:
    write(call, out, lambda _, left, right: left @ right, a, x)


def draw_linear_out(g: Author) -> list[Any]:
    x, weight, *rest = draw_layer(g)
    shape = product_shape(x.shape, (*weight.shape[:-2], *weight.shape[:-3:-1]))
    return [g.dense(shape, x.dtype), x, weight, *rest]


@operation("linear_out", draw_linear_out)
def linear_out(
    call: Call, out: Dense, x: Dense, weight: Frozen, bias: Dense | None, activation: str
) -> None:
    call.require(Rule.DTYPE, x.dtype not in ACTIVATION_DTYPES[activation])
    operands: list[Operand] = [x, weight, *filter(None, [bias])]
    write(call, out, lambda _, *dense: activated(call, activation, *dense), *operands)


def draw_overwrite(g: Author) -> list[Any]:
    if owner := g.existing(Buffer):
        return [owner, g.number("float64")]
    raise UnsuitableError


@operation("overwrite", draw_overwrite)
def overwrite(call: Call, owner: Buffer, value: float) -> None:
    """The owner's write to borrowed memory, which no version shows."""
    call.run()
    owner.data.fill_(value)


def draw_optimizer(g: Author) -> list[Any]:
    """The parameters, the number of steps, the learning rate and the weight decay."""
    g.include("backward")
    leaves = (g.existing(Dense, lambda x: x.grad) or g.any_dense() for _ in range(2))
    return [list(dict.fromkeys(leaves)), g.pick([1, 3]), 0.1, g.pick([0, 0.5])]


def optimize(call: Call, leaves: Sequence[Dense], steps: int, make: Callable[..., Any]) -> None:
    call.require(
        Rule.NOT_A_LEAF, any(not (x.tracked_node and x.tracked_node.is_leaf) for x in leaves)
    )
    gradients = {x: x.grad for x in leaves if x.grad}
    # Where these share memory, the order of the updates would matter.
    places = [t.data.untyped_storage().data_ptr() for t in (*gradients, *gradients.values())]
    call.avoid(len(set(places)) < len(places))
    copies = {x: x.data.clone() for x in gradients}
    for x, copy in copies.items():
        check_target(call, x)
        copy.grad = gradients[x].data.clone()
        optimizer = make([copy])
        for _ in range(steps):
            optimizer.step()
    call.run()
    for x, copy in copies.items():
        commit(call, x, copy, steps)


@operation(
    "sgd", lambda g: [*draw_optimizer(g), g.pick([0, 0.9])], dtypes=None, known_as=["Sgd", "step"]
)
def sgd(
    call: Call, leaves: list[Dense], steps: int, lr: float, decay: float, momentum: float
) -> None:
    optimize(call, leaves, steps, lambda p: torch.optim.SGD(p, lr, momentum, weight_decay=decay))


@operation("adam", draw_optimizer, dtypes=None, known_as=["Adam", "step"])
def adam(call: Call, leaves: list[Dense], steps: int, lr: float, decay: float) -> None:
    optimize(call, leaves, steps, lambda p: torch.optim.Adam(p, lr, weight_decay=decay))
