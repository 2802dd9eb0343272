"""Drives a headless Chromium over a pair of pipes, with real mouse and key events."""

import base64
import itertools
import json
import os
import select
import shutil
import subprocess
import sys

_NAMES = ["chromium", "chromium-headless-shell", "chromium-browser", "google-chrome"]
PROGRAM = next(filter(None, map(shutil.which, _NAMES)), None)
_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync
    --disable-component-update --remote-debugging-pipe --window-size=1400,900"""
# Chromium takes commands on descriptor 3 and answers on 4.
_START = "import os, sys; os.dup2(0, 3); os.dup2(1, 4); os.dup2(2, 1); os.execv(sys.argv[1], sys.argv[1:])"
_PATIENCE = 120  # seconds


class Browser:
    def __init__(self, folder):
        flags = [*_FLAGS.split(), f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen([sys.executable, "-S", "-c", _START, PROGRAM, *flags], bufsize=0, **pipes)
        self._numbers, self._unread, self._session, self.events = itertools.count(1), b"", {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "the browser does not answer"
            self._unread += (data := self._process.stdout.read(1 << 20))
            assert data, "the browser has ended"
        text, _, self._unread = self._unread.partition(b"\0")
        if "method" in (message := json.loads(text)):
            self.events.append(message)
        return message

    def send(self, method, **params):
        command = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (reply := self._receive()).get("id") != command["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path):
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def value(self, expression):
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map((x) => x.textContent)")

    def middle(self, selector, text="", reveal=False):
        """Of the first such element whose text starts so."""
        return self.value(f"""{{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const found = all.find((each) => each.textContent.startsWith({json.dumps(text)}));
            if ({json.dumps(reveal)}) found.scrollIntoView({{block: "nearest"}});
            const {{x, y, width, height}} = found.getBoundingClientRect();
            ({{x: x + width / 2, y: y + height / 2}});
        }}""")

    def click(self, selector, text=""):
        point = self.middle(selector, text, reveal=True)
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def press(self, key):
        self.send("Input.dispatchKeyEvent", type="keyDown", key=key)

    def search(self, text):
        self.press("Escape")
        self.press("/")
        self.send("Input.insertText", text=text)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))

    def close(self):
        with self._process:  # it ends when its pipes close
            self._process.stdin.close()
            try:
                self._process.wait(10)
            except subprocess.TimeoutExpired:
                self._process.kill()
