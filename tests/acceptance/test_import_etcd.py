"""`holdfast import` from a real etcd, and back into one."""

import json
import re
import shutil
import signal
import threading

import pytest

import harness
from harness import ApiError, b64, defer, wait_for
from harness.etcd import etcdctl, start_import_etcd
from harness.migration.snapshots import log_in
from harness.imports import (EVERYTHING, arguments, assert_refused, contents, follow, put_leased,
                             put_many, revision, run_import)


def time_to_live(node, lease):
    return node.v3("lease/timetolive", {"ID": lease, "keys": True})


def compact(node):
    node.v3("kv/compaction", {"revision": revision(node), "physical": True})


def values(node):
    return [(kv["key"], kv.get("value"), kv.get("lease")) for kv in contents(node)]


@pytest.fixture
def new_etcd(make_cluster):
    def start(*flags, tls=False, **options):
        return start_import_etcd(make_cluster(0, tls=tls), *flags, **options)
    return start


def keep_doing(action):
    """Repeats it in the background. Returns a function that stops that."""
    ended = threading.Event()

    def repeat():
        while not ended.wait(0.01):
            action()
    thread = threading.Thread(target=repeat)
    thread.start()

    def stop():
        ended.set()
        thread.join()
    defer(stop)
    return stop


def test_keys_keep_their_revisions_and_leases_their_time(new_etcd, make_cluster):
    source, target = new_etcd(), make_cluster(3)
    put_many(source, "many/", 3000)
    for value in ("one", "two", "three"):
        source.put(b"binary\0\xff", value)
    source.put("large", "x" * 1_570_000)
    put_leased(source, "leased", 4242, 3600)
    source.v3("lease/grant", {"ID": -5, "TTL": 900})
    wait_for(lambda: int(time_to_live(source, 4242)["TTL"]) <= 3595, "the lease to age")
    source.v3("kv/deleterange", {"key": b64("many/000007")})
    newest = revision(source)

    result = run_import(source, target)
    assert "Copied 3003 of 3003 keys" in result.stderr
    assert "v2" not in result.stderr
    assert f"revision {newest}. Both sides agree on 3002 keys, 2 leases" in result.stdout
    member = target.members[0]
    assert contents(member) == contents(source)
    most = int(time_to_live(source, 4242)["TTL"]) + 2
    lease = time_to_live(member, 4242)
    least = int(time_to_live(source, 4242)["TTL"]) - 1
    assert (lease["grantedTTL"], lease["keys"]) == ("3600", [b64("leased")])
    assert least <= int(lease["TTL"]) <= most, (least, lease, most)
    assert time_to_live(member, -5)["grantedTTL"] == "900"

    with pytest.raises(ApiError, match="compacted"):
        member.v3("kv/range", {**EVERYTHING, "revision": newest - 1})
    target.spawn("watch", harness.PROGRAM, *member.cli_flags(), "watch", "--prefix", "many/",
                 "--from", newest).wait_for_log("many/000007")
    assert member.put("new", "v") == newest + 1
    member.v3("lease/revoke", {"ID": 4242})
    assert member.get("leased") is None


def test_users_and_roles_come_over_tls_with_their_passwords(new_etcd, make_cluster, tmp_path):
    # Signed tokens are the harder kind: etcd ends them all with each change to a user.
    key = tmp_path / "signing.key"
    key.write_text("a key for this test")
    source = new_etcd(f"--auth-token=jwt,priv-key={key},sign-method=HS256", tls=True)
    target = make_cluster(1)
    member = target.members[0]
    source.put("shop/k", "v")
    for command in ("user add root:secret", "user grant-role root root", "role add shop",
                    "role grant-permission shop read shop/ --prefix", "role add brief",
                    "user add ann:hers", "user grant-role ann shop", "user add bob:his",
                    "user grant-role bob brief", "auth enable"):
        etcdctl(source, *command.split())
    password = tmp_path / "password"
    password.write_text("secret\n")
    tls = ["--from-tls", source.authority.folder / "root"]
    flags = [*tls, "--from-user", "root", "--from-password-file", password]

    assert_refused(run_import(source, target, check=False), 5, "at the source")
    not_root = run_import(source, target, *tls, "--from-user", "ann:hers", check=False)
    assert_refused(not_root, 6, "at the source")
    assert_refused(run_import(source, target, *flags, check=False), 1, "turn auth on")
    root = member.cli("auth", "init").stdout.strip()
    follower = follow(target, source, target, *flags, "--token", root)
    for user in ("ann:hers", "bob:his", "root:secret"):
        etcdctl(member, f"--user={user}", "user", "get", user.partition(":")[0])
    source.v3("auth/user/changepw", {"name": "ann", "password": "new"}, **log_in(source, "root"))
    for command in ("user delete bob", "role delete brief",
                    "role grant-permission shop readwrite shop/k"):
        etcdctl(source, "--user=root:secret", *command.split())
    etcdctl(source, "--user=root:secret", "put", "later", "v")
    wait_for(lambda: member.get("later", token=root), "the follower to carry on")
    run_import(source, target, *flags, "--token", root, "--cut-over")
    assert follower.wait() == 0

    assert member.v3("auth/user/list", token=root)["users"] == ["ann", "root"]
    assert "brief" not in member.v3("auth/role/list", token=root)["roles"]
    etcdctl(member, "--user=ann:new", "put", "shop/k", "w")
    assert ("permission denied"
            in etcdctl(member, "--user=ann:new", "put", "shop/j", "w", check=False).stderr)
    assert "secret" not in follower.log() + member.log()


@pytest.mark.parametrize("tls", [False, True])
def test_v2_keys_are_not_left_behind_unasked(tls, new_etcd, make_cluster):
    source, target = new_etcd("--enable-v2", tls=tls), make_cluster(1)
    flags = ["--from-tls", source.authority.folder / "root", "--allow-open-target"] if tls else []
    follower = follow(target, source, target, *flags)
    assert "lists no v2 keys" in follower.log()
    assert source.http("PUT", "/v2/keys/service/pg/config?value=precious").status == 201
    assert_refused(run_import(source, target, *flags, "--cut-over", check=False), 1,
                   "the source has v2 keys")
    result = run_import(source, target, *flags, "--cut-over", "--skip-v2-keys")
    assert "v2 keys, which are left behind" in result.stderr


def test_following_keeps_renewed_leases_and_waits_for_the_writers_to_stop(new_etcd, make_cluster):
    source, target = new_etcd(), make_cluster(1)
    member = target.members[0]
    put_leased(source, "renewed", 1, 8)
    stop_renewing = keep_doing(lambda: source.v3("lease/keepalive", {"ID": 1}))
    stop_writing = keep_doing(lambda: source.put("busy", "v"))
    first = follow(target, source, target)
    start = revision(member)
    put_leased(source, "neglected", 2, 9)
    wait_for(lambda: member.get("neglected") == "", "the key to be copied")
    wait_for(lambda: member.get("neglected") is None, "it to expire, later than the other")
    assert member.get("renewed") == ""

    result = run_import(source, target, "--cut-over", "--settle", "3s", check=False)
    assert_refused(result, 4, 'key "busy" changed')
    assert first.wait() == 0
    with pytest.raises(ApiError, match="an import is under way"):
        member.put("k", "v")
    stop_writing()
    run_import(source, target, "--cut-over")
    assert contents(member) == contents(source)
    for past in (start, (start + revision(source)) // 2):
        assert (member.v3("kv/range", {**EVERYTHING, "revision": past})["kvs"]
                == source.v3("kv/range", {**EVERYTHING, "revision": past})["kvs"])
    stop_renewing()
    wait_for(lambda: member.get("renewed") is None, "the lease to expire at the target")


def test_an_unlock_or_a_change_of_roles_during_the_cut_over_stops_it(new_etcd, make_cluster):
    source, target = new_etcd(), make_cluster(1)
    put_leased(source, "lock", 1, 600)
    follow(target, source, target).kill()
    for number, (command, words) in enumerate((("del lock", 'key "lock" changed'),
                                               ("role add late", "users or roles changed"))):
        etcdctl(source, "role", "add", f"early{number}")
        cut_over = target.spawn(f"cut-over{number}", harness.PROGRAM,
                                *arguments(source, target, "--cut-over", "--settle", "4s"))
        wait_for(lambda: f"early{number}" in target.members[0].v3("auth/role/list")
                 .get("roles", []), "the cut-over to have read the source")
        cut_over.signal(signal.SIGSTOP)
        etcdctl(source, *command.split())
        cut_over.signal(signal.SIGCONT)
        assert cut_over.wait() == 4, cut_over.log()
        assert words in cut_over.log()


def test_a_lease_that_expires_during_the_cut_over_does_not_stop_it(new_etcd, make_cluster):
    source, target = new_etcd(), make_cluster(1)
    follow(target, source, target).kill()
    put_leased(source, "brief", 1, 3)
    run_import(source, target, "--cut-over", "--settle", "6s")
    wait_for(lambda: contents(target.members[0]) == contents(source) == [], "it to be gone")


def test_it_resumes_half_way_through_the_copy_after_a_restart(new_etcd, make_cluster):
    source = new_etcd()
    put_many(source, "k", 1000, "x" * 5000)
    target = make_cluster(1, ["--snapshot-count", "2", "--quota-backend-bytes", "3MiB"])
    member = target.members[0]
    assert_refused(run_import(source, target, check=False), 7, "space exceeded")
    assert contents(member) == []
    member.kill()
    member.flags[-1] = "1GiB"
    target.start()
    etcdctl(member, "alarm", "disarm")
    source.put("k000000", "changed behind the copy")
    assert re.search(r"Resuming the copy after \d{3} keys", run_import(source, target).stderr)
    assert contents(member) == contents(source)


def test_it_resumes_after_a_compaction_and_a_restart_of_the_source(new_etcd, make_cluster):
    source, target = new_etcd(), make_cluster(1)
    member = target.members[0]
    put_many(source, "k", 50)
    put_leased(source, "leased", 9, 600)
    follow(target, source, target).kill()
    source.v3("lease/revoke", {"ID": 9})
    source.v3("kv/deleterange", {"key": b64("k000003")})
    source.put("k000004", "changed")
    compact(source)
    before = revision(member)

    follower = follow(target, source, target)
    assert "Copying it afresh" in follower.log()
    assert revision(member) > before
    assert contents(member) == contents(source)
    source.kill()
    source.start().wait_ready()
    kept = source.put("after", "the restart")
    wait_for(lambda: member.get("after"), "the follower to carry on")

    def forgotten():
        newest = source.put("tick", "v")
        wait_for(lambda: revision(member) == newest)
        compact(source)
        return member.http("GET", f"/v1/kv/after?revision={kept}").status == 410
    wait_for(forgotten, "the target to be compacted as the source is")
    run_import(source, target, "--cut-over")
    assert contents(member) == contents(source)
    assert member.v3("lease/leases").get("leases", []) == []


def test_a_reader_that_falls_far_behind_misses_nothing(new_etcd, make_cluster):
    source, target = new_etcd(), make_cluster(1)
    follow(target, source, target)
    member = target.members[0]
    member.signal(signal.SIGSTOP)
    for i in range(80):  # More than the importer queues.
        source.put(f"k{i % 3}", "x" * 1_000_000)
    member.signal(signal.SIGCONT)
    wait_for(lambda: revision(member) == revision(source), "the target to catch up")
    assert contents(member) == contents(source)


def test_the_comparison_finds_a_source_that_was_rebuilt(new_etcd, make_cluster):
    source, target = new_etcd(), make_cluster(1)
    for key, value in (("same", "v"), ("value", "old"), ("gone", "v")):
        source.put(key, value)
    follow(target, source, target).kill()
    assert_refused(run_import(new_etcd(), target, "--cut-over", check=False), 1,
                   "this source is cluster")
    # With the same flags, it has the same cluster id, and soon the same revision.
    source.kill()
    shutil.rmtree(source.data_dir)
    source.start().wait_ready()
    assert_refused(run_import(source, target, "--cut-over", check=False), 1, "behind")
    for key, value in (("same", "v"), ("value", "new"), ("added", "v")):
        source.put(key, value)
    assert_refused(run_import(source, target, "--cut-over", check=False), 1,
                   'key "added" is missing; key "gone" is only in the target; '
                   'key "value" has another value')
    with pytest.raises(ApiError, match="an import is under way"):
        target.members[0].put("k", "v")


def test_the_way_back_keeps_values_leases_and_roles_and_raises_the_revision(new_etcd, make_cluster):
    cluster = make_cluster(1)
    source = cluster.members[0]
    put_many(source, "k", 500)
    put_leased(source, "leased", 11, 600)
    for command in ("role add shop", "role grant-permission shop read shop/ --prefix",
                    "user add ann:hers", "user grant-role ann shop"):
        etcdctl(source, *command.split())
    plain, target = new_etcd(), new_etcd(bump=1_000_000)
    assert_refused(run_import(source, plain, check=False), 1, "add --into-etcd")
    assert_refused(run_import(source, plain, "--into-etcd", check=False), 1,
                   "revisions would go back")

    follow(cluster, source, target, "--into-etcd").kill()
    source.v3("kv/deleterange", {"key": b64("k0001"), "range_end": b64("k0002")})
    put_many(source, "later", 200)
    compact(source)
    follower = follow(cluster, source, target, "--into-etcd")
    source.v3("kv/deleterange", {"key": b64("k0003"), "range_end": b64("k1")})
    source.put("k000000", "changed")
    summary = json.loads(run_import(source, target, "--into-etcd", "--cut-over", "-o", "json")
                         .stdout)
    assert follower.wait() == 0
    assert summary["revision"] > 1_000_000
    assert values(target) == values(source)
    assert time_to_live(target, 11)["grantedTTL"] == "600"
    for command in ("role get shop", "user get ann"):
        assert etcdctl(target, *command.split()).stdout == etcdctl(source, *command.split()).stdout
    assert_refused(run_import(source, target, "--into-etcd", check=False), 1,
                   "is not empty")
    for command in ("user add root:secret", "user grant-role root root", "auth enable",
                    "--user=ann:hers get shop/k"):
        etcdctl(target, *command.split())


def test_another_writer_at_the_etcd_is_noticed(new_etcd, make_cluster):
    cluster = make_cluster(1)
    source, target = cluster.members[0], new_etcd()
    source.put("k", "v")
    flags = ["--into-etcd", "--allow-lower-revisions"]
    follower = follow(cluster, source, target, *flags)
    target.put("k", "v")
    assert follower.wait() == 1
    assert_refused(run_import(source, target, *flags, "--cut-over", check=False), 1,
                   "something else has written")
    target.cli("import", "--into-etcd", "--abandon")
    assert values(target) == values(source)
