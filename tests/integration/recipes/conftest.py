"""These tests act as a tenant: once at a member, and once jailed and through a proxy."""

import itertools
import json

import pytest

import harness

NUMBERS = itertools.count()


class Tenant:
    """A tenant at `node`. Its keys are under `home`, which is empty if it is jailed."""

    def __init__(self, member, root, node, jailed):
        self.member, self.root, self.node, self.name = member, root, node, "shop"
        self.home = "" if jailed else f"{self.name}/"
        settings = json.dumps({"prefix": f"{self.name}/", "jail": jailed})
        self.token = self.as_root("PUT", f"/v1/tenants/{self.name}", settings).json["token"]
        self.env = {"HOLDFAST_ENDPOINTS": node.url, "HOLDFAST_TOKEN": self.token,
                    "HOLDFAST_COMMAND_TIMEOUT": "30s", "HOLDFAST_DIAL_TIMEOUT": "30s"}
        harness.wait_for(lambda: node.http("GET", "/v1/leases", token=self.token).status == 200)

    def as_root(self, method, path, body=None):
        reply = self.member.http(method, path, body, token=self.root)
        assert reply.status == 200, reply.text
        return reply

    def limit(self, **quotas):
        self.as_root("PATCH", f"/v1/tenants/{self.name}", json.dumps(quotas))

    def ask(self, status, method, path, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        reply = self.node.http(method, path, body, headers, token=self.token)
        assert reply.status == status, f"{method} {path}: {reply.text}"
        return reply

    def kv(self, status, method, rest, body=None, **headers):
        return self.ask(status, method, f"/v1/kv/{self.home}{rest}", body, **headers)

    def lock(self, status, method, rest, body=None):
        return self.ask(status, method, f"/v1/locks/{self.home}{rest}", body)

    def put(self, key, value="v"):
        return self.kv(200, "PUT", key, value).json["revision"]

    def count(self, prefix):
        return self.kv(200, "GET", f"{prefix}?count").json["count"]

    def grant(self, ttl="10m"):
        return self.ask(200, "POST", f"/v1/leases?ttl={ttl}").json["lease"]

    def leases(self):
        return set(self.ask(200, "GET", "/v1/leases").json["leases"])

    def compact(self):
        """Drops all of this tenant's history."""
        self.put("compacted")
        self.node.v3("kv/compaction", {"revision": self.put("compacted")}, token=self.token)

    def cli(self, *arguments, code=0):
        result = harness.holdfast(*arguments, env=self.env, check=False)
        assert result.returncode == code, result.stderr
        return result.stdout

    def spawn(self, folder, *command, **env):
        process = harness.Process(f"p{next(NUMBERS)}", command, folder, {**self.env, **env}).start()
        harness.defer(process.kill)
        return process


@pytest.fixture(params=["member", "jailed-proxy"])
def tenant(request, make_cluster):
    cluster, jailed = make_cluster(1), request.param != "member"
    member = cluster.members[0]
    root = member.cli("auth", "init").stdout.strip()
    return Tenant(member, root, cluster.proxy() if jailed else member, jailed)
