"""How a kernel becomes a PyTorch op.

Each is registered as `torch.ops.spgrad.<name>`, which is what the compiler, the transforms and any
tensor subclass see. That route costs tens of microseconds, so plain eager calls go round it.
A product on the CPU tries the native module's shortcut first; see Note [Shortcut].
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.overrides import has_torch_function

from spgrad import _core
from spgrad.errors import ConvergenceError, ShapeError
from spgrad.torch._batching import Batch
from spgrad.torch._exchange import (
    Launch,
    check_dense,
    launch_for,
    tensor_of,
    to_capsule,
)
from spgrad.torch._handles import content_of, originals

Settings: TypeAlias = tuple[Any, ...]
"""What has no gradient: a pattern's handle, its (rows, columns, nnz), and then the op's options."""
Options: TypeAlias = tuple[Any, ...]
Tensors: TypeAlias = Sequence[Tensor]
Capsules: TypeAlias = Sequence[object]

_library = torch.library.Library("spgrad", "DEF")

_keys_of = torch._C._dispatch_keys
_keys_of_thread = torch._C._dispatch_tls_local_include_set
is_any_autocast_enabled = torch._C._is_any_autocast_enabled

_LEGACY_VMAP_LEVELS = 64

_PLAIN_KEYS = (
    "CPU CUDA AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA ADInplaceOrView BackendSelect"
)
# Any other dispatch key stands for something that must see the call or prepare an operand.
_OTHER_KEYS = ~reduce(
    int.__or__,
    (
        torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)).raw_repr()
        for name in _PLAIN_KEYS.split()
    ),
)


def _is_plain(operands: Tensors) -> bool:
    if forward_ad._current_level >= 0 or has_torch_function(operands):
        return False
    keys = _keys_of_thread().raw_repr()
    for x in operands:
        if not isinstance(x, Tensor):
            return False
        keys |= _keys_of(x).raw_repr()
    return not keys & _OTHER_KEYS


def mask_of(flags: Sequence[bool]) -> int:
    mask = 0
    for flag in reversed(flags):
        mask = 2 * mask + flag
    return mask


def spread(gradients: Tensors, mask: int, count: int) -> Sequence[Tensor | None]:
    """Puts each gradient in the place of one bit of the mask."""
    if len(gradients) == count:
        return gradients
    remaining = iter(gradients)
    return [next(remaining) if mask >> place & 1 else None for place in range(count)]


class Op(ABC):
    """A kernel with its rules. It takes a list of dense tensors, and returns one."""

    has_tape = False
    """Whether the last result is a tape, which `gradients` gets after the operands."""

    def __init__(self, name: str, options: Sequence[str] = (), *, is_product: bool = False) -> None:
        self.name, self._is_product = name.removesuffix("_backward"), is_product
        arguments = ", ".join(["Tensor[] operands", "Tensor pattern", "SymInt[] size", *options])
        _library.define(f"{name}({arguments}) -> Tensor[]", tags=torch.Tag.pt2_compliant_tag)
        self.registered = getattr(torch.ops.spgrad, name).default
        self._eager = _eager_function(self, name)
        if is_product:
            self.shortcut = _core.shortcut_to(name, originals, _recording_function(self, name)).run
        general = _general_function(self, name)

        def transformed(operands: Tensors, *settings: Any) -> Tensors:
            return list(general.apply(settings, *operands))

        def recorded(operands: Tensors, *settings: Any) -> Tensors:
            records = is_grad_enabled() and any(x.requires_grad for x in operands)
            run = general.apply if records or forward_ad._current_level >= 0 else general.forward
            return list(run(settings, *operands))

        def computed(operands: Tensors, *settings: Any) -> Tensors:
            # A compiled graph runs with the dispatcher's own step for this turned off.
            return self.compute(settings, [x.resolve_conj().resolve_neg() for x in operands])

        _library.impl(name, transformed, "FuncTorchDynamicLayerFrontMode")
        _library.impl(name, self._under_legacy_vmap, "Batched")
        _library.impl(name, recorded, "Autograd")
        _library.impl(name, computed, "CompositeExplicitAutograd")
        torch.library.register_fake(
            self.registered, lambda operands, *settings: self.fake(settings, operands), lib=_library
        )

    def __call__(self, settings: Settings, *operands: Tensor) -> Tensors:
        return self.call(settings, operands)

    def call(self, settings: Settings, operands: tuple[Tensor, ...]) -> Tensors:
        """The same without packing the arguments, which a small product would notice."""
        if not is_dynamo_compiling() and self._is_product:
            results = self.shortcut(settings, operands)
            if results is not None:
                return results
        if is_compiling() or not _is_plain(operands):
            check_dense(self.name, operands)
            return self.registered(list(operands), *settings)  # type: ignore[no-any-return]
        if is_grad_enabled():
            for x in operands:
                if x.requires_grad:
                    return self._eager(settings, *operands)  # type: ignore[no-any-return]
        return self.compute(settings, operands)

    def compute(self, settings: Settings, operands: Tensors) -> list[Tensor]:
        try:
            capsules = [to_capsule(x, self.name) for x in operands]
            launch = launch_for(operands[0])
            return self.kernel(content_of(settings[0]), capsules, launch, settings[2:])
        except ConvergenceError as error:
            if isinstance(error.best_iterate, _core.Array):
                error.best_iterate = tensor_of(error.best_iterate)
            raise
        except (RuntimeError, BufferError):
            check_dense(self.name, operands)  # which can name a dtype that DLPack or we lack
            raise

    def _under_legacy_vmap(self, operands: Tensors, *settings: Any) -> Tensors:
        """The older `vmap`, which `torch.autograd` still uses for batches of gradients."""
        for level in range(1, _LEGACY_VMAP_LEVELS):
            # An operand that isn't mapped at this level comes back with no items.
            items = [torch._remove_batch_dim(x, level, 0, 0) for x in operands]
            if size := max(map(len, items)):
                break
        else:
            raise ShapeError(f"{self.name}: the batch of gradients is empty; give at least one")
        unwrapped = [each if len(each) else x for each, x in zip(items, operands, strict=True)]
        batch = Batch(size, unwrapped, [0 if len(each) else None for each in items])
        results = self.batched(settings, batch)
        count = len(results) - self.has_tape
        return [*(torch._add_batch_dim(x, 0, level) for x in results[:count]), *results[count:]]

    @abstractmethod
    def kernel(
        self, pattern: _core.Pattern, operands: Capsules, launch: Launch, options: Options
    ) -> list[Tensor]:
        """Computes the results."""

    @abstractmethod
    def fake(self, settings: Settings, operands: Tensors) -> list[Tensor]:
        """Returns empty tensors like the results, which are always contiguous."""

    @abstractmethod
    def gradients(self, settings: Settings, saved: Tensors, grads: Tensors, wanted: int) -> Tensors:
        """Returns the gradients of the operands that the bits of `wanted` name."""

    @abstractmethod
    def tangents(self, settings: Settings, operands: Tensors, tangents: Tensors) -> Tensors:
        """Returns the results' derivatives in forward mode."""

    def batched(self, settings: Settings, batch: Batch) -> Tensors:
        """Returns the results under `vmap`, each with the batch in front."""
        return batch.each(lambda *operands: self(settings, *operands))


def tensors_of(arrays: Sequence[_core.Array]) -> list[Tensor]:
    if len(arrays) == 1:
        return [tensor_of(arrays[0])]
    return [tensor_of(array) for array in arrays]


def _backward(op: Op, ctx: Any, grads: Tensors) -> tuple[Tensor | None, ...]:
    needs = ctx.needs_input_grad[1:]
    wanted = mask_of(needs)
    gradients = op.gradients(ctx.settings, ctx.saved_tensors, grads, wanted)
    return None, *spread(gradients, wanted, len(needs))


def _node_name(name: str) -> str:
    return "Spgrad" + name.title().replace("_", "")


def _eager_function(op: Op, name: str) -> Any:
    """A Function whose forward takes the context, as the other kind inspects its signature."""

    def forward(ctx: Any, settings: Settings, *operands: Tensor) -> tuple[Tensor, ...]:
        results = op.compute(settings, operands)
        ctx.settings = settings
        ctx.save_for_backward(*((*operands, results[-1]) if op.has_tape else operands))
        return tuple(results)

    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return _backward(op, ctx, grads)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(_node_name(name), (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]


def _recording_function(op: Op, name: str) -> Any:
    """The Function that records what the shortcut has computed. It takes only the operands."""

    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad
        if False not in needs:
            return tuple(
                op.gradients(ctx.settings, ctx.saved_tensors, grads, (1 << len(needs)) - 1)
            )
        wanted = mask_of(needs)
        gradients = op.gradients(ctx.settings, ctx.saved_tensors, grads, wanted)
        return tuple(spread(gradients, wanted, len(needs)))

    methods = {"forward": staticmethod(_core.keep_results), "backward": staticmethod(backward)}
    function: Any = type(_node_name(name), (torch.autograd.Function,), methods)
    # With a slot, no call has to make a dictionary for its node.
    node = function._backward_cls
    function._backward_cls = type(node.__name__, (node,), {"__slots__": ("settings",)})
    return function.apply


def _general_function(op: Op, name: str) -> Any:
    """The kind of Function that `torch.func` can transform."""

    def forward(settings: Settings, *operands: Tensor) -> tuple[Tensor, ...]:
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(op.registered(list(operands), *settings))

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
        ctx.settings, *operands = inputs
        ctx.save_for_backward(*((*operands, output[-1]) if op.has_tape else operands))
        ctx.save_for_forward(*operands)

    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return _backward(op, ctx, grads)

    def jvp(ctx: Any, _settings: None, *tangents: Tensor) -> tuple[Tensor | None, ...]:
        found = op.tangents(ctx.settings, ctx.saved_tensors[: len(tangents)], tangents)
        return (*found, None) if op.has_tape else tuple(found)

    def vmap(info: Any, dims: tuple[Any, ...], settings: Settings, *operands: Tensor) -> Any:
        results = tuple(op.batched(settings, Batch(info.batch_size, operands, dims[1:])))
        result_dims: list[int | None] = [0] * len(results)
        if op.has_tape:
            result_dims[-1] = None
        return results, tuple(result_dims)

    methods = {
        method.__name__: staticmethod(method)  # type: ignore[arg-type]
        for method in (forward, setup_context, backward, jvp, vmap)
    }
    return type(_node_name(name), (torch.autograd.Function,), methods)
