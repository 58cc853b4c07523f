"""Members that join, die, are wiped and are upgraded, under load and with no operator."""

import shutil

import harness
from harness.balancer import Balancer
from harness import HOST, PROGRAM, b64, free_port, wait_for
from harness.writer import Writer


def roster(member):
    """Whether each member has a vote, by name."""
    listed = member.v3("cluster/member/list", {"linearizable": True})["members"]
    return {each.get("name"): not each.get("isLearner") for each in listed}


def member_id(member):
    return member.v3("maintenance/status")["header"]["member_id"]


def feature_level(member):
    lines = member.http("GET", "/metrics").text.splitlines()
    return next((line.split()[1] for line in lines if line.startswith("holdfast_feature_l")), None)


class JoiningTest(harness.TestCase):
    def begin(self, tls=False):
        self.group = self.cluster(0, tls=tls)
        self.balancer = Balancer()
        self.addCleanup(self.balancer.close)

    def launch(self, *flags, token="secret"):
        group, port, peer = self.group, free_port(), free_port()
        name = f"m{len(group.members) + 1}"
        proof = ["--join-token", token]
        if group.authority:
            proof = ["--tls", group.authority.issue(name, "member")]
        command = [PROGRAM, "serve", "--name", name, "--data-dir", group.folder / name,
                   "--listen-client-urls", f"{group.scheme}://{HOST}:{port}",
                   "--listen-peer-urls", f"{group.scheme}://{HOST}:{peer}",
                   "--join", self.balancer.address, "--dead-member-timeout", "2s", *proof, *flags]
        node = harness.Node(name, command, group.folder, port, group.authority)
        self.balancer.ports.append(peer)
        group.members.append(node)
        group.processes.append(node.start())
        return node

    def test_seven_start_at_once_behind_one_balancer(self):
        self.begin()
        members = [self.launch() for _ in range(7)]
        members[3].wait_for_log("holdfast cluster init")
        members[3].cli("cluster", "init")
        with Writer(self.group):
            wait_for(lambda: sorted(roster(members[0]).values()) == [False] * 4 + [True] * 3)
            self.group.start()
        ids = {member.v3("maintenance/status")["header"]["cluster_id"] for member in members}
        self.assertEqual(len(ids), 1)
        self.assertNotEqual(members[5].cli("cluster", "init", check=False).returncode, 0)
        stranger = self.launch(token="guess")
        self.assertEqual(stranger.wait(), 1)
        self.assertIn("--join-token", stranger.log())
        self.assertNotIn("secret", "".join(member.log() for member in members))

    def test_every_member_is_replaced_in_turn_and_an_old_one_comes_back(self):
        self.begin(tls=True)
        first = [self.launch("--bootstrap"), self.launch(), self.launch()]
        living = list(first)

        def settled():
            return roster(living[-1]) == {member.name: True for member in living}

        with Writer(self.group) as writer:
            for old in first:
                wait_for(settled, "three voters")
                writer.wait_for_progress()
                living.remove(old)
                old.kill()
                living.append(self.launch())
            wait_for(settled, "three new voters")
            first[0].start()
            wait_for(lambda: roster(first[0]).get("m1") is False, "m1 to be back as a standby")


class StaticTest(harness.TestCase):
    def test_a_wiped_member_rejoins_with_its_old_flags(self):
        cluster = self.cluster(3)
        with Writer(cluster) as writer:
            writer.wait_for_progress()
            victim = cluster.leader()
            old = member_id(victim)
            victim.kill()
            shutil.rmtree(victim.data_dir)
            victim.start().wait_ready()
            self.assertNotEqual(member_id(victim), old)
            self.assertEqual(roster(victim), {"m1": True, "m2": True, "m3": True})

    def test_an_upgrade_can_be_rolled_back_until_the_feature_level_rises(self):
        cluster = self.cluster(3, ["--max-feature-level", "1"])
        m1, m2, m3 = cluster.members

        def restart(member, level):
            wait_for(lambda: member.cli("member", "safe-to-stop", member.name, check=False)
                     .returncode == 0, "it to be safe to stop")
            self.assertEqual(member.stop(), 0)
            member.flags[-1] = str(level)
            return member.start()

        with Writer(cluster):
            for member, level in ((m1, 2), (m2, 2), (m1, 1), (m3, 2)):
                restart(member, level).wait_ready()
            self.assertEqual(feature_level(m2), "1")
            self.assertIn("feature level 2", m2.cli("verify", check=False).stderr)
            restart(m1, 2).wait_ready()
            wait_for(lambda: feature_level(m1) == "2", "the level to rise")
            m2.cli("verify")
            self.assertEqual(restart(m1, 1).wait(), 1)
            self.assertIn("the cluster is at feature level 2", m1.log())
            wait_for(lambda: m2.cli("member", "safe-to-stop", "m3", check=False).returncode == 1)

    def test_negative_leases_and_changing_members_leave_all_replicas_equal(self):
        cluster = self.cluster(3, ["--snapshot-count", "20"])
        m1, m2, m3 = cluster.members

        def work(member, leases):
            for lease in leases:
                member.v3("lease/grant", {"ID": lease, "TTL": 600})
                key = b64(f"/registry/events/{lease}")
                create = {"compare": [{"key": key, "target": "MOD", "mod_revision": 0}],
                          "success": [{"request_put": {"key": key, "lease": lease}}],
                          "failure": [{"request_range": {"key": key}}]}
                self.assertTrue(member.v3("kv/txn", create)["succeeded"])
                if lease % 3 == 0:
                    member.v3("lease/revoke", {"ID": lease})
            member.v3("kv/compaction", {"revision": member.put("compact_rev_key", "x")})

        work(m1, range(-2**63, -2**63 + 30))
        m1.v3("cluster/member/remove", {"ID": member_id(m3)})
        self.assertEqual(m3.wait(), 10)
        work(m2, range(-30, 0))
        url = cluster.new_url()
        m1.v3("cluster/member/add", {"peerURLs": [url]})
        m4 = cluster.member("m4", url, f"m1={m1.peer_url},m2={m2.peer_url},m4={url}",
                            "--initial-cluster-state", "existing").start().wait_ready()
        m2.kill()
        m2.start().wait_ready()
        work(m4, range(1, 31))
        m4.cli("member", "resync", "m1")
        wait_for(lambda: m4.cli("verify", check=False).returncode == 0, "equal replicas")
        for member in (m1, m2, m4):
            self.assertEqual(len(member.v3("lease/leases")["leases"]), 60)
            self.assertNotIn("differ", member.log())
