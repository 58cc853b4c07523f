"""Runs every curl example of the README and the HTTP guide, with real curl, through a proxy.

An example is a command in an `sh` block that starts with `curl` or `NAME=$(curl` and calls port
2379. The comments beside or below it are what it must print, with `...` for anything. The numbers
of revisions depend on what ran before, so they are not compared.
"""

import json
import os
import re
import select
import shlex
import signal
import subprocess
import time
from dataclasses import dataclass

import pytest

import harness

ADDRESS = re.compile(r"(?:https?://)?(?:localhost|127\.0\.0\.1):2379")
COMMAND = re.compile(r"(?:(\w+)=\$\()?curl ")
REVISION = re.compile(r'(revision"|fencing_token"):\d+')


@dataclass
class Example:
    command: str
    expected: list

    def pattern(self):
        parts = [re.escape(REVISION.sub(r"\1:N", part))
                 for line in self.expected for part in line.split("...")]
        return re.compile(".*?".join(parts), re.S)

    def matches(self, output):
        if not self.expected:
            return '"status":' not in output and '"error":' not in output
        return bool(self.pattern().search(REVISION.sub(r"\1:N", output)))


def is_whole(command):
    try:
        shlex.split(command)
    except ValueError:
        return False
    return not command.endswith("\\")


def examples_in(path):
    found = []
    for block in re.findall(r"^```(?:sh|bash|console)\n(.*?)^```", path.read_text(), re.S | re.M):
        lines, current = iter(block.splitlines()), None
        for line in lines:
            if line.startswith("# ") and current:
                current.expected.append(line[2:])
                continue
            current = None
            if COMMAND.match(line):
                command, *comment = re.split(r"\s+# ", line, maxsplit=1)
                while not is_whole(command):
                    command += "\n" + next(lines)
                if ADDRESS.search(command):
                    current = Example(command, comment)
                    found.append(current)
    return found


def run_example(example, node, flags, variables, repeat_a_write=None):
    script = f'curl() {{ command curl -sS {shlex.join(flags)} "$@"; }}\n'
    script += ADDRESS.sub(node.url, example.command)
    name = COMMAND.match(example.command)[1]
    if name:
        script += f'\nprintf %s "${name}"'
    endless = " -N " in example.command
    process = subprocess.Popen(["bash", "-euo", "pipefail", "-c", script],
                               stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                               env=harness.environment(**variables), start_new_session=True)
    with process:
        try:
            output = read(process, example, endless, repeat_a_write)
            assert example.matches(output), f"{example.command}\nprinted: {output}"
            if not endless:
                assert process.wait(harness.TIMEOUT) == 0, output
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if name:
        assert output not in ("", "null"), example.command
        variables[name] = output


def read(process, example, endless, repeat_a_write):
    output, deadline = b"", time.monotonic() + harness.TIMEOUT
    while time.monotonic() < deadline:
        if endless and output and example.matches(output.decode()):
            break
        if select.select([process.stdout], [], [], 0.3)[0]:
            if not (more := os.read(process.stdout.fileno(), 65536)):
                break
            output += more
        elif endless:
            repeat_a_write()
    return output.decode()


@pytest.mark.parametrize("tenant", [False, True], ids=["open", "tenant"])
@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("guide, fewest", [
    ("README.md", 2), ("docs/tutorial/first-cluster.md", 3), ("docs/reference/http-api.md", 30)])
def test_the_examples_print_what_they_say(make_cluster, guide, fewest, tls, tenant):
    examples = examples_in(harness.ROOT / guide)
    assert len(examples) >= fewest
    optional = ["--client-cert-optional"] if tls else []
    if tls and not tenant:
        optional.append("--allow-open-listener")
    cluster = make_cluster(1, tls=tls)
    member, root, token = cluster.members[0], None, None
    if tenant:
        root = json.loads(member.cli("auth", "init", "-o", "json").stdout)["token"]
        settings = '{"prefix": "tenants/app/", "jail": true}'
        token = member.http("PUT", "/v1/tenants/app", settings, token=root).json["token"]
    proxy = cluster.proxy(*optional)
    variables, written = {}, []

    def repeat_a_write():
        """A watch that only shows changes needs the last write to happen again."""
        if written:
            run_example(*written[-1])

    for example in examples:
        flags = ["--cacert", str(cluster.authority.ca)] if tls else []
        if tenant:
            secret = root if "/v1/tenants" in example.command else token
            flags += ["-H", f"Authorization: Bearer {secret}"]
        run_example(example, proxy, flags, variables, repeat_a_write)
        if "-X PUT" in example.command and "/v1/kv/" in example.command:
            written.append((Example(example.command, []), proxy, flags, variables))


def test_a_wrong_answer_does_not_match():
    example = Example("curl localhost:2379", ['{"key":"a",...,"mod_revision":2}'])
    assert example.matches('{"key":"a","value":"1","mod_revision":9}')
    assert not example.matches('{"key":"b","value":"1","mod_revision":2}')
    assert not Example("curl localhost:2379", []).matches('{"status":404}')
