"""Commands that monitor keep Arrow off its own allocator, whose pages would make their memory creep up."""

import json
import os
import subprocess
import sys

VARIABLE = "ARROW_DEFAULT_MEMORY_POOL"
UNSET = {name: value for name, value in os.environ.items() if name != VARIABLE}

COMMAND_THEN_USE = """
import contextlib
from toolpulse.__main__ import main
with contextlib.suppress(SystemExit):
    main()
import pyarrow as pa
own = set(pa.supported_memory_backends()) - {"system"}
print(sum(getattr(pa, f"{name}_memory_pool")().max_memory() for name in own))
"""


def bytes_from_own_allocator(folder, variables):
    folder.mkdir()
    (log := folder / "calls.jsonl").write_text(json.dumps({"time": 1e9, "tool": "t", "response": [1]}))
    command = [sys.executable, "-c", COMMAND_THEN_USE, "replay", log, "--data-dir", folder / "data"]
    said = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout
    assert "Replayed 1 call" in said
    return int(said.splitlines()[-1])


def test_a_replay_takes_nothing_from_it_unless_told_to(tmp_path):
    assert bytes_from_own_allocator(tmp_path / "usual", UNSET) == 0
    assert bytes_from_own_allocator(tmp_path / "told", UNSET | {VARIABLE: "mimalloc"}) > 0
