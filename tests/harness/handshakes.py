"""Shows each of some certificate cases to Holdfast or etcd, and finds which of them it refuses."""

import contextlib
import socket
import ssl
import subprocess

from .certificate_cases import (ALLOWED_HOSTS, AS_CLIENT, AS_PEER, AS_SERVER, all_cases, host_cases,
                                list_signer)
from .ports import HOST
from .programs import PROGRAM, environment
from .waiting import TIMEOUT
from .x509 import Certificate, alternative_names, pem, write_bundle, write_identity


def showing(folder, chain, protocol, version=ssl.TLSVersion.TLSv1_3):
    """A context that shows any chain, however weak, and asks nothing of the other side."""
    context = ssl.SSLContext(protocol)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = version
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.load_cert_chain(*write_identity(folder / "shown", chain))
    return context


def answers(port, context):
    """Whether anything but an alert comes back. Even a peer port has an answer for HTTP."""
    with socket.create_connection((HOST, port), TIMEOUT) as plain:
        try:
            with context.wrap_socket(plain) as link:
                link.sendall(b"GET /version HTTP/1.0\r\nHost: localhost\r\n\r\n")
                return link.recv(1) != b""
        except (ssl.SSLError, ConnectionError):
            return False


def is_spoken_to(listener, context):
    """Whether the next caller goes on to send something after the handshake."""
    with listener.accept()[0] as plain:
        plain.settimeout(TIMEOUT)
        try:
            with context.wrap_socket(plain, server_side=True) as link:
                return link.recv(1) != b""
        except (ssl.SSLError, ConnectionError):
            return False


@contextlib.contextmanager
def listening():
    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(TIMEOUT)
        yield listener, f"https://{HOST}:{listener.getsockname()[1]}"


class Trial:
    """One bundle with the CAs of all the cases, and one list with all their revocations."""

    def __init__(self, cluster, cases, list_form="PEM"):
        self.cluster, self.folder, self.cases = cluster, cluster.folder, cases
        root = Certificate(ca=True)
        self._leaf = Certificate(root, names=alternative_names(f"IP:{HOST}", "DNS:one.test"))
        self.own = write_identity(self.folder / "own", [self._leaf])
        self.bundle = write_bundle(self.folder / "ca.crt", dict.fromkeys(
            [root, *(each for case in cases.values() for each in case.trusted)]))
        # It is past its date, which must make no difference.
        listed = list_signer().revocation_list(
            [99, *(serial for case in cases.values() for serial in case.revoked)], days=(-9, -1))
        self.list = self.folder / "ca.crl"
        self.list.write_bytes(listed if list_form == "DER" else pem("X509 CRL", listed).encode())

    def start_member(self, *flags, other_peer=None):
        member = self.cluster.add(*flags)
        member.url = member.advertised_url = f"https://{member.address}"
        member.peer_url = member.listen_peer_url = f"https://{member.peer_address}"
        for prefix, side in (("", "client"), ("peer-", "peer")):
            member.flags += [f"--{prefix}cert-file={self.own[0]}", f"--{prefix}client-cert-auth",
                             f"--{prefix}key-file={self.own[1]}", f"--{side}-crl-file={self.list}",
                             f"--{prefix}trusted-ca-file={self.bundle}"]
        others = f",b={other_peer}" if other_peer else ""
        member.flags.append(self.cluster.initial_cluster() + others)
        member.tls = showing(self.folder, [self._leaf], ssl.PROTOCOL_TLS_CLIENT)
        return member.start()

    def refused_by_port(self, member, role, version):
        port = {AS_CLIENT: member.port, AS_PEER: member.peer_port}[role]
        return {title for title, case in self.cases.items() if not answers(
            port, showing(self.folder, case.shown, ssl.PROTOCOL_TLS_CLIENT, version))}

    def _server(self, case):
        context = showing(self.folder, case.shown, ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["h2", "http/1.1"])
        return context

    def refused_by_dialling_member(self, *flags):
        """The member keeps dialling a peer, which shows another case each time."""
        with listening() as (listener, url):
            self.start_member(*flags, other_peer=url)
            return {title for title, case in self.cases.items()
                    if not is_spoken_to(listener, self._server(case))}

    def refused_by_command(self):
        """Returns what the command-line client said, for each case that it refused."""
        etcd, refusals = self.cluster.program.is_etcd, {}
        command = ([self.cluster.program.server[0].with_name("etcdctl"), f"--cacert={self.bundle}"]
                   if etcd else [PROGRAM, f"--tls={self.folder / 'own'}"])
        for title, case in self.cases.items():
            with listening() as (listener, url), subprocess.Popen(
                    [*command, f"--endpoints={url}", "--dial-timeout=60s", "--command-timeout=60s",
                     "get", "k"], stderr=subprocess.PIPE, text=True, env=environment()) as process:
                try:
                    if is_spoken_to(listener, self._server(case)):
                        continue
                    refusals[title] = ""
                    if not etcd:
                        refusals[title] = process.communicate(timeout=TIMEOUT)[1]
                finally:
                    process.kill()
        return refusals

    def expected(self, role):
        etcd = self.cluster.program.is_etcd
        return {title for title, case in self.cases.items()
                if role in (case.refused_by_etcd if etcd else case.refused)}


def check_ports(cluster, version, list_form):
    trial = Trial(cluster, all_cases(), list_form)
    member = trial.start_member().wait_ready()
    for role in (AS_CLIENT, AS_PEER):
        assert trial.refused_by_port(member, role, version) == trial.expected(role), role


def check_dialling_member(cluster):
    trial = Trial(cluster, all_cases())
    assert trial.refused_by_dialling_member() == trial.expected(AS_SERVER)


def check_command(cluster):
    """Returns what the command said of each case that it refused."""
    trial = Trial(cluster, all_cases())
    refusals = trial.refused_by_command()
    assert set(refusals) == trial.expected(AS_SERVER)
    return refusals


def check_allowed_hosts(cluster, role):
    trial, hosts = Trial(cluster, host_cases()), ",".join(ALLOWED_HOSTS)
    if role == AS_SERVER:
        refused = trial.refused_by_dialling_member(f"--peer-cert-allowed-hostname={hosts}")
    else:
        member = trial.start_member(f"--{role}-cert-allowed-hostname={hosts}").wait_ready()
        refused = trial.refused_by_port(member, role, ssl.TLSVersion.TLSv1_3)
    assert refused == trial.expected(role)
