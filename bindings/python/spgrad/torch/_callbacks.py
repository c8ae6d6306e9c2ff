"""A solve's monitor and preconditioner, held so that a cycle through them can be collected.

The garbage collector sees neither what a handle's storage owns nor what a tape does. So those have
only a relay, and the functions are an attribute of the handle, which the graph keeps for backward.
"""

import weakref
from functools import partial
from typing import Any

from torch import Tensor

from spgrad._options import Callbacks
from spgrad.errors import SettingError
from spgrad.torch._handles import handle_of
from spgrad.torch._uncompiled import uncompiled


class _Owner:
    def __init__(self, callbacks: Callbacks) -> None:
        self.functions: tuple[Any, ...] = (callbacks.monitor, *callbacks.preconditioners)


class Relay:
    """Passes a kernel's calls on to the functions, without keeping them alive."""

    def __init__(self, owner: _Owner, callbacks: Callbacks) -> None:
        self._owner = weakref.ref(owner)
        self._count, self._has_monitor = len(owner.functions), callbacks.monitor is not None
        self._report = callbacks.report

    def callbacks(self) -> Callbacks:
        monitor, *functions = (partial(self._call, place) for place in range(self._count))
        return Callbacks(functions, monitor if self._has_monitor else None, self._report)

    def follow(self, other: "Relay") -> None:
        """A checkpoint repeats a solve, and then keeps only the tape of the repetition."""
        self._owner = other._owner

    def _call(self, place: int, argument: object) -> Any:
        owner = self._owner()
        if owner is None:
            raise SettingError(
                "solve: this graph refers to a monitor or a preconditioner that is gone; pass "
                "neither to a solve that is traced"
            )
        return owner.functions[place](argument)


@uncompiled
def handle_of_callbacks(callbacks: Callbacks) -> Tensor:
    """Returns a handle whose content is a Relay."""
    owner = _Owner(callbacks)
    handle = handle_of(Relay(owner, callbacks))
    vars(handle)["owner"] = owner
    return handle
