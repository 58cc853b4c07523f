"""Holdfast's verdicts on generated certificates, wherever it verifies or shows one."""

import ssl

import pytest

import harness
from harness import OpensslAuthority, handshakes, x509
from harness.certificate_cases import ROLES, Case, all_cases
from harness.etcd import etcdctl
from harness.x509 import Certificate

RECIPES = ["RSA for encipherment alone", "ECDSA for encipherment alone", "anyExtendedKeyUsage",
           "nsCertType for clients", "the subject of its CA", "the second of two CAs of one name",
           "three intermediates"]


@pytest.mark.parametrize("version, list_form", [(ssl.TLSVersion.TLSv1_2, "DER"),
                                                (ssl.TLSVersion.TLSv1_3, "PEM")])
def test_the_client_port_and_the_peer_port(make_cluster, version, list_form):
    handshakes.check_ports(make_cluster(0), version, list_form)


def test_a_member_that_dials(make_cluster):
    handshakes.check_dialling_member(make_cluster(0))


def test_a_command_that_dials_names_each_cause(make_cluster):
    for title, said in handshakes.check_command(make_cluster(0)).items():
        assert all_cases()[title].cause in said, title


@pytest.mark.parametrize("role", ROLES)
def test_allowed_hosts(make_cluster, role):
    handshakes.check_allowed_hosts(make_cluster(0), role)


def authority_of(case):
    """Gives the case's one chain to every member, proxy and client."""
    class OneChain(OpensslAuthority):
        def _make_root(self):
            self.folder.mkdir()
            x509.write_bundle(self.ca, case.trusted)

        def issue(self, name, role="client", *addresses):
            x509.write_identity(self.folder / name, case.shown)
            return self.folder / name

        def context(self, name=None):  # Python's own verifier refuses most of these.
            return handshakes.showing(self.folder, case.shown, ssl.PROTOCOL_TLS_CLIENT)

    return OneChain


@pytest.mark.parametrize("title", RECIPES)
def test_a_cluster_and_its_proxy_run_on_the_certificates_of_a_common_recipe(make_cluster, title):
    cluster = make_cluster(2, tls=authority_of(all_cases()[title]))
    cluster.proxy().cli("put", "k", "v")
    assert cluster.members[1].cli("get", "k").stdout == "v"


def test_ecdsa_for_encipherment_alone_serves_tls_1_2_to_peers_commands_and_go(make_cluster):
    cluster = make_cluster(2, ["--tls-max-version=TLS1.2"], start=False,
                           tls=authority_of(all_cases()["ECDSA for encipherment alone"]))
    for member in cluster.members:
        member.start().wait_for_log("listens on")
    harness.wait_for(lambda: etcdctl(member, "put", "k", "v", check=False).returncode == 0)
    assert member.cli("get", "k").stdout == "v"


def test_a_command_shows_no_root_that_a_listed_serial_number_could_match(make_cluster):
    root = Certificate(ca=True, serial=1)
    case = Case([Certificate(root)], [root])
    cluster = make_cluster(1, tls=authority_of(case), start=False)
    (cluster.folder / "list").write_bytes(root.revocation_list([1]))
    cluster.members[0].start("--client-crl-file=list").wait_ready().cli("put", "k", "v")


def test_a_command_without_a_ca_trusts_the_systems_roots_and_no_others(make_cluster):
    cluster = make_cluster(1, ["--client-cert-optional"], tls=True)
    put = ["--endpoints", cluster.members[0].url, "--dial-timeout=30s", "put", "k", "v"]
    harness.holdfast(*put, env={"SSL_CERT_FILE": str(cluster.authority.ca)})
    assert "unknown CA" in harness.holdfast(*put, check=False).stderr


def test_a_member_does_not_start_with_a_weak_key(make_cluster):
    cluster = make_cluster(1, tls=authority_of(all_cases()["a leaf with RSA-1024"]), start=False)
    assert cluster.members[0].start().wait() == 1
    assert "key too small" in cluster.members[0].log()
