"""Clean Debian systems for a test, each an overlay in namespaces of its own. It needs root.

Every mount lives in such a namespace, so ending a process leaves nothing behind. The layers that
are slow to make stay in ~/.cache/holdfast-roots; delete that folder to have them made anew.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from harness import wait_for

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "holdfast-roots"
TIME_LIMIT = 600  # Seconds, for one command.
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
               "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive", "container": "other"}
ONLINE_ENVIRONMENT = ENVIRONMENT | {name: value for name, value in os.environ.items()
                                    if name in ("http_proxy", "https_proxy")}

# The kernel's settings are read-only inside, and there are no devices, clock or modules to change.
ENTER = r"""
lower=$1 folder=$2 online=$3; shift 3
cd "$folder"
mount -t overlay overlay -o "lowerdir=$lower,upperdir=upper,workdir=work" root
cd root
mount -t proc proc proc
for path in proc/sys proc/sysrq-trigger; do
  if [ -e $path ]; then mount --bind -o ro $path $path; fi
done
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 tmpfs dev
for name in null zero full random urandom tty; do
  touch dev/$name
  mount --bind /dev/$name dev/$name
done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
if [ "$online" = yes ]; then
  for name in hosts resolv.conf; do
    touch etc/$name
    mount --bind -o ro /etc/$name etc/$name
  done
else
  ip link set lo up
fi
pivot_root . mnt
umount -l /mnt
exec setpriv --bounding-set \
  -sys_time,-sys_module,-sys_boot,-sys_rawio,-syslog,-audit_control,-audit_read,-audit_write "$@"
"""


def run(*command, check=True, **options):
    """Returns the result, with both streams in its stdout."""
    result = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=TIME_LIMIT,
                            check=False, **options)
    assert not check or result.returncode == 0, f"{command[-1]}\n{result.stdout[-6000:]}"
    return result


class Root:
    """Writes go to `files`. The `layers` under it, topmost first, stay as they are."""

    def __init__(self, folder, layers):
        self.folder, self.files = Path(folder), Path(folder) / "upper"
        self._lower, self.layers = ":".join(map(str, layers)), [self.files, *layers]
        for name in ("upper", "work", "root"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)

    def path(self, inside):
        """Where to put a file that is to appear there. Only while nothing runs in it."""
        path = self.files / inside.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def command(self, *words, online=False):
        """Unless it is online, it has a network of its own, with only loopback."""
        return ["unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child",
                *([] if online else ["--net"]), "sh", "-ec", ENTER, "sh", self._lower,
                str(self.folder), "yes" if online else "no", *words]

    def run_online(self, script):
        """For apt, which reaches Debian's archive the way that this machine does."""
        return run(*self.command("sh", "-ec", script, online=True), env=ONLINE_ENVIRONMENT)


def cached(name, make):
    """`make` takes an empty folder, and returns the folder inside it that is to be kept."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / name).exists():
            unfinished = CACHE / "unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            make(unfinished).rename(CACHE / name)
    return CACHE / name


def bare_system(release):
    """The least that a release of Debian, such as "trixie", can be."""
    def bootstrap(folder):
        run("unshare", "--mount", "debootstrap", "--variant=minbase", release, folder / "base")
        return folder / "base"

    return cached(release, bootstrap)


def bare_layers(*packages):
    """A bare Debian 12, and those packages."""
    def install(folder):
        root = Root(folder, [base])
        # The policy keeps their services from starting on this machine's network.
        root.run_online("printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d\n"
                        "chmod +x /usr/sbin/policy-rc.d\n"
                        "apt-get update\n"
                        f"apt-get install -y --no-install-recommends {' '.join(packages)}\n"
                        "apt-get clean\n"
                        "rm /usr/sbin/policy-rc.d")
        return root.files

    base = bare_system("bookworm")
    if not packages:
        return [base]
    return [cached(hashlib.sha256(" ".join(packages).encode()).hexdigest()[:16], install), base]


class Container:
    """A root with a first process, beside which others can be run."""

    def __init__(self, root, *words, env=None, prefix=()):
        self.root, self.log = root, root.folder / "log"
        with open(self.log, "w") as log:
            self._outer = subprocess.Popen([*prefix, *root.command(*words)], stdout=log, stderr=log,
                                           stdin=subprocess.DEVNULL,
                                           env={**ENVIRONMENT, **(env or {})})
        self.pid = wait_for(self._first_process, "the container to start")

    def _first_process(self):
        assert self._outer.poll() is None, self.log.read_text()
        children = run("pgrep", "--parent", self._outer.pid, check=False).stdout.split()
        # Until it has its own root, entering it would lead to this machine's files.
        entered = children and Path(f"/proc/{children[0]}/comm").read_text().strip() not in (
            "unshare", "sh")
        return entered and children[0]

    def run(self, script, check=True):
        return run("nsenter", "--target", self.pid, "--all", "bash", "-eo", "pipefail", "-c",
                   f"cd\n{script}", check=check, env=ENVIRONMENT)

    def output(self, script):
        return self.run(script).stdout.strip()

    def close(self):
        self._outer.kill()
        self._outer.wait()


def own_cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    top = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
    return Path(top + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


class Network:
    """Machines that run systemd and sshd, on a bridge that leads nowhere else, with no DNS."""

    def __init__(self, folder, layers, names):
        self.machines = {}
        self._stack = contextlib.ExitStack()
        try:
            self._start(Path(folder), layers, names)
        except BaseException:
            self.close()
            raise

    def _start(self, folder, layers, names):
        addresses = {name: f"192.0.2.{number}" for number, name in enumerate(names, 1)}
        hosts = "".join(f"{address} {name}\n" for name, address in addresses.items())
        cgroup = own_cgroup() / f"holdfast-test-{os.getpid()}"
        self._stack.callback(self._remove_cgroup, cgroup)
        hub = Container(Root(folder / "hub", layers), "sleep", "infinity")
        self._stack.callback(hub.close)
        self._ip(hub, "link add switch up type bridge")
        for number, (name, address) in enumerate(addresses.items()):
            root = Root(folder / name, layers)
            root.path("/etc/hostname").write_text(name)
            root.path("/etc/hosts").write_text("127.0.0.1 localhost\n" + hosts)
            root.path("/etc/resolv.conf").write_text("")
            root.path("/etc/machine-id").write_text(f"{number + 1:032x}\n")
            (cgroup / name).mkdir(parents=True)
            # systemd takes charge of the cgroup that it finds itself in.
            join = ["sh", "-ec", 'echo $$ > "$0"; exec "$@"', str(cgroup / name / "cgroup.procs")]
            boot = ("mount -t cgroup2 cgroup2 /sys/fs/cgroup; "
                    "exec /lib/systemd/systemd --unit=ssh.service")
            machine = self.machines[name] = Container(root, "sh", "-ec", boot, prefix=join)
            self._stack.callback(machine.close)
            self._ip(hub, f"link add port{number} up master switch type veth peer name eth0 "
                          f"netns {machine.pid}")
            self._ip(machine, f"address add {address}/24 dev eth0")
            self._ip(machine, "link set eth0 up")
        for name, machine in self.machines.items():
            wait_for(lambda: machine.run("systemctl is-active ssh", check=False).returncode == 0,
                     f"{name} to boot", seconds=180)

    @staticmethod
    def _ip(container, words):
        run("nsenter", "--target", container.pid, "--net", "ip", *words.split())

    @staticmethod
    def _remove_cgroup(top):
        def removed():
            for folder, _, _ in os.walk(top, topdown=False):
                os.rmdir(folder)
            return True
        wait_for(removed, "the machines' processes to end")

    def close(self):
        self._stack.close()
