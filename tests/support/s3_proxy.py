"""A loopback HTTP proxy that delays, counts and spoils requests. `support.s3.proxy` runs it.

It takes one JSON command on each line of its input, and answers each with a line.
"""

import contextlib
import json
import os
import re
import socket
import struct
import sys
import threading
import time

PIPE_BYTES = 1 << 20


class Relay:
    def __init__(self, upstream_port, latency):
        self.upstream = ("127.0.0.1", upstream_port)
        self.latency = latency
        self.requests = []
        self.faults = []
        self.lock = threading.Lock()

    def obey(self, command):
        with self.lock:
            self.latency = command.get("latency", self.latency)
            self.faults = command.get("faults", self.faults)
            requests = list(self.requests)
            if command.get("reset"):
                self.requests.clear()
            return requests

    def accept(self, listener):
        while True:
            in_background(self.serve, listener.accept()[0])

    def serve(self, client):
        with (
            contextlib.suppress(OSError),
            client,
            client.makefile("rb") as incoming,
            socket.create_connection(self.upstream) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = in_background(pass_replies, server, client)
            try:
                while request := read_request(incoming):
                    fault = self.note(request)
                    time.sleep(self.latency)
                    if fault:
                        self.spoil(fault, request, client)
                        break
                    server.sendall(request)
            finally:
                replies.hang_up = False
                with contextlib.suppress(OSError):
                    server.shutdown(socket.SHUT_RDWR)
                replies.join()

    def note(self, request):
        """Count a request, and return the fault that it is due, if any."""
        method, target = request.decode("latin-1").split(" ", 2)[:2]
        path = target.partition("?")[0]
        span = re.search(rb"(?im)^range: *bytes=(\d+)-(\d+)", request)
        with self.lock:
            self.requests.append([method, path, span and [int(span[1]), int(span[2]) + 1]])
            for fault in self.faults:
                if fault["times"] and fault["matching"] in f"{method} {target}":
                    fault["times"] -= 1
                    return fault["kind"]
        return None

    def spoil(self, fault, request, client):
        if fault == "reset":
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif fault == "stall":
            client.recv(1)
        elif isinstance(fault, int):
            client.sendall(
                b"HTTP/1.1 %d No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % fault
            )
        else:
            with socket.create_connection(self.upstream) as server, server.makefile("rb") as reply:
                server.sendall(request.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
                head, _, body = reply.read().partition(b"\r\n\r\n")
            if fault == "short-unsized":
                head = re.sub(rb"(?i)\r\ncontent-length:[^\r]*", b"", head)
            client.sendall(head + b"\r\n\r\n" + body[: len(body) // 2])


def read_request(incoming):
    head = b""
    while (line := incoming.readline()) not in (b"", b"\r\n"):
        head += line
    length = re.search(rb"(?im)^content-length: *(\d+)", head)
    return line and head + line + incoming.read(int(length[1]) if length else 0)


def pass_replies(server, client):
    with contextlib.suppress(OSError):
        if hasattr(os, "splice"):
            splice_all(server.fileno(), client.fileno())
        else:
            while data := server.recv(PIPE_BYTES):
                client.sendall(data)
        if getattr(threading.current_thread(), "hang_up", True):
            client.shutdown(socket.SHUT_RDWR)


def splice_all(source, target):
    """Move bytes inside the kernel, which takes little CPU from what is being measured."""
    import fcntl

    out, into = os.pipe()
    try:
        with contextlib.suppress(OSError):
            fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        while waiting := os.splice(source, into, PIPE_BYTES):
            while waiting:
                waiting -= os.splice(out, target, waiting)
    finally:
        os.close(out)
        os.close(into)


def in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    relay = Relay(int(sys.argv[1]), float(sys.argv[2]))
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)
    in_background(relay.accept, listener)
    print(listener.getsockname()[1], flush=True)
    for line in sys.stdin:
        print(json.dumps(relay.obey(json.loads(line))), flush=True)
