"""Members that join, die, are wiped and are upgraded, under load and with no operator."""

from harness import b64, defer, wait_for
from harness.relay import Balancer
from harness.writer import Writer


def votes(member):
    """Whether each member has a vote, by name."""
    listed = member.v3("cluster/member/list", {"linearizable": True})["members"]
    return {each.get("name"): not each.get("isLearner") for each in listed}


class Group:
    """Members that find each other with --join, through one load balancer."""

    def __init__(self, cluster):
        self.cluster, self.balancer = cluster, Balancer()
        defer(self.balancer.close)

    def launch(self, *flags, token="secret"):
        proof = [] if self.cluster.authority else ["--join-token", token]
        member = self.cluster.add("--join", self.balancer.address, "--dead-member-timeout", "2s",
                                  *proof, *flags)
        self.balancer.ports.append(member.peer_port)
        return member.start()


def test_seven_start_at_once_behind_one_balancer(make_cluster):
    group = Group(make_cluster(0))
    members = [group.launch() for _ in range(7)]
    members[3].wait_for_log("holdfast cluster init")
    members[3].cli("cluster", "init", "--join-token=secret")
    with Writer(group.cluster):
        wait_for(lambda: sorted(votes(members[0]).values()) == [False] * 4 + [True] * 3)
        group.cluster.start()
    ids = {member.v3("maintenance/status")["header"]["cluster_id"] for member in members}
    assert len(ids) == 1
    assert members[5].cli("cluster", "init", "--join-token=secret", check=False).returncode != 0
    stranger = group.launch(token="guess")
    assert stranger.wait() == 1
    assert "--join-token" in stranger.log()
    assert "secret" not in "".join(member.log() for member in members)


def test_every_member_is_replaced_in_turn_and_an_old_one_comes_back(make_cluster):
    group = Group(make_cluster(0, tls=True))
    first = [group.launch("--bootstrap"), group.launch(), group.launch()]
    living = list(first)

    def settled():
        return votes(living[-1]) == {member.name: True for member in living}

    with Writer(group.cluster) as writer:
        for old in first:
            wait_for(settled, "three voters")
            writer.wait_for_progress()
            living.remove(old)
            old.kill()
            living.append(group.launch())
        wait_for(settled, "three new voters")
        first[0].start()
        wait_for(lambda: votes(first[0]).get("m1") is False, "m1 to be back as a standby")


def test_a_wiped_member_rejoins_with_its_old_flags(make_cluster):
    cluster = make_cluster(3)
    with Writer(cluster) as writer:
        writer.wait_for_progress()
        victim = cluster.leader()
        old = victim.member_id()
        victim.wipe().start().wait_ready()
        assert victim.member_id() != old
        wait_for(lambda: votes(victim) == {"m1": True, "m2": True, "m3": True}, "three voters")


def test_an_upgrade_can_be_rolled_back_until_the_feature_level_rises(make_cluster):
    cluster = make_cluster(3, ["--max-feature-level", "1"])
    m1, m2, m3 = cluster.members

    def restart(member, level):
        wait_for(lambda: member.cli("member", "safe-to-stop", member.name, check=False)
                 .returncode == 0, "it to be safe to stop")
        assert member.stop() == 0
        member.flags[-1] = str(level)
        return member.start()

    with Writer(cluster):
        for member, level in ((m1, 2), (m2, 2), (m1, 1), (m3, 2)):
            restart(member, level).wait_ready()
        assert m2.metric("holdfast_feature_level") == 1
        assert "feature level 2" in m2.cli("verify", check=False).stderr
        restart(m1, 2).wait_ready()
        wait_for(lambda: m1.metric("holdfast_feature_level") == 2, "the level to rise")
        m2.cli("verify")
        assert restart(m1, 1).wait() == 1
        assert "the cluster is at feature level 2" in m1.log()
        wait_for(lambda: m2.cli("member", "safe-to-stop", "m3", check=False).returncode == 1)


def test_negative_leases_and_changing_members_leave_all_replicas_equal(make_cluster):
    cluster = make_cluster(3, ["--snapshot-count", "20"])
    m1, m2, m3 = cluster.members

    def work(member, leases):
        for lease in leases:
            member.v3("lease/grant", {"ID": lease, "TTL": 600})
            key = b64(f"/registry/events/{lease}")
            create = {"compare": [{"key": key, "target": "MOD", "mod_revision": 0}],
                      "success": [{"request_put": {"key": key, "lease": lease}}],
                      "failure": [{"request_range": {"key": key}}]}
            assert member.v3("kv/txn", create)["succeeded"]
            if lease % 3 == 0:
                member.v3("lease/revoke", {"ID": lease})
        member.v3("kv/compaction", {"revision": member.put("compact_rev_key", "x")})

    work(m1, range(-2**63, -2**63 + 30))
    m1.v3("cluster/member/remove", {"ID": m3.member_id()})
    assert m3.wait() == 10
    work(m2, range(-30, 0))
    m4 = cluster.grow()
    m2.kill()
    m2.start().wait_ready()
    work(m4, range(1, 31))
    m4.cli("member", "resync", "m1")
    wait_for(lambda: m4.cli("verify", check=False).returncode == 0, "equal replicas")
    for member in (m1, m2, m4):
        assert len(member.v3("lease/leases")["leases"]) == 60
        assert "differ" not in member.log()
