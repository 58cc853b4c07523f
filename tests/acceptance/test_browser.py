"""Watches from a real browser: headless Chromium, on a page that this test serves."""

import http.server
import json
import os
import queue
import signal
import subprocess
import threading

import pytest

import harness
from harness import defer
from harness.browsers import chromium_flags, installed

PAGE = """<!doctype html><script>
let sent = Promise.resolve();
const report = (...words) => {
  sent = sent.then(() => fetch("/report", {method: "POST", body: JSON.stringify(words)}));
};
const host = "%s";
%s
</script>"""

WATCHES = """
const token = "%s";
const show = (source) => (e) => {
  const line = JSON.parse(e.data);
  if (line.type != "progress") report(source, line.key ?? line.type);
};
new EventSource(`http://${host}/v1/watch/?prefix&initial&access_token=${token}`)
    .onmessage = show("events");
new WebSocket(`ws://${host}/v1/watch/?prefix&initial`, ["Bearer", token]).onmessage = show("plain");
const etcd = new WebSocket(`ws://${host}/v3/watch`, ["Bearer", token]);
etcd.onopen = () => etcd.send(JSON.stringify({create_request: {key: btoa("b")}}));
etcd.onmessage = (e) => {
  const result = JSON.parse(e.data).result;
  if (result) report("etcd", result.created ? "created" : atob(result.events[0].kv.key));
};
fetch(`http://${host}/v1/kv/a`, {headers: {Authorization: `Bearer ${token}`}})
    .then((reply) => report("fetch", reply.headers.has("ETag")));
"""

INTRUSIONS = """
new EventSource(`http://${host}/v1/watch/?prefix`).onerror = (e) => {
  e.target.close();
  report("events", "refused");
};
new WebSocket(`ws://${host}/v3/watch`).onerror = () => report("socket", "refused");
fetch(`http://${host}/v3/kv/put`, {method: "POST", mode: "no-cors", body: '{"key": "YQ=="}'})
    .finally(() => report("post", "sent"));
"""


class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(self.server.page.encode())

    def do_POST(self):
        source, word = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.reports.setdefault(source, queue.Queue()).put(word)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with http.server.ThreadingHTTPServer((harness.HOST, harness.free_port()), Site) as server:
        server.reports, server.origin = {}, f"http://{harness.HOST}:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def visit(site, tmp_path, node, script):
    site.page = PAGE % (node.address, script)
    browser = subprocess.Popen(
        [installed("chromium"), *chromium_flags(tmp_path), "--remote-debugging-port=0",
         site.origin],
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=harness.environment(),
        start_new_session=True)
    defer(browser.wait)
    defer(os.killpg, browser.pid, signal.SIGKILL)


def expect(site, source, *words):
    reports = site.reports.setdefault(source, queue.Queue())
    assert tuple(reports.get(timeout=harness.TIMEOUT) for _ in words) == words


def test_an_allowed_page_watches_and_resumes_after_a_restart(site, make_cluster, tmp_path):
    cluster = make_cluster()
    member = cluster.members[0]
    root = json.loads(member.cli("auth", "init", "-o", "json").stdout)["token"]
    token = member.http("PUT", "/v1/tenants/web", '{"prefix": "web/", "jail": true}',
                        token=root).json["token"]
    member.put("a", "1", token=token)
    proxy = cluster.proxy("--cors", site.origin)
    visit(site, tmp_path, proxy, WATCHES % token)
    expect(site, "fetch", True)
    expect(site, "events", "a", "synced")
    expect(site, "plain", "a", "synced")
    expect(site, "etcd", "created")
    member.put("b", "2", token=token)
    for source in ("events", "plain", "etcd"):
        expect(site, source, "b")
    proxy.kill()
    both = [{"put": {"key": key, "value": "3"}} for key in "cd"]
    member.http("POST", "/v1/txn", json.dumps({"then": both}), token=token)
    proxy.start()
    expect(site, "events", "c", "d")


def test_any_other_page_gets_nowhere(site, make_cluster, tmp_path):
    proxy = make_cluster().proxy()
    visit(site, tmp_path, proxy, INTRUSIONS)
    expect(site, "events", "refused")
    expect(site, "socket", "refused")
    expect(site, "post", "sent")
    assert proxy.get("a") is None
