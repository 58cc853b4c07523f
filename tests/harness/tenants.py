"""A cluster with auth on, as an operator who has only a token uses it."""

import json


class Operator:
    """Calls `node` as root: the first member, or else a proxy that caches shop/."""

    def __init__(self, cluster, through_proxy=False):
        self.cluster, self.member = cluster, cluster.members[0]
        self.root = self.member.cli("auth", "init").stdout.strip()
        self.node = self.member
        if through_proxy:
            self.node = cluster.proxy("--cache-prefix", "shop/", "--token", self.root)

    def cli(self, *arguments, token=None, **options):
        return self.node.cli("--token", token or self.root, *arguments, **options)

    def out(self, *arguments, **options):
        return self.cli(*arguments, **options).stdout.strip()

    def json(self, *arguments, **options):
        return json.loads(self.out(*arguments, "-o", "json", **options))

    def apply(self, tenants, *flags, **options):
        return self.cli("tenant", "apply", "-f", "-", *flags,
                        stdin=json.dumps({"tenants": tenants}), **options)

    def http(self, method, path, body=None, token=None, status=200):
        """Returns the answer's JSON, which must have that status."""
        text = json.dumps(body) if isinstance(body, dict) else body
        reply = self.node.http(method, path, text, token=token or self.root)
        assert reply.status == status, f"{method} {path}: {reply.text}"
        return reply.json

    def v3(self, route, body=None, token=None):
        return self.node.v3(route, body, token=token or self.root)
