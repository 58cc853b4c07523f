"""Watches from a real browser: headless Chromium, on a page that this test serves."""

import http.server
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
import chromium  # noqa: E402
import harness  # noqa: E402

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


class BrowserTest(harness.TestCase):
    def setUp(self):
        self.site = http.server.ThreadingHTTPServer((harness.HOST, harness.free_port()), Site)
        self.site.reports = {}
        self.origin = f"http://{harness.HOST}:{self.site.server_port}"
        threading.Thread(target=self.site.serve_forever, daemon=True).start()
        self.addCleanup(self.site.server_close)
        self.addCleanup(self.site.shutdown)

    def visit(self, node, script):
        self.site.page = PAGE % (node.address, script)
        browser = subprocess.Popen(
            [*chromium.command(self.scratch()), "--remote-debugging-port=0", self.origin],
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=harness.environment(),
            start_new_session=True)
        self.addCleanup(browser.wait)
        self.addCleanup(os.killpg, browser.pid, signal.SIGKILL)

    def expect(self, source, *words):
        reports = self.site.reports.setdefault(source, queue.Queue())
        self.assertEqual(tuple(reports.get(timeout=harness.PATIENCE) for _ in words), words)

    def test_an_allowed_page_watches_and_resumes_after_a_restart(self):
        cluster = self.cluster()
        member = cluster.members[0]
        root = json.loads(member.cli("auth", "init", "-o", "json").stdout)["token"]
        token = member.http("PUT", "/v1/tenants/web", '{"prefix": "web/", "jail": true}',
                            token=root).json["token"]
        member.put("a", "1", token=token)
        proxy = cluster.proxy("--cors", self.origin)
        self.visit(proxy, WATCHES % token)
        self.expect("fetch", True)
        self.expect("events", "a", "synced")
        self.expect("plain", "a", "synced")
        self.expect("etcd", "created")
        member.put("b", "2", token=token)
        for source in ("events", "plain", "etcd"):
            self.expect(source, "b")
        proxy.kill()
        both = [{"put": {"key": key, "value": "3"}} for key in "cd"]
        member.http("POST", "/v1/txn", json.dumps({"then": both}), token=token)
        proxy.start()
        self.expect("events", "c", "d")

    def test_any_other_page_gets_nowhere(self):
        proxy = self.cluster().proxy()
        self.visit(proxy, INTRUSIONS)
        self.expect("events", "refused")
        self.expect("socket", "refused")
        self.expect("post", "sent")
        self.assertIsNone(proxy.get("a"))
