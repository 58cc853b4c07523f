"""Renewing certificates, and what members, proxies and the doctor say of those in force."""

import json
import shutil
import time

import pytest

import harness
from harness import Authority, holdfast, wait_for

DAY = 24 * 3600
EXPIRY = "holdfast_certificate_expiry_timestamp_seconds"


def findings(node, *flags):
    """The doctor's warnings, by their codes."""
    result = node.cli("doctor", "-o", "json", *flags, check=False)
    found = {}
    for finding in json.loads(result.stdout)["findings"]:
        if finding["severity"] != "note":
            found[finding["code"]] = found.get(finding["code"], "") + finding["problem"]
    assert result.returncode == (1 if found else 0), result.stdout
    return found


def wait_for_finding(node, code, text=""):
    return wait_for(lambda: text in (problem := findings(node).get(code, "")) and problem, code)


def events(member):
    return member.cli("events", "--kind", "certificate").stdout


def own_folders(cluster, nodes):
    """Gives each node a copy of the certificates, as on a host of its own."""
    folders = [shutil.copytree(cluster.authority.folder, cluster.folder / f"{node.name}-certs")
               for node in nodes]
    for node, folder in zip(nodes, folders):
        (node.flags if node in cluster.members else node.command).append(
            f"--tls={folder / node.name}")
        node.start()
    for node in nodes:
        node.wait_ready()
    return folders


def test_an_expiring_member_shows_everywhere_until_it_is_renewed_as_the_guide_says(make_cluster):
    cluster = make_cluster(3, tls=True, start=False)
    other, _, member = cluster.members
    certs = cluster.authority.folder
    cluster.authority.issue("m3", "member", "--valid-for", "2d")
    cluster.start()
    assert '"m3"' in wait_for_finding(other, "certificate-expiring", "expires on")
    assert member.metric(EXPIRY) == pytest.approx(time.time() + 2 * DAY, abs=3600)
    assert [node.metric("holdfast_certificate_expiring") for node in (member, other)] == [1, 0]
    wait_for(lambda: "expires on" in events(other))

    key = (certs / "m3.key").read_text()
    said = holdfast("cert", "issue", "--dir", certs, "m3").stdout
    assert f"for a member at {harness.HOST}, localhost" in said
    assert (certs / "m3.key").read_text() == key
    wait_for(lambda: "in order again" in events(other))
    wait_for(lambda: findings(other) == {})
    assert member.metric(EXPIRY) == pytest.approx(time.time() + 365 * DAY, abs=3600)
    member.restart().wait_ready().put("k", "v")


def test_so_do_a_proxy_a_ca_and_the_doctors_own_certificate(make_cluster):
    cluster = make_cluster(1, tls=True)
    member, proxy, authority = cluster.members[0], cluster.proxy(), cluster.authority
    assert findings(proxy) == {}
    assert "this command" in findings(member, "--tls", authority.issue(
        "brief", "client", "--valid-for", "2d"))["certificate-expiring"]

    authority.issue(proxy.name, "proxy", "--valid-for", "2d")
    wait_for_finding(member, "certificate-expiring", 'proxy "proxy1"')
    assert findings(proxy)["certificate-expiring"].count("expires on") == 1
    assert proxy.metric(EXPIRY) == pytest.approx(time.time() + 2 * DAY, abs=3600)

    holdfast("cert", "init", "--dir", cluster.folder / "brief", "--valid-for", "1d")
    with open(authority.ca, "a") as bundle:
        bundle.write((cluster.folder / "brief" / "ca.crt").read_text())
    wait_for_finding(member, "certificate-expiring", '"m1": the certificate of "holdfast-ca-')


def test_nodes_that_are_handed_a_clients_certificate_keep_their_own_and_say_so(make_cluster):
    cluster = make_cluster(2, tls=True)
    nodes, app = [*cluster.members, cluster.proxy()], cluster.authority.issue("app")
    for node in nodes:
        for kind in ("key", "crt"):
            shutil.copy(f"{app}.{kind}", app.with_name(f"{node.name}.{kind}"))
    for node in nodes:
        node.wait_for_log("would not work: wrong use")
        wait_for(lambda: node.metric("holdfast_certificate_reload_failing") == 1)
        wait_for_finding(nodes[0], "certificate-not-reloaded", f'"{node.name}" keeps its old')
        node.put("k", node.name)
    wait_for(lambda: "would not work" in events(nodes[0]))


def test_a_member_that_starts_with_a_clients_certificate_is_not_ready(make_cluster):
    port = harness.free_port()
    cluster = make_cluster(1, [f"--listen-metrics-urls=http://{harness.HOST}:{port}"], tls=True,
                           start=False)
    side = harness.Node("side", [], cluster.folder, port)
    cluster.authority.issue("m1", "client")
    cluster.members[0].start()
    wait_for(lambda: side.http("GET", "/health").status == 200)
    reply = side.http("GET", "/readyz")
    assert (reply.status, "[-]certificate failed: wrong use" in reply.text) == (503, True)
    assert side.metric("holdfast_certificate_unfit") == 1
    cluster.authority.issue("m1", "member")
    cluster.members[0].wait_ready()


def test_the_doctor_names_the_nodes_that_lack_a_revocation_or_still_trust_a_ca(make_cluster):
    cluster = make_cluster(3, tls=True, start=False)
    member, authority = cluster.members[0], cluster.authority
    authority.issue("stolen", "proxy")
    folders = own_folders(cluster, [*cluster.members, cluster.add_proxy()])
    wait_for(lambda: findings(member) == {})
    holdfast("cert", "revoke", "--dir", authority.folder, "stolen")

    for folder in folders[:2]:
        shutil.copy(authority.folder / "ca.crl", folder)
    wait_for_finding(member, "revocations-differ", '0 at "m3"; 1 at')
    assert [each.metric('holdfast_revoked_certificates{port="client"}')
            for each in cluster.members] == [1, 1, 0]
    shutil.copy(authority.folder / "ca.crl", folders[2])
    wait_for(lambda: list(findings(member)) == ["proxy-revocations-differ"])
    shutil.copy(authority.folder / "ca.crl", folders[3])
    wait_for(lambda: findings(member) == {})

    with open(folders[2] / "ca.crt", "a") as bundle:
        bundle.write(Authority(cluster.folder / "other").ca.read_text())
    wait_for_finding(member, "authorities-differ", "for peers")
