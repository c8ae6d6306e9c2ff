"""The model of each kind of variable. One object here is one tensor there, whatever its names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from .graph import Memory, Node

Shape = tuple[int, ...]

FLOAT = ("float64",)
INEXACT = (*FLOAT, "complex128")
REAL = (*FLOAT, "int64")
ALL = (*INEXACT, "int64")


@dataclass(eq=False)
class Dense:
    data: torch.Tensor  # outside PyTorch's graph; it aliases what spgrad's tensor should
    memory: Memory
    node: Node | None = None
    requires_grad: bool = False
    recorded_version: int = 0
    grad: "Dense | None" = None

    @property
    def shape(self) -> Shape:
        return tuple(self.data.shape)

    @property
    def dtype(self) -> str:
        return str(self.data.dtype).removeprefix("torch.")

    @property
    def tracked_node(self) -> Node | None:
        return self.node if self.requires_grad else None

    @property
    def is_edited_result(self) -> bool:
        is_result = self.node is not None and not self.node.is_leaf
        return is_result and self.memory.version != self.recorded_version

    @property
    def values(self) -> "Dense":
        return self

    def matrix(self, values: torch.Tensor) -> torch.Tensor:
        return values

    def record(self, node: Node) -> None:
        self.node = node
        self.requires_grad = True
        self.recorded_version = self.memory.version


@dataclass(frozen=True)
class Pattern:
    layout: str
    size: Shape
    rows: Sequence[int]
    cols: Sequence[int]

    @staticmethod
    def of(layout: str, matrix: Any) -> "Pattern":
        """The sorted positions of the nonzeros in a SciPy or NumPy array."""
        compressed = sp.csr_array(matrix)
        compressed.sum_duplicates()
        listed = compressed.tocoo()
        return Pattern(layout, listed.shape, listed.row.tolist(), listed.col.tolist())

    @property
    def is_canonical(self) -> bool:
        return self.places == sorted(set(self.places))

    @property
    def places(self) -> list[int]:
        return [row * self.size[1] + col for row, col in zip(self.rows, self.cols, strict=True)]

    def scipy(self, values: Any = None) -> Any:
        """As SciPy's CSR. Without values it has positive ones, so that nothing cancels."""
        values = np.ones(len(self.rows)) if values is None else values
        indices = np.array([self.rows, self.cols], dtype=np.int32)
        return sp.coo_array((values, tuple(indices)), shape=self.size).tocsr()

    def merged(self) -> "Pattern":
        return self if self.is_canonical else Pattern.of(self.layout, self.scipy())

    def mask(self) -> torch.Tensor:
        return self.scatter(torch.ones(len(self.rows))) > 0

    def scatter(self, values: torch.Tensor) -> torch.Tensor:
        """The dense matrices, with duplicates summed."""
        batch = values.shape[:-1]
        zeros = values.new_zeros((*batch, self.size[0] * self.size[1]))
        return zeros.index_add(-1, self._index(), values).reshape(*batch, *self.size)

    def gather(self, dense: torch.Tensor) -> torch.Tensor:
        if dense.shape[-2:] != self.size:
            raise ValueError("the matrix has another size than the pattern")
        return dense.flatten(-2)[..., self._index()]

    def _index(self) -> torch.Tensor:
        return torch.tensor(self.places, dtype=torch.int64)


@dataclass(eq=False)
class Matrix:
    pattern: Pattern
    values: Dense

    def __post_init__(self) -> None:
        if self.values.shape[-1:] != (len(self.pattern.rows),):
            raise ValueError("the last dimension of the values is not that of the entries")

    @property
    def shape(self) -> Shape:
        return (*self.values.shape[:-1], *self.pattern.size)

    @property
    def dtype(self) -> str:
        return self.values.dtype

    def matrix(self, values: torch.Tensor) -> torch.Tensor:
        return self.pattern.scatter(values)

    def scipy(self) -> Any:
        """For a matrix without a batch."""
        return self.pattern.scipy(self.values.data.numpy())


class Sparse(Matrix):
    """A CsrTensor or a CooTensor."""


class Frozen(Matrix):
    """Its values are a copy that nothing else can reach."""


@dataclass(eq=False)
class Factors(Matrix):
    factorised: torch.Tensor  # the values as they were
    version: int
    is_cholesky: bool


@dataclass(eq=False)
class Buffer:
    data: torch.Tensor


Operand = Dense | Matrix
Value = Operand | Buffer
