"""The GPU's benchmark runs on the CPU too, with a tiny matrix. Nothing here reads a time."""

import re
import runpy
import sys
from pathlib import Path

import pytest
import scipy

import spgrad.torch as st


@pytest.fixture
def benchmark_status(tmp_path, monkeypatch):
    file = tmp_path / "wide.npz"
    scipy.sparse.save_npz(file, scipy.sparse.random_array((20, 30), density=0.1, rng=1).tocsr())
    arguments = [str(file), "--device=cpu", "--rounds=1", "--round-ms=0.01"]
    monkeypatch.setattr(sys, "argv", ["gpu.py", *arguments])
    return runpy.run_path(str(Path(__file__).parents[3] / "bench/pytorch/gpu.py"))["main"]


def test_every_route_runs_and_each_target_has_a_ratio(benchmark_status, capsys):
    assert benchmark_status() == 0
    output = capsys.readouterr().out
    assert "left out" not in output
    targets = re.findall(r"^  (\w+) and .* of (\d) cases; mean [\d.]+x", output, re.MULTILINE)
    assert targets == [("product", "3"), ("softmax", "1")]


def test_a_wrong_result_fails_the_run(benchmark_status, capsys, monkeypatch):
    right = st.softmax
    monkeypatch.setattr(st, "softmax", lambda a: 1.01 * right(a))
    assert benchmark_status() == 1
    assert "disagree on softmax" in capsys.readouterr().err
