"""moto, with the one call mended that the trigger needs and that moto gets wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from moto import mock_aws
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.dynamo_type import DynamoType

from dagbell.contract.tables import KEY

Json = dict[str, Any]


@contextmanager
def mocked_aws() -> Iterator[None]:
    """It also sets dummy credentials."""
    with mock_aws(), patch.object(DynamoDBBackend, "batch_execute_statement", _insert):
        yield


def _insert(backend: DynamoDBBackend, statements: list[Json]) -> list[Json]:
    """Moto's own `INSERT` takes no parameters, and overwrites an item that exists."""
    replies: list[Json] = []
    for each in statements:
        name, *fields = re.findall(r"""['"](.+?)['"]""", each["Statement"])
        item = dict(zip(fields, each["Parameters"], strict=True))
        if name not in backend.tables:
            replies.append({"Error": {"Code": "ResourceNotFound"}})
        elif backend.tables[name].get_item(DynamoType(item[KEY])):
            replies.append({"Error": {"Code": "DuplicateItem"}})
        else:
            backend.put_item(name, item)
            replies.append({})
    return replies
