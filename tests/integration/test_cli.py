"""The client commands, as a script and as a person use them."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
from pathlib import Path

import harness
from harness import holdfast, wait_for

USAGE, NOT_FOUND, CONDITION, UNAVAILABLE, DENIED, QUOTA, LOCK_LOST = range(2, 9)


def alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rsplit(")", 1)[1].split()[0] != "Z"


class CommandTest(harness.TestCase):
    def out(self, *arguments, **options):
        return self.node.cli(*arguments, **options).stdout

    def json(self, *arguments, **options):
        return json.loads(self.out("-o", "json", *arguments, **options))

    def fails(self, code, words, *arguments, **options):
        result = self.node.cli(*arguments, check=False, **options)
        self.assertEqual(result.returncode, code, result)
        self.assertIn(words, result.stderr + result.stdout)

    def background(self, name, *arguments, flags=()):
        process = self.store.spawn(name, harness.PROGRAM, *(flags or self.node.cli_flags()),
                                   *arguments)
        self.addCleanup(process.kill)
        return process

    def hold(self, name, *options, script="sleep 600 & echo pid $!; wait", flags=()):
        """Returns the `lock` process, and the pid of a grandchild that runs under it."""
        holder = self.background(name, "lock", name, *options, "--", "sh", "-c", script,
                                 flags=flags)
        return holder, int(wait_for(lambda: re.search(r"pid (\d+)\n", holder.log()))[1])


class ThroughAProxyTest(CommandTest):
    @classmethod
    def setUpClass(cls):
        cls.store = cls.shared_cluster(1, ["--zone", "north"])
        cls.node = cls.store.proxy()

    def test_a_value_goes_in_and_out_byte_for_byte(self):
        value = bytes(range(256)) + b"\n"
        self.out("put", "bytes/piped", stdin=value)
        (self.store.folder / "value").write_bytes(value)
        self.out("put", "bytes/file", "--file", self.store.folder / "value")
        self.out("put", "--", "bytes/dashes", "--not-a-flag")
        for key in ("bytes/piped", "bytes/file"):
            self.assertEqual(self.out("get", key, stdin=b""), value)
        self.assertEqual(self.out("get", "bytes/dashes"), "--not-a-flag")
        self.assertEqual(self.json("get", "bytes/file")["value_base64"], harness.b64(value))

    def test_json_is_what_the_http_api_gives(self):
        self.out("put", "same/k", "v", "--ttl", "1h")
        self.assertEqual(self.json("get", "same/k"), self.node.http("GET", "/v1/kv/same/k").json)
        self.assertEqual(self.json("get", "same/", "--prefix")["kvs"],
                         self.node.http("GET", "/v1/kv/same/?prefix").json["kvs"])

    def test_a_terminal_gets_a_table_and_a_pipe_gets_fields(self):
        self.out("put", "table/k", "two\nlines\x1b")
        self.assertEqual(self.out("get", "table/", "--prefix"), "table/k\ttwo\\nlines\\x1b\n")
        reader, terminal = pty.openpty()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, terminal)
        subprocess.run([harness.PROGRAM, *self.node.cli_flags(), "get", "table/k"], check=True,
                       stdout=terminal, env=harness.environment())
        self.assertRegex(os.read(reader, 4096).decode(), r"^KEY +VERSION +MODIFIED +LEASE +VALUE")

    def test_lists_go_past_one_page(self):
        keys = [f"many/{n:04}" for n in range(2100)]
        for start in range(0, len(keys), 100):
            puts = [{"request_put": {"key": harness.b64(key)}} for key in keys[start:start + 100]]
            self.node.v3("kv/txn", {"success": puts})
        self.assertEqual(self.out("ls", "many/").split(), keys)
        self.assertEqual(self.out("ls", "many/", "--limit", "1001").split(), keys[:1001])
        self.assertEqual(self.out("del", "many/", "--prefix"), "2100\n")

    def test_exit_codes_tell_outcomes_apart(self):
        revision = self.json("put", "cas", "1", "--if-absent")["revision"]
        self.fails(CONDITION, "already exists", "put", "cas", "2", "--if-absent")
        self.out("put", "cas", "2", "--if-revision", revision)
        self.fails(CONDITION, "is not at revision", "del", "cas", "--if-revision", revision)
        self.assertEqual(self.out("get", "cas", "--revision", revision), "1")
        self.fails(NOT_FOUND, "no such key", "get", "absent")
        self.fails(USAGE, "did you mean --prefix?", "get", "k", "--prefx")
        self.fails(USAGE, "did you mean watch?", "wacth", "k")

    def test_neither_an_empty_word_nor_a_variable_widens_a_delete(self):
        self.out("put", "narrow/k", "v")
        self.fails(USAGE, "--all", "del", "", "--prefix")
        self.assertEqual(self.out("del", "narrow/", env={"HOLDFAST_PREFIX": "true"}), "0\n")

    def test_variables_of_both_names_are_read(self):
        self.out("put", "env", "v")
        for name in ("HOLDFAST_ENDPOINTS", "ETCDCTL_ENDPOINTS"):
            self.assertEqual(holdfast("get", "env", env={name: self.node.address}).stdout, "v")

    def test_a_transaction_can_be_written_in_three_ways(self):
        self.assertEqual(self.out("txn", "--if", "version(t)=0", "--then", "put t 'a b'"),
                         "SUCCESS\nOK\n")
        self.assertEqual(self.out("txn", stdin='value("t") = "a b"\r\n\r\nput t c\r\nget t\r\n'),
                         "SUCCESS\nOK\nt\tc\n")
        self.fails(CONDITION, "FAILURE\nt\tc\n", "txn", "--if", "value(t) != c", "--else", "get t")
        self.assertTrue(self.json("txn", stdin=TXN_JSON)["succeeded"])
        self.assertEqual(self.out("get", "t"), "d")
        self.fails(USAGE, "a condition is", "txn", "--if", "version(t) >= 1")
        self.fails(USAGE, "a step is", "txn", "--then", "del t --prefx")

    def test_a_lease_from_grant_to_revoke(self):
        lease = self.out("lease", "grant", "1h").strip()
        self.out("put", "leased", "v", "--lease", lease)
        self.assertIn(lease, self.out("lease", "list").split())
        self.assertEqual(self.out("lease", "timetolive", lease).split()[2:], ["3600", "leased"])
        self.assertEqual(self.json("lease", "keep-alive", lease, "--once")["ttl"], 3600)
        self.out("lease", "revoke", lease)
        self.fails(NOT_FOUND, "no such key", "get", "leased")
        self.fails(NOT_FOUND, "lease not found", "lease", "keep-alive", lease)

    def test_a_watch_replays_starts_from_the_present_or_stops_after_one(self):
        first = self.json("put", "w/a", "1")["revision"]
        self.out("put", "w/a", "2")
        self.assertEqual(self.out("watch", "w/a", "--from", first, "--once"),
                         f"put\t{first}\tw/a\t1\n")
        watch = self.background("watch", "watch", "w/", "--prefix", "--initial", "-o", "json")
        watch.wait_for_log('"value":"2"')
        self.out("del", "w/a")
        watch.wait_for_log("delete")
        self.assertEqual([json.loads(line)["type"] for line in watch.log().splitlines()],
                         ["put", "delete"])

    def test_a_lock_excludes_others_and_passes_on_its_commands_exit_code(self):
        holder, pid = self.hold("one-at-a-time")
        self.fails(CONDITION, "held by another", "lock", "one-at-a-time", "--wait", "1s",
                   "--", "true")
        self.assertEqual(holder.stop(), 128 + signal.SIGTERM)
        wait_for(lambda: not alive(pid))
        self.fails(42, "", "lock", "one-at-a-time", "--", "sh", "-c", "exit 42")
        self.fails(127, "cannot run", "lock", "one-at-a-time", "--", "no-such-program")
        tokens = [int(self.out("lock", "one-at-a-time", "--", "printenv", "HOLDFAST_FENCING_TOKEN"))
                  for _ in range(2)]
        self.assertLess(*tokens)
        self.assertEqual(self.out("ls", "one-at-a-time/"), "")

    def test_losing_a_lock_ends_even_a_command_that_ignores_sigterm(self):
        holder, pid = self.hold("taken", script="trap '' TERM; sleep 600 & echo pid $!; wait")
        self.out("del", "taken/", "--prefix")
        self.assertEqual(holder.wait(), LOCK_LOST)
        wait_for(lambda: not alive(pid))

    def test_killing_the_holder_kills_its_command(self):
        holder, pid = self.hold("orphan", script="echo pid $$; exec sleep 600")
        holder.kill()
        wait_for(lambda: not alive(pid))

    def test_status_shows_zones_timeouts_and_proxies(self):
        text = wait_for(lambda: re.search(r"(?s).*\nproxy1 .*", self.out("status")))[0]
        self.assertRegex(text, r"\nm1 +[0-9a-f]+ +leader +north ")
        self.assertRegex(text, r"\ntimeouts +heartbeat \S+, election \S+: \w+")
        self.assertEqual(self.json("status")["members"][0]["zone"], "north")


TXN_JSON = '{"if": [{"key": "t", "value": "c"}], "then": [{"put": {"key": "t", "value": "d"}}]}'


class FailureTest(CommandTest):
    def test_a_failure_to_connect_says_why(self):
        with socket.create_server((harness.HOST, harness.free_port())) as mute:
            ports = harness.free_port(), mute.getsockname()[1]
            result = holdfast("get", "k", "--dial-timeout", "2s", "--endpoints",
                              ",".join(f"{harness.HOST}:{port}" for port in ports), check=False)
        self.assertEqual(result.returncode, UNAVAILABLE)
        self.assertIn(f"{ports[0]}: connection refused", result.stderr)
        self.assertIn(f"{ports[1]}: no answer", result.stderr)

    def test_watches_and_locks_outlive_a_member_but_not_the_quorum(self):
        self.store = self.cluster(3)
        first, second, self.node = self.store.members
        everywhere = ["--endpoints", ",".join(member.url for member in self.store.members)]
        watch = self.background("watch", "watch", "k", "--from", 1, flags=everywhere)
        holder, pid = self.hold("job", "--ttl", "8s", flags=everywhere)
        revisions = [self.node.put("k", "before")]
        watch.wait_for_log("before")
        first.kill()
        revisions.append(self.node.put("k", "after"))
        watch.wait_for_log("after")
        self.assertEqual(list(map(int, re.findall(r"^put\t(\d+)", watch.log(), re.M))), revisions)
        self.assertTrue(alive(pid))

        second.kill()
        self.assertEqual(holder.wait(), LOCK_LOST)
        wait_for(lambda: not alive(pid))
        self.fails(UNAVAILABLE, "no quorum", "get", "k", "--command-timeout", "2s")
        self.fails(UNAVAILABLE, "no quorum", "status")
        self.assertEqual(self.out("get", "k", "--stale"), "after")

    def test_a_member_is_added_promoted_and_removed_by_name(self):
        self.store = self.cluster(1)
        self.node, url = self.store.members[0], self.store.new_url()
        flags = self.out("member", "add", "m2", "--peer-urls", url, "--learner").split()
        roster = flags[1].removeprefix("--initial-cluster=")
        self.store.member("m2", url, roster, flags[0], flags[2]).start()
        wait_for(lambda: self.node.cli("member", "promote", "m2", check=False).returncode == 0)
        self.assertRegex(self.out("member", "list"), r"m2\t\w+\tvoter\t")
        wait_for(lambda: self.node.cli("member", "remove", "m2", check=False).returncode == 0)
        self.fails(NOT_FOUND, "member not found", "member", "remove", "m2")


class AccessTest(CommandTest):
    def test_a_tenant_from_add_to_remove(self):
        self.node = self.cluster(1, ["--bcrypt-cost", 4]).proxy()
        root = {"env": {"HOLDFAST_TOKEN": self.json("auth", "init")["token"]}}
        add = ("tenant", "add", "shop", "--prefix", "shop/", "--max-keys", 1)
        shop = ("--token", self.out(*add, **root).strip())
        self.assertEqual(self.out(*add, **root), "")
        self.fails(DENIED, "", "get", "shop/a")
        self.out(*shop, "put", "shop/a", "1")
        self.fails(QUOTA, "", *shop, "put", "shop/b", "1")
        self.fails(DENIED, "permission denied", *shop, "watch", "shared/k")
        self.fails(CONDITION, "shop", "auth", "explain", "shop", "read", "shared/k", **root)

        self.out("tenant", "set", "shop", "--read", "shared/", "--password-file", "-",
                 stdin="pw\n", **root)
        self.assertIn("shared/", self.out("auth", "explain", "shop", "read", "shared/k", **root))
        self.fails(DENIED, "permission denied", "--user", "shop:pw", "get", "other", **root)
        self.assertEqual(self.json("tenant", "show", "shop", **root)["max_keys"], 1)
        self.assertRegex(self.out("tenant", "list", **root), r"^shop\tshop/\tno\t1 of 1\t")
        self.assertEqual(self.out("auth", "allow-proxy", "p", "shop", **root), "p\tshop\n")
        self.assertEqual(self.out("auth", "deny-proxy", "p", "shop", **root), "")

        renewed = self.json("token", "rotate", "shop", "--overlap", "0", **root)
        self.fails(DENIED, "invalid auth token", *shop, "put", "shop/a", "2")
        self.out("--token-file", "-", "get", "shop/a", stdin=renewed["token"])
        self.assertIn(renewed["token_id"], self.out("token", "list", **root))
        self.out("token", "revoke", "shop", renewed["token_id"], **root)
        self.fails(DENIED, "invalid auth token", "--token", renewed["token"], "get", "shop/a")
        self.assertEqual(self.json("tenant", "remove", "shop", "--purge", **root)["deleted"], 1)


class HelpTest(harness.TestCase):
    def test_every_command_has_examples_and_is_in_the_manual(self):
        names = re.findall(r"^  (\S+(?: \S+)?)  ", holdfast("--help").stdout, re.M)
        self.assertIn("auth allow-proxy", names)
        manual = (harness.ROOT / "docs" / "cli.md").read_text()
        for name in names:
            text = holdfast(*name.split(), "--help").stdout
            self.assertIn(f"holdfast {name}", text.split("Examples:")[1])
            self.assertIn(f"`{name}", manual)

    def test_bash_completes_commands_and_flags(self):
        def offers(*words):
            script = ('source <(holdfast completion bash); COMP_WORDS=(holdfast "$@"); '
                      'COMP_CWORD=$#; _holdfast; echo "${COMPREPLY[@]}"')
            return subprocess.check_output(["bash", "-c", script, "-", *words], text=True,
                                           env=harness.environment()).split()
        self.assertEqual(offers("te"), ["tenant"])
        self.assertEqual(offers("--token", "x", "tenant", "s"), ["set", "show"])
        self.assertEqual(offers("get", "key", "--pre"), ["--prefix"])
