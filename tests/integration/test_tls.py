"""TLS between real processes: causes of failure, revocation, and a change of CA under load."""

import http.client
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading

import pytest

import harness
from harness import Authority, defer, holdfast, wait_for


def install(path, text):
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    os.replace(draft, path)


def open_watch(node, key, tls=None):
    """Returns the response, whose lines are the watch's, once the watch has been created."""
    connection = node.connect(tls)
    request = {"create_request": {"key": harness.b64(key)}}
    connection.request("POST", "/v3/watch", json.dumps(request))
    response = connection.getresponse()
    assert json.loads(response.readline())["result"]["created"]
    return response


def openssl_certificate(folder, name, *extensions, issuer="ca"):
    signing = ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key",
               "-addext", "basicConstraints=CA:FALSE"] if name != issuer else []
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", f"/CN={name}",
                    "-keyout", f"{name}.key", "-out", f"{name}.crt", *signing,
                    *(word for extension in extensions for word in ("-addext", extension))],
                   cwd=folder, check=True, capture_output=True)
    return folder / name


def test_the_command_line_and_the_log_both_name_the_cause(make_cluster):
    cluster = make_cluster(1, tls=True)
    member, ca = cluster.members[0], cluster.authority.ca
    stranger = Authority(cluster.folder / "other").issue("app")
    brief = cluster.authority.issue("brief", "client", "--valid-for", "1s")

    def attempt(*flags):
        return holdfast("get", "k", "--dial-timeout", "30s", "--endpoints", member.url, *flags,
                        check=False)

    wait_for(lambda: attempt("--tls", brief).returncode == 5, "the certificate to expire")
    for cause, flags in [
        ("expired", ["--tls", brief]),
        ("unknown CA", ["--tls", stranger, "--cacert", ca]),
        ("unknown CA", ["--tls", stranger]),
        ("no certificate", ["--cacert", ca]),
    ]:
        assert cause in attempt(*flags).stderr
        member.wait_for_log(cause)
    member.restart().wait_ready()  # Its log takes only ten such lines in ten seconds.
    result = holdfast("get", "k", "--endpoints", member.address, check=False)
    assert "plain HTTP on a TLS port" in result.stderr
    member.wait_for_log("plain HTTP on a TLS port")


def test_a_certificate_for_another_host_and_tls_to_a_plain_port(make_cluster):
    cluster = make_cluster(1, tls=True, start=False)
    member, certs = cluster.members[0], cluster.authority.folder
    holdfast("cert", "issue", "--dir", certs, "m1", "--host", "elsewhere.example")
    member.start().wait_for_log("listens on")
    assert "wrong name" in member.cli("get", "k", check=False).stderr
    member.wait_for_log("wrong name")
    plain = make_cluster(1).members[0]
    result = holdfast("get", "k", "--endpoints", plain.address, "--tls", certs / "root",
                      "--dial-timeout", "30s", check=False)
    assert "plain HTTP" in result.stderr


def test_a_proxy_logs_why_its_upstream_refused_it(make_cluster):
    cluster = make_cluster(1, tls=True)
    stranger = Authority(cluster.folder / "other").issue("proxy")
    proxy = cluster.proxy("--cert", f"{stranger}.crt", "--key", f"{stranger}.key", ready=False)
    proxy.wait_for_log("unknown CA")


def test_health_has_a_plain_port_of_its_own_and_tokens_need_no_certificate(make_cluster):
    port = harness.free_port()
    cluster = make_cluster(1, ["--listen-metrics-urls", f"http://{harness.HOST}:{port}",
                               "--client-cert-optional"], tls=True)
    side = harness.Node("side", [], cluster.folder, port)
    assert side.http("GET", "/health").status == 200
    assert side.http("POST", "/v3/kv/range", "{}").status == 404
    cluster.members[0].put("k", "v", tls=cluster.authority.context())


def test_auto_tls_encrypts_both_ports_and_keeps_its_certificate(make_cluster):
    cluster = make_cluster(0)
    cluster.scheme = "https"
    for _ in range(2):
        cluster.add("--auto-tls", "--peer-auto-tls")
    for member in cluster.members:
        member.url = member.advertised_url = f"https://{member.address}"
        member.flags.append(cluster.initial_cluster())
        member.start().wait_for_log("listens on")
    member = cluster.members[0]
    flags = ["--endpoints", member.address, "--command-timeout", "60s"]
    holdfast(*flags, "put", "k", "v", "--insecure-skip-tls-verify")
    made = member.data_dir / "fixtures" / "client" / "cert.pem"
    assert member.data_dir.stat().st_mode & 0o777 == 0o700
    member.tls = ssl.create_default_context(cafile=made)
    member.stop()
    assert member.start().wait_ready().get("k") == "v"


def connect_as_peer(member, stem):
    context = ssl.create_default_context(cafile=stem.parent / "ca.crt")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Since Python 3.13, it refuses a plain CA.
    context.load_cert_chain(f"{stem}.crt", f"{stem}.key")
    port = member.peer_port
    with context.wrap_socket(socket.create_connection((harness.HOST, port), harness.TIMEOUT),
                             server_hostname=harness.HOST) as link:
        link.recv(1)


def test_neither_a_tenant_nor_a_proxy_passes_as_a_peer(make_cluster):
    cluster = make_cluster(1, tls=True)
    member, authority = cluster.members[0], cluster.authority
    lookalike = openssl_certificate(authority.folder, "m2", "subjectAltName=IP:127.0.0.1")
    for stem in (authority.issue("app"), authority.issue("proxy", "proxy"), lookalike):
        with pytest.raises(ssl.SSLError, match="unsupported certificate"):
            connect_as_peer(member, stem)
    member.wait_for_log("cannot be a peer")


def test_nor_does_a_client_of_another_tools_ca(make_cluster):
    cluster = make_cluster(0)
    openssl_certificate(cluster.folder, "ca")
    stem = openssl_certificate(cluster.folder, "m1", "subjectAltName=IP:127.0.0.1")
    member = cluster.add("--peer-cert-file", f"{stem}.crt", "--peer-key-file", f"{stem}.key",
                         "--peer-trusted-ca-file", cluster.folder / "ca.crt",
                         "--peer-client-cert-auth")
    member.peer_url = member.listen_peer_url = f"https://{member.peer_address}"
    member.flags.append(cluster.initial_cluster())
    member.start().wait_ready().wait_for_log("expires on")
    with pytest.raises(ssl.SSLError, match="unsupported certificate"):
        connect_as_peer(member, openssl_certificate(cluster.folder, "app"))


def test_a_revoked_client_loses_its_watch_and_others_keep_theirs(make_cluster):
    cluster = make_cluster(1, tls=True)
    authority, nodes = cluster.authority, (cluster.members[0], cluster.proxy())
    authority.issue("app")
    doomed = [open_watch(node, "k", authority.context("app")) for node in nodes]
    spared = [open_watch(node, "k") for node in nodes]
    holdfast("cert", "revoke", "--dir", authority.folder, "app")
    for watch in doomed:
        with pytest.raises((http.client.IncompleteRead, ConnectionError, ssl.SSLError)):
            watch.read()
    nodes[0].put("k", "v")
    for watch in spared:
        assert "events" in json.loads(watch.readline())["result"]
    result = nodes[1].cli("get", "k", "--tls", authority.folder / "app", check=False)
    assert "revoked" in result.stderr


def test_a_proxy_and_a_command_leave_a_revoked_member(make_cluster):
    cluster = make_cluster(1, tls=True)
    member, proxy = cluster.members[0], cluster.proxy()
    proxy.put("k", "v")
    holdfast("cert", "revoke", "--dir", cluster.authority.folder, "m1")
    assert "revoked" in member.cli("get", "k", check=False).stderr
    proxy.wait_for_log("is revoked")
    wait_for(lambda: proxy.http("GET", "/readyz").status == 503, "the proxy to leave")


def test_a_removed_ca_loses_its_member_its_proxy_and_a_client_that_will_not_leave(make_cluster):
    cluster = make_cluster(3, tls=True, start=False)
    member, certs = cluster.members[0], cluster.authority.folder
    retired, kept = Authority(cluster.folder / "retired"), cluster.authority.ca.read_text()
    both = kept + retired.ca.read_text()
    for folder in (certs, retired.folder):
        install(folder / "ca.crt", both)
    outsiders = cluster.members[2], cluster.add_proxy(upstream=[member])
    outsiders[0].flags.append(f"--tls={retired.issue('m3', 'member')}")
    outsiders[1].command.append(f"--tls={retired.issue('proxy1', 'proxy')}")
    for node in outsiders:
        node.tls = retired.context(retired.issue("root").name)
    cluster.start()
    outsiders[1].start().wait_ready()
    unfinished = member.connect(retired.context("root"))
    unfinished.request("POST", "/v3/kv/put", "{", {"Content-Length": "99"})
    spared = open_watch(member, "k")

    install(certs / "ca.crt", kept)
    with pytest.raises((ConnectionError, ssl.SSLError)):
        unfinished.getresponse()
    for node in outsiders:
        wait_for(lambda: node.http("GET", "/health").status == 503, f"{node.name} to be alone")
    wait_for(lambda: member.put("k", "v"))
    assert "events" in json.loads(spared.readline())["result"]


def test_a_proxy_leaves_a_member_whose_ca_it_no_longer_trusts(make_cluster):
    cluster = make_cluster(1, tls=True)
    bundle = shutil.copy(cluster.authority.ca, cluster.folder / "upstream.crt")
    proxy = cluster.proxy(f"--cacert={bundle}")
    install(bundle, Authority(cluster.folder / "other").ca.read_text())
    proxy.wait_for_log("unknown CA")
    wait_for(lambda: proxy.http("GET", "/readyz").status == 503, "the proxy to leave")


def test_a_revoked_member_is_cut_off(make_cluster):
    cluster = make_cluster(3, tls=True)
    holdfast("cert", "revoke", "--dir", cluster.authority.folder, "m3")
    cluster.members[0].wait_for_log("is revoked")
    wait_for(lambda: cluster.members[2].http("GET", "/health").status == 503, "m3 to be alone")
    wait_for(lambda: cluster.members[0].put("k", "v"))


def test_the_whole_ca_changes_under_load_with_no_failure_and_no_gap(make_cluster):
    cluster = make_cluster(3, tls=True)
    proxy, certs = cluster.proxy(), cluster.authority.folder
    nodes = [*cluster.members, proxy]
    old, new = shutil.copytree(certs, cluster.folder / "old"), Authority(cluster.folder / "new")
    new.issue("root")
    for node in nodes:
        new.issue(node.name, "proxy" if node is proxy else "member")
    both = (old / "ca.crt").read_text() + new.ca.read_text()

    def client(folder, trusted):
        context = ssl.create_default_context(cadata=trusted)
        context.load_cert_chain(folder / "root.crt", folder / "root.key")
        for node in nodes:
            node.tls = context
        return context

    written, failures, stop = [], [], threading.Event()

    def write(node):
        while not stop.wait(0.005):  # Each write is a new connection, and so a handshake.
            try:
                written.append(node.put("k", "v"))
            except (OSError, http.client.HTTPException, harness.ApiError) as error:
                failures.append(f"{node.name}: {error!r}")

    def step(files):
        """Installs them, and waits until every node has its own and has served with them."""
        marks = [len(node.log()) for node in nodes]
        for name, text in files.items():
            install(certs / name, text)
        for node, mark in zip(nodes, marks):
            line = f'reloaded "{certs}/{"ca" if "ca.crt" in files else node.name}.crt"'
            wait_for(lambda: node.log()[mark:].count(line) >= 2, line)  # It has two contexts.
        enough = len(written) + 40
        wait_for(lambda: len(written) > enough or failures)

    old_client = client(old, both)
    watches = [open_watch(node, "k") for node in (proxy, cluster.members[0])]
    writers = [threading.Thread(target=write, args=[node]) for node in nodes]
    defer(stop.set)
    for writer in writers:
        writer.start()
    step({"ca.crt": both})
    client(new.folder, both)
    step({f"{node.name}.{kind}": (new.folder / f"{node.name}.{kind}").read_text()
          for node in nodes for kind in ("key", "crt")})
    last_under_both = max(written)
    step({"ca.crt": new.ca.read_text()})
    stop.set()
    for writer in writers:
        writer.join()

    assert failures == []
    for watch in watches:  # They were opened under the old CA, so they end with it.
        *answers, ending = map(json.loads, watch.read().splitlines())
        seen = [int(event["kv"]["mod_revision"])
                for answer in answers for event in answer["result"].get("events", [])]
        assert seen == sorted(written)[:len(seen)] and seen[-1] >= last_under_both
        assert ending["error"]["grpc_code"] == 14
    with pytest.raises(OSError):
        proxy.get("k", tls=old_client)

    # Links between members, and from the proxy, can now be made with the new CA alone.
    client(new.folder, new.ca.read_text())
    for member in cluster.members:
        member.stop()
        member.start().wait_ready()
        wait_for(lambda: proxy.put("k", member.name))
