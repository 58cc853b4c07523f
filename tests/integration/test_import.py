"""`holdfast import`, with a Holdfast for its source. tests/acceptance has it with a real etcd."""

import json

import harness
from harness import ApiError, b64, wait_for
from imports import contents, follow, put_leased, put_many, revision, run_import


class ImportTest(harness.TestCase):
    def member(self, *flags):
        return self.cluster(1, flags).members[0]

    def assert_refused(self, result, code, words):
        self.assertEqual(result.returncode, code, result.stderr)
        self.assertIn(words, result.stderr)

    def test_members_and_a_proxy_that_missed_parts_of_it_end_up_the_same(self):
        source = self.member()
        put_many(source, "old/", 300, "x" * 100)
        source.put("large", "y" * 100_000)
        put_leased(source, "leased", 77, 600)
        target = self.cluster(3, ["--max-request-bytes", "16KiB", "--snapshot-count", "5"])
        proxy = target.proxy()
        watcher = target.spawn("watcher", harness.PROGRAM, *proxy.cli_flags(), "watch", "--prefix",
                               "old/", "--rev", "1")
        self.assertIsNone(proxy.get("old/000001"))
        target.members[2].kill()

        follower = follow(target, source, target)
        with self.assertRaisesRegex(ApiError, "an import is under way"):
            proxy.put("intruder", "v")
        target.start()
        target.leader().kill()
        source.v3("kv/deleterange", {"key": b64("old/0001"), "range_end": b64("old/1")})
        target.start()
        self.assert_refused(run_import(source, target, check=False), 2, "--cut-over")
        summary = json.loads(run_import(source, target, "--cut-over", "-o", "json").stdout)

        self.assertEqual(summary, {"cut_over": True, "revision": revision(source), "keys": 102,
                                   "leases": 1, "users": 0, "roles": 0})
        self.assertEqual(follower.wait(), 0)
        self.assertNotEqual(watcher.wait(), 0)
        self.assertIn("compacted", watcher.log())
        for node in (*target.members, proxy):
            self.assertEqual(contents(node), contents(source))
        self.assertEqual(proxy.put("new", "v"), revision(source) + 1)
        wait_for(lambda: proxy.cli("verify", check=False).returncode == 0, "equal replicas")

    def test_what_cannot_work_is_refused_and_leaves_the_target_open(self):
        source = self.member()
        source.put("k", "v")
        self.assert_refused(run_import(source, source, check=False), 1, "the same cluster")
        self.assert_refused(source.cli("import", check=False), 2, "--from")

        target = self.member()
        self.assert_refused(run_import(source, target, "--cut-over", check=False), 1,
                            "no import is under way")
        target.put("own", "v")
        self.assert_refused(run_import(source, target, check=False), 1, "is not empty")
        target.cli("del", "own")
        self.assert_refused(run_import(source, target, check=False), 1, "is not ahead of it")
        target.put("own", "v")

        old = self.member("--max-feature-level", "2")
        self.assert_refused(run_import(source, old, check=False), 1, "feature level 3")
        old.put("own", "v")

    def test_only_root_may_import(self):
        source, target = self.member(), self.member()
        source.put("k", "v")
        root = target.cli("auth", "init").stdout.strip()
        tenant = target.cli("--token", root, "tenant", "add", "t", "--prefix", "t/", "--jail")
        for flags in ([], ["--abandon"]):
            result = run_import(source, target, "--token", tenant.stdout.strip(), *flags,
                                check=False)
            self.assert_refused(result, 6, "lacks the root role")
        run_import(source, target, "--token", root)
        self.assertEqual(target.get("k", token=root), "v")
        target.cli("--token", root, "tenant", "show", "t")

    def test_it_can_be_ended_after_the_source_is_lost(self):
        source, target = self.member(), self.cluster(1)
        put_leased(source, "leased", 5, 500)
        follow(target, source, target).kill()
        source.kill()
        member = target.members[0]
        member.cli("import", "--abandon")
        self.assertEqual(member.v3("lease/timetolive", {"ID": 5})["grantedTTL"], "500")
        self.assertEqual(member.get("leased"), "")
        member.put("new", "v")
