"""Decorated calls in child processes, however those are started and ended."""

import subprocess
import sys

import pytest

from tests.support.service import clean_environment

CALLS = 200
SCRIPT = f"""
import concurrent.futures, multiprocessing, os, sys, time
import toolpulse

@toolpulse.tool
def square(number):
    return number * number

def work(then):
    for number in range({CALLS}):
        square(number)
    then()

def pool(context):
    with context.Pool(2) as workers:
        workers.map(square, range({CALLS}))

def executor(context):
    with concurrent.futures.ProcessPoolExecutor(2, context) as workers:
        list(workers.map(square, range({CALLS})))

def work_and_idle(done):
    work(done.set)
    time.sleep(60)

def killed(context):
    child = context.Process(target=work_and_idle, args=(done := context.Event(),))
    child.start()
    done.wait()
    child.kill()

def exited(context):
    work(lambda: os._exit(0))

def forked(context):
    if os.fork() == 0:
        exited(context)
    os.wait()

if __name__ == "__main__":
    globals()[sys.argv[1]](multiprocessing.get_context(sys.argv[2]))
"""


@pytest.mark.parametrize(
    "case",
    [
        "pool fork",
        "pool spawn",
        "pool forkserver",
        "executor spawn",
        "killed fork",
        "exited fork",
        "forked fork",
    ],
)
def test_every_call_is_recorded_once(spooled, tmp_path, case):
    (script := tmp_path / "agent.py").write_text(SCRIPT)
    environment = clean_environment(TOOLPULSE_DATA_DIR=str(tmp_path))
    subprocess.run([sys.executable, script, *case.split()], env=environment, check=True, timeout=120)
    assert sorted(call.request["number"] for call in spooled.calls()) == list(range(CALLS))
