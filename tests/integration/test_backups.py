"""Saving and restoring backups, and recovering from the loss of a majority."""

import json
import shutil
import subprocess

import harness
from harness import ApiError, b64, holdfast, wait_for


def holdings(*arguments):
    return json.loads(holdfast("-o", "json", *arguments).stdout)


class BackupTest(harness.TestCase):
    def test_a_backup_by_etcdctl_seeds_a_cluster_whose_revision_has_moved_on(self):
        old = self.cluster(1).members[0]
        old.v3("lease/grant", {"ID": -5, "TTL": 600})
        old.v3("kv/put", {"key": b64("leased"), "lease": -5})
        saved = old.put("k", "saved")
        file = self.scratch() / "backup.db"
        subprocess.run(["etcdctl", "--endpoints", old.url, "snapshot", "save", file], check=True,
                       capture_output=True, env=harness.environment())
        later = old.put("k", "too late")
        status = holdings("snapshot", "status", file)
        self.assertEqual((status["revision"], status["keys"]), (saved, 2))

        cluster = self.cluster(3, start=False)
        holdfast("snapshot", "restore", file, "--data-dir", cluster.members[1].data_dir)
        cluster.start()
        for member in cluster.members:
            self.assertEqual(member.get("k"), "saved")
            self.assertEqual(member.v3("lease/leases")["leases"], [{"ID": "-5"}])
        self.assertGreater(cluster.members[0].put("k", "new"), later)
        with self.assertRaisesRegex(ApiError, "has been compacted"):
            cluster.members[0].v3("kv/range", {"key": b64("k"), "revision": later})

    def test_a_damaged_backup_or_a_used_directory_is_refused(self):
        member = self.cluster(1).members[0]
        member.put("k", "a marker")
        file = self.scratch() / "backup.db"
        member.cli("snapshot", "save", file)
        member.stop()
        used = holdfast("snapshot", "restore", file, "--data-dir", member.data_dir, check=False)
        self.assertIn("not empty", used.stderr)
        file.write_bytes(file.read_bytes().replace(b"a marker", b"a market"))
        damaged = holdfast("snapshot", "status", file, check=False)
        self.assertIn("fails its checksum", damaged.stderr)

    def test_scheduled_backups_keep_the_newest_few(self):
        folder = self.scratch()
        flags = ["--backup-dir", folder, "--backup-interval", "1s", "--backup-keep", "2"]
        member = self.cluster(1, flags).members[0]
        revision = member.put("k", "v")
        wait_for(lambda: member.log().count("saved the backup") >= 4, "four backups")
        member.stop()
        kept = sorted(folder.glob("holdfast-*.backup"))
        self.assertEqual(len(kept), 2)
        self.assertEqual(holdings("snapshot", "status", kept[-1])["revision"], revision)


class RecoveryTest(harness.TestCase):
    def lose_the_majority(self):
        cluster = self.cluster(3)
        stale, best, lost = cluster.members
        stale.put("k", "old")
        stale.stop()
        self.revision = best.put("k", "newest")
        best.stop()
        lost.kill()
        return stale, best, lost

    def check_recovered(self, survivor, *old_members):
        survivor.start().wait_ready()
        self.assertEqual(survivor.get("k"), "newest")
        self.assertGreater(survivor.put("k", "after"), self.revision + 1000)
        self.assertEqual(len(survivor.v3("cluster/member/list")["members"]), 1)
        for member in old_members:
            member.start()
        for member in old_members:
            self.assertEqual(member.wait(), 1)
            self.assertIn("this cluster was given up", member.log())
            self.assertTrue(list(member.data_dir.glob("damaged-log-*")))

    def test_recover_takes_the_best_survivor_and_the_others_cannot_come_back(self):
        stale, best, lost = self.lose_the_majority()
        said = holdfast("recover", "--data-dir", stale.data_dir, "--data-dir", best.data_dir)
        self.assertIn(str(best.data_dir), said.stdout)
        self.assertIn("lost", said.stdout + said.stderr)
        self.check_recovered(best, stale, lost)

    def test_force_new_cluster_does_the_same_and_may_be_left_on(self):
        stale, best, lost = self.lose_the_majority()
        best.flags.append("--force-new-cluster")
        self.check_recovered(best, stale, lost)
        revision = best.put("k", "again")
        best.stop()
        self.assertEqual(best.start().wait_ready().put("k", "and again"), revision + 1)

    def test_recovering_a_copy_leaves_the_running_cluster_alone(self):
        cluster = self.cluster(3)
        original = cluster.members[0]
        original.put("k", "v")
        original.stop()
        copy = self.cluster(1, ["--force-new-cluster"], start=False).members[0]
        shutil.copytree(original.data_dir, copy.data_dir)
        copy.start().wait_ready().put("k", "only in the copy")
        cluster.start()
        self.assertEqual([member.get("k") for member in cluster.members], ["v"] * 3)
