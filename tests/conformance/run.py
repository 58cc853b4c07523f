#!/usr/bin/env python3
"""Replay recorded etcd v3 JSON-gateway cases against a server (format: README.md)."""

import argparse
import base64
import contextlib
import dataclasses
import http.client
import json
import queue
import re
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import HOST, Cluster, Member, Node, Program  # noqa: E402

Step = dict[str, Any]

CASES = Path(__file__).resolve().with_name("cases")
TIMEOUT = 8.0  # longest wait for an answer that is due
QUIET = 0.15  # silence that shows a stream has nothing more to say
RECORD_QUIET = 0.6
STREAM_PATHS = ("/watch", "/lease/keepalive", "/election/observe")
BYTES_FIELDS = {"key", "keys", "value", "range_end", "rangeEnd"}
HEADER_IDS = {"cluster_id", "member_id", "raft_term"}
MASKED = {"memberID", "raftIndex", "raftTerm", "raftAppliedIndex", "dbSize", "dbSizeInUse",
          "token", "hash", "etcdserver", "etcdcluster"}
OPTIONAL_FIELDS = {"storage", "storageVersion", "dbSizeQuota", "downgradeInfo", "hash_revision",
                   "grpc_code", "http_code", "http_status", "holdfast"}
UNORDERED = {"leases", "keys", "alarms"}


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def map_strings(value: Any, change: Callable[[str, str], str], field: str = "") -> Any:
    """Apply change(field name, text) to every string inside a JSON value."""
    if isinstance(value, dict):
        return {name: map_strings(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change, field) for item in value]
    return change(field, value) if isinstance(value, str) else value


def from_base64(_field: str, text: str) -> str:
    return base64.b64decode(text, validate=True).decode("latin-1")


def is_bytes(path: str, field: str) -> bool:
    return field in BYTES_FIELDS or (field == "name" and bool(re.search("/(lock|election)/", path)))


def normalise(value: Any, field: str = "") -> Any:
    """Hide what two correct servers may answer differently."""
    if isinstance(value, list):
        items = [normalise(item, field) for item in value]
        return sorted(items, key=canonical) if field in UNORDERED else items
    if not isinstance(value, dict):
        return "*" if field in MASKED else value
    out = {name: normalise(item, name) for name, item in value.items()
           if name not in OPTIONAL_FIELDS}
    if field == "header" and out.keys() >= HEADER_IDS:
        out = {name: item for name, item in out.items() if name not in HEADER_IDS} | {"ids": "*"}
    if field == "members" and "ID" in out:
        out["ID"] = "*"
    if "dbSize" in out:
        out |= {name: "*" for name in ("version", "leader") if name in out}
    if isinstance(out.get("TTL"), str) and 0 < int(out["TTL"]) <= int(out.get("grantedTTL", 0)):
        out["TTL"] = "*"
    if "message" in out and out.get("error") == out["message"]:
        del out["error"]
    return out


class Call:
    """One HTTP request. A thread reads its answer, so it can stay open across steps."""

    def __init__(self, port: int, method: str, path: str, body: bytes | None,
                 headers: dict[str, str]) -> None:
        self.path = path
        self.status: int | None = None
        self._items: queue.Queue[Any] = queue.Queue()
        self._last_revision: dict[str, str] = {}
        self._conn = http.client.HTTPConnection(HOST, port)
        self._conn.connect()
        self._sock = self._conn.sock
        threading.Thread(target=self._run, args=(method, body, headers), daemon=True).start()

    def _run(self, method: str, body: bytes | None, headers: dict[str, str]) -> None:
        try:
            with contextlib.suppress(ConnectionError):  # a refusal may precede the body's end
                self._conn.request(method, self.path, body, headers)
            response = self._conn.getresponse()
            self.status = response.status
            if self.path.endswith(STREAM_PATHS):
                for line in filter(bytes.strip, response):
                    self._unbatch(json.loads(line, object_hook=self._decode))
            elif (text := response.read().decode().strip()).startswith("{"):
                self._items.put(json.loads(text, object_hook=self._decode))
            else:
                self._items.put(text)
        except (OSError, ValueError, LookupError, http.client.HTTPException) as error:
            self._items.put(f"unreadable answer: {error!r}")
        finally:
            self._conn.close()

    def _decode(self, message: dict[str, Any]) -> dict[str, Any]:
        return {name: map_strings(item, from_base64) if is_bytes(self.path, name) else item
                for name, item in message.items()}

    def _unbatch(self, message: dict[str, Any]) -> None:
        """Queue watch events one by one; batching is free, but a revision is never split."""
        result = message.get("result", {})
        if not result.get("events"):
            self._items.put(message)
            return
        watch, events = result.get("watch_id", "0"), result["events"]
        if self._last_revision.get(watch) == events[0]["kv"]["mod_revision"]:
            self._items.put("one revision was split over two responses")
        self._last_revision[watch] = events[-1]["kv"]["mod_revision"]
        rest = {name: item for name, item in result.items() if name not in ("header", "events")}
        for event in events:
            self._items.put({"result": rest | {"event": event}})

    def take(self, due: int, quiet: float) -> list[Any]:
        """Wait for `due` messages, then collect more until `quiet` seconds pass without one."""
        items: list[Any] = []
        with contextlib.suppress(queue.Empty):
            while len(items) < due + 1000:
                items.append(self._items.get(timeout=TIMEOUT if len(items) < due else quiet))
        return items

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._sock.shutdown(socket.SHUT_RDWR)


class Player:
    """Plays the steps of one case file, keeping its variables and open calls."""

    def __init__(self, port: int, variables: dict[str, str], record: bool) -> None:
        self.port, self.variables, self.record = port, variables, record
        self.calls: dict[str, Call] = {}

    def _expand(self, text: str) -> str:
        text = re.sub(r"\$\{(.)\*(\d+)\}", lambda m: m[1] * int(m[2]), text)
        return re.sub(r"\$\{(\w+)\}", lambda m: self.variables[m[1]], text)

    def _abbreviate(self, _field: str, text: str) -> str:
        names = [name for name, value in self.variables.items() if value == text]
        if names:
            return f"${{{names[0]}}}"
        return f"${{{text[0]}*{len(text)}}}" if len(text) > 99 and len(set(text)) == 1 else text

    def _send(self, step: Step) -> Call:
        def encode(field: str, text: str) -> str:
            text = self._expand(text)
            if is_bytes(step["path"], field):
                return base64.b64encode(text.encode("latin-1")).decode()
            return text

        body = step.get("raw")
        if "body" in step:
            messages = step["body"] if isinstance(step["body"], list) else [step["body"]]
            body = "\n".join(json.dumps(map_strings(message, encode)) for message in messages)
        headers = {"Authorization": self._expand(step["token"])} if "token" in step else {}
        method, data = ("GET", None) if body is None else ("POST", body.encode())
        return Call(self.port, method, step["path"], data, headers)

    def _observe(self, step: Step) -> Step:
        call = self.calls[step["read"]] if "read" in step else self._send(step)
        answer: Any
        if "open" in step or "read" in step or call.path.endswith(STREAM_PATHS):
            due, quiet = (0, RECORD_QUIET) if self.record else (len(step["expect"]), QUIET)
            answer = sorted(call.take(due, quiet), key=lambda item: (
                int(item.get("result", {}).get("watch_id", 0)) if isinstance(item, dict) else 0))
        else:
            answer = (call.take(1, 0) or ["no answer"])[0]
        if "open" in step:
            self.calls[step["open"]] = call
        elif "read" not in step:
            call.close()
        for name, where in step.get("save", {}).items():
            found = answer
            for part in where.split("."):
                found = found[int(part) if isinstance(found, list) else part]
            self.variables[name] = found
        answer = map_strings(normalise(answer), self._abbreviate)
        if step.get("any_message") and isinstance(answer, dict) and answer.get("message"):
            answer["message"] = "*"
        return {"status": call.status if answer != [] else None, "expect": answer}

    def play(self, step: Step) -> str | None:
        """Run one step and return what went wrong, if anything."""
        if "close" in step:
            self.calls.pop(step["close"]).close()
        time.sleep(step.get("sleep", 0) + (step.get("within", 0) if self.record else 0))
        deadline = time.monotonic() + step.get("within", 0)
        while True:
            got = self._observe(step)
            if self.record:
                step.update(got)
            want = {"status": step["status"], "expect": step["expect"]}
            if canonical(got) == canonical(want):
                return None
            if time.monotonic() >= deadline:
                return f"want {canonical(want)[:1500]}\n  got  {canonical(got)[:1500]}"
            time.sleep(0.05)


@dataclasses.dataclass
class Result:
    passed: int = 0
    skipped: int = 0
    problems: list[str] = dataclasses.field(default_factory=list)


def replay(file: Path, member: Member, proxy: Node | None = None, as_etcd35: bool = False,
           record: bool = False) -> Result:
    """Plays a file on a fresh member, through the proxy if there is one."""
    steps: list[Step] = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    variables = {"client_url": member.url, "peer_url": member.peer_url}
    player, result = Player((proxy or member).port, variables, record), Result()
    for line, step in enumerate(steps, 1):
        # Recording never overwrites an answer taken from newer etcd.
        if (as_etcd35 or record) and step.get("etcd35") == "differs":
            result.skipped += 1
            continue
        try:
            problem = player.play(step)
        except (OSError, LookupError, TypeError, ValueError) as error:
            problem = repr(error)
        if problem:
            result.problems.append(f"FAIL {file.name}:{line} {step['name']}\n  {problem}")
        result.passed += problem is None
    if record and not result.problems:
        file.write_text("".join(json.dumps(step, separators=(",", ":")) + "\n" for step in steps))
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="a directory of *.jsonl case files, or one file")
    parser.add_argument("--server", required=True, metavar="CMD", help="takes etcd's flags")
    parser.add_argument("--proxy", metavar="CMD", help="send the requests through this proxy")
    parser.add_argument("--record", action="store_true", help="write the answers into the files")
    parser.add_argument("--as-etcd35", action="store_true", help="skip what etcd 3.5.16 gets wrong")
    args = parser.parse_args()
    files = [args.cases] if args.cases.is_file() else sorted(args.cases.glob("*.jsonl"))
    if not files:
        parser.error(f"no case files in {args.cases}")
    program = Program.from_commands(args.server, args.proxy)
    passed = failed = skipped = 0
    for file in files:
        with Cluster(1, program=program) as cluster:
            proxy = None
            if args.proxy:
                proxy = cluster.add_proxy(program=program, upstream=[cluster.members[0].address])
                proxy.start().wait_for(proxy.gateway.serves, "the proxy")
            result = replay(file, cluster.members[0], proxy, args.as_etcd35, args.record)
        for problem in result.problems:
            print(problem, flush=True)
        passed, failed = passed + result.passed, failed + len(result.problems)
        skipped += result.skipped
    if skipped:
        print(f"{skipped} skipped (etcd 3.5.16 differs)")
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
