"""A child process that can be stopped, paused and started again."""

import contextlib
import os
import signal
import subprocess
import threading
from pathlib import Path

from .programs import environment
from .waiting import TIMEOUT, wait_for

CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)


class Process:
    """Runs in a process group of its own, in `folder`, and appends its output to NAME.log there."""

    def __init__(self, name, command, folder, env=None):
        self.name, self.command, self.folder = name, [str(word) for word in command], Path(folder)
        self.env = env or {}
        self.log_path = self.folder / f"{name}.log"
        # Linux may share the processor equally among sessions. Priorities then count only in one.
        self.own_session = True
        self.process = None
        self._crashed_earlier = False

    def command_line(self):
        return self.command

    def start(self, *flags):
        """`flags` are added for this start alone."""
        assert not self.running(), f"{self.name} is already running"
        self._crashed_earlier = self.crashed()
        # The kernel kills the child if this process dies first. It also does so when the starting
        # thread ends, so only the main thread can ask for that.
        on_main_thread = threading.current_thread() is threading.main_thread()
        guard = ["setpriv", "--pdeathsig=KILL"] if on_main_thread else []
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                [*guard, *map(str, (*self.command_line(), *flags))], stdin=subprocess.DEVNULL,
                stdout=log, stderr=log, cwd=self.folder, env=environment(**self.env),
                start_new_session=self.own_session, process_group=None if self.own_session else 0)
        return self

    def exit_code(self):
        """Minus the signal if one ended it, and None if it has not started or not ended."""
        return self.process and self.process.poll()

    def running(self):
        """False once it has exited, even if one of its threads is stuck in the kernel."""
        return self._unreaped() and self.state() not in ("Z", None)

    def _unreaped(self):
        return self.process is not None and self.process.poll() is None

    def state(self):
        """The kernel's letter for its main thread, such as T while it is paused, or None."""
        with contextlib.suppress(OSError):
            return self.proc("stat").read_text().rpartition(")")[2].split()[0]
        return None

    def proc(self, name):
        return Path(f"/proc/{self.process.pid}/{name}")

    def memory(self, field="VmRSS"):
        """In bytes. VmHWM is the most that it has had at once."""
        return 1024 * int(self.proc("status").read_text().split(f"{field}:")[1].split()[0])

    def crashed(self):
        """Whether this run or an earlier one ended in a crash."""
        return self._crashed_earlier or -(self.exit_code() or 0) in CRASH_SIGNALS

    def signal(self, number):
        self.process.send_signal(number)

    def signal_group(self, number):
        if self._unreaped():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def pause(self):
        self.signal_group(signal.SIGSTOP)

    def resume(self):
        self.signal_group(signal.SIGCONT)

    def wait(self, seconds=TIMEOUT):
        """Returns the exit code."""
        return self.process.wait(seconds)

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        if self._unreaped():
            self.signal_group(signal.SIGKILL)
            self.wait()

    def restart(self, *flags):
        """SIGKILL, and then start()."""
        self.kill()
        return self.start(*flags)

    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log(), f"{text!r} in the log of {self.name}")
