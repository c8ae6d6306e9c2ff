"""The command line, the summary, and the shortening of a program that fails."""

import argparse
import contextlib
import importlib
import pkgutil
import sys
from pathlib import Path

import torch

from . import ops
from .author import Author
from .checks import Tally
from .interpreter import Interpreter, Step
from .rules import MismatchError, Rule, UnsuitableError
from .session import OPERATIONS, Session


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev differential",
        description="Compares spgrad with PyTorch and SciPy on seeded random programs.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("interpreter", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "--seed", type=int, default=0, help="of the first program; then 1 more each"
    )
    parser.add_argument("--programs", type=positive, default=2000, help="how many to run")
    parser.add_argument("--length", type=positive, default=20, help="ops drawn for each program")
    parser.add_argument("--failures", type=positive, default=1, help="stop after so many")
    parser.add_argument("--show", action="store_true", help="print every program")
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is too few; give 1 or more")
    return int(text)


def replay(interpreter: Interpreter, steps: list[Step]) -> tuple[list[Step], str] | None:
    """The steps that ran up to a mismatch, and that, if there is one."""
    session = Session(interpreter, Tally())
    try:
        for step in steps:
            with contextlib.suppress(UnsuitableError):
                session.run(step)
    except MismatchError as mismatch:
        return session.steps, str(mismatch)
    return None


def shorten(interpreter: Interpreter, steps: list[Step], message: str) -> tuple[list[Step], str]:
    """Drops each step without which the program still fails."""
    for step in reversed(steps):
        if step in steps:
            rest = [other for other in steps if other is not step]
            steps, message = replay(interpreter, rest) or (steps, message)
    return steps, message


def print_program(title: str, steps: list[Step]) -> None:
    print(title, *steps, sep="\n  ")


def print_summary(tally: Tally) -> None:
    print("\nCalls that gave a result, and that were rightly refused")
    cells = [f"{op:>18} {tally.calls[op]:6} {tally.refusals[op]:5}" for op in sorted(OPERATIONS)]
    for first in range(0, len(cells), 3):
        print(*cells[first : first + 3])
    print("\nComparisons")
    for what, count in sorted(tally.comparisons.items()):
        print(f"{count:10}  {what}")
    print("\nErrors that were required; allowed and thrown; allowed and not thrown")
    for rule in Rule:
        print(f"{tally.required[rule]:10} {tally.allowed[rule]:6} {tally.waived[rule]:6}  {rule}")


def main() -> int:
    options = parse_arguments()
    for module in pkgutil.iter_modules(ops.__path__):  # each registers its ops
        importlib.import_module(f"{ops.__name__}.{module.name}")
    torch.set_num_threads(1)

    tally = Tally()
    programs = failures = 0
    with contextlib.closing(Interpreter(options.interpreter)) as interpreter:
        while programs < options.programs and failures < options.failures:
            seed = options.seed + programs
            programs += 1
            session = Session(interpreter, tally)
            try:
                Author(session, seed).write(options.length)
            except MismatchError as mismatch:
                failures += 1
                steps, message = shorten(interpreter, session.steps, str(mismatch))
                again = f"./dev differential --seed {seed} --programs 1 --length {options.length}"
                print_program(f"\nFAILED: {again}\nIn short:", steps)
                print(f"After the last step, {message}", flush=True)
            except Exception:
                print_program(f"The model itself failed, with seed {seed}:", session.steps)
                raise
            if options.show:
                print_program(f"\nSeed {seed}:", session.steps)

    print_summary(tally)
    calls = tally.calls.total() + tally.refusals.total()
    print(f"\n{programs} programs with {calls} calls, beside PyTorch {torch.__version__}:", end=" ")
    print(f"{failures} failed" if failures else "all agree")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
