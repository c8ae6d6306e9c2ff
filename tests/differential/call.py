"""One call. An op's model says which errors are due, runs the call, and then takes its results."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .checks import MANY_OPS, ONE_OP, Tally, elements, expect_close
from .graph import Memory, Node, Save
from .interpreter import Interpreter, Json, Name, Step
from .rules import MismatchError, RefusedError, Rule, UnsuitableError
from .values import Dense, Matrix, Operand, Pattern, Sparse, Value

Reference = Callable[..., torch.Tensor]

OUTPUT = -1
LARGEST = 1e3  # beyond it, cancellation in a later step could exceed the tolerances


@dataclass(frozen=True)
class Reads:
    """For each operand, what its gradient reads: other operands by number, or OUTPUT."""

    by_gradient: Mapping[int, Sequence[int]]
    copied: Collection[int] = ()  # the op may save these, or copies of them

    def or_copies(self, *copied: int) -> "Reads":
        return Reads(self.by_gradient, (*self.copied, *copied))

    def or_merged(self, *operands: Operand) -> "Reads":
        """For an op that sorts and merges its COO operands first."""
        layouts = {i: x.pattern.layout for i, x in enumerate(operands) if isinstance(x, Matrix)}
        return self.or_copies(*(i for i, layout in layouts.items() if layout == "coo"))


READS_NOTHING = Reads({})
READS_INPUT = Reads({0: [0]})
READS_OUTPUT = Reads({0: [OUTPUT]})
READS_THE_OTHER = Reads({0: [1], 1: [0]})


class Call:
    def __init__(
        self, step: Step, interpreter: Interpreter, tally: Tally, variables: Mapping[Name, Value]
    ) -> None:
        self.step = step
        self.tally = tally
        self.is_inference = "InferenceMode" in step.guards
        self.is_grad_mode = not step.guards
        self.required: set[Rule] = set()
        self.allowed: set[Rule] = set()
        self.reply: Json = None
        self.results: list[Json] = []  # their states, once the call has run
        self._interpreter = interpreter
        self._variables = variables

    # ---- The prediction. An error that is neither required nor allowed is forbidden.

    def require(self, rule: Rule, condition: object = True) -> None:
        if condition:
            self.required.add(rule)

    def allow(self, rule: Rule, condition: object = True) -> None:
        if condition:
            self.allowed.add(rule)

    def avoid(self, condition: object) -> None:
        if condition:
            raise UnsuitableError

    def avoid_large(self, expected: torch.Tensor) -> None:
        self.avoid(not self.required and not (expected.abs() <= LARGEST).all())

    def scalar(self, value: complex, dtype: str) -> complex:
        """A scalar takes the tensors' dtype, which must hold it. PyTorch would promote them."""
        held = {"complex128": value, "float64": value.real, "int64": int(value.real)}[dtype]
        self.require(Rule.DTYPE, held != value)
        return held

    def run(self) -> list[Json]:
        """Gives the state of each result, or raises RefusedError if spgrad rightly threw."""
        self.reply = self._interpreter.run(self.step)
        error = self.reply.get("error")
        if error is None:
            if self.required:
                raise MismatchError(f"nothing was thrown for {_listed(self.required)}")
            self.tally.waived.update(self.allowed)
            self.results = [self.reply["variables"][name] for name in self.reply["results"]]
            return self.results
        for rules, counts in (
            (self.required, self.tally.required),
            (self.allowed, self.tally.allowed),
        ):
            if causes := {rule for rule in rules if rule.error == error["type"]}:
                counts.update(causes)
                raise RefusedError(error["message"])
        expected = _listed(self.required | self.allowed) or "no error"
        raise MismatchError(f"{error['type']}: {error['message']}\nThe rules call for {expected}")

    # ---- Operands and results

    def snapshot(self, x: Dense) -> torch.Tensor:
        """A copy. With a wrong dtype it is float64, as only the shapes are left to check."""
        return x.data.real.double().clone() if Rule.DTYPE in self.required else x.data.clone()

    def matrix(self, x: Operand) -> torch.Tensor:
        return x.matrix(self.snapshot(x.values))

    def tensors(self) -> dict[Dense, Name]:
        """Each tensor that a variable is, or has as its values."""
        variables = self._variables.items()
        return {x.values: name for name, x in variables if isinstance(x, Dense | Sparse)}

    def state_of(self, x: Dense) -> Json:
        """After the call."""
        state = self.reply["variables"][self.tensors()[x]]
        return state.get("values", state)

    def adopt(self, state: Json, expected: torch.Tensor, tolerance: float = ONE_OP) -> Dense:
        """A result in new memory. The model goes on with spgrad's bits and choice of strides."""
        found = elements(state)
        expect_close("the result", found, expected.detach().resolve_conj().resolve_neg(), tolerance)
        data = torch.empty_strided(state["shape"], state["strides"], dtype=found.dtype)
        return Dense(data.copy_(found) if found.numel() else data, Memory(self.is_inference))

    def compute(
        self,
        reference: Reference,
        operands: Sequence[Operand],
        reads: Reads = READS_NOTHING,
        *,
        is_view: bool = False,
        tolerance: float = ONE_OP,
    ) -> Dense:
        """An op's first result, which `reference` gives from the operands as dense tensors."""
        inputs = [x.values for x in operands]
        may_record = self.is_grad_mode and Rule.DTYPE not in self.required
        nodes = [x.tracked_node if may_record else None for x in inputs]
        expected = reference(
            *(
                x.matrix(traced(self.snapshot(x.values), node))
                for x, node in zip(operands, nodes, strict=True)
            )
        )
        self.avoid_large(expected)
        is_recorded = any(nodes) and expected.dtype != torch.int64
        if any(node and x.is_edited_result for x, node in zip(inputs, nodes, strict=True)):
            (self.require if is_recorded else self.allow)(Rule.EDITED_RESULT)
        saved = list(_saved(reads, nodes))
        for source, certain_for in saved:
            if source != OUTPUT and inputs[source].memory.inference:
                (self.require if certain_for else self.allow)(Rule.INFERENCE_SAVE)

        state = self.run()[0]
        if is_view:
            result = Dense(reference(inputs[0].data), inputs[0].memory)
        else:
            result = self.adopt(state.get("values", state), expected, tolerance)
        self.tally.comparisons["results, with PyTorch's"] += 1
        if is_recorded:
            memories = [x.memory for x in (*inputs, result)]
            saves = [
                Save(memories[source], memories[source].version, certain_for)
                for source, certain_for in saved
                if not memories[source].borrowed  # that is saved as a copy
            ]
            result.record(Node(in_graph(expected), nodes, saves))
        return result

    def compute_sparse(
        self,
        pattern: Pattern,
        reference: Reference,
        operands: Sequence[Operand],
        reads: Reads = READS_NOTHING,
    ) -> Sparse:
        """The same, masked to the pattern."""
        values = self.compute(lambda *dense: pattern.gather(reference(*dense)), operands, reads)
        return Sparse(pattern, values)

    def unchanged(self, x: Dense) -> Dense:
        """An op with nothing to do gives its operand, untracked where the mode says so."""
        self.run()
        return x if self.is_grad_mode or not x.requires_grad else Dense(x.data, x.memory)

    def ask_scipy(self, result: Operand, reference: Callable[..., Any], *operands: Operand) -> None:
        """A second opinion on a result, where there is no batch and nothing is empty."""
        if any(len(x.shape) > 2 or 0 in x.shape for x in operands):
            return
        answer = reference(
            *(x.scipy() if isinstance(x, Matrix) else x.data.numpy() for x in operands)
        )
        expected = torch.tensor(answer.toarray() if hasattr(answer, "toarray") else answer)
        found = self.matrix(result)
        expect_close("the result, beside SciPy's,", found, expected.reshape(found.shape), MANY_OPS)
        self.tally.comparisons["results, with SciPy's too"] += 1


def traced(value: torch.Tensor, node: Node | None) -> torch.Tensor:
    """`value`, whose gradient goes to the node."""
    return value + (node.trace - node.trace.detach()) if node else value


def in_graph(trace: torch.Tensor) -> torch.Tensor:
    """PyTorch records nothing for some constant results, which still have a place in our graph."""
    return trace if trace.requires_grad else trace.clone().requires_grad_()


def _saved(reads: Reads, nodes: Sequence[Node | None]) -> Iterator[tuple[int, frozenset[int]]]:
    """What the needed gradients read, and which of them are certain to read that very memory."""
    needed = {i: sources for i, sources in reads.by_gradient.items() if nodes[i]}
    for source in {source for sources in needed.values() for source in sources}:
        readers = frozenset(i for i, sources in needed.items() if source in sources)
        yield source, frozenset() if source in reads.copied else readers


def _listed(rules: Collection[Rule]) -> str:
    return "; or ".join(sorted(map(str, rules)))
