"""DynamoDB in memory, in place of boto3's client, with the real service's limits and errors."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dagbell.contract.tables import KEY
from fakes.aws import Json, Service
from fakes.conditions import condition_in
from fakes.dynamodb_table import Table, size_of

_KB = 1024
_MAX_KEY_BYTES = 2 * _KB
_MAX_ITEM_BYTES = 400 * _KB
_MAX_TRANSACTION_BYTES = 4 * _KB * _KB
_MAX_PAGE_BYTES = _KB * _KB  # A batch gets no more from a partition, and a new table has few.
_MAX_ITEMS = 100
_MAX_STATEMENTS = 25
_INSERT = re.compile(r"""INSERT INTO "([\w.-]+)" VALUE \{('\w+': \?(?:, '\w+': \?)*)\}""")
_UNHARMED = "None"
# The error of a single write, by the reason that a transaction gives for the same obstacle.
_ERRORS = {
    "ThrottlingError": "ThrottlingException",
    "TransactionConflict": "TransactionConflictException",
    "ConditionalCheckFailed": "ConditionalCheckFailedException",
}


@dataclass(frozen=True, slots=True)
class _Write:
    table: Table
    key: str
    item: Json | None
    size: int
    is_allowed: bool
    changes: bool


class FakeDynamoDB(Service):
    """`throttles_write` and `throttles_read` take an item's key, and add to the real limits."""

    name = "dynamodb"

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__()
        self.tables: dict[str, Table] = {}
        self.throttles_write: Callable[[str], bool] = lambda _: False
        self.throttles_read: Callable[[str], bool] = lambda _: False
        self.items_written = 0
        self.read_units = self.write_units = 0  # As AWS would bill them, but for scans.
        self._clock = clock
        self._tokens: set[str] = set()

    def add_table(self, name: str, index: tuple[str, str] | None = None) -> Table:
        return self.tables.setdefault(name, Table(self._clock, index))

    def get_item(self, **request: Any) -> Json:  # noqa: ANN401 (as in boto3, here and below)
        self._begin("get_item")
        table, key = self._table(request["TableName"]), self._key_of(request["Key"])
        if self.throttles_read(key):
            raise self.error("ThrottlingException")
        item = table.read(key, is_consistent=request.get("ConsistentRead", False))
        self._carry(self._bill_read(item))
        return {"Item": item} if item else {}

    def batch_get_item(self, **request: Json) -> Json:
        self._begin("batch_get_item")
        asked = request["RequestItems"]
        keys = [(name, self._key_of(key)) for name in asked for key in asked[name]["Keys"]]
        self._require_few_and_distinct(keys)
        found: Json = {name: [] for name in asked}
        left: Json = {}
        size = 0
        for name, key in reversed(keys):  # A caller must not count on the order.
            if size >= _MAX_PAGE_BYTES or self.throttles_read(key):
                left.setdefault(name, asked[name] | {"Keys": []})
                left[name]["Keys"].append({KEY: {"S": key}})
                continue
            is_consistent = asked[name].get("ConsistentRead", False)
            if item := self._table(name).read(key, is_consistent=is_consistent):
                found[name].append(item)
            size += self._bill_read(item)
        if sum(len(each["Keys"]) for each in left.values()) == len(keys):
            raise self.error("ThrottlingException")
        self._carry(size)
        return {"Responses": found, "UnprocessedKeys": left}

    def scan(self, **request: Any) -> Json:  # noqa: ANN401
        self._begin("scan")
        table, index = self._table(request["TableName"]), request.get("IndexName")
        if index and (index != table.index_name or request.get("ConsistentRead")):
            raise self.error("ValidationException", "No such index, or a consistent read of one")
        is_wanted = self._condition(request, "FilterExpression")
        contents = table.contents(of_index=bool(index))
        start = request.get("ExclusiveStartKey", {KEY: {"S": ""}})[KEY]["S"]
        read: list[Json] = []
        reply: Json = {}
        size = 0
        for key in sorted(key for key in contents if key > start):
            read.append(item := contents[key])
            size += size_of(item)
            if len(read) == request.get("Limit") or size >= _MAX_PAGE_BYTES:
                reply["LastEvaluatedKey"] = item if index else {KEY: item[KEY]}
                break
        self._carry(size)
        return reply | {"Items": list(filter(is_wanted, read))}

    def put_item(self, **request: Any) -> Json:  # noqa: ANN401
        self._begin("put_item")
        return self._write_alone(self._planned("Put", request))

    def delete_item(self, **request: Any) -> Json:  # noqa: ANN401
        self._begin("delete_item")
        return self._write_alone(self._planned("Delete", request))

    def batch_execute_statement(self, **request: Any) -> Json:  # noqa: ANN401
        """Each statement succeeds or fails by itself, and a repeated request is not recognised."""
        self._begin("batch_execute_statement")
        writes = list(map(self._planned_insert, request["Statements"]))
        self._require_few_and_distinct([(each.table, each.key) for each in writes], _MAX_STATEMENTS)
        replies: list[Json] = []
        for write in writes:
            code = self._obstacle_to(write, units_a_kb=1)
            if code == _UNHARMED:
                self._apply(write)
            error = {"Code": "DuplicateItem" if code == "ConditionalCheckFailed" else code}
            replies.append({} if code == _UNHARMED else {"Error": error})
        return {"Responses": replies}

    def transact_write_items(self, **request: Any) -> Json:  # noqa: ANN401
        """Its items are closed to other writers for as long as the call takes."""
        self._begin("transact_write_items")
        if (token := request.get("ClientRequestToken")) in self._tokens:
            return {}
        writes = [self._planned(*pair) for one in request["TransactItems"] for pair in one.items()]
        self._require_few_and_distinct([(each.table, each.key) for each in writes])
        if sum(each.size for each in writes) > _MAX_TRANSACTION_BYTES:
            raise self.error("ValidationException", "The transaction is over 4 MB")
        codes = [self._obstacle_to(each, units_a_kb=2) for each in writes]
        if set(codes) != {_UNHARMED}:
            reasons = [{"Code": code} for code in codes]
            raise self.error("TransactionCanceledException", CancellationReasons=reasons)
        for each in writes:
            self._apply(each)
            each.table.in_transaction_until[each.key] = self._clock() + self.seconds_of_last_call
        self._tokens |= {token} if token else set()
        return {}

    def _write_alone(self, write: _Write) -> Json:
        if (code := self._obstacle_to(write, units_a_kb=1)) != _UNHARMED:
            raise self.error(_ERRORS[code])
        self._apply(write)
        return {}

    def _planned_insert(self, statement: Json) -> _Write:
        if not (found := _INSERT.fullmatch(statement["Statement"])):
            raise NotImplementedError("The fake DynamoDB's PartiQL has only INSERT.")
        item = dict(zip(re.findall(r"\w+", found[2]), statement["Parameters"], strict=True))
        write = self._planned("Put", {"TableName": found[1], "Item": item})
        return replace(write, is_allowed=write.table.read(write.key) is None)

    def _bill_read(self, item: Json | None) -> int:
        """Returns its size. Even an item that does not exist costs a unit."""
        size = size_of(item or {})
        self.read_units += max(math.ceil(size / (4 * _KB)), 1)
        return size

    def _planned(self, action: str, request: Json) -> _Write:
        if action not in {"Put", "Delete", "ConditionCheck"}:
            raise NotImplementedError(f"The fake DynamoDB has no {action}.")
        table, item = self._table(request["TableName"]), request.get("Item")
        key, size = self._key_of(item or request["Key"]), size_of(item or {})
        if size > _MAX_ITEM_BYTES:
            raise self.error("ValidationException", "The item is over 400 kB")
        self._carry(size)
        is_allowed = self._condition(request, "ConditionExpression")(table.read(key) or {})
        return _Write(table, key, item, size, is_allowed, changes=action != "ConditionCheck")

    def _obstacle_to(self, write: _Write, units_a_kb: int) -> str:
        """A write is paid for by the larger of the old and the new item, even if it fails."""
        table, key = write.table, write.key
        size = max(write.size, size_of(table.items.get(key, {})), 1)
        units = units_a_kb * math.ceil(size / _KB)
        if self.throttles_write(key) or not table.spend(key, units):
            return "ThrottlingError"
        self.write_units += units
        if self._clock() < table.in_transaction_until.get(key, -math.inf):
            return "TransactionConflict"
        return _UNHARMED if write.is_allowed else "ConditionalCheckFailed"

    def _apply(self, write: _Write) -> None:
        if write.changes:
            before = write.table.indexed.get(write.key)
            write.table.write(write.key, write.item)
            if (after := write.table.indexed.get(write.key)) != before:
                self.write_units += bool(before) + bool(after)  # A move deletes and puts.
            self.items_written += 1

    def _table(self, name: str) -> Table:
        if name not in self.tables:
            raise self.error("ResourceNotFoundException")
        return self.tables[name]

    def _key_of(self, item: Json) -> str:
        key: str = item.get(KEY, {}).get("S", "")
        if not 0 < len(key.encode()) <= _MAX_KEY_BYTES:
            raise self.error("ValidationException", "The key is missing, empty or over 2 kB")
        return key

    def _condition(self, request: Json, field: str) -> Callable[[Json], bool]:
        try:
            return condition_in(request, field)
        except ValueError as error:
            raise self.error("ValidationException", str(error)) from None

    def _require_few_and_distinct(self, keys: Sequence[object], most: int = _MAX_ITEMS) -> None:
        if not 0 < len(keys) == len(set(keys)) <= most:
            raise self.error("ValidationException", f"A call takes 1 to {most} different items")
