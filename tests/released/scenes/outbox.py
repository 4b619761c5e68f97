"""The outbox's table, and the row that a producer adds to it."""

from types import SimpleNamespace

from typer.testing import CliRunner

from dagbell.outbox import enqueue
from dagbell_cli.main import app


def outbox_row(make_trigger):
    written = []
    transaction = SimpleNamespace(
        execute_update=lambda sql, params, *_, **__: written.append({"sql": sql, "values": params})
    )
    enqueue(transaction, "orders", ["ord_1", 2], event_id="checkout-7f3a")
    return {"schema": CliRunner().invoke(app, ["outbox", "ddl"]).stdout, "rows": written}
