"""A real MinIO, and a proxy that spoils its traffic on request."""

import contextlib
import http.client
import os
import secrets
import ssl
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.rig.processes import eventually, free_ports, running
from tools.programs import program

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "qdp-tests", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}


@contextlib.contextmanager
def minio(folder, address="127.0.0.1", port=None, authority=None):
    """Yields its URL. With an Authority it speaks https, under a certificate that the authority signed."""
    free, console = free_ports(2)
    port = port or free
    command = [program("minio"), "server", folder / "data", "--quiet"]
    command += ["--address", f"{address}:{port}", "--console-address", f"127.0.0.1:{console}"]
    environment = {
        "HOME": str(folder),
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_ROOT_USER": CREDENTIALS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
    }
    url, trust = f"http{'s' * bool(authority)}://{address}:{port}", None
    if authority:
        authority.sign(address, folder / "certs/private.key", folder / "certs/public.crt")
        command += ["--certs-dir", folder / "certs"]
        trust = ssl.create_default_context(cafile=authority.certificate)

    def ready():
        health = f"{url}/minio/health/cluster"
        with contextlib.suppress(OSError), urllib.request.urlopen(health, timeout=2, context=trust):
            return True

    with running(command, folder / "minio.log", env=environment):
        eventually(ready)
        yield url


class Authority:
    """A private CA."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._key, self.certificate = folder / "ca.key", folder / "ca.crt"
        _certify(self._key, self.certificate, "/CN=qdp-tests-ca", "-addext", "keyUsage=keyCertSign")

    def sign(self, address, key, certificate):
        key.parent.mkdir(parents=True, exist_ok=True)
        extensions = ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
        _certify(key, certificate, "/CN=store", "-CA", self.certificate, "-CAkey", self._key, *extensions)


def _certify(key, certificate, subject, *options):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    files = ["-subj", subject, "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *files, *options], check=True, capture_output=True)


def self_signed(folder):
    """A server's context for 127.0.0.1, and the file that a client must trust."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    _certify(key, certificate, "/CN=qdp-tests", "-addext", "subjectAltName=IP:127.0.0.1")
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    return context, certificate


def add_user(url, folder, policy):
    """The credentials of a new user who has just this policy."""
    name, secret = f"u{secrets.token_hex(6)}", secrets.token_hex(16)
    (file := folder / f"{name}.json").write_text(policy)
    root = ":".join(CREDENTIALS.values())
    environment = {"HOME": str(folder), "MC_HOST_t": url.replace("//", f"//{root}@"), "MINIO_UPDATE": "off"}
    for step in (
        ["user", "add", "t", name, secret],
        ["policy", "create", "t", name, file],
        ["policy", "attach", "t", name, "--user", name],
    ):
        subprocess.run([program("mc"), "admin", *step], env=environment, check=True, capture_output=True)
    return dict(zip(CREDENTIALS, (name, secret), strict=True))


class Proxy(ThreadingHTTPServer):
    """`tamper(request)` may edit the request, and may return "drop reply", "cut reply", "refuse", "garble", or
    a status and an S3 error code to answer with."""

    def __init__(self, upstream, tls=None):
        """With an SSLContext it speaks https, and drops as many connections as `cut_handshakes` says."""
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self._tls, self.cut_handshakes = upstream.removeprefix("http://"), tls, 0
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.tamper, self.requests = lambda request: None, []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, request, address):
        if not self._tls:
            return super().finish_request(request, address)
        if self.cut_handshakes > 0:
            self.cut_handshakes -= 1
            return request.recv(1 << 16)
        with contextlib.suppress(OSError), self._tls.wrap_socket(request.dup(), server_side=True) as secured:
            return super().finish_request(secured, address)

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.tamper(self)
        self.close_connection = bool(fault)
        if fault == "garble":  # Beneath TLS, as a faulty middlebox does.
            os.write(self.connection.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
        if fault in ("refuse", "garble"):
            return
        if isinstance(fault, tuple):
            body = f"<Error><Code>{fault[1]}</Code><Message>As told</Message></Error>".encode()
            self.send_response_only(fault[0])
            self.send_header("Content-Length", len(body))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)
            return
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, self.body, dict(self.headers))
            reply = upstream.getresponse()
            body = reply.read()
        if fault == "drop reply":
            return
        self.send_response_only(reply.status)
        headers = {"Content-Length": len(body)} | {name.title(): value for name, value in reply.getheaders()}
        for name in headers.keys() - {"Transfer-Encoding"}:
            self.send_header(name, headers[name])
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut reply" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
