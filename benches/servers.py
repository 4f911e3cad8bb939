"""The processes under test. Each listens on loopback, and ends with its `with` block."""

import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

STORES = ("embedded", "redis")


def call(url: str, body: str | None = None) -> bytes:
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("GET" if body is None else "POST", f"{parts.path}?{parts.query}", body)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    if response.status not in (200, 201):
        raise RuntimeError(f"{url}: {response.status} {content!r}")
    return content


@contextmanager
def process(command: list[str], **variables: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables) as running:
        try:
            yield running
        finally:
            running.terminate()


def announced_url(running: subprocess.Popen[str]) -> str:
    assert running.stdout
    return running.stdout.readline().split()[1].rstrip("/")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return int(placeholder.getsockname()[1])


def wait_for(port: int) -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError(f"nothing listens on port {port}")


@contextmanager
def redis_server() -> Iterator[int]:
    """With the append-only file that the manual asks for, for Splitmap and Sixpack alike."""
    port = free_port()
    flags = [
        "--port",
        str(port),
        "--bind",
        "127.0.0.1",
        "--appendonly",
        "yes",
        "--save",
        "",
        "--logfile",
        os.devnull,
    ]
    with TemporaryDirectory() as folder, process(["redis-server", *flags, "--dir", folder]):
        wait_for(port)
        yield port


@contextmanager
def empty_store(kind: str) -> Iterator[str]:
    with ExitStack() as stack:
        if kind == "embedded":
            yield stack.enter_context(TemporaryDirectory())
        else:
            yield f"redis://127.0.0.1:{stack.enter_context(redis_server())}"


class Splitmap:
    def __init__(self, running: subprocess.Popen[str]) -> None:
        self.pid = running.pid
        self.tracking = announced_url(running)
        self.dashboard = announced_url(running)

    def api(self, path: str) -> dict[str, Any]:
        return dict(json.loads(call(f"{self.dashboard}/api/v1{path}")))

    def memory_mb(self, field: str) -> float:
        """VmRSS for now, or VmHWM for the peak."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6

    def metric(self, name: str) -> float:
        lines = call(f"{self.dashboard}/metrics").decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"splitmap_{name} "))

    def wait_for_fold(self) -> None:
        first = self.metric("fold_rounds_total")
        while self.metric("fold_rounds_total") < first + 2 or self.metric("journal_bytes") > 0:
            time.sleep(0.2)


@contextmanager
def splitmap(store: str, *flags: str) -> Iterator[Splitmap]:
    """With default settings, apart from its ports, its log level and `flags`."""
    ports = ["--listen", "127.0.0.1:0", "--dashboard", "127.0.0.1:0"]
    with process(
        [os.environ["SPLITMAP_BIN"], "serve", "--store", store, *ports, *flags], SPLITMAP_LOG="error"
    ) as running:
        yield Splitmap(running)


@contextmanager
def ceiling() -> Iterator[str]:
    with process([os.environ["CEILING_BIN"]]) as running:
        yield announced_url(running)


@contextmanager
def sixpack() -> Iterator[str]:
    port = free_port()
    flags = [
        "--bind",
        f"127.0.0.1:{port}",
        "--workers",
        "2",
        "--worker-class",
        "gevent",
        "--log-level",
        "error",
    ]
    command = [os.environ["SIXPACK_BIN"], *flags, "sixpack.server:create_app()"]
    with (
        redis_server() as redis,
        process(command, SIXPACK_CONFIG_REDIS_HOST="127.0.0.1", SIXPACK_CONFIG_REDIS_PORT=str(redis)),
    ):
        wait_for(port)
        url = f"http://127.0.0.1:{port}"
        call(
            f"{url}/participate?experiment=load&alternatives=a&alternatives=b&alternatives=c&client_id=first"
        )
        yield url
