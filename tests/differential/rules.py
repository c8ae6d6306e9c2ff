"""The reasons for which spgrad may refuse a call, and the ways in which a step can end."""

from enum import Enum


class Rule(Enum):
    """The type of the error, and its cause."""

    SHAPE = "ShapeError", "shapes that don't fit"
    INDEX = "IndexError", "an index or dimension out of range"
    DTYPE = "DTypeError", "a dtype or scalar that the op doesn't take"
    SOLVE = "SolveError", "a matrix that the method can't take"
    TRACKED_WRITE = "AutogradError", "a write in grad mode, with a tensor that requires grad"
    INFERENCE_WRITE = "AutogradError", "a write to an inference tensor outside InferenceMode"
    EXPANDED_WRITE = "AutogradError", "a write to an expanded tensor"
    CONST_WRITE = "AutogradError", "a write to memory borrowed as const"
    INFERENCE_SAVE = "AutogradError", "an inference tensor that backward would need"
    INFERENCE_LEAF = "AutogradError", "requires_grad_ on an inference tensor"
    NOT_A_LEAF = "AutogradError", "a tensor that isn't a leaf, where one is due"
    EDITED_RESULT = "AutogradError", "a recorded result that was then written to"
    STALE_SAVE = "AutogradError", "a saved tensor that was then written to"
    STALE_FACTORS = "AutogradError", "a factorised matrix that was then written to"
    SPENT_GRAPH = "AutogradError", "a spent graph"
    NO_GRAPH = "AutogradError", "a gradient of, or for, a tensor that doesn't require grad"
    NOT_A_LOSS = "AutogradError", "no grad_output, for an output that isn't one real number"
    DUPLICATES = "AutogradError", "grad() of a matrix with duplicates"

    def __init__(self, error: str, cause: str) -> None:
        self.error = error
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.error}: {self.cause}"


class MismatchError(Exception):
    """spgrad and the model disagree: the test has failed."""


class RefusedError(Exception):
    """spgrad threw an error that the rules call for."""


class UnsuitableError(Exception):
    """The call was not made, as rounding could decide its result or its operands are missing."""
