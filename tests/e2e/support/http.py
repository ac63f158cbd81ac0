# SPDX-License-Identifier: MIT
"""One HTTP request to a port on loopback, with no proxy, no redirects and no exception for a status."""
import contextlib
import http.client
import json
from dataclasses import dataclass

from .process import TIMEOUT_S


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage  # names in any case; None for a missing one
    body: bytes
    stderr: bytes = b""  # FastCGI only

    @property
    def text(self):
        return self.body.decode(errors="replace")

    def json(self):
        return json.loads(self.body)


class HttpServer:
    """What every server with a `port` can do."""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def request(self, path, headers=None, method="GET", body=None):
        return request(self.port, path, headers, method, body)


def request(port, path, headers=None, method="GET", body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
