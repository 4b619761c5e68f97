import json
import tracemalloc
from pathlib import Path

import boto3
import pytest

from dagbell_cli.publishing.backfill import spooled
from dagbell_cli.publishing.id_files.lines import Layout
from dagbell_cli.publishing.id_files.reader import read_ids

IDS = ["007", "ord_2", "12345678901234567890"]
CSV = "name,record_id\nAnn,007\nBé,ord_2\nCy,12345678901234567890\n"


@pytest.fixture
def dry_run(dagbell):
    def run(content, *options):
        Path("ids").write_bytes(content if isinstance(content, bytes) else content.encode())
        return dagbell("publish", "orders", "--file", "ids", "--dry-run", *options)

    return run


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("007\nord_2\n12345678901234567890", []),
        ('\n 007 \r\n\r\n"ord_2"\r\n12345678901234567890,\r\n', []),
        ("Order ID\n007\nord_2\n12345678901234567890\n", []),
        ('Orders of March\n\norder_id\n\'007\nord_2\n="12345678901234567890"\n', []),
        ("invoice\n007\nord_2\n12345678901234567890\n", ["--column", "invoice"]),
        (CSV, []),
        ("row,order_id\n1,007\n2,ord_2\n3,12345678901234567890\n", ["--column", "2"]),
        (json.dumps([{"_id": "65f0", "id": each} for each in IDS]), ["--column", "id"]),
        (f"```csv\n{CSV}```\n", []),
        ("// Exported today\n" + json.dumps(IDS), []),
        *(
            (CSV.encode(encoding), [])
            for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
        ),
        *((CSV.replace("\n", end), []) for end in ("\r\n", "\r", "\n\n", "\n,\n")),
        *((CSV.replace(",", delimiter), []) for delimiter in (";", "\t", "|", " , ")),
        ("sep=;\n" + CSV.replace(",", ";"), []),
        ("Record ID\nExported today, by us\n\n" + CSV, []),
        (CSV.replace("record_id", "Order ID"), ["--column", "order_id"]),
        (CSV.replace("Bé,", "name,record_id\nBé,"), []),
        (CSV.replace("Ann", '"Smith,\nAnn"'), []),
        (CSV.partition("\n")[2], ["--column", "2"]),
        (json.dumps(["007", "ord_2", 12345678901234567890]), []),
        (
            json.dumps({"note": {"record_id": "no"}, "record_ids": IDS}, indent=2).encode("utf-16"),
            [],
        ),
        (json.dumps([{"Id": each, "email": "a@b.co"} for each in IDS]), ["--column", "id"]),
        ("".join(json.dumps({"record_id": each}) + "\r\n\r\n" for each in IDS), []),
    ],
)
def test_files_as_people_save_them_give_the_same_ids(dry_run, content, options):
    result = dry_run(content, *options)

    assert (result.stdout.split(), result.stderr) == (IDS, "")


@pytest.mark.parametrize(
    ("content", "options", "problem"),
    [
        (CSV + "Di,1.23E+15\n", [], "line 5: 1.23E+15 is an ID that a spreadsheet has turned into"),
        (CSV.replace(",", ";") + "Di;1,23E+15\n", [], "line 5: 1,23E+15 is an ID that"),
        ("1\n\n2.0\n", [], "line 3: 2.0 is an ID that"),
        ('{"record_id": 1}\n{"record_id": 1.23e15}\n', [], "line 2: 1.23E+15 is an ID that"),
        (CSV + "Di,ann@example.com\n", [], "line 5: A record ID looks like personal data"),
        (CSV + "Di,\n", [], "line 5: This row has no ID"),
        (CSV + "Di,NULL\n", [], "line 5: NULL is not an ID"),
        (CSV + "Smith,Di,4\n", [], "line 5: This row has more cells than the header"),
        (CSV + '"Di,4\nEd,5\n', [], "line 5: This row's quotes do not match"),
        (CSV, ["--column", "order"], "has a column order"),
        ("a,b\n1,2\n", [], "line 1: There are several columns"),
        ("record_id,Record ID\n1,2\n", ["--column", "recordid"], "Two columns are named"),
        ("invoice\n1\n2\n", [], "line 1: This may be a heading"),
        ('[\n"a",\n"ann@example.com', [], "line 3: This is not valid JSON"),
        ('{"record_id": 1}\n{"id": 2}\n', [], "line 2: This object has no record_id"),
        ('[{"record_id": {"a": 1}}]', [], "line 1: "),
        ("name,record_id,note\nAnn,1,\nSmith, John,42,\n", [], "line 3: This row has more cells"),
        ("a1\na2\nrecord_id\na3\n", [], "line 1: This looks like data, but line 3"),
        ("Orders\norder_id\n11\n", [], "line 1: This looks like data, but line 2"),
        ('id\tn\na1\t"x\na2\t6"\n', ["--column", "id"], "line 2: An open quote here"),
        ('[["ord_1", "Ann"]]', [], "Rows that are lists cannot be read"),
        ('["ord_1", "Ann"]', ["--column", "1"], "This is not an object"),
        ('{"id": 1, "ID": 2}', ["--column", "id"], "has two fields named id"),
        (b"PK\x03\x04", [], "Export it as CSV"),
        ("record_id\n\n", [], "holds no IDs"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line(dry_run, content, options, problem):
    result = dry_run(content, *options)

    assert (result.exit_code, result.stdout) == (2, "")
    assert problem in result.stderr
    assert "ann@example.com" not in result.stderr


def test_a_first_row_can_be_declared_data(dry_run):
    result = dry_run("key\n1\n", "--no-header", "--json")

    assert json.loads(result.stdout) == {"record_ids": ["key", "1"]}


def test_standard_input_is_read_like_a_file(dagbell):
    result = dagbell("publish", "orders", "--file", "-", "--dry-run", input=CSV.encode("utf-16"))

    assert result.stdout.split() == IDS


@pytest.fixture
def backfill(dagbell, mocked_aws):
    """Publishes a file, and returns the result with the messages that arrived."""
    dagbell("init", "--name", "acme")
    sqs = boto3.client("sqs")
    sqs.create_queue(QueueName="acme-orders")

    def run(content, *options):
        Path("ids").write_text(content)
        result = dagbell("publish", "orders", "--file", "ids", "--ids-per-run", "2", *options)
        bodies = []
        while page := sqs.receive_message(QueueUrl="acme-orders", MaxNumberOfMessages=10).get(
            "Messages"
        ):
            bodies += [message["Body"] for message in page]
        return result, bodies

    return run


def test_an_interrupted_backfill_can_be_repeated_and_a_second_one_can_be_asked_for(
    backfill, monkeypatch
):
    content = "".join(f"ord_{n}\n" for n in range(45))

    def interrupt(events, *_):
        yield from (event for _, event in zip(range(15), events, strict=False))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(
            "dagbell_cli.publishing.publish._backfill_events",
            lambda ids, *how: interrupt(ids.events(*how)),
        )
        result, interrupted = backfill(content)
    _, whole = backfill("record_id\r\n" + content)
    _, second = backfill(content, "--event-id", "again")

    assert (result.exit_code, len(interrupted), len(whole)) == (1, 10, 23)
    assert "Run the command again" in result.stderr
    assert whole[:10] == interrupted
    assert not set(second) & set(whole)
    assert [each for body in whole for each in json.loads(body)["record_ids"]] == content.split()


def test_a_bad_last_line_sends_nothing(backfill):
    result, bodies = backfill("".join(f"ord_{n}\n" for n in range(100)) + "1.23E+15\n")

    assert (result.exit_code, bodies) == (2, [])


@pytest.mark.parametrize("write", ["\n".join, json.dumps], ids=["list", "one line of JSON"])
def test_memory_does_not_grow_with_the_file(tmp_path, write):
    def peak(count):
        path = tmp_path / "ids"
        path.write_text(write([f"order_{n:020}" for n in range(count)]))
        tracemalloc.start()
        with spooled(read_ids(path, Layout(), r"\w+")) as ids:
            assert sum(len(part) for part, _ in ids.events("name", 100)) == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    small = peak(6000)
    assert peak(30_000) < 1.5 * small
