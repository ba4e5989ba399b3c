"""`make bench`: runs the parts, and prints their figures as Markdown. Progress goes to standard error.

A part is a module here with `measure(run: Run) -> Iterator[Figure]`, and its name in one of the lists below.
"""

import argparse
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks import machine
from benchmarks.figures import Figure, Run, quantity, table

PARTS = ["proxy", "replay", "scale", "agent_side", "transcripts", "queries", "fleet"]
# Too long for the default run.
PARTS_BY_NAME_ONLY: list[str] = ["soak"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure ToolPulse.")
    parser.add_argument(
        "parts",
        nargs="*",
        default=PARTS,
        metavar="PART",
        help=f"by default: {', '.join(PARTS)}; only by name: {', '.join(PARTS_BY_NAME_ONLY)}",
    )
    parser.add_argument("--size", type=float, default=1.0, help="the share of the full work, such as 0.01")
    given = parser.parse_args()
    known = PARTS + PARTS_BY_NAME_ONLY
    if unknown := [name for name in given.parts if name not in known]:
        parser.error(f"there is no part named {', '.join(unknown)}. Choose from {', '.join(known)}.")
    if not given.size > 0:
        parser.error("--size must be above 0.")
    return given


def run_part(name: str, size: float) -> tuple[list[Figure], bool]:
    """The part's figures, and whether it ran to its end. One that fails leaves the others to run."""
    figures = []
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix=f"toolpulse-bench-{name}-") as folder:
        try:
            for figure in import_module(f"benchmarks.{name}").measure(Run(Path(folder), size)):
                figures.append(figure)
                print(f"{name}: {figure.measure}: {quantity(figure.value, figure.unit)}", file=sys.stderr)
        except Exception:
            traceback.print_exc()
            return figures, False
    print(f"{name}: done in {time.monotonic() - started:.0f} s", file=sys.stderr)
    return figures, True


def main() -> int:
    given = arguments()
    heading = machine.describe()
    if given.size != 1:
        heading += f" **The work was scaled by {given.size:g}, so the targets do not apply.**"
    results = {name: run_part(name, given.size) for name in given.parts}
    figures = [figure for measured, _ in results.values() for figure in measured]
    print(f"{heading}\n\n{table(figures)}")
    if failed := [name for name, (_, finished) in results.items() if not finished]:
        print(f"\nDid not finish: {', '.join(failed)}.")
    return int(bool(failed) or (given.size == 1 and any(figure.missed for figure in figures)))


if __name__ == "__main__":
    sys.exit(main())
