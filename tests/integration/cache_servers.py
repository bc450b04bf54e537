"""Servers for the shared step cache, all on loopback."""

import getpass
import http.client
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from real_parts import conda, debian, debian_env, free_ports, listens, serving

PASSWORD = "p@ss/w0rd"
TOKEN = "t0ken-for-the-cache"
S3_KEYS = {"writer": "writer-s3cret", "reader": "reader-s3cret"}


@dataclass
class WebDav:
    url: str
    root: Path


@contextmanager
def nginx(folder):
    """/strict makes no folders by itself, /frozen takes no writes, /basic and /bearer log in."""
    root = debian("nginx")
    (port,) = free_ports(1)
    (folder / "www").mkdir()
    (folder / "users").write_text(f"builder:{{PLAIN}}{PASSWORD}\n")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; user {getpass.getuser()}; pid nginx.pid; error_log stderr;
        events {{}}
        http {{
          access_log off;
          {" ".join(f"{name}_temp_path temp;" for name in temporary)}
          server {{
            listen 127.0.0.1:{port};
            root www;
            client_max_body_size 0;
            dav_methods PUT MKCOL;
            create_full_put_path on;
            location /strict/ {{ create_full_put_path off; }}
            location /basic/ {{ auth_basic cache; auth_basic_user_file users; }}
            location /bearer/ {{ if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }} }}
            location /frozen/ {{ dav_methods off; }}
          }}
        }}""")
    argv = [root / "usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with serving(argv, folder / "log", lambda: listens(port), env=debian_env(root)):
        yield WebDav(f"http://127.0.0.1:{port}", folder / "www")


@contextmanager
def seaweedfs(folder):
    """Yields the endpoint of an S3 server with the bucket `steps`, which checks signatures.

    It holds back writes for its first 15 s.
    """
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    identities = [
        {
            "name": name,
            "credentials": [{"accessKey": name, "secretKey": S3_KEYS[name]}],
            "actions": actions,
        }
        for name, actions in {"writer": ["Read", "Write", "List"], "reader": ["Read"]}.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    argv = [
        conda("seaweedfs=4.18", "weed"),
        f"-logdir={folder}",
        "server",
        "-s3",
        "-dir=.",
        "-s3.config=s3.json",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.peers=none",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=32",
        "-volume.minFreeSpace=1MiB",
        "-s3.port.iceberg=0",
        "-filer.localSocket=filer.sock",
        "-s3.localSocket=s3.sock",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]

    env = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}

    def ready():
        if not listens(ports["s3.port"]):
            return False
        # A file in the filer's /buckets/steps makes the bucket, and shows that volumes are up.
        filer = http.client.HTTPConnection("127.0.0.1", ports["filer.port"])
        filer.request("PUT", "/buckets/steps/ready", "x" * 4096)
        return filer.getresponse().status == 201

    with serving(argv, folder / "log", ready, env=env, grace=0):
        yield f"http://127.0.0.1:{ports['s3.port']}"
    for part in ("master", "volume", "filer", "s3"):
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[part + '.port.grpc']}.sock").unlink(
            missing_ok=True
        )


class FaultyServer(ThreadingHTTPServer):
    """Keeps files in memory. `fault(method, path)` may name a way to get a request wrong."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), FaultyHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/cache"
        self.files = {}
        self.requests = []
        self.fault = lambda method, path: None
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        """A client that has given up is no error here."""

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class FaultyHandler(BaseHTTPRequestHandler):
    def answer(self):
        server = self.server
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((self.command, self.path))
        fault = server.fault(self.command, self.path)
        if fault == "hang":
            server.closing.wait()
            return
        if fault == "drop":
            return
        body = server.files.get(self.path)
        status = 404 if body is None else 200
        if isinstance(fault, int):
            status, body = fault, b"sorry"
        elif fault == "garbage":
            status, body = 200, b"<html>Sign in to use this network</html>"
        elif self.command == "PUT":
            server.files[self.path] = sent
            status, body = 201, b""
        body = body or b""
        self.send_response(status)
        self.send_header("Content-Length", len(body) + (10**6 if fault == "trickle" else 0))
        self.end_headers()
        while fault == "trickle" and not server.closing.wait(0.1):
            self.wfile.write(b"x")
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_GET = do_HEAD = do_PUT = do_MKCOL = answer

    def log_message(self, *_):
        pass
