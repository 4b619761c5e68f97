"""The trigger's one way to reach DynamoDB. Every read by key is consistent."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from dagbell.contract.tables import EXPIRY, KEY
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError, calling_aws
from dagbell.core.errors import error_code
from dagbell.core.runs import compact_json
from dagbell.core.timing import Deadline

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

T = TypeVar("T")
Item = dict[str, Any]  # Each value is a text or a number.
Condition = Mapping[str, Any]

ITEMS_PER_REQUEST = 100
INSERTS_PER_REQUEST = 25
TRIES = 3
MESSAGE_LIFE = 29 * 86_400  # A message can spend 14 days in each queue.
# What a claim points to must outlive it, and DynamoDB can be days late in expiring the claim.
HOLDER_LIFE = MESSAGE_LIFE + 7 * 86_400

_UNHARMED = "None"
_RACES = {"ConditionalCheckFailed", "DuplicateItem", "TransactionConflict"}
_THROTTLES = ("Throttling", "ProvisionedThroughputExceeded", "RequestLimitExceeded")
_PAUSES_WHEN_THROTTLED = (0.2, 0.5, 1, 2)  # An item's capacity comes back within a second.


def only_if(expression: str, **values: str | float) -> Condition:
    """In the expression, `#key` is the item's key, and `:name` is the value of that name."""
    parts = {
        "ConditionExpression": expression,
        "ExpressionAttributeNames": {"#key": KEY} if "#key" in expression else None,
        "ExpressionAttributeValues": _typed({f":{name}": each for name, each in values.items()}),
    }
    return {name: part for name, part in parts.items() if part}


def if_still(attribute: str, value: str | int | None) -> Condition:
    """Holds if the attribute has the value that was read. With None, there must be no item."""
    if value is None:
        return only_if("attribute_not_exists(#key)")
    names = {"ExpressionAttributeNames": {"#attribute": attribute}}
    return {**only_if("#attribute = :value", value=value), **names}


@dataclass(frozen=True, slots=True)
class Table:
    """Each call raises `DeferError` if it fails, or if the invocation's time is up."""

    client: Callable[[], "DynamoDBClient"]
    name: str
    deadline: Deadline
    clock: Callable[[], float]
    prefix: str = ""  # It starts every key, in a table that workflows share.
    sleep: Callable[[float], None] = time.sleep

    def item(self, key: str, life: int, **fields: str | float) -> Item:
        return {KEY: self.prefix + key, EXPIRY: int(self.clock()) + life, **fields}

    def next_version(
        self, key: str, version: int, fields: Mapping[str, Any]
    ) -> tuple[Item, Condition]:
        """A write that replaces that version of the item. Version 0 means that there is none."""
        item = self.item(key, HOLDER_LIFE, **{**fields, "version": version + 1})
        return item, if_still("version", version or None)

    def get(self, key: str) -> Item | None:
        wanted = _typed({KEY: self.prefix + key})
        found = self._call(
            lambda db: db.get_item(TableName=self.name, Key=wanted, ConsistentRead=True)
        )
        return _plain(found["Item"]) if "Item" in found else None

    def get_many(self, kind: str, names: Iterable[str]) -> dict[str, Item]:
        """The items that exist, by name. Each one's key is `kind` and its name."""
        return dict(self.get_each(kind, names))

    def get_each(self, kind: str, names: Iterable[str]) -> Iterator[tuple[str, Item]]:
        """As `get_many`, for a caller that can use the items which came before a failure."""
        start = self.prefix + kind
        for some in batches(dict.fromkeys(names), max_count=ITEMS_PER_REQUEST):
            for item in self._get_together([start + name for name in some]):
                yield item[KEY].removeprefix(start), item

    def put(self, item: Item, condition: Condition | None = None) -> bool:
        """Returns False if the write lost a race."""

        def write(client: "DynamoDBClient") -> bool:
            errors = client.exceptions
            try:
                client.put_item(TableName=self.name, Item=_typed(item), **(condition or {}))
            except (errors.ConditionalCheckFailedException, errors.TransactionConflictException):
                return False
            return True

        return self._call(write)

    def insert(self, items: Mapping[str, Item]) -> Iterator[str]:
        """Write those whose keys are new, and give their names. They all have the same fields.

        PartiQL is the only way for conditional writes to share a request without a transaction,
        which would double their price.
        """
        for some in batches(items, max_count=INSERTS_PER_REQUEST):
            yield from self._call(partial(self._insert, {name: items[name] for name in some}))

    def put_groups(self, groups: Mapping[str, Sequence[tuple[Item, Condition]]]) -> list[str]:
        """Write each group whole or not at all, and return the names of those that were written.

        The groups share a transaction only to save round trips, so one that loses a race is left
        out of the next try. So is one that is throttled while others are not.
        """
        names = list(groups)
        if sum(map(len, groups.values())) <= 1:  # A transaction would cost double.
            return [name for name in names if self.put(*groups[name][0])]
        for _ in range(TRIES):
            losers = self._transact({name: groups[name] for name in names})
            names = [name for name in names if name not in losers]
            if not (losers and names):
                return names
        return []

    def scan(self, index: str, start: Item | None, **options: Any) -> Iterator[list[Item]]:  # noqa: ANN401
        """Pages of the index's entries, from the one after `start`. An index can lag."""
        following = start and _typed(start)
        while True:
            options.update({"ExclusiveStartKey": following} if following else {})
            page = self._call(lambda db: db.scan(TableName=self.name, IndexName=index, **options))
            yield list(map(_plain, page["Items"]))
            if not (following := page.get("LastEvaluatedKey")):
                return

    def _get_together(self, keys: Sequence[str]) -> Iterator[Item]:
        asked = {"Keys": [{KEY: {"S": key}} for key in keys], "ConsistentRead": True}
        request: dict[str, Any] = {"RequestItems": {self.name: asked}}
        tries_in_vain = 0
        while tries_in_vain < TRIES:  # Large items come a megabyte at a time.
            response = self._call(lambda db: db.batch_get_item(**request))
            items = response["Responses"].get(self.name, [])
            tries_in_vain += not items
            yield from map(_plain, items)
            if not response.get("UnprocessedKeys"):
                return
            request["RequestItems"] = response["UnprocessedKeys"]
        raise DeferError(Defer.LEDGER_UNAVAILABLE, "UnprocessedKeys")

    def _insert(self, items: Mapping[str, Item], client: "DynamoDBClient") -> list[str]:
        places = ", ".join(f"'{field}': ?" for field in next(iter(items.values())))
        statement = f'INSERT INTO "{self.name}" VALUE {{{places}}}'
        request: list[Any] = [
            {"Statement": statement, "Parameters": list(_typed(item).values())}
            for item in items.values()
        ]
        replies = client.batch_execute_statement(Statements=request)["Responses"]
        codes = [each["Error"]["Code"] if "Error" in each else _UNHARMED for each in replies]
        if failure := _failure_in(list(items), codes):
            raise ClientError({"Error": {"Code": failure}}, "BatchExecuteStatement")
        return [name for name, code in zip(items, codes, strict=True) if code == _UNHARMED]

    def _transact(self, groups: Mapping[str, Sequence[tuple[Item, Condition]]]) -> set[str]:
        """Write all the items or none. Returns the names of the groups that stood in the way."""
        owners = [name for name, puts in groups.items() for _ in puts]
        request: list[Any] = [
            {"Put": {"TableName": self.name, "Item": _typed(item), **condition}}
            for puts in groups.values()
            for item, condition in puts
        ]

        def write(client: "DynamoDBClient") -> set[str]:
            try:
                client.transact_write_items(TransactItems=request)
            except client.exceptions.TransactionCanceledException as error:
                codes = _codes_in(error)
                harmed = {o for o, code in zip(owners, codes, strict=False) if code != _UNHARMED}
                if not harmed or _failure_in(owners, codes):
                    raise
                return harmed
            return set()

        return self._call(write)

    def _call(self, call: Callable[["DynamoDBClient"], T]) -> T:
        """Waits out a throttle. boto3 waits too briefly, and not at all for a transaction."""
        pauses = iter(_PAUSES_WHEN_THROTTLED)
        while True:
            with calling_aws(self.deadline, Defer.LEDGER_UNAVAILABLE):
                try:
                    return call(self.client())
                except ClientError as error:
                    is_throttle = any(code.startswith(_THROTTLES) for code in _codes_in(error))
                    pause = next(pauses, None)
                    if not (is_throttle and pause and pause < self.deadline.seconds_left):
                        raise
            self.sleep(pause)


def _failure_in(owners: Sequence[str], codes: Sequence[str]) -> str | None:
    """Of a request's codes, one that fails it whole. A race does not, nor bad luck for some."""
    pairs = list(zip(owners, codes, strict=False))
    unlucky = {owner for owner, code in pairs if code.startswith((*_THROTTLES, "InternalServer"))}
    harmless = set() if unlucky == set(owners) else unlucky
    failures = (code for owner, code in pairs if code != _UNHARMED and owner not in harmless)
    return next((code for code in failures if code not in _RACES), None)


def _codes_in(error: ClientError) -> list[str]:
    """A cancelled transaction has one for each of its items."""
    response: Any = error.response
    reasons = response.get("CancellationReasons")
    return [each.get("Code", "") for each in reasons] if reasons else [error_code(error)]


def _typed(item: Item) -> dict[str, Any]:
    """boto3's own serialiser refuses floats, and is slow."""
    return {k: {"S": v} if isinstance(v, str) else {"N": str(v)} for k, v in item.items()}


def _plain(item: Mapping[str, Any]) -> Item:
    """An attribute of any other type is a later release's, and is left out."""
    texts = {name: value["S"] for name, value in item.items() if "S" in value}
    return texts | {name: json.loads(value["N"]) for name, value in item.items() if "N" in value}


def dynamodb_client(config: Config) -> "DynamoDBClient":
    """A client that sends a batch's statements as they are, since they are DynamoDB's own JSON.

    boto3 would check and copy each field, which costs more than all else in a packed batch.
    """
    client = boto3.client("dynamodb", config=config.merge(Config(parameter_validation=False)))
    hooks = client.meta.events
    hooks.register("before-parameter-build.dynamodb.BatchExecuteStatement", _take_statements_out)
    hooks.register("before-call.dynamodb.BatchExecuteStatement", _put_statements_back)
    return client


def _take_statements_out(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    context["request"] = {"Statements": params.pop("Statements")}


def _put_statements_back(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    params["body"] = compact_json(context.pop("request")).encode()
