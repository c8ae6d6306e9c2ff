"""The C++ side, in a process of its own so that a crash is a finding like any other."""

import contextlib
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .rules import MismatchError

Json = Any


class Name(str):
    """A variable, as an argument."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Step:
    """One call of a program."""

    result: str  # a second result has this name and an underscore, and so on
    op: str
    arguments: list[Any]
    guards: tuple[str, ...]  # NoGrad and InferenceMode, outermost first

    def __str__(self) -> str:
        text = f"{self.result} = {self.op}({', '.join(map(repr, self.arguments))})"
        return f"{text}  under {', '.join(self.guards)}" if self.guards else text


class Interpreter:
    def __init__(self, program: Path) -> None:
        self._program = program
        self._process = self._start()

    def reset(self) -> None:
        """Forgets all variables."""
        if self._process.poll() is not None:
            self.close()
            self._process = self._start()
        self._send(None)

    def run(self, step: Step) -> Json:
        assert self._process.stdout is not None
        self._send(vars(step))
        line = self._process.stdout.readline()
        if not line:
            raise MismatchError(f"the interpreter ended with status {self._process.wait()}")
        return json.loads(line)

    def close(self) -> None:
        self._process.communicate()

    def _start(self) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self._program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def _send(self, request: Json) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # the next read reports the end
            line = json.dumps(request, default=lambda number: [number.real, number.imag])
            print(line, file=self._process.stdin, flush=True)
