"""sqlglot goes only where it is used, in the version that the tests have tried."""

from importlib import metadata
from pathlib import Path

import pytest

from tests.support.templates import MINIMAL, synthesise

SPANNER = """
[spanner]
database = "projects/p/instances/i/databases/d"
workload_identity_provider = "projects/1/locations/global/workloadIdentityPools/pool/providers/acme"
"""


@pytest.mark.parametrize("outbox", ["", SPANNER], ids=["no outbox", "an outbox"])
def test_only_the_gateway_of_an_outbox_has_the_parser(outbox, tmp_path):
    template = synthesise(MINIMAL + outbox, tmp_path)
    gateway = f"asset.{Path(template.properties('GatewayFunction')['Code']['S3Key']).stem}"

    found = template.path.parent.glob("asset.*/sqlglot-*.dist-info")

    expected = (gateway, f"sqlglot-{metadata.version('sqlglot')}.dist-info")
    assert [path.parts[-2:] for path in found] == ([expected] if outbox else [])
