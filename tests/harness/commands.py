"""Runs a whole program as one test: a C++ test program, a shell script, a fuzzer."""

import contextlib
import os
import signal
import subprocess
import tempfile

from .programs import ROOT, environment

MOST_SHOWN = 20_000  # Characters from the end of a failed program's output.


@contextlib.contextmanager
def outside_time_limit():
    """For a build, which cannot hang but takes as long as the machine's load makes it."""
    left = signal.alarm(0)
    try:
        yield
    finally:
        signal.alarm(left)


def run_to_success(*command, cwd=ROOT, env=None):
    """Returns the output of both streams. It fails unless the exit code is 0."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL,
                                   stdout=log, stderr=log, cwd=cwd, env=environment(**(env or {})),
                                   start_new_session=True)
        try:
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        except BaseException:
            # The time is up, or the user pressed Ctrl-C. Mounts and namespaces need a clean end.
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(20)
            raise
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            log.seek(0)
            output = log.read()
            print(output[-MOST_SHOWN:])  # pytest shows it with a failure.
    assert process.wait() == 0, f"it exited with {process.returncode}"
    return output
