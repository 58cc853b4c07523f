"""`holdfast import` from a real etcd, and back into one."""

import json
import shutil
import signal
import threading

import harness
from harness import ApiError, b64, wait_for
from imports import (EVERYTHING, arguments, contents, follow, put_leased, put_many, revision,
                     run_import)
from real_etcd import etcdctl, start_etcd


def time_to_live(node, lease):
    return node.v3("lease/timetolive", {"ID": lease, "keys": True})


def compact(node):
    node.v3("kv/compaction", {"revision": revision(node), "physical": True})


def values(node):
    return [(kv["key"], kv.get("value"), kv.get("lease")) for kv in contents(node)]


class ImportCase(harness.TestCase):
    def etcd(self, *flags, tls=False, **options):
        return start_etcd(self.cluster(0, tls=tls), *flags, **options)

    def assert_refused(self, result, code, words):
        self.assertEqual(result.returncode, code, result.stderr)
        self.assertIn(words, result.stderr)

    def keep_doing(self, action):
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
        self.addCleanup(stop)
        return stop


class FromEtcdTest(ImportCase):
    def test_keys_keep_their_revisions_and_leases_their_time(self):
        source, target = self.etcd(), self.cluster(3)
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
        self.assertIn("Copied 3003 of 3003 keys", result.stderr)
        self.assertIn(f"revision {newest}. Both sides agree on 3002 keys, 2 leases", result.stdout)
        member = target.members[0]
        self.assertEqual(contents(member), contents(source))
        most = int(time_to_live(source, 4242)["TTL"]) + 2
        lease = time_to_live(member, 4242)
        least = int(time_to_live(source, 4242)["TTL"]) - 1
        self.assertEqual((lease["grantedTTL"], lease["keys"]), ("3600", [b64("leased")]))
        self.assertTrue(least <= int(lease["TTL"]) <= most, (least, lease, most))
        self.assertEqual(time_to_live(member, -5)["grantedTTL"], "900")

        with self.assertRaisesRegex(ApiError, "compacted"):
            member.v3("kv/range", {**EVERYTHING, "revision": newest - 1})
        target.spawn("watch", harness.PROGRAM, *member.cli_flags(), "watch", "--prefix", "many/",
                     "--from", newest).wait_for_log("many/000007")
        self.assertEqual(member.put("new", "v"), newest + 1)
        member.v3("lease/revoke", {"ID": 4242})
        self.assertIsNone(member.get("leased"))

    def test_users_and_roles_come_over_tls_without_their_passwords(self):
        # Signed tokens are the harder kind: etcd ends them all with each change to a user.
        key = self.scratch() / "signing.key"
        key.write_text("a key for this test")
        source = self.etcd(f"--auth-token=jwt,priv-key={key},sign-method=HS256", tls=True)
        target = self.cluster(1)
        member = target.members[0]
        source.put("shop/k", "v")
        for command in ("user add root:secret", "user grant-role root root", "role add shop",
                        "role grant-permission shop read shop/ --prefix", "role add brief",
                        "user add ann:hers", "user grant-role ann shop", "user add bob:his",
                        "user grant-role bob brief", "auth enable"):
            etcdctl(source, *command.split())
        password = self.scratch() / "password"
        password.write_text("secret\n")
        tls = ["--from-tls", source.authority.folder / "root"]
        flags = [*tls, "--from-user", "root", "--from-password-file", password]

        self.assert_refused(run_import(source, target, check=False), 5, "at the source")
        not_root = run_import(source, target, *tls, "--from-user", "ann:hers", check=False)
        self.assert_refused(not_root, 6, "at the source")
        self.assert_refused(run_import(source, target, *flags, check=False), 1, "turn auth on")
        root = member.cli("auth", "init").stdout.strip()
        follower = follow(target, source, target, *flags, "--token", root)
        self.assertRegex(follower.log(), "Passwords cannot be read.*: ann, bob")
        self.assertNotEqual(etcdctl(member, "--user=ann:hers", "get", "shop/k", check=False)
                            .returncode, 0)
        member.v3("auth/user/changepw", {"name": "ann", "password": "new"}, token=root)
        for command in ("user delete bob", "role delete brief",
                        "role grant-permission shop readwrite shop/k"):
            etcdctl(source, "--user=root:secret", *command.split())
        etcdctl(source, "--user=root:secret", "put", "later", "v")
        wait_for(lambda: member.get("later", token=root), "the follower to carry on")
        run_import(source, target, *flags, "--token", root, "--cut-over")
        self.assertEqual(follower.wait(), 0)

        self.assertEqual(member.v3("auth/user/list", token=root)["users"], ["ann", "root"])
        self.assertNotIn("brief", member.v3("auth/role/list", token=root)["roles"])
        etcdctl(member, "--user=ann:new", "put", "shop/k", "w")
        self.assertIn("permission denied",
                      etcdctl(member, "--user=ann:new", "put", "shop/j", "w", check=False).stderr)
        self.assertNotIn("secret", follower.log() + member.log())

    def test_following_keeps_renewed_leases_and_waits_for_the_writers_to_stop(self):
        source, target = self.etcd(), self.cluster(1)
        member = target.members[0]
        put_leased(source, "renewed", 1, 8)
        stop_renewing = self.keep_doing(lambda: source.v3("lease/keepalive", {"ID": 1}))
        stop_writing = self.keep_doing(lambda: source.put("busy", "v"))
        first = follow(target, source, target)
        start = revision(member)
        put_leased(source, "neglected", 2, 9)
        wait_for(lambda: member.get("neglected") == "", "the key to be copied")
        wait_for(lambda: member.get("neglected") is None, "it to expire, later than the other")
        self.assertEqual(member.get("renewed"), "")

        result = run_import(source, target, "--cut-over", "--settle", "3s", check=False)
        self.assert_refused(result, 4, 'key "busy" changed')
        self.assertEqual(first.wait(), 0)
        with self.assertRaisesRegex(ApiError, "an import is under way"):
            member.put("k", "v")
        stop_writing()
        run_import(source, target, "--cut-over")
        self.assertEqual(contents(member), contents(source))
        for past in (start, (start + revision(source)) // 2):
            self.assertEqual(member.v3("kv/range", {**EVERYTHING, "revision": past})["kvs"],
                             source.v3("kv/range", {**EVERYTHING, "revision": past})["kvs"])
        stop_renewing()
        wait_for(lambda: member.get("renewed") is None, "the lease to expire at the target")

    def test_an_unlock_or_a_change_of_roles_during_the_cut_over_stops_it(self):
        source, target = self.etcd(), self.cluster(1)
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
            self.assertEqual(cut_over.wait(), 4, cut_over.log())
            self.assertIn(words, cut_over.log())

    def test_a_lease_that_expires_during_the_cut_over_does_not_stop_it(self):
        source, target = self.etcd(), self.cluster(1)
        follow(target, source, target).kill()
        put_leased(source, "brief", 1, 3)
        run_import(source, target, "--cut-over", "--settle", "6s")
        wait_for(lambda: contents(target.members[0]) == contents(source) == [], "it to be gone")

    def test_it_resumes_half_way_through_the_copy_after_a_restart(self):
        source = self.etcd()
        put_many(source, "k", 1000, "x" * 5000)
        target = self.cluster(1, ["--snapshot-count", "2", "--quota-backend-bytes", "3MiB"])
        member = target.members[0]
        self.assert_refused(run_import(source, target, check=False), 7, "space exceeded")
        self.assertEqual(contents(member), [])
        member.kill()
        member.flags[-1] = "1GiB"
        target.start()
        etcdctl(member, "alarm", "disarm")
        source.put("k000000", "changed behind the copy")
        self.assertRegex(run_import(source, target).stderr, r"Resuming the copy after \d{3} keys")
        self.assertEqual(contents(member), contents(source))

    def test_it_resumes_after_the_source_has_compacted_and_rides_out_its_restart(self):
        source, target = self.etcd(), self.cluster(1)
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
        self.assertIn("Copying it afresh", follower.log())
        self.assertGreater(revision(member), before)
        self.assertEqual(contents(member), contents(source))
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
        self.assertEqual(contents(member), contents(source))
        self.assertEqual(member.v3("lease/leases").get("leases", []), [])

    def test_a_reader_that_falls_far_behind_misses_nothing(self):
        source, target = self.etcd(), self.cluster(1)
        follow(target, source, target)
        member = target.members[0]
        member.signal(signal.SIGSTOP)
        for i in range(80):  # More than the importer queues.
            source.put(f"k{i % 3}", "x" * 1_000_000)
        member.signal(signal.SIGCONT)
        wait_for(lambda: revision(member) == revision(source), "the target to catch up")
        self.assertEqual(contents(member), contents(source))

    def test_the_comparison_finds_a_source_that_was_rebuilt(self):
        source, target = self.etcd(), self.cluster(1)
        for key, value in (("same", "v"), ("value", "old"), ("gone", "v")):
            source.put(key, value)
        follow(target, source, target).kill()
        self.assert_refused(run_import(self.etcd(), target, "--cut-over", check=False), 1,
                            "this source is cluster")
        # With the same flags, it has the same cluster id, and soon the same revision.
        source.kill()
        shutil.rmtree(source.data_dir)
        source.start().wait_ready()
        self.assert_refused(run_import(source, target, "--cut-over", check=False), 1, "behind")
        for key, value in (("same", "v"), ("value", "new"), ("added", "v")):
            source.put(key, value)
        self.assert_refused(run_import(source, target, "--cut-over", check=False), 1,
                            'key "added" is missing; key "gone" is only in the target; '
                            'key "value" has another value')
        with self.assertRaisesRegex(ApiError, "an import is under way"):
            target.members[0].put("k", "v")


class IntoEtcdTest(ImportCase):
    def test_the_way_back_keeps_values_leases_and_roles_and_raises_the_revision(self):
        cluster = self.cluster(1)
        source = cluster.members[0]
        put_many(source, "k", 500)
        put_leased(source, "leased", 11, 600)
        for command in ("role add shop", "role grant-permission shop read shop/ --prefix",
                        "user add ann:hers", "user grant-role ann shop"):
            etcdctl(source, *command.split())
        plain, target = self.etcd(), self.etcd(bump=1_000_000)
        self.assert_refused(run_import(source, plain, check=False), 1, "add --into-etcd")
        self.assert_refused(run_import(source, plain, "--into-etcd", check=False), 1,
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
        self.assertEqual(follower.wait(), 0)
        self.assertGreater(summary["revision"], 1_000_000)
        self.assertEqual(values(target), values(source))
        self.assertEqual(time_to_live(target, 11)["grantedTTL"], "600")
        for command in ("role get shop", "user get ann"):
            self.assertEqual(etcdctl(target, *command.split()).stdout,
                             etcdctl(source, *command.split()).stdout)
        self.assert_refused(run_import(source, target, "--into-etcd", check=False), 1,
                            "is not empty")

    def test_another_writer_at_the_etcd_is_noticed(self):
        cluster = self.cluster(1)
        source, target = cluster.members[0], self.etcd()
        source.put("k", "v")
        flags = ["--into-etcd", "--allow-lower-revisions"]
        follower = follow(cluster, source, target, *flags)
        target.put("k", "v")
        self.assertEqual(follower.wait(), 1)
        self.assert_refused(run_import(source, target, *flags, "--cut-over", check=False), 1,
                            "something else has written")
        target.cli("import", "--into-etcd", "--abandon")
        self.assertEqual(values(target), values(source))
