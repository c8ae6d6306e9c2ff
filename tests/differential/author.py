"""Writes a random program while it runs, so that each call can take earlier results as operands."""

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .interpreter import Name, Step
from .rules import UnsuitableError
from .session import OPERATIONS, Session
from .values import ALL, Dense, Frozen, Shape, Sparse, Value

T = TypeVar("T")

SLIP = 0.02  # how often an operand is drawn without regard for the op
GUARDS = [
    ("NoGrad",),
    ("InferenceMode",),
    ("NoGrad", "InferenceMode"),
    ("InferenceMode", "NoGrad"),
]


class Author:
    def __init__(self, session: Session, seed: int) -> None:
        self.random = rng = random.Random(seed)
        self._session = session
        self._numbers = itertools.count()
        # Each program has a character of its own: rare ops meet more often than with fixed odds.
        self.dtype = rng.choices(ALL, [14, 5, 1])[0]
        self._extents = rng.choices([0, 1, 2, 3, 4, 5, 9, 17, 33], [2, 6, 9, 9, 6, 3, 1, 1, 1], k=3)
        self._guarded = rng.choice([0, 0.1, 0.3])
        self._borrowed = rng.choice([0, 0, 0.5])
        self._is_coarse = self.chance(0.5)
        favour = {op.model.__module__: rng.choice([0.3, 1, 3]) for op in OPERATIONS.values()}
        self._weights = [op.weight * favour[op.model.__module__] for op in OPERATIONS.values()]

    def write(self, length: int) -> None:
        """Runs that many ops, besides those that make their operands, and then takes gradients."""
        for op in self.random.choices(list(OPERATIONS), self._weights, k=length):
            self.include(op)
        for op in ("grad", "backward", "read_grad", "backward"):
            self.include(op)

    def include(self, op: str) -> None:
        """A call with random arguments."""
        with contextlib.suppress(UnsuitableError):
            self._run(op, OPERATIONS[op].draw(self), self._guards(op))

    def make(self, op: str, *arguments: Any) -> Any:
        """The result of a call that prepares an operand."""
        results = self._run(op, arguments, self._guards(op) if self.chance(0.3) else ())
        if not results:
            raise UnsuitableError
        return results[0]

    def _guards(self, op: str) -> tuple[str, ...]:
        # In grad mode, most writes are refused.
        is_write = OPERATIONS[op].model.__module__.endswith("writes")
        if not self.chance(0.7 if is_write else self._guarded):
            return ()
        return self.random.choices(GUARDS, [4, 3, 1, 1])[0]

    def _run(self, op: str, arguments: Sequence[Any], guards: tuple[str, ...]) -> list[Value]:
        step = Step(f"t{next(self._numbers)}", op, self._named(arguments), guards)
        return self._session.run(step)

    def _named(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._named(item) for item in argument]
        if not isinstance(argument, Value):
            return argument
        names: list[Name] = [name for name, x in self._session.variables.items() if x is argument]
        return self.pick(names)

    # ---- Numbers and shapes

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def flag(self) -> bool:
        return self.chance(0.5)

    def pick(self, choices: Sequence[T]) -> T:
        return self.random.choice(choices)

    def number(self, dtype: str) -> complex:
        """Coarse numbers give exact ties and cancellations, and all kinds include zeros."""
        if dtype == "complex128":
            return complex(self.number("float64").real, self.number("float64").real)
        if dtype == "int64":
            return self.random.randint(-3, 3)
        if self._is_coarse or self.chance(0.1):
            return self.random.randint(-4, 4) / 2
        return round(self.random.uniform(-2, 2), 3)

    def scalar(self, dtype: str) -> complex:
        if self.chance(0.3):
            return self.pick([0, 1, -1, 2])
        return self.number(self.pick(ALL) if self.chance(SLIP) else dtype)

    def extent(self) -> int:
        return self.pick(self._extents)

    def shape(self, rank: int) -> Shape:
        """Only the last two extents may be large."""
        return tuple(min(self.extent(), 3 if d < rank - 2 else 99) for d in range(rank))

    def batch(self) -> Shape:
        return self.shape(self.random.choices([2, 3, 4], [6, 3, 1])[0])[:-2]

    def narrowed(self, shape: Shape) -> Shape:
        """A shape that broadcasts to `shape`."""
        if self.flag():
            return shape
        kept = shape[self.random.randint(0, len(shape)) :]
        return tuple(1 if self.chance(0.3) else extent for extent in kept)

    def batch_beside(self, batch: Shape) -> Shape:
        """A batch that broadcasts with `batch`."""
        if not batch:
            return self.batch()
        return tuple(self.pick([1, 2]) if n == 1 else n for n in self.narrowed(batch))

    def index(self, extent: int) -> int:
        """Also serves for a dimension, with the rank as the extent."""
        if extent == 0 or self.chance(SLIP):
            return self.pick([extent, -extent - 1])
        return self.random.randrange(-extent, extent)

    def indices(self, extent: int, count: int | None = None) -> list[int]:
        if count is None:
            count = self.random.randint(0, 4) if extent else 0
        return [self.index(extent) for _ in range(count)]

    # ---- Operands

    def existing(self, kind: type[T], suits: Callable[[T], object] = lambda _: True) -> T | None:
        """A variable, by preference a recent one."""
        found = [x for x in self._session.variables.values() if isinstance(x, kind) and suits(x)]
        if not found:
            return None
        return self.random.choices(found, [(i + 1) ** 2 for i in range(len(found))])[0]

    def any_dense(self, min_rank: int = 0) -> Dense:
        min_rank = 0 if self.chance(SLIP) else min_rank
        x = self.existing(Dense, lambda x: min_rank <= len(x.shape) <= 4)
        if x and self.chance(0.9):
            return x
        return self.new_dense(self.shape(self.random.randint(min_rank, 3)), self.dtype)

    def dense(self, shape: Shape, dtype: str) -> Dense:
        if self.chance(SLIP):
            return self.any_dense()
        x = self.existing(Dense, lambda x: x.shape == shape and x.dtype == dtype)
        return x if x and self.chance(0.7) else self.new_dense(shape, dtype)

    def new_dense(self, shape: Shape, dtype: str) -> Dense:
        """Often a view with awkward strides, of a tensor that is often a leaf."""
        form = self.random.random()
        if len(shape) >= 2 and form < 0.15:
            base = self.new_dense((*shape[:-2], shape[-1], shape[-2]), dtype)
            x: Dense = self.make("transpose", base)
        elif shape and form < 0.25:
            dim = self.random.randrange(len(shape))
            base = self.new_dense((*shape[:dim], 2 * shape[dim] + 1, *shape[dim + 1 :]), dtype)
            x = self.make("slice", base, dim, 1, base.shape[dim], 2)
        elif shape and form < 0.32:
            x = self.make("expand", self.new_dense(self.narrowed(shape), dtype), shape)
        else:
            if math.prod(shape) > 3000:
                raise UnsuitableError
            numbers = [self.number(dtype) for _ in range(math.prod(shape))]
            if dtype == "float64" and self.chance(self._borrowed):
                x = self.make("borrow", self.make("buffer", numbers), 0, shape, self.chance(0.3))
            else:
                x = self.make("tensor", numbers, shape, dtype)
            if dtype != "int64" and self.chance(0.6):
                self._run("requires_grad_", [x, True], ())
        return x

    def any_sparse(self) -> Sparse:
        a = self.existing(Sparse, lambda a: max(a.shape) <= 40)
        return a if a and self.chance(0.8) else self.new_sparse(self.shape(2), self.batch())

    def sparse_beside(self, other: Sparse, size: Shape) -> Sparse:
        """Of the other's layout and dtype, with a batch that broadcasts."""
        layout, batch = other.pattern.layout, self.batch_beside(other.shape[:-2])
        is_slip = self.chance(SLIP)
        a = self.existing(
            Sparse,
            lambda a: (
                a.pattern.layout == layout
                and (is_slip or (a.shape == (*batch, *size) and a.dtype == other.dtype))
            ),
        )
        return a if a and self.flag() else self.new_sparse(size, batch, layout, other.dtype)

    def new_sparse(self, size: Shape, batch: Shape, layout: str = "", dtype: str = "") -> Sparse:
        layout = layout or self.pick(["csr", "coo"])
        a: Sparse = self.make(layout, *self.sparse_arguments(layout, size, batch, dtype))
        return a

    def sparse_arguments(self, op: str, size: Shape, batch: Shape, dtype: str = "") -> list[Any]:
        """For `csr`, `csr_from_unsorted` or `coo`."""
        density = self.random.choices([0, 0.2, 0.5, 1], [1, 6, 9, 2])[0]
        entries = [at for at in itertools.product(*map(range, size)) if self.chance(density)]
        if op != "csr" and entries and self.chance(0.8):
            entries += self.random.choices(entries, k=self.pick([0, 1, 3]))
            self.random.shuffle(entries)
        if op == "coo":
            rows = [row for row, _ in entries]
        else:
            entries.sort(key=lambda entry: entry[0])
            rows = [sum(row < end for row, _ in entries) for end in range(size[0] + 1)]
        values = self.dense((*batch, len(entries)), dtype or self.dtype)
        return [rows, [col for _, col in entries], values, size]

    def any_frozen(self) -> Frozen:
        w: Frozen = (self.flag() and self.existing(Frozen)) or self.make(
            "freeze", self.any_sparse()
        )
        return w
