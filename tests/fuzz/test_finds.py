from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS

CASES = {f"{name}-seed-{n}": seed for name, (_, seeds) in TARGETS.items() for n, seed in enumerate(seeds)}
CASES |= {file.name: file.read_bytes() for file in sorted(Path(__file__).parent.glob("finds/*"))}


@pytest.mark.parametrize("case", CASES)
def test_a_target_holds(case):
    holds, _ = TARGETS[case.partition("-")[0]]
    holds(CASES[case])
