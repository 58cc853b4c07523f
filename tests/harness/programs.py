"""The programs that a cluster can run: this build, another build, or etcd."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .waiting import TIMEOUT

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("HOLDFAST_TEST_PROGRAM", ROOT / "build" / "holdfast")).resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))


@dataclass(frozen=True)
class Program:
    """The first words of the commands that start a member and a proxy."""

    name: str
    server: tuple
    proxy: tuple

    @classmethod
    def holdfast(cls, path):
        return cls("Holdfast", (path, "serve"), (path, "proxy"))

    @classmethod
    def etcd(cls, *command):
        return cls("etcd", command, (*command, "grpc-proxy", "start"))

    @classmethod
    def from_commands(cls, server, proxy=None):
        """For --server and --proxy on a command line."""
        words = tuple(shlex.split(server))
        name = "etcd" if Path(words[0]).name == "etcd" else "Holdfast"
        return cls(name, words, tuple(shlex.split(proxy or "")))

    @property
    def is_etcd(self):
        return self.name == "etcd"


HOLDFAST = Program.holdfast(PROGRAM)
ETCD = Program.etcd(CACHE / "holdfast-peers" / "bin" / "etcd")


def environment(**extra):
    """This process's variables, without those that would steer the program, and with it on PATH."""
    clean = {name: value for name, value in os.environ.items()
             if not name.startswith(("ETCD", "HOLDFAST_")) and not name.lower().endswith("_proxy")}
    return {**clean, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", **extra}


def holdfast(*arguments, check=True, stdin="", env=None, cwd=None):
    """Runs the program to its end. Bytes for `stdin` make its output bytes too."""
    result = subprocess.run([PROGRAM, *map(str, arguments)], input=stdin, capture_output=True,
                            text=isinstance(stdin, str), env=environment(**(env or {})), cwd=cwd,
                            timeout=TIMEOUT, check=False)
    if check and result.returncode != 0:
        raise AssertionError(f"holdfast {arguments} exited {result.returncode}: {result.stderr}")
    return result
