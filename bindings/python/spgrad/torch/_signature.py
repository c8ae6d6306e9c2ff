"""A pattern's signature, which travels with a layer's values where the pattern can't.

`DistributedDataParallel` and `stack_module_state` move parameters and buffers between layers.
Layers that were pruned by the same share have equally many values, so no shape shows a mix-up.
"""

import hashlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spgrad.errors import SettingError
from spgrad.torch._handles import content_of, copy_of
from spgrad.torch._pattern import Pattern


class Signer:
    """Makes the signature of one pattern, and knows it again."""

    def __init__(self, pattern: Pattern) -> None:
        digest = hashlib.blake2b(digest_size=8)
        for indices in pattern.native.indices(compressed=True):
            digest.update(indices.numpy().data)
        bits = np.unpackbits(np.frombuffer(digest.digest(), np.uint8))
        # Signs survive a cast, and the averaging of a model's buffers.
        self._signs = [2.0 * int(bit) - 1 for bit in bits]
        self._own: Tensor | None = None
        self._was_synchronised = False

    def sign(self, device: torch.device) -> Tensor:
        with torch.inference_mode(False):  # which keeps no versions
            self._own = torch.tensor(self._signs, device=device)
        self._was_synchronised = False
        return self._own

    def check(self, signature: Tensor) -> None:
        if signature is not self._own:
            self._compare(signature)
        elif not self._was_synchronised and signature._version > 0:
            # Only once, as DistributedDataParallel repeats its write, and a GPU would have to wait.
            self._compare(signature)
            self._was_synchronised = True

    def _compare(self, signature: Tensor) -> None:
        plain = torch.func.debug_unwrap(signature)  # under `vmap`, that of every item
        if type(plain) is not Tensor or plain.is_meta:  # a tracer's, which has no data
            return
        with torch._C._DisableFuncTorch():
            found = plain.sign().reshape(-1, len(self._signs)).tolist()
        if any(each != self._signs for each in found):
            raise SettingError(
                "SparseLinear: these values come from a layer with another pattern, such as "
                "another process's or another member of an ensemble; prune them all alike, or "
                "load one's state_dict into the others"
            )


def _checked(pattern: Tensor, signer: Tensor, signature: Tensor) -> Tensor:
    content_of(signer).check(signature)
    return copy_of(pattern)


def _checked_batch(
    _info: Any, dims: tuple[Any, ...], pattern: Tensor, signer: Tensor, signatures: Tensor
) -> tuple[Tensor, None]:
    return checked_pattern(pattern, signer, signatures.movedim(dims[2], 0)), None


_NAME = "spgrad::checked_pattern"
torch.library.define(
    _NAME,
    "(Tensor pattern, Tensor signer, Tensor signature) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
torch.library.impl(_NAME, "CompositeExplicitAutograd", _checked)
torch.library.register_fake(_NAME, lambda pattern, *_: torch.empty_like(pattern))
torch.library.register_vmap(_NAME, _checked_batch)

checked_pattern = torch.ops.spgrad.checked_pattern.default
"""`Signer.check` for a compiled graph, which can't drop it, as the product needs its result."""
