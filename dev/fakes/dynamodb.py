"""A DynamoDB table in memory, with the calls and the conditions that the windows' ledger uses."""

from collections import Counter
from types import SimpleNamespace
from typing import Any

from botocore.exceptions import ClientError

from dagbell.contract.tables import CLOSES_AT, KEY

Json = dict[str, Any]

_MAX_ITEMS = 100


class _ConditionFailedError(ClientError):
    pass


class _CancelledError(ClientError):
    pass


class MemoryTable:
    exceptions = SimpleNamespace(
        ConditionalCheckFailedException=_ConditionFailedError,
        TransactionConflictException=_ConditionFailedError,
        TransactionCanceledException=_CancelledError,
    )

    def __init__(self) -> None:
        self.items: dict[str, Json] = {}
        self.indexed: dict[str, Json] = {}  # The items that the index of unfinished windows has.
        self.calls: Counter[str] = Counter()

    def batch_get_item(self, **request: Json) -> Json:
        self.calls["batch_get_item"] += 1
        ((table, wanted),) = request["RequestItems"].items()
        keys = _checked([each[KEY]["S"] for each in wanted["Keys"]])
        return {"Responses": {table: [self.items[key] for key in keys if key in self.items]}}

    def put_item(self, **put: Json) -> Json:
        self.calls["put_item"] += 1
        if not self.allows(put):
            raise _ConditionFailedError({}, "PutItem")
        self._store(put["Item"])
        return {}

    def transact_write_items(self, **request: list[Json]) -> Json:
        self.calls["transact_write_items"] += 1
        puts = [each["Put"] for each in request["TransactItems"]]
        _checked([put["Item"][KEY]["S"] for put in puts])
        codes = ["None" if self.allows(put) else "ConditionalCheckFailed" for put in puts]
        if set(codes) != {"None"}:
            reply: Any = {"CancellationReasons": [{"Code": code} for code in codes]}
            raise _CancelledError(reply, "TransactWriteItems")
        for put in puts:
            self._store(put["Item"])
        return {}

    def scan(self, **request: Any) -> Json:  # noqa: ANN401
        self.calls["scan"] += 1
        start = request.get("ExclusiveStartKey", {KEY: {"S": ""}})[KEY]["S"]
        keys = sorted(key for key in self.indexed if key > start)[: request.get("Limit")]
        items = [{name: self.indexed[key][name] for name in (KEY, CLOSES_AT)} for key in keys]
        page = {"LastEvaluatedKey": items[-1]} if len(items) == request.get("Limit") else {}
        if before := request.get("ExpressionAttributeValues", {}).get(":before"):
            items = [each for each in items if float(each[CLOSES_AT]["N"]) < float(before["N"])]
        return page | {"Items": items}

    def allows(self, put: Json) -> bool:
        standing = self.items.get(put["Item"][KEY]["S"])
        names = put.get("ExpressionAttributeNames", {})
        if attribute := names.get("#attribute"):
            wanted = put["ExpressionAttributeValues"][":value"]
            return standing is not None and bool(standing[attribute] == wanted)
        return standing is None or not names

    def _store(self, item: Json) -> None:
        key = item[KEY]["S"]
        self.items[key] = item
        self.indexed.pop(key, None)
        if CLOSES_AT in item:
            self.indexed[key] = item


def _checked(keys: list[str]) -> list[str]:
    if not 0 < len(keys) == len(set(keys)) <= _MAX_ITEMS:
        raise ValueError(f"DynamoDB takes from 1 to {_MAX_ITEMS} different items in a call.")
    return keys
