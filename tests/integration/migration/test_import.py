"""`holdfast import`, with a Holdfast for its source. tests/acceptance has it with a real etcd."""

import json

import pytest

import harness
from harness import ApiError, b64, wait_for
from harness.migration.snapshots import log_in
from harness.imports import (assert_refused, contents, follow, put_leased, put_many, revision,
                             run_import)


@pytest.fixture
def new_member(make_cluster):
    return lambda *flags: make_cluster(1, flags).members[0]


def test_members_and_a_proxy_that_missed_parts_of_it_end_up_the_same(new_member, make_cluster):
    source = new_member()
    put_many(source, "old/", 300, "x" * 100)
    source.put("large", "y" * 100_000)
    put_leased(source, "leased", 77, 600)
    target = make_cluster(3, ["--max-request-bytes", "16KiB", "--snapshot-count", "5"])
    proxy = target.proxy()
    watcher = target.spawn("watcher", harness.PROGRAM, *proxy.cli_flags(), "watch", "--prefix",
                           "old/", "--rev", "1")
    assert proxy.get("old/000001") is None
    target.members[2].kill()

    follower = follow(target, source, target)
    with pytest.raises(ApiError, match="an import is under way"):
        proxy.put("intruder", "v")
    target.start()
    target.leader().kill()
    source.v3("kv/deleterange", {"key": b64("old/0001"), "range_end": b64("old/1")})
    target.start()
    assert_refused(run_import(source, target, check=False), 2, "--cut-over")
    summary = json.loads(run_import(source, target, "--cut-over", "-o", "json").stdout)

    assert summary == {"cut_over": True, "revision": revision(source), "keys": 102,
                       "leases": 1, "users": 0, "roles": 0}
    assert follower.wait() == 0
    assert watcher.wait() != 0
    assert "compacted" in watcher.log()
    for node in (*target.members, proxy):
        assert contents(node) == contents(source)
    assert proxy.put("new", "v") == revision(source) + 1
    wait_for(lambda: proxy.cli("verify", check=False).returncode == 0, "equal replicas")


def test_what_cannot_work_is_refused_and_leaves_the_target_open(new_member):
    source = new_member()
    source.put("k", "v")
    assert_refused(run_import(source, source, check=False), 1, "the same cluster")
    assert_refused(source.cli("import", check=False), 2, "--from")

    target = new_member()
    assert_refused(run_import(source, target, "--cut-over", check=False), 1,
                   "no import is under way")
    target.put("own", "v")
    assert_refused(run_import(source, target, check=False), 1, "is not empty")
    target.cli("del", "own")
    assert_refused(run_import(source, target, check=False), 1, "is not ahead of it")
    target.put("own", "v")

    old = new_member("--max-feature-level", "2")
    assert_refused(run_import(source, old, check=False), 1, "feature level 3")
    old.put("own", "v")


def test_only_root_may_import(new_member):
    source, target = new_member(), new_member()
    source.put("k", "v")
    root = target.cli("auth", "init").stdout.strip()
    tenant = target.cli("--token", root, "tenant", "add", "t", "--prefix", "t/", "--jail")
    for flags in ([], ["--abandon"]):
        result = run_import(source, target, "--token", tenant.stdout.strip(), *flags,
                            check=False)
        assert_refused(result, 6, "lacks the root role")
    run_import(source, target, "--token", root)
    assert target.get("k", token=root) == "v"
    target.cli("--token", root, "tenant", "show", "t")


def test_it_can_be_ended_after_the_source_is_lost(new_member, make_cluster):
    source, target = new_member(), make_cluster(1)
    put_leased(source, "leased", 5, 500)
    follow(target, source, target).kill()
    source.kill()
    member = target.members[0]
    member.cli("import", "--abandon")
    assert member.v3("lease/timetolive", {"ID": 5})["grantedTTL"] == "500"
    assert member.get("leased") == ""
    member.put("new", "v")


def test_passwords_come_along_but_the_importers_own_stays(new_member):
    source, target = new_member("--bcrypt-cost=4"), new_member("--bcrypt-cost=4")
    for node, password in ((source, "old"), (target, "new")):
        node.v3("auth/user/add", {"name": "root", "password": password})
        node.v3("auth/user/grant", {"user": "root", "role": "root"})
    source.v3("auth/user/add", {"name": "ann", "password": "hers"})
    source.v3("auth/user/add", {"name": "robot", "options": {"no_password": True}})
    target.v3("auth/enable")
    result = run_import(source, target, "--user=root:new")
    assert 'User "root" keeps the password' in result.stderr
    for user, password in (("ann", "hers"), ("root", "new")):
        assert log_in(target, user, password)
    for user, password in (("root", "old"), ("robot", "")):
        with pytest.raises(ApiError, match="authentication failed"):
            log_in(target, user, password)


def test_revisions_that_come_in_fragments_are_replayed_whole(new_member, make_cluster):
    source, target = new_member("--max-request-bytes=16KiB"), make_cluster(1)
    follow(target, source, target).kill()
    prefix = "k" * 100
    for _ in range(2):
        put_many(source, prefix, 6000)
        source.v3("kv/deleterange", {"key": b64(f"{prefix}000010"), "range_end": b64("l")})
    run_import(source, target, "--cut-over")
    assert contents(target.members[0]) == contents(source)
