"""Who may use a Unix socket, and the token that a proxy gives to callers who show none."""

import json
import os
import subprocess

import pytest

from harness import ApiError, holdfast, wait_for


def proxy_on_socket(cluster, *flags):
    path = cluster.folder / f"{len(cluster.proxies)}.sock"
    proxy = cluster.add_proxy(*flags)
    proxy.command.append(f"--listen-addr={proxy.address},unix://{path}")
    return proxy, path


def test_a_proxys_socket_is_for_every_user_unless_it_is_given_a_mode_and_an_owner(make_cluster):
    cluster = make_cluster(1)
    proxy, path = proxy_on_socket(cluster)
    proxy.start().wait_ready()
    assert path.stat().st_mode & 0o777 == 0o666

    group = 12345 if os.getuid() == 0 else os.getgroups()[-1]
    proxy, path = proxy_on_socket(cluster, "--socket-mode=0660", f"--socket-owner=:{group}")
    proxy.start().wait_ready()
    assert (path.stat().st_mode & 0o777, path.stat().st_gid) == (0o660, group)
    holdfast("--endpoints", f"unix://{path}", "put", "k", "v")

    proxy, path = proxy_on_socket(cluster, "--socket-owner=no-such-user")
    assert proxy.start().wait() == 1
    assert 'there is no user "no-such-user"' in proxy.log() and not path.exists()


def test_a_default_token_jails_callers_who_show_nothing_and_no_others(make_cluster):
    cluster = make_cluster(1)
    member = cluster.members[0]
    root = member.cli("auth", "init").stdout.strip()
    token = member.cli("--token", root, "tenant", "add", "shop", "--prefix", "shop/",
                       "--jail").stdout.strip()
    (cluster.folder / "token").write_text(token + "\n")
    proxy, path = proxy_on_socket(cluster, "--default-token-file=token", "--socket-mode=600")
    proxy.start().wait_ready()

    proxy.put("json", "1")
    holdfast("--endpoints", f"unix://{path}", "put", "grpc", "2")
    subprocess.run(["curl", "-sf", "--noproxy", "*", "--unix-socket", path, "-X", "PUT", "-d", "3",
                    "http://localhost/v1/kv/plain"], check=True, capture_output=True)
    assert [proxy.get(f"shop/{key}", token=root) for key in ("json", "grpc", "plain")] == [*"123"]
    assert json.loads(proxy.cli("status", "-o", "json").stdout)["viewer"]["user"] == "shop"
    with pytest.raises(ApiError, match="invalid auth token"):
        proxy.get("json", token="wrong")
    assert token not in proxy.log()

    member.cli("--token", root, "token", "revoke", "shop", "--all")
    wait_for(lambda: proxy.http("GET", "/v1/kv/json").status == 401)


@pytest.mark.parametrize("flags, cause", [
    (["--default-token=t", "--listen-addr=0.0.0.0:2379"], "only for loopback"),
    (["--default-token=t", "--listen-addr=127.0.0.1:2379,host.example:2379"], "only for loopback"),
    (["--default-token-file=f", "--listen-addr=unix:///p"], "needs --socket-mode"),
    (["--socket-mode=rw"], "not an octal mode"),
    (["--socket-mode=4755"], "not an octal mode"),
])
def test_settings_that_would_open_it_too_far_are_refused(flags, cause):
    result = holdfast("proxy", "--check", "--endpoints=m1:2379", *flags, check=False)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
