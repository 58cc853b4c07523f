"""We know every flag that the real etcd and its grpc-proxy list, and our commands work on it."""

import re
import subprocess

import harness


class EtcdTest(harness.TestCase):
    def test_no_flag_is_unknown(self):
        for ours, theirs in (("serve", []), ("proxy", ["grpc-proxy", "start"])):
            text = subprocess.run(["etcd", *theirs, "--help"], stdout=subprocess.PIPE, text=True,
                                  stderr=subprocess.STDOUT, check=False).stdout
            flags = re.findall(r"^ +(--[a-z0-9-]+)", text, re.M)
            self.assertGreater(len(flags), 30)
            for flag in flags:
                # The last flag keeps it from starting.
                result = harness.holdfast(ours, f"{flag}=", "--xyzzy", check=False)
                self.assertEqual(result.returncode, 2)
                self.assertNotIn(f'unknown flag "{flag}"', result.stderr)

    def test_the_client_commands_work_on_etcd(self):
        cluster, port = self.cluster(0), harness.free_port()
        etcd = harness.Node("etcd", [], cluster.folder, port)
        cluster.spawn("etcd", "etcd", "--listen-client-urls", etcd.url, "--advertise-client-urls",
                      etcd.url, "--listen-peer-urls", cluster.new_url())
        harness.wait_for(lambda: etcd.put("k", "v"))
        self.assertEqual(etcd.cli("lock", "job", "--", "echo", "held").stdout, "held\n")
        self.assertEqual(etcd.cli("get", "k").stdout, "v")
        self.assertIn("version 3.5", etcd.cli("status").stdout)
