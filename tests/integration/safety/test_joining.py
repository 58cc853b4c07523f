"""Who may join, and what a member answers before it has caught up."""

import os
import shutil
import subprocess

import pytest

from harness import ApiError, holdfast, wait_for


@pytest.fixture
def joining(make_cluster):
    """A cluster with auth on, root's token, and a wiped member that is slow to catch up."""
    cluster = make_cluster(3, ["--enable-v2"], relayed=True)
    first, _, joiner = cluster.members
    for number in range(6):
        first.put(f"data/{number}", os.urandom(256 << 10).hex())
    first.put("/kept", "yes")
    root = first.cli("auth", "init").stdout.strip()
    joiner.wipe().relay.bytes_per_second = 30_000
    joiner.start()
    wait_for(lambda: joiner.log().count("this is member") == 2, "its admission")
    return cluster, root, joiner


def test_a_member_that_is_catching_up_answers_nothing_from_its_store(joining, tmp_path):
    cluster, root, joiner = joining
    for route, body in [("cluster/member/add", {"peerURLs": ["http://127.0.0.1:1"]}),
                        ("cluster/member/list", {}), ("watch", {"create_request": {"key": "AA=="}}),
                        ("kv/range", {"key": "AA==", "serializable": True})]:
        with pytest.raises(ApiError) as refusal:
            joiner.v3(route, body)
        assert refusal.value.status == 503, route
    assert joiner.http("GET", "/v2/keys/kept").status >= 500
    assert "catching up" in joiner.http("GET", "/health").text
    assert joiner.http("GET", "/livez").status == 200
    assert joiner.cli("snapshot", "save", tmp_path / "backup", check=False).returncode != 0
    assert not (tmp_path / "backup").exists()
    joiner.relay.bytes_per_second = None
    assert joiner.wait_ready().get("/kept", token=root) == "yes"
    assert len(cluster.members[0].v3("cluster/member/list", token=root)["members"]) == 3


def test_a_replacement_is_listed_as_a_learner_until_it_votes(joining):
    cluster, root, joiner = joining
    first, second, _ = cluster.members

    def learners():
        members = first.v3("cluster/member/list", {"linearizable": True}, token=root)["members"]
        return [member["name"] for member in members if member.get("isLearner")]
    assert learners() == ["m3"]
    joiner.relay.bytes_per_second = None
    wait_for(lambda: not learners(), "its vote")
    second.wipe()
    wait_for(lambda: first.put("after", "the next wipe", token=root))


def test_a_member_on_an_old_copy_of_its_directory_says_so_and_catches_up(make_cluster, tmp_path):
    first, _, copied = make_cluster(3).members
    copied.stop()
    shutil.copytree(copied.data_dir, tmp_path / "copy")
    copied.start().wait_ready().put("k", "after the copy")
    reached = int(copied.status()["raftAppliedIndex"])

    def heard_by_a_peer():
        members = first.http("GET", "/v1/status").json["members"]
        applied = {each["name"]: int(each.get("applied_index", 0)) for each in members}
        return applied["m3"] >= reached
    wait_for(heard_by_a_peer)
    shutil.copytree(tmp_path / "copy", copied.wipe().data_dir)
    copied.start().wait_for_log("old copy of its data directory")
    assert copied.wait_ready().get("k") == "after the copy"
    wait_for(lambda: "old copy" in first.cli("events").stdout, "the event to reach a peer")


@pytest.mark.parametrize("rule, admitted", [([], False), (["--join-token=secret"], False),
                                            (["--peer-cert-allowed-cn=member,app"], True)])
def test_a_certificate_of_the_operators_ca_joins_only_by_a_rule(make_cluster, tmp_path, rule,
                                                                admitted):
    def issue(name, *flags):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}", "-keyout",
                        f"{name}.key", "-out", f"{name}.crt", *flags],
                       cwd=tmp_path, check=True, capture_output=True)

    def add(name, *flags):
        issue(name, "-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:false",
              "-addext", "subjectAltName=IP:127.0.0.1")
        member = cluster.add(f"--peer-cert-file={tmp_path}/{name}.crt",
                             f"--peer-key-file={tmp_path}/{name}.key",
                             f"--peer-trusted-ca-file={tmp_path}/ca.crt", *flags, name=name)
        member.peer_url = member.listen_peer_url = f"https://{member.peer_address}"
        return member.start()

    issue("ca")
    cluster = make_cluster(0)
    member = add("member", *rule).wait_ready()
    member.put("secret", "only-for-members")
    app = add("app", "--join", member.peer_address)
    if admitted:
        assert app.wait_ready().get("secret") == "only-for-members"
    else:
        assert app.wait() == 1 and "--join-token" in app.log()
        assert [file.name for file in app.data_dir.iterdir() if file.name.startswith("log")] == []


def test_a_stranger_at_a_dead_members_address_does_not_take_its_place(make_cluster):
    cluster = make_cluster(3)
    first, _, dead = cluster.members
    dead.kill()
    stranger = cluster.add(name="stranger", peer_port=dead.peer_port).start()
    assert stranger.wait() == 1 and "use its --name" in stranger.log()
    assert "stranger" not in holdfast("status", "--endpoints", first.url).stdout
