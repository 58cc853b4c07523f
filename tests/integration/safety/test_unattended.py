"""What a member that nobody watches does about its backups, a stalled cluster and a hung disk."""

import fcntl
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from harness import wait_for


def test_a_backup_is_due_by_the_age_of_the_newest_not_of_the_process(make_cluster, tmp_path):
    member, = make_cluster(1, ["--backup-dir", tmp_path, "--backup-interval=24h"]).members
    member.wait_for_log("saved the backup")
    member.restart()
    wait_for(lambda: member.metric("holdfast_backup_last_success_timestamp_seconds") > 0)
    backup, = tmp_path.glob("*.backup")
    member.stop()
    yesterday = time.gmtime(time.time() - 25 * 3600)
    backup.rename(tmp_path / time.strftime("holdfast-%Y%m%dT%H%M%SZ.backup", yesterday))
    member.start()
    wait_for(lambda: len(list(tmp_path.glob("*.backup"))) == 2, "a second backup")


def test_a_failing_backup_shows_at_every_member_until_it_works(make_cluster, tmp_path):
    blocker = tmp_path / "snapshot-backup.partial"
    blocker.mkdir()
    flags = ["--backup-dir", tmp_path, "--backup-interval=1s"]
    failing, other = make_cluster(2, member_flags=[flags, []]).members
    wait_for(lambda: "cannot save its backups" in other.cli("doctor", check=False).stdout)
    wait_for(lambda: "a backup failed" in other.cli("events", "--kind=backup").stdout)
    assert failing.metric("holdfast_backup_failing") == 1
    assert failing.metric("holdfast_backup_failures_total") >= 1
    blocker.rmdir()
    wait_for(lambda: "backups work again" in other.cli("events").stdout)
    assert failing.metric("holdfast_backup_failing") == 0


def test_a_member_that_starts_on_a_hung_disk_says_so(make_cluster):
    member, = make_cluster(1).members
    member.stop()
    # While a file is under a lease, another process's open() blocks, as it would on a hung disk.
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with open(member.data_dir / "identity", "rb") as identity:
        fcntl.fcntl(identity, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        member.start().wait_for_log("its disk is stuck")
    signal.signal(signal.SIGIO, before)
    member.wait_ready()


def test_a_lock_outlives_a_stall_that_is_longer_than_its_lease(make_cluster):
    cluster = make_cluster(3)
    leader = cluster.leader()

    def limit_disks(size):
        for member in cluster.others(leader):
            resource.prlimit(member.process.pid, resource.RLIMIT_FSIZE,
                             (size, resource.RLIM_INFINITY))
    held = leader.http("POST", "/v1/locks/job?ttl=3s", "holder").json
    limit_disks(1)
    with ThreadPoolExecutor() as pool:
        renewal = pool.submit(leader.http, "POST", f"/v1/leases/{held['lease']}/renew")
        time.sleep(4)  # The stall itself.
        limit_disks(resource.RLIM_INFINITY)
        renewal.result()
    renewed = wait_for(lambda: (reply := leader.http(
        "POST", f"/v1/leases/{held['lease']}/renew")).status != 503 and reply)
    assert renewed.status == 200 and renewed.json["ttl"] > 0
