import subprocess
import sys

import psutil
import pytest

from consdb_pipelines_tests.support.command import survivors, wait_for

PARENT = """
import sys
from consdb_pipelines import processes
processes.STOP_TIMEOUT_SECONDS = 2
with processes.supervised(["sh", "-c", sys.argv[1]]):
    print("supervising", flush=True)
    sys.stdin.read()
"""
# A shell's background jobs ignore the interrupt.
DEAF = "trap '' INT; sleep 600 & echo started; wait"
LEAVES_A_CHILD = "trap 'sleep 0.3; echo tidied; exit' INT; sleep 600 & echo started; wait"


@pytest.mark.parametrize("ending", ["killed", "returns"])
@pytest.mark.parametrize(("script", "last_words"), [(DEAF, b""), (LEAVES_A_CHILD, b"tidied\n")])
def test_a_child_has_time_to_stop_and_then_nothing_of_it_is_left(script, last_words, ending):
    command = [sys.executable, "-c", PARENT, script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert {parent.stdout.readline(), parent.stdout.readline()} == {b"supervising\n", b"started\n"}
        descendants = psutil.Process(parent.pid).children(recursive=True)
        assert len(descendants) == 3
        if ending == "killed":
            parent.kill()
        else:
            parent.stdin.close()
        wait_for(lambda: not survivors(descendants), seconds=30)
        assert parent.stdout.read() == last_words
