"""The products as ops. Their gradients are these ops again, which gives every order."""

import torch
from torch import Tensor

from spgrad import _core
from spgrad.torch._batching import MATRIX, VALUES, Batch
from spgrad.torch._exchange import Launch
from spgrad.torch._op import Capsules, Op, Options, Settings, Tensors, spread, tensors_of

LEFT = "a @ x"
RIGHT = "x @ a"
LAYER = "x @ a.T"

_OF_VALUES, _OF_X, _OF_THIRD = 1, 2, 4
_OF_BOTH = _OF_VALUES | _OF_X


def empty_product(values: Tensor, x: Tensor, extent: int, product: str = LEFT) -> Tensor:
    """Returns an empty result in which `extent` takes the place of the dimension that is summed."""
    if x.dim() == 1:
        return x.new_empty((*values.shape[:-1], extent))
    batch = torch.broadcast_shapes(values.shape[:-1], x.shape[:-2])
    matrix = (extent, x.shape[-1]) if product == LEFT else (x.shape[-2], extent)
    return x.new_empty((*batch, *matrix))


def _vector_dim(product: str) -> int:
    return -1 if product == LEFT else -2


class _Matmul(Op):
    """Of the values and x."""

    def kernel(
        self, pattern: _core.Pattern, operands: Capsules, launch: Launch, options: Options
    ) -> list[Tensor]:
        return tensors_of(_core.matmul(pattern, operands, launch, options[0]))

    def fake(self, settings: Settings, operands: Tensors) -> list[Tensor]:
        _, (rows, cols, _), product = settings
        return [
            empty_product(operands[0], operands[1], cols if product == RIGHT else rows, product)
        ]

    def gradients(self, settings: Settings, saved: Tensors, grads: Tensors, wanted: int) -> Tensors:
        return matmul_backward.call((*settings, wanted), (*saved, *grads))

    def tangents(self, settings: Settings, operands: Tensors, tangents: Tensors) -> Tensors:
        (values, x), (d_values, d_x) = operands, tangents
        return [self(settings, d_values, x)[0] + self(settings, values, d_x)[0]]

    def batched(self, settings: Settings, batch: Batch) -> Tensors:
        if not batch.is_vector(1):
            return self(settings, *batch.broadcast([VALUES, MATRIX]))
        dim = _vector_dim(settings[2])
        batch.unsqueeze(1, dim)
        return [self.batched(settings, batch)[0].squeeze(dim)]


class _MatmulBackward(Op):
    """Of the values, x and the product's gradient g. One kernel gives the gradients of both.

    The first result doesn't depend on the values, nor the second on x.
    """

    def kernel(
        self, pattern: _core.Pattern, operands: Capsules, launch: Launch, options: Options
    ) -> list[Tensor]:
        return tensors_of(_core.matmul_backward(pattern, operands, launch, *options))

    def fake(self, settings: Settings, operands: Tensors) -> list[Tensor]:
        wanted = settings[-1]
        return [x.new_empty(x.shape) for place, x in enumerate(operands[:2]) if wanted >> place & 1]

    def gradients(self, settings: Settings, saved: Tensors, grads: Tensors, wanted: int) -> Tensors:
        product, (values, x, g) = settings[:-1], saved
        for_values, for_x = spread(grads, settings[-1], 2)
        found: list[Tensor] = []
        if wanted & _OF_VALUES:
            found += (
                [torch.zeros_like(values)]
                if for_x is None
                else self((*product, _OF_VALUES), values, for_x, g)
            )
        if wanted & _OF_X:
            found += (
                [torch.zeros_like(x)]
                if for_values is None
                else self((*product, _OF_X), for_values, x, g)
            )
        if wanted & _OF_THIRD:
            pairs = [(for_values, x), (values, for_x)]
            terms = [matmul(product, a, b)[0] for a, b in pairs if a is not None and b is not None]
            found.append(sum(terms[1:], terms[0]))
        return found

    def tangents(self, settings: Settings, operands: Tensors, tangents: Tensors) -> Tensors:
        first = self(settings, *tangents[:2], operands[2])
        second = self(settings, *operands[:2], tangents[2])
        return [a + b for a, b in zip(first, second, strict=True)]

    def batched(self, settings: Settings, batch: Batch) -> Tensors:
        product, wanted = settings[2:]
        shapes = [batch.item_shape(place) for place in range(2) if wanted >> place & 1]
        if batch.is_vector(1):
            batch.unsqueeze(1, _vector_dim(product))
            batch.unsqueeze(2, _vector_dim(product))
        for place in (0, 1, 2) if wanted & _OF_VALUES else (1, 2):
            batch.expand(place)
        found = self(settings, *batch.broadcast([VALUES, MATRIX, MATRIX]))
        return [x.reshape(batch.size, *shape) for x, shape in zip(found, shapes, strict=True)]


class _Linear(Op):
    """Of the values, x and perhaps a bias."""

    def kernel(
        self, pattern: _core.Pattern, operands: Capsules, launch: Launch, options: Options
    ) -> list[Tensor]:
        return tensors_of(_core.linear(pattern, operands, launch, options[0]))

    def fake(self, settings: Settings, operands: Tensors) -> list[Tensor]:
        return matmul.fake((*settings[:2], LAYER), operands)

    def gradients(self, settings: Settings, saved: Tensors, grads: Tensors, wanted: int) -> Tensors:
        found: list[Tensor] = []
        if wanted & _OF_BOTH:
            found += matmul.gradients((*settings[:2], LAYER), saved[:2], grads, wanted & _OF_BOTH)
        if wanted & _OF_THIRD:
            found.append(grads[0].sum_to_size(saved[2].shape))
        return found

    def tangents(self, settings: Settings, operands: Tensors, tangents: Tensors) -> Tensors:
        (product,) = matmul.tangents((*settings[:2], LAYER), operands[:2], tangents[:2])
        return [sum(tangents[2:], product)]

    def batched(self, settings: Settings, batch: Batch) -> Tensors:
        others = [0, *range(2, len(batch.operands))]
        if all(not batch.is_mapped[place] and batch.is_vector(place) for place in others):
            return self(settings, *batch.operands)
        return super().batched((*settings[:2], False), batch)


class _Sddmm(Op):
    """Of u and v: their product at each of the pattern's entries."""

    def kernel(
        self, pattern: _core.Pattern, operands: Capsules, launch: Launch, options: Options
    ) -> list[Tensor]:
        return tensors_of(_core.sddmm(pattern, operands, launch))

    def fake(self, settings: Settings, operands: Tensors) -> list[Tensor]:
        u, v = operands
        batch = torch.broadcast_shapes(u.shape[:-2], v.shape[:-2])
        return [u.new_empty((*batch, settings[1][2]))]

    def gradients(self, settings: Settings, saved: Tensors, grads: Tensors, wanted: int) -> Tensors:
        (u, v), (g,) = saved, grads
        found = []
        if wanted & 1:
            found.append(matmul((*settings, LEFT), g, v.mH)[0].sum_to_size(u.shape))
        if wanted & 2:
            found.append(matmul((*settings, RIGHT), g, u.mH)[0].sum_to_size(v.shape))
        return found

    def tangents(self, settings: Settings, operands: Tensors, tangents: Tensors) -> Tensors:
        (u, v), (d_u, d_v) = operands, tangents
        return [self(settings, d_u, v)[0] + self(settings, u, d_v)[0]]

    def batched(self, settings: Settings, batch: Batch) -> Tensors:
        if batch.is_vector(0) or batch.is_vector(1):  # which the kernel refuses
            return super().batched(settings, batch)
        return self(settings, *batch.broadcast([MATRIX, MATRIX]))


matmul: Op = _Matmul("matmul", ["str product"], is_product=True)
matmul_backward: Op = _MatmulBackward(
    "matmul_backward", ["str product", "int wanted"], is_product=True
)
linear: Op = _Linear("linear", ["bool frozen"], is_product=True)
sddmm: Op = _Sddmm("sddmm", is_product=True)

matmul_shortcut = matmul.shortcut
