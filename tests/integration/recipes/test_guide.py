"""Runs each script of docs/guides/recipes.md, with stand-ins for the programs that it starts."""

import json
import re
import shutil

import pytest

import harness
from harness import wait_for

GUIDE = (harness.ROOT / "docs" / "guides" / "recipes.md").read_text()


class Guide:
    def __init__(self, tenant, folder):
        self.tenant, self.folder = tenant, folder
        curl = shutil.which("curl")
        for name, script in {
                "curl": f'echo "$@" >> curl.log; '
                        f'exec {curl} -H "Authorization: Bearer $HOLDFAST_TOKEN" "$@"',
                "sleep": f"echo >> sleep.calls; exec {shutil.which('sleep')} 0.01",
                "systemctl": "echo >> systemctl.calls",
                "report.sh": "echo >> report.calls"}.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)

    def scripts(self, heading):
        """The section's two scripts, of which one uses curl."""
        section = GUIDE.split(f"\n## {heading}")[1].split("\n## ")[0]
        scripts = re.findall(r"```sh\n(.*?)```", section, re.S)
        assert sorted("curl" in script for script in scripts) == [False, True]
        return [re.sub(r"\b(app|jobs)/", rf"{self.tenant.home}\1/", script)
                .replace("localhost:2379", self.tenant.node.url) for script in scripts]

    def start(self, script):
        path = f"{self.folder}:{harness.environment()['PATH']}"
        return self.tenant.spawn(self.folder, "sh", "-c", script, PATH=path)

    def calls(self, program):
        path = self.folder / f"{program}.calls"
        return len(path.read_text()) if path.exists() else 0


@pytest.fixture
def guide(tenant, tmp_path):
    return Guide(tenant, tmp_path)


def test_reloading(guide, tenant):
    for script in guide.scripts("Reload"):
        before = guide.calls("systemctl")
        process = guide.start(script)
        wait_for(lambda: guide.calls("systemctl") == before + 1)
        tenant.put("app/config/db")
        wait_for(lambda: guide.calls("systemctl") == before + 2)
        deleted = tenant.kv(200, "DELETE", "app/config/db").json["revision"]
        wait_for(lambda: guide.calls("systemctl") == before + 3)
        process.kill()
    saved = json.loads((guide.folder / "config.json").read_text())
    assert (saved["kvs"], saved["revision"]) == ([], deleted)


def test_the_reloading_loop_keeps_up_while_nothing_changes(guide, tenant):
    guide.start(guide.scripts("Reload")[1].replace("wait=1m", "wait=20ms"))
    wait_for(lambda: guide.calls("systemctl") == 1)
    newest = tenant.put("other")
    wait_for(lambda: f"after={newest}&" in (guide.folder / "curl.log").read_text())
    assert guide.calls("systemctl") == 1


def test_browsing(guide, tenant):
    for key in ("config/db", "config/cache/size", "hosts/web1", "hosts/web2", "owner"):
        tenant.put(f"app/{key}")
    for script in guide.scripts("Browse"):
        process = guide.start(script)
        assert process.wait() == 0
        assert process.log().splitlines() == re.findall(r"^# (.*)", script, re.M)


def test_registering(guide, tenant):
    tenant.limit(max_leases=1)
    for script in guide.scripts("Register"):
        before = guide.calls("sleep")
        process = guide.start(script)
        wait_for(lambda: guide.calls("sleep") >= before + 4)
        process.kill()
        key = tenant.kv(200, "GET", "app/hosts/web1").json
        assert (key["value"], key["version"], {key["lease"]}) == ("10.0.0.7", 1, tenant.leases())
        tenant.ask(200, "DELETE", f"/v1/leases/{key['lease']}")


def test_the_cron_job(guide, tenant):
    scripts = [script.replace("50s", "10m") for script in guide.scripts("Run a cron job")]
    for runs, script in enumerate(scripts, 1):
        codes = [host.wait() for host in [guide.start(script) for _ in range(4)]]
        late = [guide.start(each).wait() for each in scripts]
        assert (codes.count(0), late, guide.calls("report")) == (1, [4, 22], runs)
        holder = tenant.lock(200, "GET", "jobs/report").json
        tenant.ask(200, "DELETE", f"/v1/leases/{holder['lease']}")
