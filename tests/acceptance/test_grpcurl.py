"""grpcurl, which knows the API only from what reflection tells it."""

import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
import harness  # noqa: E402


def grpcurl(node, *words, body=None):
    data = ["-d", json.dumps(body)] if body else []
    return subprocess.run(["grpcurl", "-plaintext", *data, node.address, *words], check=True,
                          capture_output=True, text=True, timeout=harness.PATIENCE,
                          env=harness.environment()).stdout


class GrpcurlTest(harness.TestCase):
    def test_it_describes_every_service_and_calls_them(self):
        cluster = self.cluster()
        for node in (cluster.members[0], cluster.proxy()):
            services = grpcurl(node, "list").split()
            self.assertIn("v3lockpb.Lock", services)
            described = grpcurl(node, "describe")
            for service in services:
                self.assertIn(f"{service} is a service", described)
            grpcurl(node, "etcdserverpb.KV/Put",
                    body={"key": harness.b64("k"), "value": harness.b64(node.name)})
            self.assertEqual(node.get("k"), node.name)
            self.assertIn('"SERVING"', grpcurl(node, "grpc.health.v1.Health/Check"))
