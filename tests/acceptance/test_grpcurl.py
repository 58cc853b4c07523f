"""grpcurl, which knows the API only from what reflection tells it."""

import json
import subprocess

import harness


def grpcurl(node, *words, body=None):
    data = ["-d", json.dumps(body)] if body else []
    return subprocess.run(["grpcurl", "-plaintext", *data, node.address, *words], check=True,
                          capture_output=True, text=True, timeout=harness.TIMEOUT,
                          env=harness.environment()).stdout


def test_it_describes_every_service_and_calls_them(make_cluster):
    cluster = make_cluster()
    for node in (cluster.members[0], cluster.proxy()):
        services = grpcurl(node, "list").split()
        assert "v3lockpb.Lock" in services
        described = grpcurl(node, "describe")
        for service in services:
            assert f"{service} is a service" in described
        grpcurl(node, "etcdserverpb.KV/Put",
                body={"key": harness.b64("k"), "value": harness.b64(node.name)})
        assert node.get("k") == node.name
        assert '"SERVING"' in grpcurl(node, "grpc.health.v1.Health/Check")
