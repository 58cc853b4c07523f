"""What a kube-apiserver needs to run by itself, whatever its store."""

import subprocess

import harness


def prepare(folder, port, token):
    """Writes its files, and returns its command. `token` is then an administrator's."""
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    key = folder / "accounts.key"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    return ["kube-apiserver", "--bind-address", harness.HOST, "--advertise-address", harness.HOST,
            "--secure-port", port, "--cert-dir", folder,
            "--token-auth-file", folder / "tokens.csv", "--authorization-mode", "RBAC",
            "--service-account-issuer", "https://kube.test", "--service-account-key-file", key,
            "--service-account-signing-key-file", key, "--endpoint-reconciler-type", "none",
            "--service-cluster-ip-range", "10.0.0.0/24"]
