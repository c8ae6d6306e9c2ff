"""The model of spgrad's graph, with a node for each public op.

An op may be made of several inside, and then the rules leave some things open: whether it saved an
operand or a copy, and what the gradient of its gradient passes through. So the model knows some
facts for certain, which require an error, and others as possible, which allow one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch


@dataclass(eq=False)
class Memory:
    """What all aliases agree on."""

    inference: bool = False
    borrowed: bool = False
    read_only: bool = False
    version: int = 0


@dataclass(frozen=True)
class Save:
    memory: Memory
    version: int
    certain_for: frozenset[int] = frozenset()  # the inputs whose gradients must read this memory

    @property
    def is_stale(self) -> bool:
        return self.memory.version != self.version


@dataclass(eq=False)
class Node:
    trace: torch.Tensor  # the same place in PyTorch's graph, where nothing is written or spent
    inputs: list["Node | None"] = field(default_factory=list)
    saves: list[Save] = field(default_factory=list)
    is_gradient: bool = False  # made by create_graph, so its inputs are only possible ones
    spent: bool = False
    possibly_spent: bool = False

    @property
    def is_leaf(self) -> bool:
        return not self.inputs


class Walk:
    """The nodes that a backward pass reaches, and those whose rules it runs."""

    def __init__(self, root: Node, is_target: Callable[[Node], bool], *, certain: bool) -> None:
        self.reached: dict[Node, bool] = {}  # whether its gradient is wanted
        self.runs: dict[Node, set[int]] = {}  # the inputs for which it does
        self._is_target = is_target
        self._certain = certain
        self._visit(root)

    def _visit(self, node: Node) -> bool:
        if node not in self.reached:
            inputs = [] if self._certain and node.is_gradient else node.inputs
            wanted = {i for i, source in enumerate(inputs) if source and self._visit(source)}
            if wanted:
                self.runs[node] = wanted
            self.reached[node] = bool(wanted) or self._is_target(node)
        return self.reached[node]
