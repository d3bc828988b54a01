"""Drives Chromium inside the browser's container.

With `start`, it leaves a process behind that owns the browser. Without, it passes the request on its input to that
process and prints the answer. They meet at a socket file, since the container's loopback is the coder's too.
"""

import base64
import json
import os
import re
import socket
import subprocess
import sys
from collections import deque
from pathlib import Path
from typing import Any

SOCKET = "/tmp/driver.sock"
CHROMIUM = "/usr/bin/chromium-headless-shell"
OWN_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
FIND_MS = 8_000
LOAD_MS = 40_000
SETTLE_MS = 200
MAX_CHARACTERS = 200_000
MAX_LINES = 100


class Driver:
    """Each public method is an action."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._console: deque[str] = deque(maxlen=MAX_LINES)
        context.set_default_timeout(FIND_MS)
        context.set_default_navigation_timeout(LOAD_MS)
        context.on("console", self._note_message)
        context.on("weberror", lambda raised: self._note(f"uncaught: {raised.error.stack or raised.error.message}"))
        context.on("dialog", self._accept)

    @property
    def _page(self) -> Any:
        """The newest tab, so that a link which opens another is followed."""
        return self._context.pages[-1] if self._context.pages else self._context.new_page()

    def open(self, target: str, text: str) -> str:
        response = self._page.goto(target)
        return (f"HTTP {response.status}. " if response else "") + self._where()

    def click(self, target: str, text: str) -> str:
        self._page.locator(target).first.click()
        return self._where()

    def type(self, target: str, text: str) -> str:
        field = self._page.locator(target).first
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(text)
        else:
            field.fill(text)
        return self._where()

    def press(self, target: str, text: str) -> str:
        self._page.keyboard.press(text)
        return self._where()

    def evaluate(self, target: str, text: str) -> str:
        return json.dumps(self._page.evaluate(text), ensure_ascii=False, default=str)

    def text(self, target: str, text: str) -> str:
        return str(self._page.locator(target or "body").first.inner_text())

    def console(self, target: str, text: str) -> str:
        self._page.wait_for_timeout(SETTLE_MS)  # events are only delivered during a call
        lines = "\n".join(self._console)
        self._console.clear()
        return lines or "No new errors or warnings."

    def screenshot(self, target: str, text: str) -> bytes:
        return bytes(self._page.screenshot(timeout=LOAD_MS))

    def _where(self) -> str:
        self._page.wait_for_timeout(SETTLE_MS)
        self._page.wait_for_load_state()
        news = f" The console has {len(self._console)} new lines." if self._console else ""
        return f"At {self._page.url}, titled {self._page.title()!r}.{news}"

    def _note_message(self, message: Any) -> None:
        if message.type in ("error", "warning", "assert"):
            self._note(f"{message.type}: {message.text} ({message.location['url']})")

    def _accept(self, dialog: Any) -> None:
        self._note(f"accepted a dialog ({dialog.type}): {dialog.message}")
        dialog.accept()

    def _note(self, line: str) -> None:
        self._console.append(line[:MAX_CHARACTERS])


def answer(driver: Driver, request: dict[str, str]) -> dict[str, str]:
    try:
        result = getattr(driver, request["action"])(request["target"], request["text"])
    except Exception as error:
        return {"error": str(error)[:MAX_CHARACTERS]}
    if isinstance(result, bytes):
        return {"picture": base64.b64encode(result).decode()}
    return {"text": result[:MAX_CHARACTERS]}


def serve(listener: socket.socket) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        driver = Driver(browser.new_context(viewport={"width": 1280, "height": 800}, accept_downloads=False))
        while browser.is_connected():
            with listener.accept()[0] as connection, connection.makefile("rb") as requests:
                connection.sendall(json.dumps(answer(driver, json.load(requests))).encode())


def ask(request: bytes) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(SOCKET)
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def certificates_in(file: str) -> set[str]:
    return set(re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", Path(file).read_text()))


def trust_more_authorities() -> None:
    """Those of SSL_CERT_FILE. Chromium takes them only from a database in the home folder."""
    more = certificates_in(os.environ.get("SSL_CERT_FILE", OWN_AUTHORITIES)) - certificates_in(OWN_AUTHORITIES)
    database = Path.home() / ".pki" / "nssdb"
    database.mkdir(parents=True)
    for number, certificate in enumerate(more):
        command = ["certutil", "-A", "-a", "-d", f"sql:{database}", "-t", "C,,", "-n", f"aval-{number}"]
        subprocess.run(command, input=certificate.encode(), check=True)


def start() -> None:
    """Returns once a page answers."""
    trust_more_authorities()
    with socket.create_server(SOCKET, family=socket.AF_UNIX) as listener:
        if not os.fork():
            serve(listener)
            return
    sys.exit(json.loads(ask(b'{"action": "text", "target": "", "text": ""}')).get("error"))


if __name__ == "__main__":
    if sys.argv[1:] == ["start"]:
        start()
    else:
        sys.stdout.buffer.write(ask(sys.stdin.buffer.read()))
