"""Clients that show a test the very bytes and frames of HTTP/1, WebSocket and HTTP/2."""

import json
import socket
import struct
from collections import defaultdict
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events

import harness

PEER_GREETING = b"HOLDFAST PEER 1\n"


def peer_port(member):
    """Stands for the member where Raw wants a node."""
    return harness.Node("peer", [], member.folder, member.peer_port)


class Raw:
    """One connection, on which the test writes HTTP/1 by hand."""

    def __init__(self, node, data=b""):
        self.socket = socket.create_connection((node.host, node.port), harness.TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if node.tls:
            self.socket = node.tls.wrap_socket(self.socket, server_hostname=harness.HOST)
        self.file = self.socket.makefile("rb")
        self.status, self.headers = None, {}
        harness.defer(self.close)
        self.send(data)

    @classmethod
    def get(cls, node, path, *headers):
        """Sends a GET, and reads the head of its answer."""
        lines = "".join(f"{line}\r\n" for line in headers)
        raw = cls(node, f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n")
        raw.head()
        return raw

    @classmethod
    def websocket(cls, node, path, *headers):
        return cls.get(node, path, "Upgrade: websocket", "Connection: Upgrade",
                       "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
                       *headers)

    def send(self, data):
        self.socket.sendall(data.encode() if isinstance(data, str) else data)

    def close(self):
        self.file.close()
        self.socket.close()

    def wait_until_closed(self):
        try:
            while self.socket.recv(4096):
                pass
        except (ConnectionError, EOFError):
            pass

    def head(self):
        """Returns the status."""
        self.status, self.headers = int(self.file.readline().split()[1]), {}
        while line := self.file.readline().decode().strip():
            name, value = line.split(": ", 1)
            self.headers[name.lower()] = value
        return self.status

    def body(self):
        return self.file.read(int(self.headers["content-length"]))

    def chunk(self):
        return self.file.read(int(self.file.readline(), 16) + 2)[:-2]

    def line(self):
        """The next chunk, which must be one line of JSON."""
        chunk = self.chunk()
        assert chunk.endswith(b"\n") and chunk.count(b"\n") == 1, chunk
        return json.loads(chunk)

    def event(self):
        """The id and the data of the next Server-Sent Event."""
        fields = dict(line.split(": ", 1) for line in self.chunk().decode().splitlines() if line)
        return fields["id"], json.loads(fields.get("data", "null"))

    def send_frame(self, first_byte, payload):
        mask = b"\x11\x22\x33\x44"
        size = (bytes([0x80 | len(payload)]) if len(payload) < 126
                else struct.pack(">BH", 0x80 | 126, len(payload)))
        self.send(bytes([first_byte]) + size + mask +
                  bytes(byte ^ mask[i % 4] for i, byte in enumerate(payload)))

    def frame(self):
        """The opcode and the payload of the next WebSocket frame."""
        first, size = self.file.read(2)
        if size >= 126:
            size = int.from_bytes(self.file.read(2 if size == 126 else 8), "big")
        return first & 0x0F, self.file.read(size)


def proto(number, data):
    """A protobuf field of bytes."""
    size, out = len(data), bytes([number << 3 | 2])
    while size > 127:
        out += bytes([size & 127 | 128])
        size >>= 7
    return out + bytes([size]) + data


def framed(message, compressed=False):
    return struct.pack(">BI", compressed, len(message)) + message


def h2_frame(kind, flags, stream, payload=b""):
    """For frames that the h2 library would refuse to send, or would take too long over."""
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def peak_memory(process):
    """The most bytes that it has had at once."""
    return process.memory("VmHWM")


@dataclass
class Stream:
    headers: dict = field(default_factory=dict)  # With the trailers.
    data: bytearray = field(default_factory=bytearray)
    ended: bool = False

    @property
    def code(self):
        return int(self.headers["grpc-status"])


class Http2:
    """One HTTP/2 connection, which reads only when it is told to."""

    def __init__(self, node):
        self.socket = Raw(node).socket
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="latin-1"))
        self.h2.initiate_connection()
        self.streams = defaultdict(Stream)
        self.order = []  # The stream of each DATA frame.
        self.goaway = None
        self.flush()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def widen(self, number, size=2**28):
        """Lets the server send that much more on a stream."""
        self.h2.increment_flow_control_window(size)
        self.h2.increment_flow_control_window(size, number)

    def open(self, path, body=b"", end=True, flush=True, **headers):
        """Starts a gRPC call, unless the headers say otherwise. Returns the stream's number."""
        number = self.h2.get_next_available_stream_id()
        named = {"content-type": "application/grpc", "te": "trailers"}
        named |= {name.replace("_", "-"): value for name, value in headers.items()}
        self.h2.send_headers(number, [(":method", "POST"), (":scheme", "http"), (":path", path),
                                      (":authority", "localhost"), *named.items()])
        for start in range(0, len(body), 16384):
            self.h2.send_data(number, body[start:start + 16384])
        if end:
            self.h2.end_stream(number)
        if flush:
            self.flush()
        return number

    def read(self):
        data = self.socket.recv(1 << 20)
        assert data, "the server closed the connection"
        for event in self.h2.receive_data(data):
            self.note(event)
        self.flush()

    def read_until(self, condition):
        while not condition():
            self.read()

    def note(self, event):
        if isinstance(event, (h2.events.ResponseReceived, h2.events.TrailersReceived)):
            self.streams[event.stream_id].headers.update(event.headers)
        elif isinstance(event, h2.events.DataReceived):
            self.streams[event.stream_id].data += event.data
            self.order.append(event.stream_id)
        elif isinstance(event, (h2.events.StreamEnded, h2.events.StreamReset)):
            self.streams[event.stream_id].ended = True
        elif isinstance(event, h2.events.ConnectionTerminated):
            self.goaway = event

    def finish(self, number):
        self.read_until(lambda: self.streams[number].ended)
        return self.streams[number]

    def call(self, path, body=b"", **options):
        return self.finish(self.open(path, body, **options))
