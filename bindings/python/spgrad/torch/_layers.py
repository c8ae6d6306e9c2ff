"""A sparse linear layer, and the way to put it into a pruned model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.nn.utils.prune import BasePruningMethod

from spgrad import _core
from spgrad.errors import DeviceError, DTypeError, Error, SettingError, ShapeError
from spgrad.torch import _conversion
from spgrad.torch._exchange import host_indices, tensor_of
from spgrad.torch._handles import handle_of
from spgrad.torch._matrix import SparseMatrix, apply_layer, as_matrix
from spgrad.torch._pattern import Pattern
from spgrad.torch._signature import Signer, checked_pattern

_Model = TypeVar("_Model", bound=nn.Module)

_INDEX_KEYS = ("crow_indices", "col_indices")


class SparseLinear(nn.Module):
    """`nn.Linear` with a sparse weight [out, in]. Its parameters are `values` and `bias`.

    In evaluation it multiplies by a frozen copy of the weight, unless a gradient for the values is
    being recorded. Each call checks that copy against the values, so it is never stale.

    Its `state_dict` also holds the pattern, as `crow_indices` and `col_indices`. The buffer
    `signature` stands for the pattern, so that the layer can refuse the state of another.
    """

    def __init__(self, weight: SparseMatrix | Tensor, bias: Tensor | None = None) -> None:
        """Copies the weight's values and the bias."""
        super().__init__()
        a = as_matrix("SparseLinear", weight)
        if len(a.shape) != 2 or (bias is not None and bias.shape != a.shape[:1]):
            with_bias = "" if bias is None else f" and the bias {list(bias.shape)}"
            raise ShapeError(
                f"SparseLinear: the weight is {list(a.shape)}{with_bias}; give a weight [out, in] "
                "and a bias [out]"
            )
        self.out_features, self.in_features = a.shape
        listed = SparseMatrix.from_edge_index(a.edge_index(), a.values.detach(), a.shape)
        pattern, values = _conversion.coalesce(listed._pattern, listed.values)
        self._set_pattern(*map(tensor_of, pattern.native.indices(compressed=True)))
        with torch.inference_mode(False):  # or the layer could never be trained
            self.values = nn.Parameter(values.clone())
            self.bias = None if bias is None else nn.Parameter(bias.detach().clone())
        self._sign(values.device)

    @classmethod
    def from_dense(cls, linear: nn.Linear) -> SparseLinear:
        """Returns a layer with the nonzero weights, in the same mode, and as trainable as it."""
        if not isinstance(linear, nn.Linear):
            raise DTypeError(f"from_dense: this is a {type(linear).__name__}; pass an nn.Linear")
        if _trained(linear, "weight").is_meta:
            raise DeviceError("from_dense: the weight is on meta, which has no data; load it first")
        with torch.no_grad():
            layer = cls(SparseMatrix.from_dense(_pruned(linear, "weight")), _pruned(linear, "bias"))
        layer.values.requires_grad_(_trained(linear, "weight").requires_grad)
        if layer.bias is not None:
            layer.bias.requires_grad_(_trained(linear, "bias").requires_grad)
        return layer.train(linear.training)

    @property
    def weight(self) -> SparseMatrix:
        """The matrix [out, in], which shares the values."""
        return SparseMatrix(self._pattern, self.values)

    def forward(self, input: Tensor) -> Tensor:
        handle, size = self._pattern.settings
        signature: Any = self._buffers["signature"]
        if is_compiling():
            handle = checked_pattern(handle, self._signer_handle, signature)
        else:
            self._signer.check(signature)
        # A module's own lookup is slow, but finds what pruning or a parametrisation has replaced.
        own: dict[str, Any] = self._parameters
        values = own["values"] if "values" in own else self.values  # noqa: SIM401
        bias = own["bias"] if "bias" in own else self.bias  # noqa: SIM401
        learns = self.training or (values.requires_grad and torch.is_grad_enabled())
        return apply_layer(input, (handle, size, not learns), values, bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"nnz={self._pattern.nnz}, bias={self.bias is not None}"
        )

    def _set_pattern(self, offsets: Tensor, cols: Tensor) -> None:
        op = "SparseLinear"
        indices = host_indices(op, offsets), host_indices(op, cols)
        native = _core.Pattern.csr(op, *indices, self.out_features, self.in_features)
        if not native.is_compressed:
            raise SettingError(f"{op}: the columns don't rise within each row; sort them")
        self._adopt(Pattern.of(native))

    def _adopt(self, pattern: Pattern) -> None:
        self._pattern, self._signer = pattern, Signer(pattern)
        self._signer_handle = handle_of(self._signer)

    def _sign(self, device: torch.device) -> None:
        self.register_buffer("signature", self._signer.sign(device), persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> SparseLinear:
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self._sign(self.get_buffer("signature").device)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        del state["_signer"], state["_signer_handle"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._adopt(self._pattern)
        self._sign(next(self.parameters()).device)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        offsets, cols = map(tensor_of, self._pattern.native.indices(compressed=True))
        for key, indices in zip(_INDEX_KEYS, (offsets.clone(), cols.int()), strict=True):
            destination[prefix + key] = indices

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = [prefix + key for key in _INDEX_KEYS]
        missing_keys += [key for key in keys if key not in state_dict]
        indices = [state_dict.pop(key) for key in keys if key in state_dict]
        if indices:
            try:
                self._take_pattern(
                    indices, *(state_dict.get(prefix + key) for key in ("values", "bias"))
                )
            except Error as error:
                error_msgs.append(f"{prefix}{error}")
                return
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )
        self._sign(next(self.parameters()).device)

    def _take_pattern(self, indices: list[Tensor], values: object, bias: object) -> None:
        if isinstance(bias, Tensor) and bias.shape != (self.out_features,):
            raise ShapeError(
                f"SparseLinear: the state's bias is {list(bias.shape)}; use a layer of that size"
            )
        op = "SparseLinear"
        # Pruning keeps the values under another name.
        is_renamed = "values" not in self._parameters
        has_values = isinstance(values, Tensor) and values.shape == indices[-1].shape
        if len(indices) != 2 or not (has_values or is_renamed):
            raise ShapeError(
                "SparseLinear: the state has only part of a matrix; give crow_indices, and "
                "col_indices and values of one length"
            )
        offsets, cols = (host_indices(op, each) for each in indices)
        if self._pattern.native.has_indices(True, offsets, cols, torch.get_num_threads()):
            return
        if is_renamed:
            raise SettingError(
                f"{op}: the state has another pattern, and the values are pruned or parametrised; "
                "load it before you do that"
            )
        self._set_pattern(*indices)
        self.values.grad = None
        if self.values.shape != (self._pattern.nnz,):
            _resize(self.values, self._pattern.nnz)


def sparsify(model: _Model, min_sparsity: float = 0.6) -> _Model:
    """Replaces each `nn.Linear` with at least this share of zero weights, and returns the model.

    It works in place, so make the optimiser afterwards. It leaves a layer whose behaviour would
    change: one of a subclass, one with hooks other than pruning's, and one with a tied parameter.
    """
    if not 0 <= min_sparsity <= 1:
        raise SettingError(f"sparsify: min_sparsity is {min_sparsity}; give a share from 0 to 1")
    modules = list(model.modules())
    owners = Counter(id(each) for module in modules for each in module.parameters(recurse=False))
    replacements: dict[nn.Module | None, nn.Module] = {
        module: SparseLinear.from_dense(module)
        for module in modules
        if type(module) is nn.Linear
        and _is_ordinary(module)
        and all(owners[id(each)] == 1 for each in module.parameters())
        and _sparsity(module) >= min_sparsity
    }
    for parent in modules:
        for name, child in list(parent._modules.items()):
            if child in replacements:
                setattr(parent, name, replacements[child])
    # A model that is itself a layer can't be changed in place.
    return cast(_Model, replacements.get(model, model))


def _resize(values: Tensor, nnz: int) -> None:
    """The parameter stays the same object, as an optimiser may hold it."""
    with torch.inference_mode(False):
        resized = values.new_zeros(nnz)
        # While an earlier loss lives, autograd expects the old shape, unless the dtype changes.
        other = torch.float32 if values.dtype == torch.float64 else torch.float64
        values.data = values.new_empty(0, dtype=other)
        values.data = resized


def _trained(linear: nn.Linear, name: str) -> Any:
    """Returns the parameter, which `torch.nn.utils.prune` renames."""
    return getattr(linear, f"{name}_orig" if hasattr(linear, f"{name}_mask") else name)


def _pruned(linear: nn.Linear, name: str) -> Any:
    """Pruning's own product is as old as the last forward pass."""
    mask = getattr(linear, f"{name}_mask", None)
    return _trained(linear, name) if mask is None else _trained(linear, name) * mask


def _sparsity(linear: nn.Linear) -> float:
    weight = _pruned(linear, "weight")
    return float((weight.numel() - int(weight.count_nonzero())) / max(weight.numel(), 1))


def _is_ordinary(linear: nn.Linear) -> bool:
    weight = _trained(linear, "weight")
    return (
        type(weight) is nn.Parameter
        and not weight.is_meta
        and "forward" not in vars(linear)
        and all(isinstance(hook, BasePruningMethod) for hook in linear._forward_pre_hooks.values())
        and not (linear._forward_hooks or linear._backward_hooks or linear._backward_pre_hooks)
    )
