"""Builds the package from a fresh clone, and follows the Dockerfile and the install guide with it.

The clone is of the last commit. It is built on this machine, whose compiler cache makes that quick.
Everything else happens in clean Debian 12 roots.
"""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from harness import defer, wait_for
from harness.commands import outside_time_limit
from harness.debian_roots import Container, Network, Root, bare_layers, run

# They share one build, and so one worker.
pytestmark = [pytest.mark.xdist_group("package"), pytest.mark.long]

# What a rented machine comes with, and two programs that read the package's files.
MACHINE_PACKAGES = ("systemd", "openssh-server", "openssh-client", "sudo", "groff-base", "zsh")
UNITS = ("holdfast.service", "holdfast-proxy.service")
# systemd-analyze's scale, times ten. It calls anything below 5.0 "OK".
MOST_EXPOSURE = 20


def stages_of(dockerfile):
    """A list of (instruction, argument) for each FROM."""
    stages = []
    for line in dockerfile.read_text().replace("\\\n", "").splitlines():
        if line and not line.startswith("#"):
            instruction, argument = line.split(maxsplit=1)
            if instruction == "FROM":
                stages.append([])
            stages[-1].append((instruction, argument))
    return stages


def steps_of(page):
    """From each heading to the commands under it."""
    steps = {}
    for section in page.read_text().split("\n## ")[1:]:
        if blocks := re.findall(r"^```sh\n(.*?)^```", section, re.S | re.M):
            steps[section.split("\n")[0]] = "".join(blocks)
    return steps


@pytest.fixture(scope="module")
def build():
    with tempfile.TemporaryDirectory(prefix="holdfast-test-", dir="/var/tmp") as folder:
        clone = Path(folder) / "clone"
        run("git", "clone", "--quiet", harness.ROOT, clone)
        build_stage, image_stage = stages_of(clone / "Dockerfile")
        commands = [words for instruction, words in build_stage if instruction == "RUN"]
        with outside_time_limit():
            for command in commands:
                subprocess.run(["nice", "sh", "-c", command], cwd=clone, check=True)
        [package] = (clone / "build").glob("holdfast_*.deb")
        yield SimpleNamespace(folder=Path(folder), clone=clone, package=package,
                              build_stage=build_stage, image_stage=image_stage,
                              build_commands=commands)


def start_image(build):
    assert ([step for step in build.build_stage if step[0] != "RUN"]
            == [("FROM", "debian:12 AS build"), ("WORKDIR", "/src"), ("COPY", ". .")])
    root = Root(build.folder / "image", bare_layers())
    env, user, command = {}, "root", []
    for instruction, argument in build.image_stage:
        if instruction == "FROM":
            assert argument == "debian:12"
        elif instruction == "COPY":
            pattern, into = re.fullmatch(r"--from=build /src/(\S+) (\S+/)", argument).groups()
            for file in build.clone.glob(pattern):
                shutil.copy(file, root.path(into + file.name))
            # A folder of the overlay hides the mode of the one under it.
            shutil.copymode(root.layers[-1] / into.lstrip("/"), root.files / into.lstrip("/"))
        elif instruction == "RUN":
            root.run_online(argument)
        elif instruction == "ENV":
            env.update([argument.split("=", 1)])
        elif instruction == "USER":
            user = argument
        elif instruction in ("ENTRYPOINT", "CMD"):
            command += json.loads(argument)
        else:
            assert instruction in ("VOLUME", "EXPOSE")
    root.path("/etc/hosts").write_text("127.0.0.1 localhost\n")  # As Docker provides.
    image = Container(root, "setpriv", "--reuid", user, "--regid", user, "--init-groups",
                      "--pdeathsig", "keep", *command, env=env)
    defer(image.close)
    return image


def test_the_dockerfile_gives_a_member_that_runs_with_only_its_dependencies(build):
    image = start_image(build)
    wait_for(lambda: image.run("holdfast put k v", check=False).returncode == 0, "the member")
    assert image.output("holdfast get k") == "v"
    assert image.output("stat -c %U /var/lib/holdfast/* | sort -u") == "holdfast"
    assert image.output("dpkg --verify holdfast") == ""


def test_cmake_installs_under_any_prefix(build):
    prefix = build.folder / "prefix"
    run("cmake", "--install", build.clone / "build", "--prefix", prefix)
    assert "holdfast" in run(prefix / "bin/holdfast", "version").stdout
    for unit in UNITS:
        assert (f"\nExecStart={prefix}/bin/holdfast "
                in (prefix / "lib/systemd/system" / unit).read_text())
    assert (f"{prefix}/share/man/man1/holdfast.1"
            in (build.clone / "build/install_manifest.txt").read_text().split())


def start_machines(build, *hosts):
    """The first has the clone's package. They are offline, so apt has fetched what it needs."""
    common = Root(build.folder / "common", bare_layers(*MACHINE_PACKAGES))
    shutil.copy(build.package, common.path("/package.deb"))
    common.run_online("apt-get update\n"
                      "apt-get install -y --download-only /package.deb\n"
                      "mkdir -p /root/holdfast/build\n"
                      f"mv /package.deb /root/holdfast/build/{build.package.name}\n"
                      "ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519\n"
                      "cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys\n"
                      "echo \"* $(cat /etc/ssh/ssh_host_ed25519_key.pub)\" "
                      "> /root/.ssh/known_hosts\n"
                      # Connections are shared, and files not synced, to save time.
                      "printf 'ControlMaster auto\\nControlPath /run/ssh-%%C\\n"
                      "ControlPersist yes\\n' > /root/.ssh/config\n"
                      "echo force-unsafe-io > /etc/dpkg/dpkg.cfg.d/unsafe")
    network = Network(build.folder / "machines", common.layers, hosts)
    defer(network.close)
    return network.machines.values()


def follow(machine, steps):
    """In one shell. A comment at the end of a line is what that line must print."""
    script = "".join(steps)
    printed = machine.run(f"cd holdfast\nset -x\n{script}").stdout
    for command, expected in re.findall(r"(.*)  # (.*)", script):
        assert output_of(command, printed) == expected
    return printed


def test_the_guide_leads_from_bare_machines_to_a_cluster_a_proxy_and_a_tenant(build):
    steps = steps_of(build.clone / "docs/guides/install.md")
    assert steps.pop("Build the package").splitlines() == build.build_commands
    names = [f"{name}.example.com" for name in ("workstation", "m1", "m2", "m3", "app")]
    workstation, m1, m2, m3, app = start_machines(build, *names)
    printed = follow(workstation, steps.values())

    for zone in ("zone-1", "zone-2", "zone-3"):
        assert zone in output_of("holdfast status", printed)
    listed = [line.split("\t") for line in output_of("holdfast cert list", printed).splitlines()]
    assert {row[0]: (row[1], row[3]) for row in listed} == {
        "root": ("client", "ok"), "app.example.com": ("proxy", "ok"),
        **{name: ("member", "ok") for name in ("m1", "m2", "m3")}}
    assert all("holdfast_*.deb" in line for step in steps.values() for line in step.splitlines()
               if "scp " in line), "only the package is copied"
    assert app.output("holdfast --token-file shop.token get shop/greeting") == "hello"
    outside = app.run("holdfast --token-file shop.token put other/key v", check=False)
    assert outside.returncode == 6, outside.stdout
    check_the_files(workstation)
    check_the_units(m1, app)
    check_restarts(workstation, m1, m2, m3, app)
    check_a_restore_by_root(workstation, m3)
    check_removal(m1)


def check_the_files(machine):
    page = "zcat /usr/share/man/man1/holdfast.1.gz | groff -man -Tutf8"
    assert machine.output(f"{page} -ww -z") == ""
    text = machine.output(f"{page} -P-cbou")
    commands = re.findall(r"^  (\w.*?)  +[A-Z]", machine.output("holdfast --help"), re.M)
    flags = re.findall(r"^  (--[\w-]+)", machine.output("holdfast serve --help"), re.M)
    assert min(len(commands), len(flags)) > 40
    for words in (*(f"holdfast {command}" for command in commands), *flags):
        assert words in text
    assert machine.output(
        "source /usr/share/bash-completion/completions/holdfast\n"
        "COMP_WORDS=(holdfast import --cut) COMP_CWORD=2\n"
        "set +e; _holdfast; echo $COMPREPLY") == "--cut-over"
    assert "--cut-over" in machine.output(
        "zsh -c 'autoload compinit; compinit -D; compadd() { print -- $@; }; "
        "words=(holdfast import --cut) CURRENT=3 PREFIX=--cut; $_comps[holdfast]'")
    for role in ("serve --config-file /etc/holdfast/member.yaml",
                 "proxy --config-file /etc/holdfast/proxy.yaml"):
        machine.run(f"holdfast {role} --check")


def check_the_units(member, app):
    for machine, unit in zip((member, app), UNITS):
        assert machine.output(f"systemd-analyze verify --man=no {unit}") == ""
        machine.run(f"systemd-analyze security --offline=yes --threshold={MOST_EXPOSURE} "
                    f"/usr/lib/systemd/system/{unit}")
        assert unit not in property_of(machine, "After", "multi-user.target"), "it holds up a boot"
        pid = property_of(machine, "MainPID", unit)
        assert machine.output(f"stat -c %U /proc/{pid}") == unit.split(".")[0]
        status = machine.output(f"cat /proc/{pid}/status")
        for line in ("CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
            assert line in status
        assert "Read-only" in machine.run(f"touch /proc/{pid}/root/etc/x", False).stdout


def check_restarts(workstation, m1, m2, m3, app):
    m1.run(f"kill -KILL {property_of(m1, 'MainPID')}")
    wait_for(lambda: property_of(m1, "NRestarts") == "1" and is_running(m1), "a restart")

    # Alone, a member is not ready, and says why.
    for member in (m1, m2, m3):
        member.run("systemctl stop holdfast")
        assert property_of(member, "Result") == "success"
    m1.run("systemctl start --no-block holdfast")
    wait_for(lambda: "NO LEADER" in property_of(m1, "StatusText"), "the reason")
    assert property_of(m1, "ActiveState") == "activating"
    for member in (m2, m3, m1):
        member.run("systemctl start holdfast")
    assert (app.output("holdfast --token-file shop.token --timeout 60s " "get shop/greeting")
            == "hello")

    workstation.run("holdfast member remove m3 --endpoints m1.example.com:2379 --timeout 60s "
                    "--tls holdfast-certs/root")
    wait_for(lambda: property_of(m3, "ActiveState") == "failed", "m3 to stay down")
    assert property_of(m3, "ExecMainStatus") == "10"
    app.run("echo 'no-such-setting: 1' >> /etc/holdfast/proxy.yaml\n"
            "systemctl restart --no-block holdfast-proxy")
    wait_for(lambda: property_of(app, "ActiveState", UNITS[1]) == "failed", "it to stay down")
    assert property_of(app, "ExecMainStatus", UNITS[1]) == "2"


def check_a_restore_by_root(workstation, member):
    client = "holdfast --tls holdfast-certs/root --timeout 60s --dial-timeout 60s --endpoints"
    workstation.run(f"{client} m1.example.com:2379 snapshot save backup.db\n"
                    "scp backup.db m3.example.com:")
    member.run("find /var/lib/holdfast -maxdepth 1 -type f -delete\n"
               "holdfast snapshot restore backup.db --data-dir /var/lib/holdfast\n"
               "sed -i 's/^join: .*/bootstrap: true/' /etc/holdfast/member.yaml\n"
               "systemctl start holdfast")
    assert workstation.output(f"{client} m3.example.com:2379 get shop/greeting") == "hello"


def check_removal(member):
    pid = property_of(member, "MainPID")
    member.run(f"apt-get remove -y holdfast\ntest ! -e /proc/{pid}\n"
               "grep zone-1 /etc/holdfast/member.yaml")
    kept = "find /var/lib/holdfast -type f -exec cat {} + | wc -c"
    before = int(member.output(kept))
    member.run("apt-get purge -y holdfast\ntest ! -e /etc/holdfast/member.yaml")
    assert int(member.output(kept)) == before


def output_of(command, traced):
    """From the output of a script that ran under `set -x`."""
    return traced.split(f"+ {command}\n")[1].split("+ ")[0].strip()


def property_of(machine, name, unit=UNITS[0]):
    return machine.output(f"systemctl show --value --property {name} {unit}")


def is_running(machine):
    return property_of(machine, "SubState") == "running"
