"""A certificate authority for one cluster."""

import ssl
from pathlib import Path

from .ports import HOST
from .programs import holdfast


class Authority:
    """A folder made by `holdfast cert`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.ca = self.folder / "ca.crt"
        holdfast("cert", "init", "--dir", folder)

    def issue(self, name, role="client", *flags):
        """Returns the value for --tls; add .crt and .key for the files."""
        hosts = [] if role == "client" else ["--host", HOST, "--host", "localhost"]
        holdfast("cert", "issue", "--dir", self.folder, name, "--role", role, *hosts, *flags)
        return self.folder / name

    def member_flags(self, name, host, program):
        """Issues a member's certificate, and returns the flags that use it on every link."""
        own = self.issue(name, "member", *([] if host == HOST else ["--host", host]))
        if not program.is_etcd:
            return [f"--tls={own}"]
        files = {"cert-file": f"{own}.crt", "key-file": f"{own}.key", "trusted-ca-file": self.ca}
        return [f"--{side}{flag}={file}" for side in ("", "peer-") for flag, file in files.items()]

    def context(self, name=None):
        """For a Python client that trusts this CA, and shows `name`'s certificate if given."""
        context = ssl.create_default_context(cafile=self.ca)
        if name:
            context.load_cert_chain(self.folder / f"{name}.crt", self.folder / f"{name}.key")
        return context
