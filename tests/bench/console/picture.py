"""Takes the pictures of the console that the README and the docs show."""

import json
import tempfile

import harness
from harness.browsers import Browser, Console

ZONES = ["eu-west-1a", "eu-west-1b", "eu-west-1c"]
NAMES = ["cache/host", "features/gift-cards", "instances/web1", "limits/cart", "checkout.yaml",
         "database-url", "log-level", "mail.yaml", "payments.yaml", "search.yaml", "tls-chain.pem"]
SETTINGS = """replicas: {}
timeout: {}
database:
  host: {}.shop.internal
  pool: 20
retries: 3
"""


def fill(member, root):
    def put(path, body, token):
        reply = member.http("PUT", f"/v1/{path}", body, token=token)
        assert reply.status == 200, reply.text
        return reply.json

    shop = put("tenants/shop", json.dumps({"prefix": "shop/", "max_keys": 1000}), root)["token"]
    for name in NAMES:
        put(f"kv/shop/prod/{name}", SETTINGS.format(2, "5s", "db1"), shop)
    changes = (shop, 4, "5s", "db1"), (root, 4, "2s", "db1"), (shop, 6, "2s", "db2")
    for token, *settings in changes:
        put("kv/shop/prod/checkout.yaml", SETTINGS.format(*settings), token)


def main():
    docs = harness.ROOT / "docs"
    zones = [["--zone", zone] for zone in ZONES]
    with harness.Cluster(3, member_flags=zones) as cluster, tempfile.TemporaryDirectory() as folder:
        member = cluster.leader()
        root = member.cli("auth", "init").stdout.strip()
        for zone in (*ZONES, ZONES[1]):
            cluster.proxy("--zone", zone)
        fill(member, root)
        with Browser("chromium", folder) as browser:
            console = Console(browser, member, height=586)
            console.open("#keys?key=shop/prod/checkout.yaml&do=history", root)
            console.activate("changed", "#changes")
            console.wait_for(".diff ins", "db2")
            console.wait_for(".freshness", ["Live", "Live"])
            console.evaluate("document.activeElement.blur()")
            (docs / "console.png").write_bytes(console.screenshot())
            console.resize(1280, 892)
            console.go("#cluster")
            console.wait_for("#figures", "Equal3 of 3")
            console.wait_for("#proxies td", "proxy4")
            (docs / "console-cluster.png").write_bytes(console.screenshot())


if __name__ == "__main__":
    main()
