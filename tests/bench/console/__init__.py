"""How long the console takes, in Chromium, to open a folder among a million keys, and to show that
a member is suspended."""

import json
import statistics
import tempfile
import time

from harness.browsers import Browser, Console

from ..load import Failure
from ..suite import settle, start_proxy
from ..tables import Table, figure

KEYS = 1_000_000
FOLDER_KEYS = 1000
LOAD_KEYS = 25_000
OPENINGS = 9
OPEN_LIMIT_MS = 300
SUSPENDED_LIMIT_MS = 3000

# From the change of the address to the frame after the one that has the first name.
OPEN = """(async (folder, first) => {
  const start = performance.now();
  location.hash = `#keys?in=${folder}`;
  while (document.querySelector("#names .name")?.textContent !== first) {
    if (performance.now() - start > 30000) throw new Error(`${folder} does not open`);
    await new Promise(requestAnimationFrame);
  }
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
})"""


def load(member, prefix, names):
    for start in range(0, len(names), LOAD_KEYS):
        lines = "".join(f'{{"key": "{name}", "value": "v"}}\n'
                        for name in names[start:start + LOAD_KEYS])
        if (reply := member.http("POST", f"/v1/load/{prefix}", lines)).status != 200:
            raise Failure(reply.text)


def wait_until_all_answer(console):
    """The health may stay a warning, since the doctor remembers elections."""
    console.wait_for("#outage", [])
    console.wait_for("#members td .badge", ["sound"] * 3)


def time_to_show_suspension(console, suspended, selector, text):
    wait_until_all_answer(console)
    suspended.pause()
    start = time.monotonic()
    try:
        console.wait_for(selector, text)
        return 1000 * (time.monotonic() - start)
    finally:
        suspended.resume()


def measure(suite):
    half = suite.scaled(KEYS) // 2
    folders = {"the top folder": ("", "flat/"), f"a folder of {half:,} keys": ("flat/", "0000000"),
               f"a folder of {-(-half // FOLDER_KEYS):,} folders": ("tree/", "0000/"),
               "one of those folders": ("tree/0000/", "000")}
    table = Table(["until the page shows", "served by", "median ms", "longest ms", "limit ms"])

    def add(what, role, times, limit):
        table.add(what, role, figure(statistics.median(times)), figure(max(times)), figure(limit))
        if max(times) > limit:
            table.failures.append(f"{what}, served by {role}, took {max(times):.0f} ms")

    with suite.cluster(suite.holdfast) as cluster, tempfile.TemporaryDirectory() as profile:
        member = cluster.leader()
        load(member, "flat/", [f"{n:07}" for n in range(half)])
        load(member, "tree/", [f"{n // FOLDER_KEYS:04}/{n % FOLDER_KEYS:03}" for n in range(half)])
        nodes = {"a member": member, "a proxy": start_proxy(cluster)}
        with Browser("chromium", profile) as browser:
            for role, node in nodes.items():
                console = Console(browser, node).open()
                wait_until_all_answer(console)
                settle(cluster)
                rounds = [[console.evaluate(f"{OPEN}(...{json.dumps(folder)})")
                           for folder in folders.values()] for _ in range(OPENINGS)]
                for what, times in zip(folders, zip(*rounds)):
                    add(what, role, times, OPEN_LIMIT_MS)
                console.go("#cluster")
                for what, *sign in (
                        ("that a member is suspended", cluster.others(member)[0],
                         "#map .member.critical", ""),
                        ("that its own node is suspended", node, "#outage", "not answering")):
                    times = [time_to_show_suspension(console, *sign) for _ in range(2)]
                    add(what, role, times, SUSPENDED_LIMIT_MS)
                console.close()
    return table
