"""An HTTP proxy on loopback, such as a company puts between its clusters and the outside."""

import base64
import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit

USER, PASSWORD = "someone", "p@ss word"


class ForwardProxy(socketserver.ThreadingTCPServer):
    """It wants a password, and records the method and the address of each request that it passes on."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pipe)
        self.url, self.requests = f"http://{USER}:p%40ss%20word@127.0.0.1:{self.server_address[1]}", []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Pipe(socketserver.StreamRequestHandler):
    def handle(self):
        method, target, version = self.rfile.readline().decode().split()
        headers = b"".join(iter(self.rfile.readline, b"\r\n"))
        if base64.b64encode(f"{USER}:{PASSWORD}".encode()) not in headers:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        assert url.hostname == "127.0.0.1"
        self.server.requests.append((method, url.netloc))
        with socket.create_connection((url.hostname, url.port)) as upstream, contextlib.suppress(OSError):
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                path = url._replace(scheme="", netloc="").geturl()
                upstream.sendall(f"{method} {path} {version}\r\n".encode() + headers + b"\r\n")
            other = {self.connection: upstream, upstream: self.connection}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)
