"""Makes the MKL inside PyTorch run its best kernels on any processor, and names them."""

import ctypes
import os
import sys
from pathlib import Path

import torch

VENDOR_LIBRARY = "libspgrad_mkl_vendor.so"  # from peers/mkl_vendor.cpp
BRANCHES = {8: "sse4.2", 9: "avx", 10: "avx2", 12: "avx512", 14: "avx512", 15: "avx10"}


def use_best_kernels(build_folder: Path) -> None:
    """Starts the script again if need be, as the library must be loaded before PyTorch."""
    library = build_folder.resolve() / VENDOR_LIBRARY
    preloaded = os.environ.get("LD_PRELOAD", "")
    if not torch.backends.mkl.is_available() or VENDOR_LIBRARY in preloaded:
        return
    if not library.exists():
        raise ValueError(f"{library} is missing; build spgrad-bench in that folder")
    environment = os.environ | {"LD_PRELOAD": f"{library} {preloaded}"}
    os.execve(sys.executable, sys.orig_argv, environment)


def description() -> str:
    if not torch.backends.mkl.is_available():
        return f"PyTorch {torch.__version__} without MKL"
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
    kernels = BRANCHES.get(library.mkl_serv_cbwr_get_auto_branch(), "generic")
    return f"PyTorch {torch.__version__} with MKL's {kernels} kernels"
