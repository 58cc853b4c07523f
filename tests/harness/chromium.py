"""Drives a headless Chromium through its DevTools pipe. It can reach nothing but loopback."""

import base64
import fcntl
import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import time

import harness

KEY_CODES = {"Enter": 13, "Tab": 9, "ArrowDown": 40, "ArrowUp": 38, "End": 35, "Home": 36}


def command(profile):
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not installed"
    # Chromium will not start as root with its sandbox.
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    return [chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
            "--disable-background-networking", "--disable-component-update", "--disable-sync",
            f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {harness.HOST}",
            f"--user-data-dir={profile}", *sandbox]


class Browser:
    def __init__(self, profile):
        its_input, self._output = os.pipe()
        self._input, its_output = os.pipe()

        def as_descriptors_3_and_4():
            ends = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 5) for end in (its_input, its_output)]
            for number, end in enumerate(ends, 3):
                os.dup2(end, number)

        self._process = subprocess.Popen(
            [*command(profile), "--remote-debugging-pipe", "--hide-scrollbars", "about:blank"],
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=harness.environment(),
            start_new_session=True, close_fds=False, preexec_fn=as_descriptors_3_and_4)
        os.close(its_input)
        os.close(its_output)
        self._numbers, self._unread = itertools.count(1), b""
        self.events = []

    def close(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._input)
        os.close(self._output)

    def _receive(self):
        while b"\0" not in self._unread:
            ready = select.select([self._input], [], [], 2 * harness.TIMEOUT)[0]
            chunk = os.read(self._input, 1 << 20) if ready else b""
            assert chunk, "Chromium has stopped answering"
            self._unread += chunk
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, session=None, **parameters):
        request = {"id": next(self._numbers), "method": method, "params": parameters}
        if session:
            request["sessionId"] = session
        os.write(self._output, json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != request["id"]:
            self.events.append(message)
        assert "error" not in message, f"{method}: {message['error']}"
        return message["result"]


class Tab:
    def __init__(self, browser, url, width=1280, height=900):
        self._browser = browser
        self._target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = browser.call("Target.attachToTarget", targetId=self._target,
                                     flatten=True)["sessionId"]
        for domain in ("Runtime", "Log", "Network", "Page"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(width, height)
        self.call("Page.navigate", url=url)

    def close(self):
        self._browser.call("Target.closeTarget", targetId=self._target)

    def call(self, method, **parameters):
        return self._browser.call(method, self._session, **parameters)

    def events(self, method):
        return [event["params"] for event in self._browser.events
                if event.get("method") == method and event.get("sessionId") == self._session]

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme):
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in answer, f"{script}: {answer['result']}"
        return answer["result"].get("value")

    def texts(self, selector):
        """Of the elements that match and can be seen."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             ".filter((each) => each.checkVisibility())"
                             ".map((each) => each.textContent)")

    def wait_for(self, selector, wanted):
        """Until the texts are the list `wanted`, or one of them holds the string `wanted`."""
        def shown():
            time.sleep(0.1)  # Asking more often would leave the page no time to draw.
            texts = self.texts(selector)
            if isinstance(wanted, list):
                return texts == wanted
            return any(wanted in text for text in texts)
        try:
            harness.wait_for(shown, f"{wanted!r} in {selector}")
        except AssertionError as error:
            raise AssertionError(f"{error}; it has {self.texts(selector)!r}") from None

    def focus(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")

    def press(self, *keys):
        for key in keys:
            stroke = {"key": key, "code": key, "windowsVirtualKeyCode": KEY_CODES[key]}
            self.call("Input.dispatchKeyEvent", type="keyDown", **stroke,
                      text="\r" if key == "Enter" else "")
            self.call("Input.dispatchKeyEvent", type="keyUp", **stroke)

    def type(self, text):
        """In place of what the field with the focus holds."""
        self.evaluate("document.activeElement.value = ''")
        self.call("Input.insertText", text=text)

    def screenshot(self):
        """A PNG."""
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
