"""Who gets a certificate, and what those who do not are told. One member serves all the tests."""

import re
import shutil
import ssl
import subprocess
import time
from types import SimpleNamespace

import pytest
from cryptography import x509

import harness
from harness import Cluster, holdfast, wait_for
from harness.cleanup import sparing
from harness.enrolment import Fleet, ShiftedClock
from harness.sockets import Http2, framed, proto

pytestmark = pytest.mark.xdist_group("enrol-tokens")

ENROL = "/holdfastpb.Hosts/Enrol"
USAGE, UNAVAILABLE, DENIED = 2, 5, 6


@pytest.fixture(scope="module")
def fleet():
    with Cluster(0) as cluster:
        made = Fleet(cluster)
        made.root_token = made.cli("auth", "init").stdout.strip()
        with sparing(made.first.process.pid):
            yield made
        assert not any(process.crashed() for process in cluster.processes)


def enrol_command(fleet, stem, token, role):
    return ["cert", "enrol", "--tls", stem, "--endpoints", fleet.first.address, "--role", role,
            *(["--enrol-token", token] if token else [])]


def enrol(fleet, stem, token, role="proxy"):
    def answered():
        result = holdfast(*enrol_command(fleet, stem, token, role), check=False)
        return "too many requests" not in result.stderr and result
    return wait_for(answered, "an answer")


def refusal(fleet, stem, token, role="proxy"):
    result = enrol(fleet, stem, token, role)
    assert result.returncode == DENIED, result.stderr
    assert not stem.with_name(f"{stem.name}.crt").exists()
    return result.stderr


def id_of(token):
    return token.split("_")[3]


def certificate(stem):
    return x509.load_pem_x509_certificate(stem.with_name(f"{stem.name}.crt").read_bytes())


def enrolling_connection(fleet, stem):
    context = ssl.create_default_context(cafile=fleet.cluster.authority.ca)
    context.load_cert_chain(f"{stem}.crt", f"{stem}.key")
    context.set_alpn_protocols(["holdfast-enrol"])
    return Http2(SimpleNamespace(host=fleet.first.host, port=fleet.first.port, tls=context))


@pytest.fixture
def stranger(tmp_path):
    """A key, and a certificate for it from a CA that the cluster does not know."""
    return harness.Authority(tmp_path / "other").issue("root")


def test_a_proxy_comes_up_with_one_line_and_needs_the_token_only_once(fleet, tmp_path):
    token = fleet.token("proxy", "--uses", "1")
    (tmp_path / "token").write_text(token)
    proxy = fleet.add_proxy(None, f"--enrol-token-file={tmp_path / 'token'}", name="web")
    proxy.start().wait_ready().put("k", "v", token=fleet.root_token)
    files = {path.name: path for path in (fleet.cluster.folder / "web" / "tls").iterdir()}
    assert sorted(files) == ["ca.crt", "web.crt", "web.key", "web.token-id"]
    assert files["web.key"].stat().st_mode & 0o077 == 0

    (tmp_path / "token").unlink()
    assert proxy.restart().wait_ready().get("k", token=fleet.root_token) == "v"
    listed = proxy.http("GET", "/v1/hosts", token=fleet.root_token).json
    [host] = [host for host in listed["hosts"] if host["name"] == "web"]
    assert (host["role"], host["token_id"]) == ("proxy", id_of(token))
    assert host["expires_at"] == pytest.approx(time.time() + 24 * 3600, abs=600)
    assert re.search(r"^web\tproxy\t\S+Z\tok\t", fleet.cli("cert", "list").stdout, re.M)
    # A day is no cause for a warning, as it renews itself.
    assert proxy.metric("holdfast_certificate_expiring") == 0
    assert "certificate" not in fleet.cli("doctor", check=False).stdout
    proxy.kill()


def test_bad_spent_expired_and_revoked_tokens_are_refused_and_audited(fleet, tmp_path):
    spent, brief = fleet.token("proxy", "--uses", "1"), fleet.token("proxy", "--ttl", "1s")
    revoked, good = fleet.token("proxy"), fleet.token("proxy")
    assert enrol(fleet, tmp_path / "first", spent).returncode == 0
    assert enrol(fleet, tmp_path / "first", spent).returncode == 0, "a repeat is a renewal"
    fleet.cli("enrol-token", "revoke", id_of(revoked))

    def states():
        rows = [line.split("\t") for line in fleet.cli("enrol-token", "list").stdout.splitlines()]
        return {row[0]: row[-1] for row in rows}
    wait_for(lambda: states()[id_of(brief)] == "expired", "the token to expire")
    assert [states()[id_of(token)] for token in (spent, revoked, good)] == [
        "spent", "revoked", "ok"]

    mistyped = good[:-1] + ("1" if good[-1] == "0" else "0")
    for name, token, cause in (("a", spent, "is spent"), ("b", brief, "expired"),
                               ("c", revoked, "is revoked"), ("d", mistyped, "is unknown")):
        assert f"the token {id_of(token)} {cause}" in refusal(fleet, tmp_path / name / name, token)
        wait_for(lambda: any(line["user"] == name and cause in line.get("reason", "")
                             for line in fleet.audit("enrol") if "user" in line), "its audit line")
    assert enrol(fleet, tmp_path / "e" / "e", fleet.root_token).returncode == USAGE

    proxy = fleet.add_proxy(spent, name="late").start()
    assert proxy.wait() == USAGE, "so that systemd does not start it again"
    assert "is spent" in proxy.log()
    everything = b"".join(path.read_bytes() for path in fleet.cluster.folder.rglob("*")
                          if path.is_file())
    for token in (spent, good, mistyped):
        assert token.split("_")[-1].encode() not in everything


def test_a_token_trusts_only_its_own_ca(fleet, tmp_path):
    token = fleet.token("proxy")
    result = enrol(fleet, tmp_path / "lost", token.replace(token.split("_")[1], "0" * 40))
    assert result.returncode == UNAVAILABLE and "unknown CA" in result.stderr
    assert "lost" not in fleet.hosts()


def test_a_name_cannot_be_taken_until_it_is_revoked(fleet, tmp_path):
    token = fleet.token("proxy")
    old, new = tmp_path / "old" / "db7", tmp_path / "new" / "db7"
    assert enrol(fleet, old, token).returncode == 0
    assert "holdfast cert revoke db7" in refusal(fleet, new, token)
    assert "is taken" in refusal(fleet, tmp_path / "m1", token)
    assert id_of(token) in fleet.cli("cert", "revoke", "db7").stderr
    assert "is revoked" in enrol(fleet, old, token).stderr

    assert enrol(fleet, new, token).returncode == 0
    assert "is taken" in enrol(fleet, old, token).stderr

    def admitted(stem):
        return holdfast("get", "none", "--tls", stem, "--endpoints", fleet.first.address,
                        "--token", fleet.root_token, check=False).returncode == 3
    assert (admitted(old), admitted(new)) == (False, True)


def test_a_token_gives_no_more_than_its_role(fleet, tmp_path):
    token = fleet.token("proxy", "--host", "*.proxies.example")
    member = fleet.add_member(*fleet.joining(token), name="intruder").start()
    assert member.wait() == USAGE and "is for a proxy, not for a member" in member.log()
    assert not (member.data_dir / "tls" / "ca.key").exists()

    fleet.first.v3("auth/user/add", {"name": "alice", "options": {"no_password": True}},
                   token=fleet.root_token)
    fleet.cli("auth", "allow-proxy", "edge", "alice")
    for name in ("root", "alice", "edge"):
        assert "name of a user" in refusal(fleet, tmp_path / name / name, token)
    named = fleet.token("proxy", "--name", "edge")
    assert 'is for "edge"' in refusal(fleet, tmp_path / "other", named)
    assert enrol(fleet, tmp_path / "edge" / "edge", named).returncode == 0

    # Whatever it asks for with its key, it stays a proxy with the token's hosts.
    stem = tmp_path / "shop" / "shop"
    assert enrol(fleet, stem, token).returncode == 0
    connection = enrolling_connection(fleet, stem)
    as_member = connection.call(ENROL, framed(proto(1, b"shop") + proto(2, b"member")))
    assert "enrolled as a proxy" in as_member.headers["holdfast-detail"]
    answer = connection.call(ENROL, framed(proto(1, b"shop") + proto(2, b"proxy")
                                           + proto(4, b"m1.example"))).data
    assert b"PRIVATE" not in answer
    issued = x509.load_pem_x509_certificate(bytes(answer[answer.index(b"-----BEGIN"):]))
    names = issued.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == ["*.proxies.example", "localhost"]

    # Nor does it become the tenant that is given its name later.
    fleet.cli("tenant", "add", "shop", "--prefix", "shop/")
    assert holdfast("put", "shop/k", "v", "--tls", stem, "--endpoints", fleet.first.address,
                    check=False).returncode == DENIED


def test_a_client_enrols_as_the_user_that_its_token_names(fleet, tmp_path):
    assert "needs a name" in fleet.cli("enrol-token", "create", "--role", "client",
                                       check=False).stderr
    fleet.cli("tenant", "add", "ops", "--prefix", "ops/")
    stem = tmp_path / "ops"
    assert enrol(fleet, stem, fleet.token("client", "--name", "ops"), "client").returncode == 0
    first = certificate(stem)
    assert enrol(fleet, stem, None, "client").returncode == 0
    assert certificate(stem).serial_number != first.serial_number
    client = ("--tls", stem, "--endpoints", fleet.first.address)
    holdfast("put", "ops/k", "v", *client)
    for words in (("cert", "list"), ("cert", "revoke", "m1"), ("cert", "replace-ca"),
                  ("enrol-token", "create", "--role", "member"), ("enrol-token", "list")):
        assert holdfast(*words, *client, check=False).returncode == DENIED


def test_a_short_certificate_from_a_folder_gives_its_user_no_longer_one(fleet, tmp_path):
    folder = fleet.first.data_dir / "tls"
    holdfast("cert", "issue", "--dir", folder, "visitor", "--valid-for", "1h")
    for name in ("ca.crt", "visitor.crt", "visitor.key"):
        shutil.copy(folder / name, tmp_path)
    result = enrol(fleet, tmp_path / "visitor", None, "client")
    assert result.returncode == DENIED and "--enrol-token" in result.stderr


def test_root_cannot_lock_itself_out(fleet):
    assert "lock you out" in fleet.cli("cert", "revoke", "root", check=False).stderr
    assert not fleet.hosts().get("root", {}).get("revoked")


def test_a_host_cannot_fill_the_log_with_renewals(fleet, tmp_path):
    assert enrol(fleet, tmp_path / "eager", fleet.token("proxy")).returncode == 0
    connection = enrolling_connection(fleet, tmp_path / "eager")
    request = framed(proto(1, b"eager") + proto(2, b"proxy"))
    wait_for(lambda: connection.call(ENROL, request).headers["grpc-status"] == "8", "the limit",
             interval=0)


def test_a_connection_for_enrolment_can_do_nothing_else(fleet, stranger):
    connection = enrolling_connection(fleet, stranger)
    for path in ("/etcdserverpb.KV/Range", "/holdfastpb.Feed/Survey", "/metrics"):
        assert connection.call(path, framed(b"")).headers[":status"] == "403"

    def answer_as_root():  # The refusals of earlier tests count against the rate limit.
        answer = connection.call(ENROL, framed(proto(1, b"root") + proto(2, b"client")))
        return answer.headers["grpc-status"] != "8" and answer.headers["holdfast-detail"]
    assert "is not enrolled" in wait_for(answer_as_root, "an answer")


def test_refusals_are_rate_limited_and_keep_no_good_host_out(fleet, stranger, tmp_path):
    token = fleet.token("proxy")
    connection = enrolling_connection(fleet, stranger)
    request = framed(proto(1, b"guess") + proto(2, b"proxy") + proto(3, b"hft1_0_0"))
    codes = []

    def guess():
        codes.append(connection.call(ENROL, request).headers["grpc-status"])
        return codes.count("8") >= 20

    wait_for(guess, "the limit", interval=0)
    with subprocess.Popen([harness.PROGRAM, *enrol_command(fleet, tmp_path / "honest", token,
                                                           "proxy")]) as honest:
        while honest.poll() is None:
            guess()
    assert honest.returncode == 0 and set(codes) == {"7", "8"}
    wait_for(lambda: any("turned away" in line.get("reason", "") for line in fleet.audit("enrol")))
    assert sum(line.get("user") == "guess" for line in fleet.audit("enrol")) < len(codes)


@pytest.mark.parametrize("days", [3, -3])
def test_a_host_with_a_wrong_clock_is_told_so_and_spends_no_second_use(fleet, tmp_path, days):
    stem = tmp_path / f"clock{days}"
    command = enrol_command(fleet, stem, fleet.token("proxy", "--uses", "1"), "proxy")
    result = holdfast(*command, env=ShiftedClock(tmp_path, days).env, check=False)
    assert re.search(r"wrong clock: it is \S+ on this host and \S+ on the member", result.stderr)
    wait_for(lambda: holdfast(*command, check=False).returncode == 0, "a certificate")


def test_the_http_api_manages_tokens_and_revocations(fleet, tmp_path):
    def ask(method, path, status=200):
        reply = fleet.first.http(method, path)
        assert reply.status == status, reply.text
        return reply.json

    made = ask("POST", "/v1/enrol-tokens?role=proxy&uses=2&ttl=1h&valid_for=2h&hosts=a.example")
    assert enrol(fleet, tmp_path / "api", made["token"]).returncode == 0
    [listed] = [each for each in ask("GET", "/v1/enrol-tokens")["tokens"]
                if each["id"] == made["info"]["id"]]
    assert listed == made["info"] | {"uses": 1, "max_uses": 2, "valid_for": 7200}
    assert ask("PUT", "/v1/hosts/api/revocation")["token_usable"]
    assert not ask("DELETE", "/v1/hosts/api/revocation")["host"]["revoked"]
    ask("DELETE", "/v1/hosts/api/revocation", 404)
    assert ask("DELETE", f"/v1/enrol-tokens/{listed['id']}")["info"]["revoked"]
    ask("DELETE", "/v1/enrol-tokens/0000000000000000", 404)
    for query in ("", "role=root", "role=proxy&uses=0", "role=proxy&name=a%20b",
                  "role=proxy&hosts=a:80", "role=proxy&valid_for=1s", "role=proxy&name=%ff"):
        ask("POST", f"/v1/enrol-tokens?{query}", 400)
    ask("PUT", "/v1/hosts/%ff/revocation", 400)
    assert "majority" in fleet.cli("cert", "revoke", "m1", check=False).stderr


def test_the_key_of_the_ca_is_in_no_backup_or_log(fleet, tmp_path):
    folder = fleet.first.data_dir / "tls"
    line = (folder / "ca.key").read_bytes().splitlines()[2]
    fleet.cli("snapshot", "save", tmp_path / "backup")
    assert (folder / "ca.crt").read_bytes() in (tmp_path / "backup").read_bytes()
    holders = [path for path in (tmp_path / "backup", *fleet.cluster.folder.rglob("*"))
               if path.is_file() and line in path.read_bytes()]
    assert holders == [folder / "ca.key"]
