"""The C API from Python through ctypes, with each result checked against SciPy."""

import argparse
import ctypes
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.typing import NDArray

DTYPES = {
    "float32": 0,
    "float64": 1,
    "float16": 2,
    "complex64": 4,
    "complex128": 5,
    "int32": 6,
    "int64": 7,
}
AS_STORED = 0x7FFF
ACTIVATION_RELU = 1
SHAPE_ERROR = 2


class View(ctypes.Structure):
    """A spgrad_view. In a signature it also takes a NumPy array of any strides, or None."""

    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("ndim", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("device", c_int32),
    )

    @classmethod
    def from_param(cls, array: Any) -> Any:
        if array is None:
            return None
        if isinstance(array, cls):
            return ctypes.byref(array)
        if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
            raise ValueError("the array needs native byte order, and strides of whole elements")
        extents = c_int64 * array.ndim
        shape = extents(*array.shape)
        strides = extents(*(stride // array.itemsize for stride in array.strides))
        dtype = DTYPES[array.dtype.name]
        return ctypes.byref(cls(array.ctypes.data, dtype, array.ndim, shape, strides, 0))


HANDLE = c_void_p
OUT = POINTER(HANDLE)
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "matrix_csr": (c_int64, c_int64, View, View, View, OUT),
    "matrix_load": (c_char_p, c_int32, OUT),
    "matrix_freeze": (HANDLE, OUT),
    "matrix_save": (HANDLE, c_char_p),
    "matmul": (HANDLE, View, View),
    "linear": (View, HANDLE, View, c_int32, View),
    "matmul_backward": (HANDLE, View, View, View, View),
    "solve": (HANDLE, View, c_void_p, View, c_void_p),
    "tensor_from_dlpack": (c_void_p, OUT),
    "tensor_view": (HANDLE, View),
}


class SpgradError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Library:
    def __init__(self, path: str) -> None:
        self._c = ctypes.CDLL(path)
        self._c.spgrad_last_error.restype = c_char_p
        for name, parameters in SIGNATURES.items():
            getattr(self._c, f"spgrad_{name}").argtypes = parameters

    def call(self, name: str, *arguments: Any) -> None:
        """Calls spgrad_<name>, and raises if it fails."""
        status = getattr(self._c, f"spgrad_{name}")(*arguments)
        if status != 0:
            raise SpgradError(status, self._c.spgrad_last_error().decode(errors="replace"))

    @contextmanager
    def make(self, name: str, *arguments: Any) -> Iterator[c_void_p]:
        """Calls a function whose last parameter receives a handle, and frees that afterwards."""
        handle = HANDLE()
        self.call(name, *arguments, ctypes.byref(handle))
        free = getattr(self._c, f"spgrad_{name.split('_')[0]}_free")
        free.restype = None
        try:
            yield handle
        finally:
            free(handle)


def agree(label: str, ours: Any, expected: Any) -> None:
    np.testing.assert_allclose(ours, expected, rtol=1e-10, atol=1e-12, err_msg=label)
    print(f"{label}: agrees with SciPy")


def products(spgrad: Library, handle: c_void_p, a: Any, x: NDArray[Any]) -> None:
    y = np.empty_like(x)
    spgrad.call("matmul", handle, x[::-1], y)
    agree("product with a reversed view", y, a @ x[::-1])

    grad_x, grad_values = np.empty_like(x), np.empty_like(a.data)
    spgrad.call("matmul_backward", handle, x, y, grad_x, grad_values)
    entries = a.tocoo()
    agree("gradient for x", grad_x, a.T @ y)
    agree("gradient for the values", grad_values, (y[entries.row] * x[entries.col]).sum(axis=1))

    spgrad.call("solve", handle, x, None, y, None)
    agree("solve", y, scipy.sparse.linalg.spsolve(a, x))

    try:
        spgrad.call("matmul", handle, x[1:], y)
    except SpgradError as error:
        if error.status != SHAPE_ERROR:
            raise
        print(f"a mistake is an exception: {error}")
    else:
        raise AssertionError("a short operand was accepted")


def serving(spgrad: Library, handle: c_void_p, a: Any, requests: NDArray[Any]) -> None:
    """ctypes releases the GIL during a call, so the threads run at once."""
    bias = np.linspace(-1, 1, a.shape[0])
    with spgrad.make("matrix_freeze", handle) as frozen, ThreadPoolExecutor(4) as pool:

        def answer(request: NDArray[Any]) -> NDArray[Any]:
            out = np.empty_like(bias)
            spgrad.call("linear", request, frozen, bias, ACTIVATION_RELU, out)
            return out

        answers = list(pool.map(answer, requests))
    agree("frozen layer from 4 threads", answers, np.maximum(requests @ a.T + bias, 0))


def files(spgrad: Library, a: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = Path(folder, "theirs.npz"), Path(folder, "ours.npz")
        scipy.sparse.save_npz(theirs, a)
        with spgrad.make("matrix_load", bytes(theirs), AS_STORED) as loaded:
            spgrad.call("matrix_save", loaded, bytes(ours))
        agree("load and save", scipy.sparse.load_npz(ours).toarray(), a.toarray())


def dlpack(spgrad: Library, handle: c_void_p, a: Any, x: NDArray[Any]) -> None:
    """Any library's tensor can come in this way, a GPU's included."""
    capsule = ctypes.py_object(x.__dlpack__())
    python = ctypes.pythonapi
    python.PyCapsule_GetPointer.restype = c_void_p
    managed = python.PyCapsule_GetPointer(capsule, b"dltensor")
    view, y = View(), np.empty_like(x)
    with spgrad.make("tensor_from_dlpack", managed) as tensor:
        # spgrad owns it now, and the new name stops the capsule from deleting it too.
        python.PyCapsule_SetName(capsule, b"used_dltensor")
        spgrad.call("tensor_view", tensor, view)
        spgrad.call("matmul", handle, view, y)
    np.testing.assert_equal(view.data, x.ctypes.data, "the tensor was copied")
    agree("product with a DLPack tensor", y, a @ x)


def main() -> None:
    built = Path(__file__).resolve().parents[1] / "build/release/libspgrad.so"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", nargs="?", default=str(built), help="default: %(default)s")
    try:
        spgrad = Library(parser.parse_args().library)
    except (OSError, AttributeError) as error:
        parser.error(f"{error}; run ./dev test, or give the path of libspgrad.so")
    rng = np.random.default_rng(0)
    n = 200
    noise = rng.standard_normal((n, n)) * (rng.random((n, n)) < 0.05)
    a = scipy.sparse.csr_array(noise + 10 * np.eye(n))
    x = rng.standard_normal((n, 5))
    with spgrad.make("matrix_csr", n, n, a.indptr, a.indices, a.data) as handle:
        products(spgrad, handle, a, x)
        serving(spgrad, handle, a, rng.standard_normal((64, n)))
        dlpack(spgrad, handle, a, x)
    files(spgrad, a)


if __name__ == "__main__":
    main()
