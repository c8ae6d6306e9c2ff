"""A pattern in the form that the ops take."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from spgrad import _core
from spgrad._patterns import PatternState, pattern_state, restore_pattern
from spgrad.torch._exchange import tensor_of
from spgrad.torch._handles import content_of, handle_of
from spgrad.torch._product_ops import LEFT


class Pattern:
    """Immutable. It works out all that an op may ask at once, as a compiled function can't."""

    __slots__ = ("_transposed_handle", "left_settings", "merged", "settings")

    def __init__(
        self,
        handles: tuple[Tensor, Tensor],
        size: tuple[int, int, int],
        merged: Pattern | None,
    ) -> None:
        self.settings = handles[0], size
        """The handle and (rows, columns, nnz), with which each op's settings begin."""
        self.left_settings = handles[0], size, LEFT
        """Those of `a @ x`."""
        self._transposed_handle = handles[1]
        self.merged = merged
        """The pattern in order and without duplicates, unless it is that already."""

    @staticmethod
    def of(native: _core.Pattern) -> Pattern:
        merged = native.merged()
        return Pattern(
            (handle_of(native.alias()), handle_of(native.transposed())),
            (native.rows, native.cols, native.nnz),
            None if merged is None else Pattern.of(merged),
        )

    @property
    def native(self) -> _core.Pattern:
        native: _core.Pattern = content_of(self.settings[0])
        return native

    @property
    def size(self) -> tuple[int, int]:
        return self.settings[1][:2]

    @property
    def nnz(self) -> int:
        return self.settings[1][2]

    @property
    def has_duplicates(self) -> bool:
        return self.merged is not None and self.merged.nnz != self.nnz

    def transposed(self) -> Pattern:
        handle, (rows, cols, nnz) = self.settings
        merged = None if self.merged is None else self.merged.transposed()
        return Pattern((self._transposed_handle, handle), (cols, rows, nnz), merged)

    def coordinates(self) -> tuple[Tensor, Tensor]:
        """Returns the row and the column of each entry, as new tensors on the CPU."""
        handle, (_, _, nnz) = self.settings
        if torch.compiler.is_compiling():
            return _coordinates_op(handle, nnz)  # type: ignore[no-any-return]
        return _coordinates(handle, nnz)

    def __deepcopy__(self, memo: object) -> Pattern:
        """The indices and plans are shared, but not the frozen matrix, which follows the values."""
        return Pattern.of(self.native)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (pattern_state(self.native),)


def _coordinates(pattern: Tensor, nnz: int) -> tuple[Tensor, Tensor]:
    native = content_of(pattern)
    first, second = map(tensor_of, native.indices(compressed=False))
    return (second, first) if native.is_transposed else (first, second)


_coordinates_op = torch.library.custom_op("spgrad::coordinates", _coordinates, mutates_args=())
_coordinates_op.register_fake(lambda pattern, nnz: (pattern.new_empty(nnz), pattern.new_empty(nnz)))


def _unpickle(state: PatternState) -> Pattern:
    return Pattern.of(restore_pattern("unpickle", state))
