"""One program's run on both sides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .call import Call
from .checks import Tally, expect, expect_state
from .interpreter import Interpreter, Name, Step
from .rules import MismatchError, RefusedError, Rule, UnsuitableError
from .values import ALL, Operand, Value

if TYPE_CHECKING:
    from .author import Author

Draw = Callable[["Author"], Sequence[Any]]
Model = Callable[..., Value | list[Value] | None]


@dataclass(frozen=True)
class Operation:
    draw: Draw  # gives random arguments
    model: Model  # takes a Call and those
    weight: float
    dtypes: Sequence[str] | None  # of which all operands share one; None leaves that to the model
    known_as: Sequence[str]  # how its errors start


OPERATIONS: dict[str, Operation] = {}


def operation(
    name: str,
    draw: Draw,
    *,
    weight: float = 1,
    dtypes: Sequence[str] | None = ALL,
    known_as: Sequence[str] = (),
) -> Callable[[Model], Model]:
    """Registers the model of the row `name` of calls.cpp."""

    def register(model: Model) -> Model:
        OPERATIONS[name] = Operation(draw, model, weight, dtypes, known_as or [name])
        return model

    return register


class Session:
    def __init__(self, interpreter: Interpreter, tally: Tally) -> None:
        self.variables: dict[Name, Value] = {}
        self.steps: list[Step] = []  # those that spgrad was given
        self._interpreter = interpreter
        self._tally = tally
        interpreter.reset()

    def run(self, step: Step) -> list[Value]:
        """Gives the results: none if the call was rightly refused. Raises MismatchError."""
        op = OPERATIONS[step.op]
        arguments = self._resolve(step.arguments)
        call = Call(step, self._interpreter, self._tally, self.variables)
        self.steps.append(step)
        results: list[Value] = []
        try:
            results = _perform(op, call, arguments)
            self._tally.calls[step.op] += 1
        except UnsuitableError:
            self.steps.pop()
            raise
        except RefusedError as refusal:
            self._tally.refusals[step.op] += 1
            if str(refusal).partition(":")[0] not in op.known_as:
                raise MismatchError(f"the error names another op: {refusal}") from None

        names = call.reply["results"]
        expect("the number of results", len(names), len(results))
        self.variables.update(zip(map(Name, names), results, strict=True))
        # A write must reach every alias and nothing else, and a call that threw changes nothing.
        for name, value in self.variables.items():
            expect_state(name, call.reply["variables"][name], value)
        self._tally.comparisons["variables after a call, bit for bit"] += len(self.variables)
        return results

    def _resolve(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self._resolve(item) for item in argument]
        if not isinstance(argument, Name):
            return argument
        if argument not in self.variables:  # shortening has dropped its step
            raise UnsuitableError
        return self.variables[argument]


def _perform(op: Operation, call: Call, arguments: list[Any]) -> list[Value]:
    if op.dtypes is not None:
        dtypes = {operand.dtype for operand in _operands(arguments)}
        call.require(Rule.DTYPE, len(dtypes) > 1 or not dtypes.issubset(op.dtypes))
    try:
        results = op.model(call, *arguments)
    except (IndexError, RuntimeError, ValueError) as refusal:
        if call.reply is not None:
            raise
        # What PyTorch or SciPy refuses, spgrad must.
        call.require(Rule.INDEX if isinstance(refusal, IndexError) else Rule.SHAPE)
        try:
            call.run()
        except MismatchError as mismatch:
            raise MismatchError(f"{mismatch}\nThe reference says: {refusal}") from None
        raise
    return results if isinstance(results, list) else [results] if results else []


def _operands(arguments: list[Any]) -> Iterator[Operand]:
    for argument in arguments:
        if isinstance(argument, list):
            yield from _operands(argument)
        elif isinstance(argument, Operand):
            yield argument
