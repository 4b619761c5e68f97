"""`ca_bundle` on Lambda's Python, whose checks of certificates are stricter than older ones'."""

import shutil
import ssl
import subprocess

import pytest

import rig
from fakes.server import Response, serving
from rig.processes import run
from rig.tools import CHECKOUT, lambda_python, tool_environment

CALL = """
import sys, time
from dagbell.airflow.transport import Transport
from dagbell.core.timing import Deadline
from dagbell.core.deferrals import DeferError

deadline = Deadline(time.time)
deadline.set(30)
try:
    print(Transport(deadline, ca_file=sys.argv[2] or None).request("GET", sys.argv[1]).status)
except DeferError as error:
    print(error.reason)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two authorities as OpenSSL makes them by default, and certificates from the first."""
    if not (lambda_python() and shutil.which("openssl")):
        raise rig.Unavailable("This needs Lambda's Python version and the openssl command.")
    folder = tmp_path_factory.mktemp("certificates")

    def openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=folder, capture_output=True, check=True)

    new_key = "-newkey rsa:2048 -nodes -keyout"
    for name in ("ours", "theirs"):
        openssl(f"req -x509 {new_key} {name}.key -subj /CN={name} -out {name}.pem")
    openssl(f"req {new_key} server.key -subj /CN=airflow -out server.csr")
    for name, address in (("right", "127.0.0.1"), ("misnamed", "127.0.0.2")):
        (folder / "names").write_text(f"subjectAltName=IP:{address}")
        openssl(
            "x509 -req -in server.csr -CA ours.pem -CAkey ours.key -CAcreateserial -extfile names "
            f"-out {name}.pem"
        )
    return folder


@pytest.mark.parametrize(
    ("certificate", "ca_bundle", "system_trusts", "expected"),
    [
        ("right", "ours.pem", "theirs.pem", "200"),
        ("misnamed", "ours.pem", "theirs.pem", "bad_certificate"),
        ("right", "theirs.pem", "ours.pem", "bad_certificate"),
        ("right", "", "ours.pem", "bad_certificate"),
    ],
    ids=["connects", "wrong host", "only the bundle counts", "the system's stay strict"],
)
def test_a_plain_openssl_authority(folder, certificate, ca_bundle, system_trusts, expected):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / f"{certificate}.pem", folder / "server.key")
    env = rig.isolated_environment() | {
        "PYTHONPATH": str(CHECKOUT / "functions"),
        "SSL_CERT_FILE": system_trusts,
    }

    with serving(lambda _: Response(200, {}), tls) as url:
        command = [tool_environment("lambda") / "bin/python", "-c", CALL, url, ca_bundle]
        assert run(command, env=env, cwd=folder).split()[-1] == expected
