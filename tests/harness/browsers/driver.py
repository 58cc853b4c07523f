"""Drives a headless Chromium or Firefox through WebDriver BiDi. Neither can look up a name, so they
reach only the addresses that they are given."""

import base64
import http.client
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import websocket

from ..ports import HOST, free_port
from ..process import Process
from ..waiting import TIMEOUT, wait_for

KEYS = {"Enter": "\ue007", "Tab": "\ue004", "Escape": "\ue00c", "End": "\ue010", "Home": "\ue011",
        "ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowDown": "\ue015", "Backspace": "\ue003",
        "Control": "\ue009", "Shift": "\ue008"}

FIREFOX_PREFERENCES = {
    "network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False,
    "app.update.auto": False, "app.normandy.enabled": False, "extensions.update.enabled": False,
    "toolkit.telemetry.enabled": False, "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False, "dom.push.connection.enabled": False,
    "browser.safebrowsing.malware.enabled": False, "browser.safebrowsing.phishing.enabled": False,
    "browser.region.update.enabled": False, "media.gmp-manager.updateEnabled": False,
    "browser.newtabpage.enabled": False, "security.default_personal_cert": "Select Automatically",
    # Tabs then share one process, which starts only once.
    "fission.autostart": False, "dom.ipc.processCount": 1, "dom.ipc.keepProcessesAlive.web": 1}
CHROMIUM_PREFERENCES = {"profile.content_settings.exceptions.auto_select_certificate":
                        {"*,*": {"setting": {"filters": [{}]}}}}


# Evaluates to the first true value of `check`, or to a false one after a second. That costs far
# less than asking from outside as often.
POLL = """(async (check) => {
  for (const end = performance.now() + 1000; ; await new Promise((next) => setTimeout(next, 20))) {
    const value = check();
    if (value || performance.now() > end) return value;
  }
})"""


class BrowserError(http.client.HTTPException):
    """A command failed, as one does while its page is being replaced. wait_for() tries again."""


def _texts(selector):
    return (f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter((each) => each.checkVisibility()).map((each) => each.textContent)")


def installed(program):
    path = shutil.which(program)
    assert path, f"{program} is not installed"
    return path


def chromium_flags(profile):
    # Chromium will not start as root with its sandbox.
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    return ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars",
            "--disable-background-networking", "--disable-component-update", "--disable-sync",
            "--no-proxy-server", "--disable-extensions",
            f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
            f"--user-data-dir={profile}", *sandbox]


def _install_certificate(store, authority, name):
    def run(*command):
        subprocess.run(command, check=True, capture_output=True)
    own, database = authority.folder / name, f"sql:{store}"
    run("certutil", "-N", "--empty-password", "-d", database)
    run("certutil", "-A", "-n", "ca", "-t", "C,,", "-i", authority.ca, "-d", database)
    run("openssl", "pkcs12", "-export", "-in", f"{own}.crt", "-inkey", f"{own}.key",
        "-out", f"{own}.p12", "-passout", "pass:")
    run("pk12util", "-i", f"{own}.p12", "-W", "", "-d", database)


class Browser:
    """`kind` is "chromium" or "firefox". With `certificate`, an Authority and a name that it has
    issued, the browser trusts the first, and shows the second to whoever asks."""

    def __init__(self, kind, folder, certificate=None):
        folder, port = Path(folder), free_port()
        self.downloads = folder / "downloads"
        profile = folder / ("profile" if kind == "firefox" else ".pki/nssdb")
        for each in (self.downloads, profile):
            each.mkdir(parents=True)
        if certificate:
            _install_certificate(profile, *certificate)
        if kind == "firefox":
            preferences = {**FIREFOX_PREFERENCES, "browser.download.folderList": 2,
                           "browser.download.dir": str(self.downloads),
                           "browser.download.alwaysOpenPanel": False}
            (profile / "user.js").write_text("".join(
                f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
                for name, value in preferences.items()))
            command = [installed("firefox-esr"), "--headless", "--no-remote", "--profile", profile,
                       f"--remote-debugging-port={port}"]
            wanted = {}
        else:
            command = [installed("chromedriver"), f"--port={port}"]
            wanted = {"goog:chromeOptions": {
                "binary": installed("chromium"), "args": chromium_flags(folder / "profile"),
                "prefs": {**CHROMIUM_PREFERENCES,
                          "download.default_directory": str(self.downloads)}}}
        # With the second, Firefox would sooner stop than connect to anything but loopback.
        variables = {"HOME": str(folder), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
        self.process = Process(kind, command, folder, variables).start()
        self._numbers, self.events = itertools.count(1), []
        self._socket = wait_for(lambda: websocket.create_connection(
            f"ws://{HOST}:{port}/session", timeout=2 * TIMEOUT, suppress_origin=True,
            http_no_proxy=[HOST], skip_utf8_validation=True), f"{kind} to listen", interval=0.2)
        self.call("session.new", capabilities={"alwaysMatch": wanted})
        self.call("session.subscribe", events=["log.entryAdded", "browsingContext.load"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.shutdown()
        self.process.kill()

    def call(self, method, **parameters):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv())).get("id") != number:
            self.events.append(message)
        if message["type"] != "success":
            raise BrowserError(f"{method}: {message['message']}")
        return message["result"]

    def seen(self, method):
        """The events of that kind so far."""
        self.call("session.status")  # They are read only while waiting for an answer.
        return [event["params"] for event in self.events if event.get("method") == method]


class Tab:
    def __init__(self, browser, width=1280, height=900):
        self.browser = browser
        self.id = browser.call("browsingContext.create", type="tab")["context"]
        self.resize(width, height)

    def call(self, method, **parameters):
        return self.browser.call(method, context=self.id, **parameters)

    def close(self):
        self.call("browsingContext.close")

    def visit(self, url):
        self.call("browsingContext.navigate", url=url, wait="complete")

    def reload(self):
        self.call("browsingContext.reload", wait="complete")

    def resize(self, width, height):
        self.call("browsingContext.setViewport", viewport={"width": width, "height": height})

    def wait_for_page(self, start):
        """Until one whose URL has this start has loaded. A script that is waiting in a page when
        that is replaced may never answer, so this comes first."""
        wait_for(lambda: any(load["context"] == self.id and load["url"].startswith(start)
                             for load in self.browser.seen("browsingContext.load")), start)

    def status_of_next_page(self, script):
        """Runs a script that leaves the page, and returns the HTTP status that it gets."""
        self.browser.call("session.subscribe", events=["network.responseStarted"],
                          contexts=[self.id])
        self.browser.call("script.evaluate", expression=script, awaitPromise=False,
                          target={"context": self.id})
        return wait_for(lambda: next((
            each["response"]["status"] for each in self.browser.seen("network.responseStarted")
            if each["context"] == self.id and each["navigation"]), None), "the next page")

    def uncaught_errors(self):
        self.evaluate("null")  # The page's earlier events come before its answer.
        return [entry["text"] for entry in self.browser.seen("log.entryAdded")
                if entry["type"] == "javascript" and entry["level"] == "error"
                and entry["source"].get("context") == self.id]

    def _evaluate(self, expression):
        answer = self.browser.call("script.evaluate", expression=expression, awaitPromise=True,
                                   target={"context": self.id})
        assert answer["type"] == "success", f"{expression}: {answer['exceptionDetails']['text']}"
        return answer["result"]

    def evaluate(self, expression):
        """The expression may await, and its value must fit JSON."""
        script = f"(async () => JSON.stringify(await ({expression}) ?? null))()"
        return json.loads(self._evaluate(script)["value"])

    def until(self, expression, what=None):
        """Waits for a true value, and returns it."""
        return wait_for(lambda: self.evaluate(f"{POLL}(() => {expression})"), what or expression)

    def texts(self, selector):
        """Of the elements that match and can be seen."""
        return self.evaluate(_texts(selector))

    def wait_for(self, selector, wanted):
        """Until the texts are the list `wanted`, or one of them holds the string `wanted`."""
        if isinstance(wanted, list):
            shown = f"JSON.stringify({_texts(selector)}) === JSON.stringify({json.dumps(wanted)})"
        else:
            shown = f"{_texts(selector)}.some((text) => text.includes({json.dumps(wanted)}))"
        try:
            self.until(shown, f"{wanted!r:.300} in {selector}")
        except AssertionError as error:
            raise AssertionError(f"{error}; it has {self.texts(selector)!r:.1000}, and the page "
                                 f"{self.texts('body')!r:.1000}") from None

    def focus(self, selector, text=""):
        """Waits for an element that matches, can be seen and has this in its text."""
        self.until(f"[...document.querySelectorAll({json.dumps(selector)})].some((each) => "
                   f"each.textContent.includes({json.dumps(text)}) && "
                   "(each.focus(), each === document.activeElement))",
                   f"{selector} with {text!r} to take the focus")

    def press(self, *strokes):
        """Each is a character, a name in KEYS, or a tuple of those that are pressed together."""
        actions = []
        for stroke in strokes:
            together = stroke if isinstance(stroke, tuple) else [stroke]
            keys = [KEYS.get(key, key) for key in together]
            actions += [{"type": "keyDown", "value": key} for key in keys]
            actions += [{"type": "keyUp", "value": key} for key in reversed(keys)]
        self.call("input.performActions",
                  actions=[{"type": "key", "id": "keyboard", "actions": actions}])

    def insert(self, text):
        """At the caret, all at once, as pasting does."""
        assert self.evaluate(f"document.execCommand('insertText', false, {json.dumps(text)})")

    def choose_file(self, selector, path):
        element = self._evaluate(f"document.querySelector({json.dumps(selector)})")
        self.call("input.setFiles", element={"sharedId": element["sharedId"]}, files=[str(path)])

    def screenshot(self):
        """A PNG."""
        return base64.b64decode(self.call("browsingContext.captureScreenshot")["data"])
