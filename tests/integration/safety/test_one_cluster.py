"""A cluster exists once: what wiped, forced and restored members do beside one that still works."""

import json

import pytest

from harness import holdfast, wait_for

TOKEN = "--join-token=shared-secret"


def group(cluster, size, *flags):
    """Starts a self-managed cluster, whose members all join through the first."""
    first = cluster.add("--bootstrap", TOKEN, *flags).start().wait_ready()
    for _ in range(size - 1):
        cluster.add("--join", first.peer_address, TOKEN, *flags).start().wait_ready()
    wait_for(lambda: len(first.voters()) == size, "the voters")
    return cluster.members


def grown(make_cluster, founders, size):
    cluster = make_cluster(founders)
    while len(cluster.members) < size:
        cluster.grow()
    wait_for(lambda: len(cluster.members[0].voters()) == size, "the voters")
    cluster.members[-1].put("kept", "yes")
    return cluster


def wait_fenced(member):
    wait_for(lambda: "has stopped serving" in member.http("GET", "/v1/kv/kept").text, "the fence")
    assert member.http("PUT", "/v1/kv/kept", "no").status == 503
    assert list(member.data_dir.glob("log-*"))


@pytest.mark.parametrize("founders, size", [(3, 7), (1, 3)])
def test_wiped_founders_join_the_cluster_that_has_outgrown_them(make_cluster, founders, size):
    cluster = grown(make_cluster, founders, size)
    wiped = [member.wipe() for member in cluster.members[:founders]]
    wait_for(lambda: cluster.members[-1].put("majority", "lives"))
    cluster.start()
    assert [member.get("kept") for member in wiped] == ["yes"] * founders
    assert len({member.cluster_id() for member in cluster.members}) == 1


def test_a_cluster_founded_in_a_partition_stops_for_good_on_meeting(make_cluster):
    usurper, *others = grown(make_cluster, 1, 3).members
    usurper.wipe()
    for member in others:
        member.pause()
    usurper.start().wait_ready().put("stray", "write")
    for member in others:
        member.resume()
    wait_fenced(usurper)
    wait_for(lambda: others[0].put("majority", "lives"))
    for member in others:
        member.pause()
    wait_fenced(usurper.restart())
    for member in others:
        member.resume()
    assert usurper.wipe().start().wait_ready().get("kept") == "yes"


def test_bootstrap_on_every_machine_founds_one_cluster(make_cluster):
    cluster = make_cluster(0)
    first, *others = [cluster.add("--bootstrap", TOKEN) for _ in range(3)]
    for member in cluster.members:
        member.flags += ["--join", first.peer_address]
    for member in others:
        member.start()
    for member in others:
        member.wait_for_log("waiting for an answer from")
    cluster.start()
    assert len({member.cluster_id() for member in cluster.members}) == 1


def test_cluster_init_needs_the_join_token_and_founds_nothing_beside_a_silent_cluster(make_cluster):
    cluster = make_cluster(0)
    first, = group(cluster, 1)
    first.pause()
    second = cluster.add("--join", first.peer_address, TOKEN).start().wait_listening()
    assert "--join-token" in second.cli("cluster", "init", check=False).stderr
    assert "waiting for an answer" in second.cli("cluster", "init", TOKEN, check=False).stderr
    first.resume()
    assert second.wait_ready().cluster_id() == first.cluster_id()


def test_a_group_with_another_token_is_not_absorbed_through_a_reused_address(make_cluster):
    cluster = make_cluster(0)
    first, _, dead = group(cluster, 3, "--initial-cluster-token=old")
    dead.wipe()
    flags = ["--join", dead.peer_address, TOKEN, "--initial-cluster-token=new"]
    heir = cluster.add("--bootstrap", *flags, name="heir", peer_port=dead.peer_port)
    assert heir.start().wait_ready().cluster_id() != wait_for(first.cluster_id)
    stray = cluster.add("--join", first.peer_address, *flags[2:], name="stray").start()
    assert stray.wait() == 1 and "--initial-cluster-token" in stray.log()
    names = {member["name"] for member in first.v3("cluster/member/list")["members"]}
    assert names == {"m1", "m2", "m3"}
    heir.put("still", "serving")


def test_force_new_cluster_on_a_stale_member_leaves_the_majority_alone(make_cluster):
    one, two, stale = make_cluster(3).members
    stale.kill()
    wait_for(lambda: one.put("late", "yes"))
    stale.start("--force-new-cluster").wait_ready()
    assert [member.get("late") for member in (one, two, stale)] == ["yes"] * 3


def test_a_member_forced_in_a_partition_stops_on_meeting_the_majority(make_cluster):
    one, two, stale = make_cluster(3).members
    stale.kill()
    wait_for(lambda: one.put("kept", "yes"))
    one.pause(), two.pause()
    stale.start("--force-new-cluster").wait_ready()
    one.resume(), two.resume()
    wait_fenced(stale)
    assert [member.wait_ready().get("kept") for member in (one, two)] == ["yes"] * 2


def test_a_wrongly_founded_member_prunes_no_backup_of_the_old_cluster(make_cluster, tmp_path):
    flags = ["--backup-dir", tmp_path, "--backup-interval=1s", "--backup-keep=2"]
    member, = make_cluster(1, flags).members
    wait_for(lambda: member.log().count("saved the backup") >= 2, "two backups")
    member.stop()
    good, saved = set(tmp_path.glob("*.backup")), member.log().count("saved the backup")
    member.wipe().start()
    wait_for(lambda: member.log().count("saved the backup") >= saved + 4, "four more")
    member.stop()
    assert good < set(tmp_path.glob("*.backup"))
    assert len(list(tmp_path.glob("*.backup"))) <= len(good) + 3  # One may not be pruned yet.


def test_each_restore_begins_above_every_revision_handed_out_before(make_cluster, tmp_path):
    member, = make_cluster(1).members
    for generation in range(2):
        backup = tmp_path / f"{generation}.db"
        member.cli("snapshot", "save", backup)
        highest = member.put("k", "v")
        for _ in range(2):
            said = holdfast("-o", "json", "snapshot", "restore", backup, "--data-dir",
                            member.wipe().data_dir)
            first = member.start().wait_ready().put("k", "v")
            assert highest < first == json.loads(said.stdout)["revision"] + 1 < 2 ** 53
            highest = max(member.put("k", "v") for _ in range(20))
