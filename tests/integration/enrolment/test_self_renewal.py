"""Certificates that live for seconds, and hosts and clusters that come back after they ended."""

import http.client
import shutil
import signal
import threading
import time

import pytest
from cryptography import x509

from harness import holdfast, wait_for
from harness.enrolment import Fleet, ShiftedClock
from harness.sockets import Raw


class Caller(threading.Thread):
    """Writes and reads at a node, on a new connection each time, and keeps every failure."""

    def __init__(self, node):
        super().__init__(daemon=True)
        self.node, self.calls, self.failures, self.ended = node, 0, [], threading.Event()
        self.start()

    def run(self):
        while not self.ended.wait(0.05):
            try:
                self.node.put(self.node.name, str(self.calls))
                if (read := self.node.get(self.node.name)) != str(self.calls):
                    self.failures.append(f"read {read} after {self.calls}")
            except (OSError, http.client.HTTPException) as error:
                self.failures.append(repr(error))
            self.calls += 1

    def wait_for_more(self):
        goal = self.calls + 2
        wait_for(lambda: self.calls >= goal, "more calls")

    def end(self):
        self.wait_for_more()
        self.ended.set()
        self.join()
        assert not self.failures, self.node.name


def renewals(node):
    return node.log().count("has issued a certificate")


def wait_until_expired(fleet, *names):
    for name in names:
        pem = (fleet.cluster.folder / name / "tls" / f"{name}.crt").read_bytes()
        end = x509.load_pem_x509_certificate(pem).not_valid_after
        wait_for(lambda: time.gmtime()[:6] > end.timetuple()[:6], f"the end of {name}")


def renew_root(fleet):
    fleet.cli("cert", "enrol", "--enrol-token", fleet.token("client", "--name", "root"))
    fleet.reload_root()


def finish_replacing(fleet):
    wait_for(lambda: fleet.cli("cert", "replace-ca", "--finish", check=False).returncode == 0,
             "every host to move", interval=0.5)


@pytest.mark.long
def test_no_call_fails_through_twenty_renewals_a_leaders_death_and_a_new_ca(make_cluster):
    cluster = make_cluster(0)
    fleet = Fleet(cluster, 3, valid_for="6s")
    renew_root(fleet)
    token = fleet.token("proxy")
    proxy = fleet.add_proxy(token, name="web").start().wait_ready()
    leader = cluster.leader()
    survivors = cluster.others(leader)
    callers = [Caller(proxy), Caller(survivors[0])]
    watches = [Raw.get(node, "/v1/watch/mark") for node in (proxy, survivors[0])]
    assert [watch.status for watch in watches] == [200, 200]

    wait_for(lambda: renewals(proxy) > 4, "renewals")
    leader.kill()
    fleet.add_proxy(token, name="after").start().wait_ready()
    wait_for(lambda: renewals(proxy) > 9, "renewals without the leader")
    proxy.put("mark", "the connections outlived their certificates")
    for watch in watches:
        wait_for(lambda: watch.line().get("key") == "mark", "the change")
        watch.close()

    leader.start().wait_ready()
    old = cluster.authority.ca.read_text()
    old_root = cluster.authority.context("root")
    fleet.cli("cert", "replace-ca")
    assert "root" in fleet.cli("cert", "replace-ca", "--finish", check=False).stderr
    [_, new] = fleet.json("cert", "list")["authorities"]
    wait_for(lambda: (renew_root(fleet), fleet.hosts()["root"]["authority"] == new)[1], "root")
    for caller in callers:
        caller.wait_for_more()
    finish_replacing(fleet)
    for node in cluster.running_nodes():
        bundle = cluster.folder / node.name / "tls" / "ca.crt"
        wait_for(lambda: old not in bundle.read_text(), f"{node.name} to drop the old CA")
    wait_for(lambda: renewals(proxy) > 20, "twenty renewals")
    for caller in callers:
        caller.end()

    assert fleet.json("cert", "list")["authorities"] == [new]
    for member in cluster.members:
        assert (member.data_dir / "tls" / "ca.key").read_text().count("BEGIN") == 1
    with pytest.raises(OSError):
        proxy.get("mark", tls=old_root)
    fleet.cli("verify")


def test_hosts_and_a_whole_cluster_come_back_after_their_certificates_ended(make_cluster):
    cluster = make_cluster(0)
    fleet = Fleet(cluster, 3, valid_for="4s")
    token = fleet.token("proxy", "--uses", "2")
    running, stopped = (fleet.add_proxy(token, name=name).start().wait_ready() for name in "ab")
    running.put("k", "v")
    cluster.kill([stopped, *cluster.members])
    running.wait_for_log("cannot get a certificate, and will try again")
    wait_until_expired(fleet, "a", "b", "m1", "m2", "m3")
    stopped.start().wait_for_log("asking for another")
    cluster.start()
    for proxy in (running, stopped):
        wait_for(lambda: proxy.get("k") == "v", f"a read at {proxy.name}")


def test_hosts_and_a_token_from_before_a_new_ca_still_work(make_cluster):
    cluster = make_cluster(0)
    fleet = Fleet(cluster)
    member, token = fleet.first, fleet.token("proxy")
    off, cut_off = (fleet.add_proxy(token, name=name).start().wait_ready()
                    for name in ("off", "cut-off"))
    off.kill()
    cut_off.signal_group(signal.SIGSTOP)
    member.restart().wait_ready()  # So that no news waits in its socket.
    old_root = cluster.authority.context("root")
    fleet.cli("cert", "replace-ca")
    renew_root(fleet)
    wait_for(lambda: "2 hosts are still on the old CA: cut-off, off" in fleet.cli(
        "cert", "replace-ca", "--finish", check=False).stderr, "the member to move")
    fleet.cli("cert", "replace-ca", "--finish", "--force")
    wait_for(lambda: member.refuses(old_root), "the old CA to go")

    cut_off.signal_group(signal.SIGCONT)
    for proxy in (off.start(), fleet.add_proxy(token, name="new").start(), cut_off):
        proxy.wait_ready()
        wait_for(lambda: proxy.put("k", "v"), f"a write at {proxy.name}")


def test_an_overdue_renewal_shows_with_its_cause(make_cluster):
    fleet = Fleet(make_cluster(0))
    token = fleet.cli("enrol-token", "create", "--role", "proxy", "--valid-for", "4s").stdout
    fleet.add_proxy(token.strip(), name="web").start().wait_ready()
    (fleet.cluster.folder / "web" / "tls" / "ca.crt").write_text("damaged")
    wait_for(lambda: "cannot be renewed" in fleet.cli("doctor", check=False).stdout, "the finding")


@pytest.mark.parametrize("days", [3, -3])
def test_a_member_whose_clock_jumps_keeps_its_certificate_and_issues_good_ones(make_cluster,
                                                                               tmp_path, days):
    cluster = make_cluster(0)
    fleet = Fleet(cluster, 3, valid_for="20s")
    member, clock = cluster.members[2], ShiftedClock(tmp_path)
    member.env = clock.env
    before = renewals(member)
    member.restart().wait_ready()
    wait_for(lambda: renewals(member) > before, "the renewal that follows a start")

    clock.shift(days)
    held = (member.data_dir / "tls" / "m3.crt").read_text()
    member.wait_for_log("wrong clock: it is")
    assert (member.data_dir / "tls" / "m3.crt").read_text() == held
    assert "signed its own" not in member.log()
    holdfast("cert", "enrol", "--role=proxy", "--tls", tmp_path / "web", "--endpoints",
             member.address, "--enrol-token", fleet.token("proxy"))

    before = renewals(member)
    clock.shift(0)
    wait_for(lambda: renewals(member) > before, "a renewal by the right clock")
    wait_for(lambda: member.put("k", "v"), "a write")


def test_a_proxys_connection_ends_before_the_cluster_forgets_its_name(make_cluster, tmp_path):
    cluster = make_cluster(1, tls=True, start=False)
    member, authority, clock = cluster.members[0], cluster.authority, ShiftedClock(tmp_path)
    member.env = clock.env
    member.start().wait_ready()
    watches = {}
    for name, role in (("web", "proxy"), ("app", "client")):
        holdfast("cert", "issue", "--dir", authority.folder, name, "--role", role,
                 "--valid-for", "1d")
        member.tls = authority.context(name)
        watches[name] = Raw.get(member, "/v1/watch/k")
    member.tls = authority.context("root")

    clock.shift(30)
    watches["web"].wait_until_closed()
    member.put("k", "v")
    wait_for(lambda: watches["app"].line().get("key") == "k", "the change")


def test_a_restore_keeps_the_hosts_with_the_ca_and_voids_them_without(make_cluster, tmp_path):
    cluster = make_cluster(0)
    fleet = Fleet(cluster)
    member, token = fleet.first, fleet.token("proxy")
    early = fleet.add_proxy(token, name="early").start().wait_ready()
    early.put("k", "v")
    fleet.cli("cert", "revoke", "stolen")
    fleet.cli("snapshot", "save", tmp_path / "backup")
    late = fleet.add_proxy(token, name="late").start().wait_ready()

    cluster.kill([member, late])
    shutil.move(member.data_dir / "tls", tmp_path / "tls")
    member.wipe().data_dir.mkdir()
    shutil.move(tmp_path / "tls", member.data_dir / "tls")
    holdfast("snapshot", "restore", tmp_path / "backup", "--data-dir", member.data_dir)
    member.start().wait_ready()
    wait_for(lambda: sorted(fleet.hosts()) == ["early", "m1", "stolen"], "the backup's hosts")
    for proxy in (early, late.start()):
        wait_for(lambda: proxy.get("k") == "v", f"a read at {proxy.name}")
    wait_for(lambda: "late" in fleet.hosts(), "its certificate to vouch for it")

    cluster.kill()
    holdfast("snapshot", "restore", tmp_path / "backup", "--data-dir", member.wipe().data_dir)
    assert member.start().wait() == 2 and "holdfast cert init" in member.log()
    fleet.make_authority(member.data_dir)
    member.start().wait_ready()
    wait_for(lambda: sorted(fleet.hosts()) == ["m1", "stolen"], "the old enrolments to go")
    assert fleet.hosts()["stolen"]["revoked"] and not fleet.json("enrol-token", "list")["tokens"]
    early.start().wait_for_log("unknown CA")
    early.restart(f"--enrol-token={fleet.token('proxy')}")
    wait_for(lambda: early.get("k") == "v", "the proxy to enrol again")


def test_a_cluster_with_certificates_from_a_folder_moves_to_enrolment(make_cluster):
    cluster = make_cluster(3, tls=True, start=False)
    for member in cluster.members:
        own = cluster.folder / f"{member.name}-certs"
        own.mkdir()
        for name in ("ca.crt", f"{member.name}.crt", f"{member.name}.key"):
            shutil.copy(cluster.authority.folder / name, own)
        member.flags += [f"--tls={own / member.name}", "--enrol"]
    shutil.copy(cluster.authority.folder / "ca.key", cluster.folder / "m1-certs")
    first = cluster.start().members[0]
    wait_for(lambda: (cluster.folder / "m3-certs" / "ca.key").exists(), "m3 to get the key")
    wait_for(lambda: first.cli("cert", "list").stdout.count("\tmember\t") == 3, "the members")
    # With auth off, a proxy's certificate could otherwise make a member's token.
    proxy = cluster.proxy()
    for flags in (proxy.cli_flags(), ["--endpoints", first.url, "--tls",
                                      cluster.authority.folder / proxy.name]):
        result = holdfast("enrol-token", "create", "--role", "member", *flags, check=False)
        assert "only a certificate named root" in result.stderr
