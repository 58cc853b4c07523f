"""The client commands, as a script and as a person use them."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import harness
from harness import defer, holdfast, wait_for

USAGE, NOT_FOUND, CONDITION, UNAVAILABLE, DENIED, QUOTA, LOCK_LOST = range(2, 9)


def alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rsplit(")", 1)[1].split()[0] != "Z"


class Shell:
    """Runs client commands against `node`, which belongs to the cluster `store`."""

    def __init__(self, store, node):
        self.store, self.node = store, node

    def out(self, *arguments, **options):
        return self.node.cli(*arguments, **options).stdout

    def json(self, *arguments, **options):
        return json.loads(self.out("-o", "json", *arguments, **options))

    def fails(self, code, words, *arguments, **options):
        result = self.node.cli(*arguments, check=False, **options)
        assert result.returncode == code, result
        assert words in result.stderr + result.stdout

    def background(self, name, *arguments, flags=()):
        flags = flags or self.node.cli_flags()
        return self.store.spawn(name, harness.PROGRAM, *flags, *arguments)

    def hold(self, name, *options, script="sleep 600 & echo pid $!; wait", flags=()):
        """Returns the `lock` process, and the pid of a grandchild that runs under it."""
        holder = self.background(name, "lock", name, *options, "--", "sh", "-c", script,
                                 flags=flags)
        return holder, int(wait_for(lambda: re.search(r"pid (\d+)\n", holder.log()))[1])


@pytest.fixture
def shell(make_cluster):
    cluster = make_cluster(1, ["--zone", "north"])
    return Shell(cluster, cluster.proxy())


def test_a_value_goes_in_and_out_byte_for_byte(shell):
    value = bytes(range(256)) + b"\n"
    shell.out("put", "bytes/piped", stdin=value)
    (shell.store.folder / "value").write_bytes(value)
    shell.out("put", "bytes/file", "--file", shell.store.folder / "value")
    shell.out("put", "--", "bytes/dashes", "--not-a-flag")
    for key in ("bytes/piped", "bytes/file"):
        assert shell.out("get", key, stdin=b"") == value
    assert shell.out("get", "bytes/dashes") == "--not-a-flag"
    assert shell.json("get", "bytes/file")["value_base64"] == harness.b64(value)


def test_json_is_what_the_http_api_gives(shell):
    shell.out("put", "same/k", "v", "--ttl", "1h")
    assert shell.json("get", "same/k") == shell.node.http("GET", "/v1/kv/same/k").json
    assert (shell.json("get", "same/", "--prefix")["kvs"]
            == shell.node.http("GET", "/v1/kv/same/?prefix").json["kvs"])


def test_a_terminal_gets_a_table_and_a_pipe_gets_fields(shell):
    shell.out("put", "table/k", "two\nlines\x1b")
    assert shell.out("get", "table/", "--prefix") == "table/k\ttwo\\nlines\\x1b\n"
    reader, terminal = pty.openpty()
    defer(os.close, reader)
    defer(os.close, terminal)
    subprocess.run([harness.PROGRAM, *shell.node.cli_flags(), "get", "table/k"], check=True,
                   stdout=terminal, env=harness.environment())
    assert re.search(r"^KEY +VERSION +MODIFIED +LEASE +VALUE", os.read(reader, 4096).decode())


def test_lists_go_past_one_page(shell):
    keys = [f"many/{n:04}" for n in range(2100)]
    for start in range(0, len(keys), 100):
        puts = [{"request_put": {"key": harness.b64(key)}} for key in keys[start:start + 100]]
        shell.node.v3("kv/txn", {"success": puts})
    assert shell.out("ls", "many/").split() == keys
    assert shell.out("ls", "many/", "--limit", "1001").split() == keys[:1001]
    assert shell.out("del", "many/", "--prefix") == "2100\n"


def test_exit_codes_tell_outcomes_apart(shell):
    revision = shell.json("put", "cas", "1", "--if-absent")["revision"]
    shell.fails(CONDITION, "already exists", "put", "cas", "2", "--if-absent")
    shell.out("put", "cas", "2", "--if-revision", revision)
    shell.fails(CONDITION, "is not at revision", "del", "cas", "--if-revision", revision)
    assert shell.out("get", "cas", "--revision", revision) == "1"
    shell.fails(NOT_FOUND, "no such key", "get", "absent")
    shell.fails(USAGE, "did you mean --prefix?", "get", "k", "--prefx")
    shell.fails(USAGE, "did you mean watch?", "wacth", "k")


def test_neither_an_empty_word_nor_a_variable_widens_a_delete(shell):
    shell.out("put", "narrow/k", "v")
    shell.fails(USAGE, "--all", "del", "", "--prefix")
    assert shell.out("del", "narrow/", env={"HOLDFAST_PREFIX": "true"}) == "0\n"


def test_empty_endpoints_do_not_fall_back_on_others(shell):
    for empty in ("", " , "):
        result = holdfast("get", "k", "--endpoints", empty, check=False,
                          env={"HOLDFAST_ENDPOINTS": shell.node.address})
        assert result.returncode == USAGE and "--endpoints needs a value" in result.stderr


def test_variables_of_both_names_are_read(shell):
    shell.out("put", "env", "v")
    for name in ("HOLDFAST_ENDPOINTS", "ETCDCTL_ENDPOINTS"):
        assert holdfast("get", "env", env={name: shell.node.address}).stdout == "v"


def test_a_transaction_can_be_written_in_three_ways(shell):
    assert shell.out("txn", "--if", "version(t)=0", "--then", "put t 'a b'") == "SUCCESS\nOK\n"
    assert (shell.out("txn", stdin='value("t") = "a b"\r\n\r\nput t c\r\nget t\r\n')
            == "SUCCESS\nOK\nt\tc\n")
    shell.fails(CONDITION, "FAILURE\nt\tc\n", "txn", "--if", "value(t) != c", "--else", "get t")
    assert shell.json("txn", stdin=TXN_JSON)["succeeded"]
    assert shell.out("get", "t") == "d"
    shell.fails(USAGE, "a condition is", "txn", "--if", "version(t) >= 1")
    shell.fails(USAGE, "a step is", "txn", "--then", "del t --prefx")


def test_a_lease_from_grant_to_revoke(shell):
    lease = shell.out("lease", "grant", "1h").strip()
    shell.out("put", "leased", "v", "--lease", lease)
    assert lease in shell.out("lease", "list").split()
    assert shell.out("lease", "timetolive", lease).split()[2:] == ["3600", "leased"]
    assert shell.json("lease", "keep-alive", lease, "--once")["ttl"] == 3600
    shell.out("lease", "revoke", lease)
    shell.fails(NOT_FOUND, "no such key", "get", "leased")
    shell.fails(NOT_FOUND, "lease not found", "lease", "keep-alive", lease)


def test_a_watch_replays_starts_from_the_present_or_stops_after_one(shell):
    first = shell.json("put", "w/a", "1")["revision"]
    shell.out("put", "w/a", "2")
    assert shell.out("watch", "w/a", "--from", first, "--once") == f"put\t{first}\tw/a\t1\n"
    watch = shell.background("watch", "watch", "w/", "--prefix", "--initial", "-o", "json")
    watch.wait_for_log('"value":"2"')
    shell.out("del", "w/a")
    watch.wait_for_log("delete")
    assert [json.loads(line)["type"] for line in watch.log().splitlines()] == ["put", "delete"]


def test_a_lock_excludes_others_and_passes_on_its_commands_exit_code(shell):
    holder, pid = shell.hold("one-at-a-time")
    shell.fails(CONDITION, "held by another", "lock", "one-at-a-time", "--wait", "1s",
                "--", "true")
    assert holder.stop() == 128 + signal.SIGTERM
    wait_for(lambda: not alive(pid))
    shell.fails(42, "", "lock", "one-at-a-time", "--", "sh", "-c", "exit 42")
    shell.fails(127, "cannot run", "lock", "one-at-a-time", "--", "no-such-program")
    tokens = [int(shell.out("lock", "one-at-a-time", "--", "printenv", "HOLDFAST_FENCING_TOKEN"))
              for _ in range(2)]
    assert tokens[0] < tokens[1]
    assert shell.out("ls", "one-at-a-time/") == ""


def test_losing_a_lock_ends_even_a_command_that_ignores_sigterm(shell):
    holder, pid = shell.hold("taken", script="trap '' TERM; sleep 600 & echo pid $!; wait")
    shell.out("del", "taken/", "--prefix")
    assert holder.wait() == LOCK_LOST
    wait_for(lambda: not alive(pid))


def test_killing_the_holder_kills_its_command(shell):
    holder, pid = shell.hold("orphan", script="echo pid $$; exec sleep 600")
    holder.kill()
    wait_for(lambda: not alive(pid))


def test_status_shows_zones_timeouts_and_proxies(shell):
    text = wait_for(lambda: re.search(r"(?s).*\nproxy1 .*", shell.out("status")))[0]
    assert re.search(r"\nm1 +[0-9a-f]+ +leader +north ", text)
    assert re.search(r"\ntimeouts +heartbeat \S+, election \S+: \w+", text)
    assert shell.json("status")["members"][0]["zone"] == "north"


TXN_JSON = '{"if": [{"key": "t", "value": "c"}], "then": [{"put": {"key": "t", "value": "d"}}]}'


def test_a_failure_to_connect_says_why():
    with socket.create_server((harness.HOST, harness.free_port())) as mute:
        ports = harness.free_port(), mute.getsockname()[1]
        result = holdfast("get", "k", "--dial-timeout", "2s", "--endpoints",
                          ",".join(f"{harness.HOST}:{port}" for port in ports), check=False)
    assert result.returncode == UNAVAILABLE
    assert f"{ports[0]}: connection refused" in result.stderr
    assert f"{ports[1]}: no answer" in result.stderr


def test_watches_and_locks_outlive_a_member_but_not_the_quorum(make_cluster):
    cluster = make_cluster(3)
    first, second, third = cluster.members
    shell = Shell(cluster, third)
    everywhere = ["--endpoints", ",".join(member.url for member in shell.store.members)]
    watch = shell.background("watch", "watch", "k", "--from", 1, flags=everywhere)
    holder, pid = shell.hold("job", "--ttl", "8s", flags=everywhere)
    revisions = [shell.node.put("k", "before")]
    watch.wait_for_log("before")
    first.kill()
    revisions.append(shell.node.put("k", "after"))
    watch.wait_for_log("after")
    assert list(map(int, re.findall(r"^put\t(\d+)", watch.log(), re.M))) == revisions
    assert alive(pid)

    second.kill()
    assert holder.wait() == LOCK_LOST
    wait_for(lambda: not alive(pid))
    shell.fails(UNAVAILABLE, "no quorum", "get", "k", "--command-timeout", "2s")
    shell.fails(UNAVAILABLE, "no quorum", "status")
    assert shell.out("get", "k", "--stale") == "after"


def test_a_member_is_added_promoted_and_removed_by_name(make_cluster):
    cluster = make_cluster(1)
    shell, added = Shell(cluster, cluster.members[0]), cluster.add()
    flags = shell.out("member", "add", "m2", "--peer-urls", added.peer_url, "--learner").split()
    assert flags[0] == "--name=m2"
    added.start(*flags[1:3])
    wait_for(lambda: shell.node.cli("member", "promote", "m2", check=False).returncode == 0)
    assert re.search(r"m2\t\w+\tvoter\t", shell.out("member", "list"))
    wait_for(lambda: shell.node.cli("member", "remove", "m2", check=False).returncode == 0)
    shell.fails(NOT_FOUND, "member not found", "member", "remove", "m2")


def test_a_tenant_from_add_to_remove(make_cluster):
    cluster = make_cluster(1, ["--bcrypt-cost", 4])
    shell = Shell(cluster, cluster.proxy())
    root = {"env": {"HOLDFAST_TOKEN": shell.json("auth", "init")["token"]}}
    add = ("tenant", "add", "shop", "--prefix", "shop/", "--max-keys", 1)
    shop = ("--token", shell.out(*add, **root).strip())
    again = shell.out(*add, **root).strip()
    assert again != shop[1]
    shell.out("--token", again, "ls", "shop/")
    shell.fails(DENIED, "", "get", "shop/a")
    shell.out(*shop, "put", "shop/a", "1")
    shell.fails(QUOTA, "", *shop, "put", "shop/b", "1")
    shell.fails(DENIED, "permission denied", *shop, "watch", "shared/k")
    shell.fails(CONDITION, "shop", "auth", "explain", "shop", "read", "shared/k", **root)

    shell.out("tenant", "set", "shop", "--read", "shared/", "--password-file", "-",
              stdin="pw\n", **root)
    assert "shared/" in shell.out("auth", "explain", "shop", "read", "shared/k", **root)
    shell.fails(DENIED, "permission denied", "--user", "shop:pw", "get", "other", **root)
    assert shell.json("tenant", "show", "shop", **root)["max_keys"] == 1
    assert re.search(r"^shop\tshop/\tno\t1 of 1\t", shell.out("tenant", "list", **root))
    assert shell.out("auth", "allow-proxy", "p", "shop", **root) == "p\tshop\n"
    assert shell.out("auth", "deny-proxy", "p", "shop", **root) == ""

    renewed = shell.json("token", "rotate", "shop", "--overlap", "0", **root)
    shell.fails(DENIED, "invalid auth token", *shop, "put", "shop/a", "2")
    shell.out("--token-file", "-", "get", "shop/a", stdin=renewed["token"])
    assert renewed["token_id"] in shell.out("token", "list", **root)
    shell.out("token", "revoke", "shop", renewed["token_id"], **root)
    shell.fails(DENIED, "invalid auth token", "--token", renewed["token"], "get", "shop/a")
    assert shell.json("tenant", "remove", "shop", "--purge", **root)["deleted"] == 1


def test_every_command_has_examples_and_is_in_the_manual():
    names = re.findall(r"^  (\S+(?: \S+)?)  ", holdfast("--help").stdout, re.M)
    assert "auth allow-proxy" in names
    manual = (harness.ROOT / "docs" / "reference" / "cli.md").read_text()
    for name in names:
        text = holdfast(*name.split(), "--help").stdout
        assert f"holdfast {name}" in text.split("Examples:")[1]
        assert f"`{name}" in manual


def test_bash_completes_commands_and_flags():
    def offers(*words):
        script = ('source <(holdfast completion bash); COMP_WORDS=(holdfast "$@"); '
                  'COMP_CWORD=$#; _holdfast; echo "${COMPREPLY[@]}"')
        return subprocess.check_output(["bash", "-c", script, "-", *words], text=True,
                                       env=harness.environment()).split()
    assert offers("te") == ["tenant"]
    assert offers("--token", "x", "tenant", "s") == ["set", "show"]
    assert offers("get", "key", "--pre") == ["--prefix"]
