"""We know every flag that the real etcd and its grpc-proxy list, and our commands work on it."""

import re
import subprocess

import harness


def test_no_flag_is_unknown():
    for ours, theirs in (("serve", []), ("proxy", ["grpc-proxy", "start"])):
        text = subprocess.run(["etcd", *theirs, "--help"], stdout=subprocess.PIPE, text=True,
                              stderr=subprocess.STDOUT, check=False).stdout
        flags = re.findall(r"^ +(--[a-z0-9-]+)", text, re.M)
        assert len(flags) > 30
        for flag in flags:
            # The last flag keeps it from starting.
            result = harness.holdfast(ours, f"{flag}=", "--xyzzy", check=False)
            assert result.returncode == 2
            assert f'unknown flag "{flag}"' not in result.stderr


def test_the_client_commands_work_on_etcd(make_cluster):
    etcd = make_cluster(1, program=harness.ETCD).members[0]
    etcd.put("k", "v")
    assert etcd.cli("lock", "job", "--", "echo", "held").stdout == "held\n"
    assert etcd.cli("get", "k").stdout == "v"
    assert "version 3.5" in etcd.cli("status").stdout
