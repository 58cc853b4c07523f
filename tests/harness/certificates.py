"""A certificate authority for one cluster."""

import ssl
import subprocess
from pathlib import Path

from .ports import HOST
from .programs import holdfast


class Authority:
    """A folder made by `holdfast cert`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.ca = self.folder / "ca.crt"
        self._make_root()

    def _make_root(self):
        holdfast("cert", "init", "--dir", self.folder)

    def issue(self, name, role="client", *flags):
        """Returns the value for --tls; add .crt and .key for the files."""
        hosts = [] if role == "client" else ["--host", HOST, "--host", "localhost"]
        holdfast("cert", "issue", "--dir", self.folder, name, "--role", role, *hosts, *flags)
        return self.folder / name

    def node_flags(self, name, role, host, program):
        """Issues the certificate of a member or a proxy. Returns the flags that use it."""
        own = self.issue(name, role, *([] if host == HOST else ["--host", host]))
        return self._etcd_flags(name, role) if program.is_etcd else [f"--tls={own}"]

    def _etcd_flags(self, name, role):
        outward = self.port_flags(name, "peer-") if role == "member" else self.client_flags(name)
        return [*self.port_flags(name), *outward]

    def port_flags(self, name, side=""):
        """etcd's flags for the client port, or with the `side` "peer-" for the peer port."""
        return [f"--{side}cert-file={self.folder / name}.crt",
                f"--{side}key-file={self.folder / name}.key", f"--{side}trusted-ca-file={self.ca}"]

    def client_flags(self, name):
        return [f"--cert={self.folder / name}.crt", f"--key={self.folder / name}.key",
                f"--cacert={self.ca}"]

    def context(self, name=None):
        """For a Python client that trusts this CA, and shows `name`'s certificate if given."""
        context = ssl.create_default_context(cafile=self.ca)
        if name:
            context.load_cert_chain(self.folder / f"{name}.crt", self.folder / f"{name}.key")
        return context


class OpensslAuthority(Authority):
    """Gives Holdfast and etcd the same kind of certificate and the same flags, for comparisons."""

    def _make_root(self):
        self.folder.mkdir()
        self._openssl("ca", "/CN=ca", "-addext", "keyUsage=critical,keyCertSign")

    def _openssl(self, name, subject, *flags):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        subprocess.run([*command.split(), "-subj", subject, "-keyout", f"{name}.key",
                        "-out", f"{name}.crt", *flags],
                       cwd=self.folder, check=True, capture_output=True)

    def issue(self, name, role="client", *addresses):
        # etcd's proxy refuses a certificate of its own that has a common name.
        subject = "/O=proxy" if role == "proxy" else f"/CN={name}"
        names = ",".join(f"IP:{address}" for address in sorted({HOST, *addresses}))
        self._openssl(name, subject, "-CA", "ca.crt", "-CAkey", "ca.key",
                      "-addext", f"subjectAltName={names}",
                      "-addext", "basicConstraints=critical,CA:FALSE",
                      "-addext", "extendedKeyUsage=serverAuth,clientAuth")
        return self.folder / name

    def node_flags(self, name, role, host, program):
        self.issue(name, role, host)
        flags = self._etcd_flags(name, role)
        if role == "member":
            return [*flags, "--client-cert-auth", "--peer-client-cert-auth"]
        # etcd's proxy has no such flag. It asks for a certificate whenever it has a CA.
        return flags if program.is_etcd else [*flags, "--client-cert-auth"]
