"""The sparse matrix for PyTorch."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils import _pytree as pytree

import spgrad
from spgrad import _core
from spgrad._matrix import parts_of
from spgrad._patterns import check_values, pack_scipy
from spgrad.errors import DTypeError, ShapeError
from spgrad.torch import _conversion, _product_ops
from spgrad.torch._autocast import lowered
from spgrad.torch._exchange import check_dense, host_indices
from spgrad.torch._op import Settings, is_any_autocast_enabled
from spgrad.torch._pattern import Pattern
from spgrad.torch._product_ops import matmul_shortcut
from spgrad.torch._reflection import KEEPS_ORDER


class SparseMatrix:
    """A checked, immutable pattern and a dense tensor of values, through which gradients flow.

    Make one with a `from_` method, outside the loop and outside any compiled function. Then
    `with_values` costs nothing, and all that is planned for the pattern is reused.
    """

    __slots__ = ("_pattern", "values")

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self._pattern = pattern
        self.values = values
        """A tensor [batch..., nnz], which may be an `nn.Parameter`."""

    @staticmethod
    def from_torch(t: Tensor) -> SparseMatrix:
        """From a CSR, CSC or COO tensor, whose gradient will be sparse.

        If its entries are sorted and distinct, the values are shared. Otherwise they are those
        that `coalesce` would give. The items of a batch must have the same pattern.
        """
        return as_matrix("from_torch", t)

    @staticmethod
    def from_scipy(s: Any) -> SparseMatrix:
        """From a copy of any SciPy sparse matrix or array, or of a `spgrad.SparseMatrix`."""
        native, values = parts_of(s)
        own = values.copy() if isinstance(s, spgrad.SparseMatrix) else values
        return SparseMatrix(Pattern.of(native), torch.from_numpy(own))

    @staticmethod
    def from_edge_index(
        edge_index: Tensor, values: Tensor | None = None, size: int | Sequence[int] | None = None
    ) -> SparseMatrix:
        """With `values[..., e]` at row `edge_index[0, e]` and column `edge_index[1, e]`.

        The values are shared and keep their order, and duplicates add up. They default to ones.
        `size` is (rows, columns) or one number for both, and defaults to the largest index + 1.
        """
        op = "from_edge_index"
        check_dense(op, [edge_index])
        if edge_index.dim() != 2 or len(edge_index) != 2:
            raise ShapeError(
                f"{op}: edge_index has shape {list(edge_index.shape)}; make it [2, nnz]"
            )
        rows, cols = (host_indices(op, each) for each in edge_index)
        if size is None:
            size = max(int(edge_index.max()) + 1, 0) if edge_index.numel() else 0
        extents = tuple(size) if isinstance(size, Sequence) else (size, size)
        if len(extents) != 2:
            raise ShapeError(f"{op}: the size is {list(extents)}; give (rows, columns)")
        if values is None:
            values = torch.ones(edge_index.shape[1], device=edge_index.device)
        return _checked(op, Pattern.of(_core.Pattern.coo(op, rows, cols, *extents)), values)

    @staticmethod
    def from_dense(dense: Tensor) -> SparseMatrix:
        """With the positions that are nonzero in any item of `dense`, [batch..., rows, columns]."""
        op = "from_dense"
        check_dense(op, [dense])
        if dense.dim() < 2:
            raise ShapeError(
                f"{op}: the shape is {list(dense.shape)}; make it [..., rows, columns]"
            )
        stored = (dense != 0).unsqueeze(0).flatten(end_dim=-3).any(0)
        rows, cols = stored.nonzero().unbind(1)
        offsets = torch.nn.functional.pad(stored.sum(1).cumsum(0), (1, 0))
        native = _core.Pattern.csr(
            op, host_indices(op, offsets), host_indices(op, cols), *stored.shape
        )
        return SparseMatrix(Pattern.of(native), dense[..., rows, cols])

    @property
    def shape(self) -> torch.Size:
        """The batch dimensions, the rows and the columns."""
        return torch.Size((*self.values.shape[:-1], *self._pattern.size))

    @property
    def nnz(self) -> int:
        """The stored entries of one matrix, zeros and duplicates included."""
        return self._pattern.nnz

    @property
    def dtype(self) -> torch.dtype:
        """The type of the values."""
        return self.values.dtype

    @property
    def device(self) -> torch.device:
        """Where the values are."""
        return self.values.device

    @property
    def requires_grad(self) -> bool:
        """Whether the values require grad."""
        return self.values.requires_grad

    @property
    def T(self) -> SparseMatrix:  # noqa: N802
        """The transpose of each item. It shares the values, in the same order."""
        return SparseMatrix(self._pattern.transposed(), self.values)

    def edge_index(self) -> Tensor:
        """Returns the row and the column of each value, as a new tensor [2, nnz]."""
        return torch.stack(self._pattern.coordinates()).to(self.device)

    def with_values(self, values: Tensor) -> SparseMatrix:
        """Returns other values, [batch..., nnz], on the same pattern and its cached plans."""
        return _checked("with_values", self._pattern, values)

    def to(self, *args: Any, **kwargs: Any) -> SparseMatrix:
        """Returns the matrix on another device or in another dtype, as `Tensor.to` would."""
        return _checked("to", self._pattern, self.values.to(*args, **kwargs))

    def detach(self) -> SparseMatrix:
        """Returns the same values, outside the graph."""
        return SparseMatrix(self._pattern, self.values.detach())

    def requires_grad_(self, required: bool = True) -> SparseMatrix:
        """Calls `requires_grad_` on the values, and returns this matrix."""
        self.values.requires_grad_(required)
        return self

    def coalesce(self) -> SparseMatrix:
        """Returns the matrix with its duplicates added up."""
        if not self._pattern.has_duplicates:
            return self
        return SparseMatrix(*_conversion.coalesce(self._pattern, self.values))

    def to_torch(self) -> Tensor:
        """Returns PyTorch's CSR tensor if this came from CSR, and otherwise a coalesced COO one."""
        pattern, values = _conversion.coalesce(self._pattern, self.values)
        if pattern.native.is_compressed and not pattern.native.is_transposed:
            return _conversion.pack(pattern, values, torch.sparse_csr)
        return _conversion.pack(pattern, values, torch.sparse_coo).coalesce()

    def to_dense(self) -> Tensor:
        """Returns the dense tensor, differentiably."""
        (height, width), (rows, cols) = self._pattern.size, self.edge_index()
        flat = self.values.new_zeros((*self.values.shape[:-1], height * width))
        return flat.index_add(-1, rows * width + cols, self.values).reshape(self.shape)

    def to_scipy(self) -> Any:
        """Returns a copy as SciPy's `csr_array`, `csc_array` or `coo_array`."""
        if self.dtype == torch.bfloat16:
            raise DTypeError("to_scipy: SciPy has no bfloat16; convert the values to float32")
        return pack_scipy(self._pattern.native, self.values.numpy(force=True))

    def __matmul__(self, x: Tensor) -> Tensor:
        # `multiply` would try this too, but three frames later; see Note [Shortcut].
        if not (is_dynamo_compiling() or is_any_autocast_enabled()):
            results = matmul_shortcut(self._pattern.left_settings, (self.values, x))
            if results is not None:
                return results[0]
        return multiply(self, x, _product_ops.LEFT)

    def __rmatmul__(self, x: Tensor) -> Tensor:
        return multiply(self, x, _product_ops.RIGHT)

    def __mul__(self, factor: complex | Tensor) -> SparseMatrix:
        if isinstance(factor, Tensor) and factor.dim() > 0:
            raise ShapeError(
                f"multiply: the factor has shape {list(factor.shape)}; give one number, or scale "
                "the values and call with_values"
            )
        return SparseMatrix(self._pattern, self.values * factor)

    __rmul__ = __mul__

    def __neg__(self) -> SparseMatrix:
        return SparseMatrix(self._pattern, -self.values)

    def __repr__(self) -> str:
        return f"SparseMatrix({self.dtype} {list(self.shape)}, nnz {self.nnz}, on {self.device})"

    def __getstate__(self) -> tuple[Pattern, Tensor]:
        return self._pattern, self.values

    def __setstate__(self, state: tuple[Pattern, Tensor]) -> None:
        self._pattern, self.values = state

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        """Serves the compiler, and code that passes a layer's `weight` to PyTorch's functions."""
        if func is torch.nn.functional.linear:
            return _as_linear(*args, **(kwargs or {}))
        if kwargs or len(args) != 2:
            return NotImplemented
        first, second = reversed(args) if func is Tensor.__rmatmul__ else args
        is_first = isinstance(first, SparseMatrix)
        a, other = (first, second) if is_first else (second, first)
        if func in _PRODUCTS and (KEEPS_ORDER or not torch.compiler.is_compiling()):
            return multiply(a, other, _product_ops.LEFT if is_first else _product_ops.RIGHT)
        return a.__mul__(other) if func in _SCALINGS else NotImplemented


_PRODUCTS = (
    torch.matmul,
    torch.mm,
    Tensor.matmul,
    Tensor.__matmul__,
    Tensor.__rmatmul__,
    operator.matmul,
)
_SCALINGS = (torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__, operator.mul)

pytree.register_pytree_node(
    SparseMatrix,
    lambda a: ([a.values], a._pattern),
    lambda leaves, pattern: SparseMatrix(pattern, *leaves),
    serialized_type_name="spgrad.torch.SparseMatrix",
    flatten_with_keys_fn=lambda a: ([(pytree.GetAttrKey("values"), a.values)], a._pattern),
)


def _checked(op: str, pattern: Pattern, values: Tensor) -> SparseMatrix:
    check_dense(op, [values])
    check_values(op, values.shape, pattern.nnz)
    return SparseMatrix(pattern, values)


def as_matrix(op: str, m: SparseMatrix | Tensor) -> SparseMatrix:
    if isinstance(m, SparseMatrix):
        return m
    _conversion.check_sparse(op, m)
    parts = _conversion.unpack(op, m)
    if parts is None:
        raise ShapeError(
            f"{op}: the items of this batch {list(m.shape[:-2])} have different patterns; take "
            "them one at a time"
        )
    return SparseMatrix(*parts)


def multiply(a: SparseMatrix, x: Tensor, product: str) -> Tensor:
    return _product_ops.matmul.call((*a._pattern.settings, product), lowered(a.values, x))[0]


def apply_layer(x: Tensor, settings: Settings, values: Tensor, bias: Tensor | None) -> Tensor:
    """The settings are the pattern's, and whether to use a frozen copy of the weight."""
    operands = lowered(values, x) if bias is None else lowered(values, x, bias)
    return _product_ops.linear.call(settings, operands)[0]


def _as_linear(input: Tensor, weight: SparseMatrix | Tensor, bias: Tensor | None = None) -> Tensor:
    a = as_matrix("linear", weight)
    return apply_layer(input, (*a._pattern.settings, False), a.values, bias)
