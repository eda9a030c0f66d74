"""Enough of a browser for the gateway's pages: it keeps cookies, follows redirects and submits forms."""

import html
import re
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlencode, urljoin, urlsplit

from client import PATIENCE_SECONDS
from plan import BenchError

FORM_TYPE = "application/x-www-form-urlencoded"
MAX_REDIRECTS = 10


@dataclass(frozen=True)
class Page:
    url: str
    text: str


class Connections(dict[int, HTTPConnection]):
    """Open connections, by port on loopback. Browsers use them in turn, so that ports don't run out."""

    def __missing__(self, port: int) -> HTTPConnection:
        self[port] = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
        return self[port]

    def close(self) -> None:
        for connection in self.values():
            connection.close()


class Browser:
    """Any answer but a success or a redirect is a `BenchError`."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._cookies_by_port: dict[int, dict[str, str]] = {}

    def cookies(self, port: int) -> dict[str, str]:
        return self._cookies_by_port.setdefault(port, {})

    def open(self, url: str) -> Page:
        return self._navigate(url, None, {}, None)

    def post(self, url: str, content_type: str, body: bytes) -> Page:
        return self._navigate(url, body, {"Content-Type": content_type}, None)

    def submit(
        self, page: Page, button: str, fields: dict[str, str] | None = None, until: str | None = None
    ) -> Page:
        """Presses the button with this label. A redirect to `until` ends there, with an empty page."""
        url, values = _read_form(page, button)
        headers = {"Content-Type": FORM_TYPE, "Origin": f"http://{urlsplit(page.url).netloc}"}
        return self._navigate(url, urlencode(values | (fields or {})).encode(), headers, until)

    def _navigate(self, url: str, body: bytes | None, headers: dict[str, str], until: str | None) -> Page:
        for _ in range(MAX_REDIRECTS):
            location, text = self._request(url, body, headers)
            if location is None:
                return Page(url, text)
            url, body, headers = urljoin(url, location), None, {}
            if until and url.startswith(until):
                return Page(url, "")
        raise BenchError(f"too many redirects, the last to {url}")

    def _request(self, url: str, body: bytes | None, headers: dict[str, str]) -> tuple[str | None, str]:
        """Where the answer redirects to, and its text."""
        address = urlsplit(url)
        if address.hostname != "127.0.0.1" or address.port is None:
            raise BenchError(f"{url} is not one of the benchmark's servers")
        connection, cookies = self._connections[address.port], self.cookies(address.port)
        if cookies:
            headers = headers | {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
        method = "GET" if body is None else "POST"
        try:
            connection.request(method, url.removeprefix(f"http://{address.netloc}"), body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        except (OSError, HTTPException) as error:
            raise BenchError(f"{method} {address.path} got no answer: {error!r}") from error
        if response.status >= 400:
            words = " ".join(re.sub(r"<[^>]*>", " ", text).split())
            raise BenchError(f"{method} {address.path} got HTTP {response.status}: {words[:300]}")
        for line in response.headers.get_all("Set-Cookie", []):
            name, _, value = line.partition(";")[0].partition("=")
            if value:
                cookies[name] = value
            else:
                cookies.pop(name, None)
        return response.getheader("Location"), text


def _read_form(page: Page, button: str) -> tuple[str, dict[str, str]]:
    """The address of the form with this button, and the values of that button and of the form's inputs."""
    # Patterns do for the gateway's own markup, and are much quicker than html.parser.
    for form, content in re.findall(r"<form\b([^>]*)>(.*?)</form>", page.text, re.DOTALL):
        if pressed := re.search(rf"<button\b([^>]*)>{re.escape(button)}</button>", content):
            controls = map(_attributes, [*re.findall(r"<input\b([^>]*)>", content), pressed[1]])
            values = {control["name"]: control.get("value", "") for control in controls if "name" in control}
            return urljoin(page.url, _attributes(form).get("action", "")), values
    raise BenchError(f"{urlsplit(page.url).path} has no button {button!r}")


def _attributes(tag: str) -> dict[str, str]:
    return {name: html.unescape(value) for name, value in re.findall(r'([\w-]+)="([^"]*)"', tag)}
