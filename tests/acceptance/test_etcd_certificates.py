"""The real etcd gives the verdicts that harness/certificate_cases.py records for it."""

import ssl

import pytest

from harness import ETCD, handshakes
from harness.certificate_cases import ROLES


@pytest.mark.parametrize("version, list_form", [(ssl.TLSVersion.TLSv1_2, "DER"),
                                                (ssl.TLSVersion.TLSv1_3, "PEM")])
def test_etcds_client_port_and_peer_port(make_cluster, version, list_form):
    handshakes.check_ports(make_cluster(0, program=ETCD), version, list_form)


def test_an_etcd_that_dials(make_cluster):
    handshakes.check_dialling_member(make_cluster(0, program=ETCD))


def test_etcdctl(make_cluster):
    handshakes.check_command(make_cluster(0, program=ETCD))


@pytest.mark.parametrize("role", ROLES)
def test_etcds_allowed_hosts(make_cluster, role):
    handshakes.check_allowed_hosts(make_cluster(0, program=ETCD), role)
