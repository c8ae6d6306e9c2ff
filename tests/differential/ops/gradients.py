"""Leaves, and backward passes of any order."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..author import Author
from ..call import Call, in_graph, traced
from ..checks import MANY_OPS, expect_close
from ..graph import Node, Save, Walk
from ..interpreter import Json
from ..rules import MismatchError, Rule
from ..session import operation
from ..values import Dense, Sparse, Value
from .common import either


@operation("requires_grad_", lambda g: (either(g), g.chance(0.7)), weight=2)
def requires_grad_(call: Call, x: Dense | Sparse, required: bool) -> None:
    leaf = x.values
    if required != leaf.requires_grad:
        call.require(Rule.INFERENCE_LEAF, leaf.memory.inference)
        call.require(Rule.DTYPE, leaf.dtype == "int64")
        call.require(Rule.NOT_A_LEAF, leaf.node and not leaf.node.is_leaf)
    call.run()
    if required and not leaf.node:
        leaf.node = Node(torch.zeros(leaf.shape, dtype=leaf.data.dtype, requires_grad=True))
    leaf.requires_grad = required


def draw_holder(g: Author) -> list[Any]:
    kind: Any = g.pick([Dense, Sparse])
    return [g.existing(kind, lambda x: x.values.grad) or either(g)]


@operation("zero_grad", draw_holder, weight=0.5)
def zero_grad(call: Call, x: Dense | Sparse) -> None:
    call.run()
    x.values.grad = None


@operation("read_grad", draw_holder, weight=2, known_as=["grad"])
def read_grad(call: Call, x: Dense | Sparse) -> Dense | Sparse | None:
    gradient = x.values.grad
    if gradient and isinstance(x, Sparse):
        call.require(Rule.DUPLICATES, len(set(x.pattern.places)) < len(x.pattern.places))
    call.run()
    return Sparse(x.pattern, gradient) if gradient and isinstance(x, Sparse) else gradient


def derivatives(
    output: torch.Tensor, nodes: Sequence[Node], weights: torch.Tensor, create_graph: bool = False
) -> Sequence[torch.Tensor]:
    """PyTorch's gradients, with zeros for what is unused."""
    if not nodes:
        return []
    traces = [node.trace for node in nodes]
    found = torch.autograd.grad(output, traces, weights, True, create_graph, allow_unused=True)
    return [torch.zeros_like(t) if d is None else d for t, d in zip(traces, found, strict=True)]


class Pass:
    """What `backward` and `grad` share."""

    def __init__(
        self,
        call: Call,
        output: Dense,
        grad_output: Dense | None,
        is_target: Callable[[Node], bool],
        retain_graph: bool,
        create_graph: bool,
    ) -> None:
        self.call = call
        self.retains = retain_graph or create_graph
        self.create_graph = create_graph
        self.grad_output = grad_output
        self.root = output.tracked_node or Node(output.data)
        self.certain = Walk(self.root, is_target, certain=True)
        self.possible = Walk(self.root, is_target, certain=False)
        self.is_higher_order = any(node.is_gradient for node in self.possible.runs)
        self._check_output(output)
        self._check_graph()

    def _check_output(self, output: Dense) -> None:
        call, given = self.call, self.grad_output
        call.require(Rule.NO_GRAPH, not output.requires_grad)
        call.require(Rule.EDITED_RESULT, output.is_edited_result)
        if given is None:
            call.require(Rule.NOT_A_LOSS, output.data.numel() != 1 or output.dtype == "complex128")
            return
        call.require(Rule.DTYPE, given.dtype != output.dtype)
        call.require(Rule.SHAPE, given.shape != output.shape)
        if self.create_graph:
            call.allow(Rule.INFERENCE_SAVE, given.memory.inference)
            call.allow(Rule.EDITED_RESULT, given.is_edited_result)

    def _check_graph(self) -> None:
        for node, wanted in self.certain.runs.items():
            self.call.require(Rule.SPENT_GRAPH, node.spent)
            stale = (save for save in node.saves if save.is_stale)
            self.call.require(Rule.STALE_SAVE, any(save.certain_for & wanted for save in stale))
        for node in self.possible.runs:
            self.call.allow(Rule.SPENT_GRAPH, node.possibly_spent)
            self.call.allow(Rule.STALE_SAVE, any(save.is_stale for save in node.saves))

    def expected(self, nodes: Sequence[Node]) -> Sequence[torch.Tensor]:
        if self.call.required:
            return []
        given = self.grad_output
        if given is None:
            weights = torch.ones_like(self.root.trace)
        else:
            weights = traced(given.data.clone(), given.tracked_node if self.create_graph else None)
        gradients = derivatives(self.root.trace, nodes, weights, self.create_graph)
        for gradient in gradients:
            self.call.avoid_large(gradient)
        return gradients

    def run(self) -> list[Json]:
        if not self.retains:
            for node in self.possible.runs:  # even if the pass fails
                node.possibly_spent = True
        states = self.call.run()
        if not self.retains:
            for node in self.certain.runs:
                node.spent = True
        return states

    def recorded(self) -> Node:
        """Stands for all that create_graph has recorded, which its gradients share."""
        inputs: list[Node | None] = [*self.possible.reached]
        saves = [Save(s.memory, s.version) for node in self.possible.runs for s in node.saves]
        if given := self.grad_output:
            inputs.append(given.tracked_node)
            saves.append(Save(given.memory, given.memory.version))
        return Node(torch.zeros(()), inputs, saves, is_gradient=True)

    def adopt(self, state: Json, expected: torch.Tensor, sources: list[Node | None]) -> Dense:
        gradient = self.call.adopt(state, expected, MANY_OPS)
        gradient.memory.inference = False  # a pass sets its own mode
        order = "higher-order" if self.is_higher_order else "first-order"
        kind = "nonzero" if expected.any() else "zero or empty"
        self.call.tally.comparisons[f"{order} gradients, {kind}"] += 1
        if not self.create_graph:
            return gradient
        # A copy, as PyTorch's may be the very tensor from which another gradient was computed.
        node = Node(in_graph(expected.clone()), sources, is_gradient=True)
        if state["requires_grad"]:
            gradient.record(node)
        else:
            expect_constant(node)
        return gradient


def expect_constant(gradient: Node) -> None:
    """Only a gradient that depends on nothing may be left out of the graph."""
    leaves = [n for n in Walk(gradient, lambda _: False, certain=False).reached if n.is_leaf]
    trace = gradient.trace
    weights = torch.arange(1, trace.numel() + 1).sqrt().reshape(trace.shape).to(trace.dtype)
    for slope in derivatives(trace, leaves, weights):
        what = "the derivative of a gradient that doesn't require grad"
        expect_close(what, torch.zeros_like(slope), slope.resolve_conj().nan_to_num(), MANY_OPS)


def draw_result(g: Author) -> Dense:
    """Mostly a recorded one that is still fit for a pass."""
    is_careful = g.chance(0.8)

    def suits(x: Dense | Sparse) -> bool:
        node = x.values.node
        if node is None or node.is_leaf:
            return False
        return not (is_careful and (node.spent or x.values.is_edited_result))

    kind: Any = g.pick([Dense, Dense, Sparse])
    x = g.existing(kind, suits) or either(g)
    result: Dense = g.make("values", x) if isinstance(x, Sparse) else x
    return g.make("sum", g.make("mul", result, result)) if g.chance(0.3) else result


def draw_inputs(g: Author, output: Dense) -> list[Dense]:
    behind = Walk(output.node, lambda _: False, certain=False).reached if output.node else {}
    wants_leaves = g.chance(0.7)

    def suits(x: Dense) -> object:
        return x.node and x.node in behind and (x.node.is_leaf or not wants_leaves)

    inputs = [
        g.existing(Dense, suits) if g.chance(0.95) else None for _ in range(g.pick([1, 2, 3]))
    ]
    return list(dict.fromkeys(x or g.any_dense() for x in inputs))


def draw_grad_output(g: Author, output: Dense) -> Dense | None:
    is_loss = output.data.numel() == 1 and output.dtype == "float64"
    return None if g.chance(0.8 if is_loss else 0.02) else g.dense(output.shape, output.dtype)


def draw_pass(g: Author) -> tuple[Dense, Dense | None, bool, bool]:
    """The output, its gradient, retain_graph and create_graph."""
    output = draw_result(g)
    while output.requires_grad and g.chance(0.3):
        inputs, given = draw_inputs(g, output), draw_grad_output(g, output)
        output = g.make("grad", output, inputs, given, True, True)
    if g.chance(0.15):
        g.include(g.pick(["mul_", "add_", "overwrite"]))
    return output, draw_grad_output(g, output), g.chance(0.4), g.chance(0.3)


@operation("backward", draw_pass, weight=7, dtypes=None)
def backward(
    call: Call, output: Dense, given: Dense | None, retain_graph: bool, create_graph: bool
) -> None:
    walk = Pass(call, output, given, lambda node: node.is_leaf, retain_graph, create_graph)
    reached = walk.possible.reached
    leaves = {
        x: node
        for x in call.tensors()
        if (node := x.tracked_node) and node in reached and node.is_leaf
    }
    terms = dict(zip(leaves, walk.expected(list(leaves.values())), strict=False))
    # The gradient of a gradient may pass by a leaf on which it doesn't depend.
    optional = {
        x
        for x, term in terms.items()
        if x.node not in walk.certain.reached and (term.abs() < MANY_OPS).all()
    }
    call.avoid(any(x.grad in call.tensors() for x in optional))  # it may or may not stay an alias
    if create_graph:
        call.allow(Rule.EDITED_RESULT, any(x.grad and x.grad.is_edited_result for x in leaves))
    walk.run()

    recorded = walk.recorded()
    for leaf, term in terms.items():
        state = call.state_of(leaf)["grad"]
        if leaf in optional and (state is None or state["requires_grad"] > create_graph):
            continue
        if state is None:
            raise MismatchError(f"{call.tensors()[leaf]} has no gradient")
        earlier = leaf.grad.tracked_node if leaf.grad and create_graph else None
        total = term + traced(leaf.grad.data.clone(), earlier) if leaf.grad else term
        leaf.grad = walk.adopt(state, total, [recorded, earlier])


def draw_grad(g: Author) -> list[Any]:
    output, *rest = draw_pass(g)
    return [output, draw_inputs(g, output), *rest]


@operation("grad", draw_grad, weight=7, dtypes=None)
def grad(
    call: Call,
    output: Dense,
    inputs: list[Dense],
    given: Dense | None,
    retain_graph: bool,
    create_graph: bool,
) -> list[Value]:
    nodes = [x.tracked_node for x in inputs if x.tracked_node]
    call.require(Rule.NO_GRAPH, len(nodes) < len(inputs))
    walk = Pass(call, output, given, nodes.__contains__, retain_graph, create_graph)
    # Whether a rule reads an op's input or its output decides what a gradient owes to each result.
    call.avoid(walk.is_higher_order and not all(node.is_leaf for node in nodes))
    expected = walk.expected(nodes)
    states = walk.run()
    recorded = walk.recorded()
    return [walk.adopt(*pair, [recorded]) for pair in zip(states, expected, strict=True)]
