"""--wal-dir: the log in a directory of its own."""

import shutil

from harness import holdfast, wait_for


def logs(folder):
    return sorted(file.name for file in folder.glob("log-*"))


def refusal(member, *flags):
    seen = len(member.log())
    assert member.start(*flags).wait() == 1
    return member.log()[seen:]


def test_the_log_moves_there_and_is_found_again(make_cluster):
    cluster = make_cluster(1)
    member, wal, moved = cluster.members[0], cluster.folder / "wal", cluster.folder / "moved"
    member.put("a", "before")
    member.restart(f"--wal-dir={wal}/").wait_ready().put("b", "apart")
    assert logs(wal) and not logs(member.data_dir)
    member.restart().wait_ready().put("c", "without the flag")
    member.kill()
    assert not logs(member.data_dir)
    assert "\nkeys\t3" in holdfast("recover", "--dry-run", "--data-dir", member.data_dir).stdout

    wal.rename(moved)
    member.start(f"--wal-dir={moved}").wait_ready().put("d", "moved")
    member.kill()
    # These are the steps of the guide for going back to one directory.
    for name in logs(moved):
        (moved / name).rename(member.data_dir / name)
    (member.data_dir / "wal-dir").unlink()
    member.start().wait_ready()
    assert [member.get(key) for key in "abcd"] == ["before", "apart", "without the flag", "moved"]


def test_a_missing_disk_or_another_members_log_is_refused(make_cluster, tmp_path):
    wals = [tmp_path / name for name in "abc"]
    cluster = make_cluster(3, ["--snapshot-count=5"],
                           member_flags=[[f"--wal-dir={wal}"] for wal in wals])
    first, second, _ = cluster.members
    for i in range(20):
        first.put("k", str(i))
    wait_for(lambda: list(first.data_dir.glob("snapshot-0*")), "a snapshot")
    own_id = first.member_id()
    cluster.kill([first, second])
    wals[0].rename(tmp_path / "unmounted")
    assert "does not hold this member's log" in refusal(first)
    wals[0].mkdir()
    assert "does not hold this member's log" in refusal(first)
    assert "does not hold this member's log" in refusal(first, f"--wal-dir={wals[1]}")
    (tmp_path / "unmounted").replace(wals[0])
    cluster.start()
    assert (first.member_id(), first.get("k")) == (own_id, "19")

    assert "the log of another data directory" in refusal(second.wipe())
    shutil.rmtree(wals[1])
    assert second.start().wait_ready().get("k") == "19"
