"""A loopback server. Every test here may reach it and nothing else."""

import hashlib
import http.server
import io
import socket
import tarfile
import threading

import pytest

from sampan.dataset import common
from sampan.utils import _transfer, download


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers.get("Range")
        server.requests.append(wanted)
        fault = server.faults.pop(0) if server.faults else None
        data = server.files.get(self.path[1:])
        if fault == "silence":
            server.closing.wait()
            return
        if data is None or fault == "busy":
            self.send_error(404 if data is None else 503)
            return
        tag = f'"{hashlib.md5(data).hexdigest()}"'
        resumes = wanted and fault != "whole" and self.headers.get("If-Range", tag) == tag
        start = int(wanted[6:-1]) if resumes else 0
        self.send_response(206 if resumes else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", len(data) - start)
        if resumes:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.end_headers()
        self.wfile.write(data[start : start + 1000 if fault == "cut" else None])

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.faults, self.closing = {}, [], [], threading.Event()

    def offer(self, name, data):
        """Returns the address and the checksum."""
        self.files[name] = data
        return f"http://127.0.0.1:{self.server_port}/{name}", hashlib.md5(data).hexdigest()

    def offer_tar(self, name, files):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz" if name.endswith("gz") else "w") as tar:
            for member, data in files.items():
                info = tarfile.TarInfo(member)
                if isinstance(data, str):
                    info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))
        return self.offer(name, buffer.getvalue())


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *rest: resolve(host, *rest) if host == "127.0.0.1" else pytest.fail(host)
    )
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(_transfer, "PAUSE", 0)
    monkeypatch.setattr(common, "DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(download, "WEIGHTS_HOME", str(tmp_path / "weights"))


@pytest.fixture
def server():
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.closing.set()
        running.shutdown()
