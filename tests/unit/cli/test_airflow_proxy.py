"""`dagbell airflow` behind a proxy, and under a private authority."""

import base64
import os
import select
import socket
import socketserver
import threading
from contextlib import suppress

import pytest

from fakes.airflow import FakeAirflow
from fakes.mwaa import private_tls
from fakes.server import Response, serving


class Tunnel(socketserver.StreamRequestHandler):
    """Answers CONNECT, and only ever connects to loopback."""

    def handle(self):
        head = [line.decode().strip() for line in iter(self.rfile.readline, b"\r\n")]
        self.server.heads.append(head)
        port = int(head[0].split()[1].rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as target, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: target, target: self.connection}
            while ready := select.select(list(other), [], [], 10)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)


@pytest.fixture
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.heads = True, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def access(dagbell, tmp_path, monkeypatch):
    airflow = FakeAirflow(3)
    nobody = Response(200, {"roles": [], "users": [], "total_entries": 0})
    airflow.interfere = lambda request: nobody if "/fab/" in request.path else None
    monkeypatch.setenv("DAGBELL_AIRFLOW_PASSWORD", "admin")
    with serving(airflow.answer, private_tls(tmp_path / "ca.pem")) as url:
        yield lambda *more: dagbell("airflow", "access", "--url", url, "--username", "admin", *more)


@pytest.mark.parametrize(
    ("variables", "tunnels"),
    [
        ({"HTTPS_PROXY": "http://{}"}, 1),
        ({"https_proxy": "{}"}, 1),
        ({"HTTPS_PROXY": "http://{}/", "NO_PROXY": "example.com"}, 1),
        ({"HTTPS_PROXY": "http://{}", "NO_PROXY": "example.com, 127.0.0.1"}, 0),
        ({"HTTP_PROXY": "http://{}"}, 0),
    ],
)
def test_the_variables_choose_the_route(proxy, access, monkeypatch, variables, tunnels):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(proxy.address))

    assert access("--ca-bundle", "ca.pem").exit_code == 0
    assert len(proxy.heads) == tunnels


def test_the_proxy_gets_its_own_login_and_certificates_are_still_checked(
    proxy, access, monkeypatch
):
    monkeypatch.setenv("HTTPS_PROXY", f"http://ann:p%40ss@{proxy.address}")

    assert "--ca-bundle" in access().stderr
    assert f"proxy-authorization: Basic {base64.b64encode(b'ann:p@ss').decode()}" in proxy.heads[0]


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_an_unusable_proxy_is_named_without_its_password(proxy, access, monkeypatch, scheme):
    proxy.shutdown()
    proxy.server_close()
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://ann:hunter2@{proxy.address}")

    result = access()

    assert "HTTPS_PROXY" in result.stderr
    assert "hunter2" not in result.output
