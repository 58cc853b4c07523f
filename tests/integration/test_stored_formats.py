"""Data directories and backups that earlier builds wrote open whole."""

import json
import re
import shutil
from pathlib import Path

import pytest

from formats.record import add_members, current_answers, past_answers
from harness import ApiError, b64, holdfast, unb64, wait_for

# The files in these folders may never be changed. "1" is from the first build with that format.
FORMATS = Path(__file__).with_name("formats")
RELEASES = ["a93eb9b"]


def recorded(release):
    return json.loads((FORMATS / release / "answers.json").read_text())


def assert_credentials_work(member, record):
    tokens = record["tokens"]
    for part in ("early", "late"):
        member.put(f"{part}/shop/0", "new", token=tokens[f"{part}-shop"])
        with pytest.raises(ApiError, match="may hold 3 keys"):
            member.put(f"{part}/shop/one-too-many", "", token=tokens[f"{part}-shop"])
        assert member.get("k", token=tokens[f"{part}-jail"]) == "jailed"
        with pytest.raises(ApiError, match="invalid auth token"):
            member.get(f"{part}/shop/0", token=tokens[f"{part}-revoked"])
        login = member.v3("auth/authenticate", {"name": f"{part}-reader", "password": "fixture"})
        assert member.get(f"{part}/history", token=login["token"]) == "d"
        with pytest.raises(ApiError, match="permission denied"):
            member.put(f"{part}/history", "", token=login["token"])
    document = member.cli("--token", tokens["root"], "tenant", "export").stdout
    assert "name: early-shop\n    prefix: early/shop/\n" in document and "jail: true" in document
    wait_for(lambda: member.cli("--token", tokens["root"], "tenant", "apply", "-f", "-", "--prune",
                                stdin=document, check=False).stdout == "0 changed, 4 unchanged\n")


@pytest.mark.parametrize("release", RELEASES)
def test_the_three_members_of_a_release_give_its_answers(make_cluster, release):
    record, cluster = recorded(release), make_cluster(0)
    root = record["tokens"]["root"]
    add_members(cluster)
    shutil.unpack_archive(FORMATS / release / "members.tar.gz", cluster.folder)
    # The second start finds what this build has added to the files.
    for _ in range(2):
        cluster.kill()
        cluster.start()
        for member in cluster.members:
            assert current_answers(member, root) == record["current"]
            assert past_answers(member, root) == record["past"]
            assert member.metric("holdfast_sessions") == record["sessions"]
            assert [member.cluster_id(), member.member_id()] == record["ids"][member.name]
            assert not re.search("damaged|differ", member.log())
    first = cluster.members[0]
    wait_for(lambda: first.cli("--token", root, "verify", check=False).returncode == 0)
    assert first.put("new", "v", token=root) == record["past"]["revision"] + 1
    assert_credentials_work(first, record)


@pytest.mark.parametrize("release", RELEASES)
def test_a_backup_of_a_release_gives_its_answers(make_cluster, release):
    record, member = recorded(release), make_cluster(1, start=False).members[0]
    root = record["tokens"]["root"]
    holdfast("snapshot", "restore", FORMATS / release / "backup", "--data-dir", member.data_dir)
    assert current_answers(member.start().wait_ready(), root) == record["current"]
    assert member.put("new", "v", token=root) > record["past"]["revision"]
    assert_credentials_work(member, record)


def check_whole(member):
    member.start().wait_ready()
    token = member.v3("auth/authenticate", {"name": "root", "password": "fixture"})["token"]
    everything = {"key": b64("\0"), "range_end": b64("\0")}
    found = member.v3("kv/range", everything, token=token)["kvs"]
    assert ({unb64(kv["key"]): unb64(kv["value"]) for kv in found}
            == {"history": "c", "leased": "x", "other/6": "6", "other/7": "7",
                **{f"shop/{n}": str(n) for n in range(5)}})
    lease = member.v3("lease/timetolive", {"ID": -5, "keys": True}, token=token)
    assert lease["keys"] == [b64("leased")]
    assert "5 of 7" in member.cli("--token", token, "tenant", "list").stdout
    return token


def test_a_directory_of_format_1_opens_whole(make_cluster):
    member = make_cluster(1, start=False).members[0]
    shutil.copytree(FORMATS / "1" / "data", member.data_dir)
    token = check_whole(member)
    old = member.v3("kv/range", {"key": b64("history"), "revision": 3}, token=token)
    assert unb64(old["kvs"][0]["value"]) == "b"
    with pytest.raises(ApiError, match="has been compacted"):
        member.v3("kv/range", {"key": b64("history"), "revision": 2}, token=token)


def test_a_backup_of_format_1_restores_whole(make_cluster):
    member = make_cluster(1, start=False).members[0]
    holdfast("snapshot", "restore", FORMATS / "1" / "backup", "--data-dir", member.data_dir)
    check_whole(member)
