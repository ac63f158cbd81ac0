# SPDX-License-Identifier: MIT
"""A FastCGI client, which can send what no web server would."""
import http.client
import io
import os
import struct

from .http import Response
from .process import connect

BEGIN_REQUEST, END_REQUEST, PARAMS, STDIN, STDOUT, STDERR = 1, 3, 4, 5, 6, 7
RESPONDER = 1
HEADER = struct.Struct("!BBHHBx")
MAX_CONTENT_BYTES = 0xFFFF


def record(kind, content=b""):
    return HEADER.pack(1, kind, 1, len(content), 0) + content


def pair(name, value):
    texts = [os.fsencode(text if isinstance(text, bytes) else str(text)) for text in (name, value)]
    lengths = [bytes([len(text)]) if len(text) < 128 else struct.pack("!I", len(text) | 1 << 31)
               for text in texts]
    return b"".join(lengths + texts)


def cgi_params(script, uri, method, headers, body):
    name = "/" + os.path.basename(script)
    return {
        "SCRIPT_FILENAME": script,
        "SCRIPT_NAME": name,
        "REQUEST_METHOD": method,
        "REQUEST_URI": uri or name,
        "QUERY_STRING": (uri or "").partition("?")[2],
        "CONTENT_LENGTH": len(body),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "SERVER_NAME": "localhost",
        "SERVER_PORT": 80,
        "REMOTE_ADDR": "127.0.0.1",
        "HTTP_HOST": "localhost",
        **{"HTTP_" + key.upper().replace("-", "_"): value for key, value in (headers or {}).items()},
    }


class FastCgiConnection:
    def __init__(self, address, keep_alive=False):
        self.socket = connect(address)
        self.reader = self.socket.makefile("rb")
        self.keep_alive = keep_alive

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.reader.close()
        self.socket.close()

    def send(self, script, uri=None, headers=None, method="GET", body=b"", params=None):
        """`params` add to the usual ones or replace them; None removes one. Values may be bytes."""
        params = {**cgi_params(script, uri, method, headers, body), **(params or {})}
        records = [record(BEGIN_REQUEST, struct.pack("!HB5x", RESPONDER, self.keep_alive))]
        # PHP cannot read a pair that spans two records.
        records += [record(PARAMS, pair(name, value)) for name, value in params.items() if value is not None]
        records += [record(PARAMS)]
        records += [record(STDIN, body[start:start + MAX_CONTENT_BYTES])
                    for start in range(0, len(body), MAX_CONTENT_BYTES)]
        self.socket.sendall(b"".join(records) + record(STDIN))
        return self

    def receive(self):
        streams = {STDOUT: b"", STDERR: b"", END_REQUEST: b""}
        while not streams[END_REQUEST]:
            header = self.reader.read(HEADER.size)
            if len(header) < HEADER.size:
                raise ConnectionError("the FastCGI server closed the connection in mid-request")
            _, kind, _, length, padding = HEADER.unpack(header)
            streams[kind] += self.reader.read(length + padding)[:length]

        output = io.BytesIO(streams[STDOUT])
        headers = http.client.parse_headers(output)
        return Response(int(headers.get("Status", "200")[:3]), headers, output.read(), streams[STDERR])

    def request(self, script, *arguments, **options):
        return self.send(script, *arguments, **options).receive()


class FastCgiServer:
    """What every server with an `address` can do."""

    def connect(self, keep_alive=True):
        return FastCgiConnection(self.address, keep_alive)

    def request(self, script, *arguments, **options):
        """One request on a connection of its own. The arguments are FastCgiConnection.send()'s."""
        with self.connect(keep_alive=False) as connection:
            return connection.request(script, *arguments, **options)
