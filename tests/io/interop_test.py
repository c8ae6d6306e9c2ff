"""NumPy, SciPy and safetensors write files, spgrad loads and saves them, and they read the result.

Usage: interop_test.py PATH_OF_SPGRAD_CONVERT [UNITTEST_ARGUMENT...]
"""

import itertools
import json
import pickle
import subprocess
import sys
import tarfile
import tempfile
import unittest
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import scipy.io
import scipy.sparse

EXACT = ["f2", "f4", "f8", "c8", "c16", "i4", "i8"]
WIDENED = {"?": "i4", "i1": "i4", "i2": "i4", "u1": "i4", "u2": "i4", "u4": "i8", "u8": "i8"}
LOADS_AS = {code: code for code in EXACT} | WIDENED


def sample(code: str, shape: tuple[int, ...]) -> Any:
    """Values from all over the type's range, as far as int64 reaches."""
    random = np.random.default_rng(1)
    dtype = np.dtype(code)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return random.integers(limits.min, min(limits.max, 2**63 - 1), shape, dtype, endpoint=True)
    real, imaginary = random.normal(size=(2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def pruned(code: str, shape: tuple[int, int] = (6, 9)) -> Any:
    dense = sample(code, shape)
    dense[np.random.default_rng(2).random(shape) < 0.6] = 0
    return dense


class Interop(unittest.TestCase):
    program: str

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.npy = self.folder / "theirs.npy"
        self.npz = self.folder / "theirs.npz"

    def run_program(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.program, *arguments], capture_output=True, text=True)

    def convert(self, layout: str, extension: str, *source: str | Path) -> Path:
        ours = self.folder / f"ours.{extension}"
        result = self.run_program(layout, ours, *source)
        self.assertEqual(result.returncode, 0, result.stderr)
        return ours

    def assert_refused(self, path: Path, remedy: str) -> None:
        result = self.run_program("dense", self.folder / "ours.npy", path)
        self.assertEqual(result.returncode, 1)
        self.assertIn(remedy, result.stderr)

    def assert_same(self, actual: Any, expected: Any) -> None:
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        self.assertTrue(actual.tobytes() == expected.tobytes(), f"{actual} is not {expected}")

    def assert_dense(self, expected: Any, *source: str | Path) -> None:
        self.assert_same(np.load(self.convert("dense", "npy", *source)), expected)

    def assert_sparse(self, expected: Any, *source: str | Path) -> None:
        for layout in ["csr", "coo"]:
            ours = scipy.sparse.load_npz(self.convert(layout, "npz", *source))
            self.assertEqual(ours.format, layout)
            self.assert_same(ours.toarray(), expected)

    def test_npy_of_each_type_byte_order_and_element_order(self) -> None:
        for code, endian, order in itertools.product(LOADS_AS, "<>", "CF"):
            with self.subTest(code=code, endian=endian, order=order):
                array = sample(code, (2, 3, 4))
                np.save(self.npy, array.astype(endian + code, order=order))
                self.assert_dense(array.astype(LOADS_AS[code]), self.npy)

    def test_npy_of_each_version_and_rank(self) -> None:
        for major, shape in itertools.product([1, 2, 3], [(), (5,), (0, 3), (1,) * 16]):
            with self.subTest(major=major, shape=shape):
                array = sample("f4", shape)
                with self.npy.open("wb") as file:
                    np.lib.format.write_array(file, array, version=(major, 0))
                self.assert_dense(array, self.npy)

    def test_npz_arrays_by_name(self) -> None:
        large = sample("i2", (1201, 501))  # read in several steps
        for save in [np.savez, np.savez_compressed]:
            save(self.npz, large=large.astype(">i2"), weight=pruned("f4"))
            self.assert_dense(large.astype("i4"), self.npz, "large")
            self.assert_sparse(pruned("f4"), self.npz, "weight")

    def test_npz_of_each_sparse_format(self) -> None:
        formats = ["csr", "csc", "coo", "bsr", "dia"]
        for name, compressed, shape in itertools.product(formats, [False, True], [(6, 9), (8, 3)]):
            with self.subTest(format=name, compressed=compressed, shape=shape):
                dense = pruned("f8", shape)
                matrix = scipy.sparse.csr_array(dense)
                matrix = matrix.tobsr((2, 3)) if name == "bsr" else matrix.asformat(name)
                scipy.sparse.save_npz(self.npz, matrix, compressed=compressed)
                self.assert_sparse(dense, self.npz)
        for name in formats:
            with self.subTest(format=name, entries=0):
                scipy.sparse.save_npz(self.npz, scipy.sparse.csr_matrix((3, 4)).asformat(name))
                self.assert_sparse(np.zeros((3, 4)), self.npz)

    def test_npz_of_each_value_type(self) -> None:
        for code in sorted(LOADS_AS.keys() - {"f2"}):  # SciPy has no sparse float16
            with self.subTest(code=code):
                scipy.sparse.save_npz(self.npz, scipy.sparse.csc_matrix(pruned(code)))
                self.assert_sparse(pruned(code).astype(LOADS_AS[code]), self.npz)

    def test_npz_with_unsorted_and_repeated_entries(self) -> None:
        arrays = ([1.0, 2.0, 4.0, 0.0], [2, 0, 2, 1], [0, 3, 3, 4])
        for matrix in [scipy.sparse.csr_array(arrays), scipy.sparse.csc_array(arrays)]:
            scipy.sparse.save_npz(self.npz, matrix)
            self.assert_sparse(matrix.toarray(), self.npz)
            ours = scipy.sparse.load_npz(self.convert("csr", "npz", self.npz))
            self.assertTrue(ours.has_canonical_format)
            self.assertEqual(ours.nnz, 3)

    def test_npz_with_repeated_booleans(self) -> None:
        matrix = scipy.sparse.coo_array(([True, True, False], ([0, 0, 1], [1, 1, 0])))
        scipy.sparse.save_npz(self.npz, matrix)
        self.assert_sparse(matrix.toarray().astype("i4"), self.npz)

    def test_npz_saved_array_by_array(self) -> None:
        matrix = scipy.sparse.csr_array(pruned("f4"))
        parts = ["data", "indices", "indptr", "shape"]
        arrays = {f"adj_{part}": getattr(matrix, part) for part in parts}
        np.savez(self.npz, labels=np.array([{}]), **arrays)
        self.assert_sparse(pruned("f4"), self.npz, "adj")

    def test_npz_diagonals_of_any_length(self) -> None:
        for length in [2, 5, 8]:
            matrix = scipy.sparse.dia_array((sample("f8", (4, length)), [-2, 0, 3, 7]), (4, 5))
            scipy.sparse.save_npz(self.npz, matrix)
            self.assert_sparse(matrix.toarray(), self.npz)

    def test_npz_tags_index_widths_and_coords(self) -> None:
        matrix = scipy.sparse.coo_array(pruned("f4"))
        tags = [b"coo", "coo", np.array("coo", ">U3")]
        for tag, width in zip(itertools.cycle(tags), ["i1", "u2", ">i4", "u4", "i8", "u8"]):
            coords = np.array(matrix.coords, width)
            for indices in [{"coords": coords}, {"row": coords[0], "col": coords[1]}]:
                with self.subTest(tag=tag, width=width, indices=list(indices)):
                    np.savez(self.npz, format=tag, shape=matrix.shape, data=matrix.data, **indices)
                    self.assert_dense(matrix.toarray(), self.npz)

    def test_matrix_market(self) -> None:
        for code, extension in itertools.product(["f8", "c16", "i8"], ["mtx", "mtx.gz"]):
            with self.subTest(code=code, extension=extension):
                dense = pruned(code)
                theirs = self.folder / "theirs.mtx"
                scipy.io.mmwrite(theirs, scipy.sparse.coo_array(dense))
                self.assert_same(scipy.io.mmread(self.convert("dense", extension, theirs)), dense)
                ours = scipy.io.mmread(self.convert("csr", extension, theirs))
                self.assert_same(ours.toarray(), dense)

    def test_tar_of_each_dialect(self) -> None:
        matrix, side = self.folder / "a.mtx", self.folder / "b.mtx"
        scipy.io.mmwrite(matrix, scipy.sparse.coo_array(pruned("f8")))
        scipy.io.mmwrite(side, sample("f8", (6, 1)))
        path = self.folder / "theirs.tar.gz"
        dialects = [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]
        for dialect, name in itertools.product(dialects, ["bus", "größe", "long" * 20]):
            with self.subTest(dialect=dialect, name=name):
                with tarfile.open(path, "w:gz", format=dialect) as archive:
                    archive.add(side, f"{name}/{name}_b.mtx")
                    archive.add(matrix, f"{name}/{name}.mtx")
                self.assert_sparse(pruned("f8"), path)
                self.assert_dense(sample("f8", (6, 1)), path, f"{name}_b")

    def test_a_pruned_layer_in_shards(self) -> None:
        weight, mask = sample("f4", (6, 9)), sample("?", (6, 9))
        shards = {"fc.weight_orig": "1.safetensors", "fc.weight_mask": "2.safetensors"}
        for (name, shard), tensor in zip(shards.items(), [weight, mask], strict=True):
            safetensors.numpy.save_file({name: tensor}, self.folder / shard)
        index = self.folder / "model.safetensors.index.json"
        index.write_text(json.dumps({"metadata": {"total_size": 270}, "weight_map": shards}))
        self.assert_dense(weight * mask, index, "fc.weight")

    def test_safetensors(self) -> None:
        path = self.folder / "model.safetensors"
        codes = LOADS_AS.keys() - {"c8", "c16"}  # older releases write no complex type
        tensors = {f"layer.{code}": sample(code, (3, 2, 5)) for code in codes}
        tensors |= {"gewicht.größe": pruned("f4"), "step": np.array(7), "none": np.zeros((0, 2))}
        safetensors.numpy.save_file(tensors, path, metadata={"format": "pt"})
        for code in codes:
            with self.subTest(code=code):
                name = f"layer.{code}"
                self.assert_dense(tensors[name].astype(LOADS_AS[code]), path, name)
        self.assert_dense(tensors["step"], path, "step")
        self.assert_dense(tensors["none"], path, "none")
        self.assert_sparse(pruned("f4"), path, "gewicht.größe")

    def test_a_checkpoint_as_a_state(self) -> None:
        path = self.folder / "model.safetensors"
        tensors = {f"layer.{code}": sample(code, (3, 2, 5)) for code in ["f2", "f4", "f8", "i4"]}
        tensors |= {'größe "1"': pruned("f4"), "step": np.array(7), "none": np.zeros((0, 2))}
        safetensors.numpy.save_file(tensors, path, metadata={"format": "pt"})
        ours = safetensors.numpy.load_file(self.convert("state", "safetensors", path))
        self.assertEqual(ours.keys(), tensors.keys())
        for name, tensor in tensors.items():
            self.assert_same(ours[name], tensor)

    def test_a_state_is_laid_out_as_the_manual_says(self) -> None:
        old = Path(__file__).parent / "saved_by_0.1.0"
        path = self.convert("state", "safetensors", old.parent / "saved_by_0.2.0/state.safetensors")
        content = path.read_bytes()
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata()
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names if "bfloat16" not in name}

        self.assertEqual(metadata["spgrad.version"], "1")
        header = content[8 : 8 + int.from_bytes(content[:8], "little")]
        rest = header.split(metadata["spgrad.checksum"].encode(), 1)[1]
        self.assertEqual(metadata["spgrad.checksum"], f"{zlib.crc32(rest):08x}")
        for name, array in safetensors.deserialize(content):  # NumPy has no bfloat16
            self.assertEqual(metadata[f"spgrad.crc32.{name}"], f"{zlib.crc32(array['data']):08x}")
        for name, array in arrays.items():
            if f"spgrad.complex.{name}" in metadata:
                arrays[name] = array.view(f"c{2 * array.itemsize}")[..., 0]

        for dtype in [np.dtype(code).name for code in EXACT]:
            with self.subTest(dtype=dtype):
                self.assert_same(arrays[f"dense_{dtype}"], np.load(old / f"dense_{dtype}.npy"))
                self.assert_same(arrays[f"batch_{dtype}:values"], arrays[f"dense_{dtype}"])
                csr = {"row_offsets": "indptr", "col_indices": "indices", "values": "data"}
                coo = {"row_indices": "row", "col_indices": "col", "values": "data"}
                for layout, parts in [("csr", csr), ("coo", coo)]:
                    name = f"{layout}_{dtype}"
                    self.assertEqual(metadata[f"spgrad.{layout}.{name}"], "3,5")
                    with np.load(old / f"{name}.npz") as theirs:
                        for part, scipy_part in parts.items():
                            ours = arrays[f"{name}:{part}"]
                            self.assertEqual(ours.tolist(), theirs[scipy_part].tolist())

    def test_pickles_are_refused(self) -> None:
        matrix = scipy.sparse.csr_array(pruned("f4"))
        np.save(self.npy, np.array([{}, None]))
        self.assert_refused(self.npy, "pickle")
        np.savez(self.npz, matrix)
        self.assert_refused(self.npz, "scipy.sparse.save_npz")
        for protocol in range(2, pickle.HIGHEST_PROTOCOL + 1):
            self.npy.write_bytes(pickle.dumps(matrix, protocol))
            self.assert_refused(self.npy, "pickle")

    def test_what_has_no_counterpart_is_refused(self) -> None:
        np.save(self.npy, np.zeros(2, [("x", "f4"), ("y", "f4")]))
        self.assert_refused(self.npy, "save each field")
        np.save(self.npy, np.array(["text"]))
        self.assert_refused(self.npy, "astype")
        scipy.sparse.save_npz(self.npz, scipy.sparse.coo_array(np.ones(3)))
        self.assert_refused(self.npz, "reshape it to a matrix")


if __name__ == "__main__":
    Interop.program = sys.argv.pop(1)
    unittest.main()
