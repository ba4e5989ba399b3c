"""`python -m tests.fuzz TARGET [libFuzzer's flags]`. Each find is saved in `finds/`, as a test."""

import json
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["toolpulse"]):
    from tests.fuzz.targets import TARGETS

ODD_VALUES = [
    None,
    True,
    -1,
    1.5,
    1e308,
    10**30,
    "",
    "\ud800",
    "http://[",
    "9" * 30,
    [],
    [[]],
    [None],
    {},
    {"": {}},
]


def with_an_odd_value(value, dice):
    if isinstance(value, dict | list) and value and dice.random() < 0.85:
        key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = with_an_odd_value(value[key], dice)
        return value
    return dice.choice(ODD_VALUES)


def mutate(data, most, seed):
    """Changed bytes are seldom still JSON, so half the time a value is changed instead."""
    dice, lines = random.Random(seed), data.split(b"\n")
    at = dice.randrange(len(lines))
    try:
        lines[at] = json.dumps(with_an_odd_value(json.loads(lines[at]), dice)).encode()
    except (ValueError, RecursionError):
        return atheris.Mutate(data, most)
    return b"\n".join(lines)[:most] if seed % 2 else atheris.Mutate(data, most)


program, name, *flags = sys.argv
target, seeds = TARGETS[name]
(finds := Path(__file__).with_name("finds")).mkdir(exist_ok=True)
corpus = tempfile.mkdtemp(prefix="toolpulse-fuzz-")
for number, seed in enumerate(seeds):
    Path(corpus, str(number)).write_bytes(seed)
atheris.Setup(
    [program, corpus, f"-artifact_prefix={finds}/{name}-", "-timeout=20", *flags],
    target,
    custom_mutator=mutate,
)
atheris.Fuzz()
