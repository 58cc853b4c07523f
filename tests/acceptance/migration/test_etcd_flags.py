"""We know every flag that the real etcd and its grpc-proxy list, and our commands work on it."""

import pytest

import harness
from harness.migration.flags import COMMANDS, assert_no_guard_is_ignored, listed_flags


@pytest.mark.parametrize("command", COMMANDS)
def test_no_flag_is_unknown_and_no_guard_is_ignored(command):
    assert_no_guard_is_ignored(command, listed_flags("etcd", command))


def test_the_client_commands_work_on_etcd(make_cluster):
    etcd = make_cluster(1, program=harness.ETCD).members[0]
    etcd.put("k", "v")
    assert etcd.cli("lock", "job", "--", "echo", "held").stdout == "held\n"
    assert etcd.cli("get", "k").stdout == "v"
    assert "version 3.5" in etcd.cli("status").stdout
