"""The ops whose gradients come from the library's own engine.

Each is a pair: the function, and one op for all of its derivatives, which takes a list of masks.
A derivative's operands are those of the one below it, and then the gradients of that one's results.
Its mask says which of the former get a gradient. So its own gradient is the same op, with one more.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from spgrad import _core
from spgrad._core import Function
from spgrad._options import solver_settings
from spgrad.torch._batching import MATRIX, VALUES, Batch
from spgrad.torch._callbacks import Relay
from spgrad.torch._exchange import Launch, capsule_of, tensor_of
from spgrad.torch._handles import content_of, handle_of_tape, tape_of
from spgrad.torch._op import Capsules, Op, Options, Settings, Tensors, mask_of, tensors_of
from spgrad.torch._product_ops import empty_product

_RIGHT_HAND_SIDE = -1
"""The rank of an operand that is a matrix, or else a vector that stands for one column."""


class _Function(Op):
    """The last setting is a mask of the operands for which to record a tape."""

    has_tape = True

    def __init__(
        self,
        name: str,
        options: Sequence[str],
        bind: Callable[..., Function],
        results: Callable[..., list[Tensor]],
        ranks: Sequence[int] = (),
    ) -> None:
        """`bind` takes the pattern and the options, and `results` the size, operands and options.

        Without the operands' `ranks`, `vmap` is a loop.
        """
        super().__init__(name, [*options, "int recorded"])
        self.bind, self.results, self.ranks = bind, results, ranks
        self.derivative = _Derivative(self, options)

    def run(self, settings: Settings, *operands: Tensor) -> Tensors:
        """Returns the results without the tape."""
        return self._with_tape(settings, *operands)[:-1]

    def _with_tape(self, settings: Settings, *operands: Tensor) -> Tensors:
        recorded = 0
        if torch.is_grad_enabled():
            recorded = mask_of([isinstance(x, Tensor) and x.requires_grad for x in operands])
        return self((*settings, recorded), *operands)

    def kernel(
        self, pattern: _core.Pattern, operands: Capsules, launch: Launch, options: Options
    ) -> list[Tensor]:
        *bound, recorded = options
        function = self.bind(pattern, *bound)
        if not recorded:
            return [*tensors_of(function.run(operands, launch)), handle_of_tape(None)]
        results, tape = function.record(operands, launch, recorded)
        return [*tensors_of(results), handle_of_tape((tape, _relay_of(self, bound)))]

    def fake(self, settings: Settings, operands: Tensors) -> list[Tensor]:
        handle, size, *options, _ = settings
        return [*self.results(size, operands, *options), handle.new_empty(1)]

    def gradients(self, settings: Settings, saved: Tensors, grads: Tensors, wanted: int) -> Tensors:
        return self.derivative((*settings[:-1], saved[-1], [wanted]), *saved[:-1], *grads[:-1])

    def tangents(self, settings: Settings, operands: Tensors, tangents: Tensors) -> Tensors:
        like = self.fake(settings, operands)[:-1]
        return self.derivative.push_forward((*settings[:-1], None, []), operands, like, tangents)

    def batched(self, settings: Settings, batch: Batch) -> Tensors:
        settings = settings[:-1]
        if len(batch.operands) != len(self.ranks):
            return [*batch.each(lambda *item: self.run(settings, *item)), handle_of_tape(None)]
        is_column = self.ranks[-1] == _RIGHT_HAND_SIDE and batch.is_vector(-1)
        if is_column:
            batch.unsqueeze(-1, -1)
        ranks = [MATRIX if rank == _RIGHT_HAND_SIDE else rank for rank in self.ranks]
        result, tape = self._with_tape(settings, *batch.broadcast(ranks))
        return [result.squeeze(-1) if is_column else result, tape]


class _Derivative(Op):
    """The last settings are the function's tape, if there is one, and the masks."""

    def __init__(self, function: _Function, options: Sequence[str]) -> None:
        super().__init__(f"{function.name}_backward", [*options, "Tensor? tape", "int[] masks"])
        self.bind = function.bind

    def kernel(
        self, pattern: _core.Pattern, operands: Capsules, launch: Launch, options: Options
    ) -> list[Tensor]:
        *bound, handle, masks = options
        tape, relay = tape_of(handle) or (None, None)
        if relay is not None:
            relay.follow(_relay_of(self, bound))
        function = self.bind(pattern, *bound)
        return tensors_of(function.differentiate(operands, launch, masks, tape))

    def fake(self, settings: Settings, operands: Tensors) -> list[Tensor]:
        wanted = settings[-1][-1]
        return [x.new_empty(x.shape) for place, x in enumerate(operands) if wanted >> place & 1]

    def gradients(self, settings: Settings, saved: Tensors, grads: Tensors, wanted: int) -> Tensors:
        return self((*settings[:-1], [*settings[-1], wanted]), *saved, *grads)

    def tangents(self, settings: Settings, operands: Tensors, tangents: Tensors) -> Tensors:
        return self.push_forward(settings, operands, self.fake(settings, operands), tangents)

    def push_forward(
        self, settings: Settings, operands: Tensors, results: Tensors, tangents: Tensors
    ) -> Tensors:
        """A gradient is linear in those of the results, so its own gradient in them is J t."""
        of_operands = (1 << len(operands)) - 1
        of_grads = ((1 << len(results)) - 1) << len(operands)
        two_up = (*settings[:-1], [*settings[-1], of_operands, of_grads])
        return self(two_up, *operands, *map(torch.zeros_like, results), *tangents)


def _relay_of(op: Op, options: Sequence[Any]) -> Relay | None:
    """Only a solve has callbacks, as its last option."""
    return content_of(options[-1]) if op.name == "solve" and options[-1] is not None else None


def _bind_solve(pattern: _core.Pattern, *options: Any) -> Function:
    def adapt(function: Callable[[Tensor], Tensor]) -> Callable[[_core.Array], object]:
        return lambda residual: capsule_of("solve", function(tensor_of(residual)))

    callbacks = None if options[-1] is None else content_of(options[-1]).callbacks()
    return Function.solve(pattern, solver_settings("solve", options[:-1], callbacks, adapt))


def _bind_eigsh(pattern: _core.Pattern, *options: Any) -> Function:
    k, which, shift, tolerance, mass = options
    mass = None if mass is None else content_of(mass)
    return Function.eigsh(pattern, k, which, shift, tolerance, mass)


def _entries(_size: Sequence[int], operands: Tensors, nnz: int | None = None) -> list[Tensor]:
    (values,) = operands
    return [values.new_empty(values.shape if nnz is None else (*values.shape[:-1], nnz))]


def _product(size: Sequence[int], operands: Tensors, *_options: Any) -> list[Tensor]:
    return [empty_product(operands[0], operands[1], size[0])]


def _solution(size: Sequence[int], operands: Tensors, *_options: Any) -> list[Tensor]:
    return [empty_product(operands[0], operands[1], size[1])]


def _attended(size: Sequence[int], operands: Tensors) -> list[Tensor]:
    batch = torch.broadcast_shapes(*(x.shape[:-2] for x in operands))
    return [operands[0].new_empty((*batch, size[0], operands[2].shape[-1]))]


def _logarithms(_size: Sequence[int], operands: Tensors) -> list[Tensor]:
    (values,) = operands
    return [values.real.new_empty(values.shape[:-1])]


def _eigenpairs(size: Sequence[int], operands: Tensors, k: int, *_options: Any) -> list[Tensor]:
    return [operands[0].real.new_empty((k,)), operands[0].new_empty((size[0], k))]


_SYSTEM = (VALUES, _RIGHT_HAND_SIDE)

coalesce = _Function(
    "coalesce", ["SymInt nnz"], lambda pattern, _: Function.coalesce(pattern), _entries, [VALUES]
)
softmax = _Function("softmax", [], Function.softmax, _entries, [VALUES])
attention = _Function("attention", [], Function.attention, _attended, [MATRIX] * 3)
spmm_reduce = _Function("spmm_reduce", ["str reduce"], Function.spmm_reduce, _product, _SYSTEM)
solve = _Function(
    "solve",
    [
        "str method",
        "float? tolerance",
        "int? max_iterations",
        "str preconditioner",
        "int restart",
        "str vectors",
        "Tensor? callbacks",
    ],
    _bind_solve,
    _solution,
    _SYSTEM,
)
solve_triangular = _Function(
    "solve_triangular",
    ["bool upper", "bool unit_diagonal"],
    Function.solve_triangular,
    _solution,
    _SYSTEM,
)
logdet = _Function("logdet", [], Function.logdet, _logarithms, [VALUES])
lstsq = _Function("lstsq", ["float damp", "float? tolerance"], Function.lstsq, _solution, _SYSTEM)
eigsh = _Function(
    "eigsh",
    ["SymInt k", "str which", "float? shift", "float? tolerance", "Tensor? mass"],
    _bind_eigsh,
    _eigenpairs,
)
