"""`publish --file` sends each ID as it was meant, or stops at the line that is in doubt."""

import json
import uuid

import pytest

from dagbell import ConfigError
from dagbell_cli.publishing.id_files.lines import Layout
from dagbell_cli.publishing.id_files.reader import read_ids

ORDERS = [f"ord_{n}" for n in range(30)]
KEYS = [f"s3://b/in/{name}.pdf" for name in ("a", "bb", "ccc")]
NUMBERS = ["1001", "1002", "1003"]
UUIDS = [str(uuid.uuid5(uuid.NAMESPACE_URL, each)) for each in KEYS]
REPORT = "s3://b/in/Report, final.pdf"


@pytest.fixture
def read(tmp_path):
    def read(lines, pattern=None, **layout):
        path = tmp_path / "ids"
        path.write_text("\n".join(lines) + "\n", errors="surrogateescape")
        return list(read_ids(path, Layout(**layout), pattern))

    return read


@pytest.mark.parametrize("before", [0, 3, 30])
@pytest.mark.parametrize(
    "line", [REPORT, "ord_30, ord_31", "s3://b/a;s3://b/c", "s3://b/a|7", "a1\t7", "s3://b/a,"]
)
def test_a_delimiter_in_a_list_stops_it_wherever_it_comes(read, before, line):
    with pytest.raises(ConfigError, match=f"line {before + 1}: .*--whole-lines"):
        read([*ORDERS[:before], line])


@pytest.mark.parametrize(
    ("lines", "options", "problem"),
    [
        ([*ORDERS, REPORT], {"column": "1"}, "line 31: This line may be one ID or several"),
        (["record_id", *ORDERS, REPORT], {}, "line 32: This line may be one ID or several"),
        (["a1,x", "a2,y", f"{REPORT},z"], {"column": "1"}, "line 3: This row has more cells"),
        (["record_id,note", "a1,", f"{REPORT},"], {}, "line 3: This row has more cells"),
        (["a1;1,5", "a2;2,5"], {"column": "2"}, "line 1: Either ',' or ';'"),
        ([*ORDERS, "#ord_30"], {}, "line 31: This may be a comment"),
        (["#1", *NUMBERS], {"no_header": True}, "line 1: This may be a comment"),
        ([*ORDERS, "--ord_30"], {}, "line 31: This may be a comment"),
        (["# 7", "8"], {"pattern": ".+"}, "line 1: This may be a comment"),
        ([*KEYS, '"s3://b/a "'], {}, "line 4: The spaces or quotes"),
        (["'007", "'008"], {"pattern": ".+"}, "line 1: The spaces or quotes"),
        (["s3://b/a b", "key", "s3://b/c"], {}, "line 1: This looks like data"),
        (["api_key", "ssh_key", "gpg_key"], {}, "line 1: This may be a heading"),
        (["0", "5", "0"], {"column": "0"}, "line 3: This may be an ID or the heading"),
        (["0,1", "Ann,a1"], {"column": "2"}, "line 1: This may be a heading"),
        (["name,record_id", "Ann,#N/A"], {}, "line 2: #N/A is not an ID"),
        (["key", *KEYS, "(3 rows)"], {"pattern": ".+"}, "line 5: This is a count of rows"),
        (["1", "", "(1 rows affected)"], {"pattern": ".+"}, "line 3: This is a count of rows"),
        (["[draft] a.pdf", "b.pdf"], {"pattern": ".+"}, "line 1: .*JSON.*--whole-lines"),
        (["order_id", "--------", "1"], {}, "line 2: -------- is not an ID"),
        (['["s3://b/caf\udce9"]'], {}, "line 1: "),
        (['["s3://b/a\\ud83d.png"]'], {}, "line 1: "),
        (["[1,", "9" * 5000 + "]"], {}, "line 2: A number here is far too long"),
        (["[1e" + "9" * 30 + "]"], {}, "line 1: A number here is far too long"),
        (["1", "9" * 5000], {}, "line 2: "),
        (["a,b"], {"column": "9" * 5000}, "None of the first 30 lines has a column"),
    ],
)
def test_a_line_that_can_be_read_in_two_ways_is_named(read, lines, options, problem):
    with pytest.raises(ConfigError, match=problem):
        read(lines, **options)


@pytest.mark.parametrize("ids", [ORDERS, KEYS, NUMBERS, UUIDS, ["#1001", "#1002"]])
@pytest.mark.parametrize(
    "heading", ["s3_key", "0", "S3Uri", "Column1", "_c0", "f0_", "sha256", "path", "#id", "line1"]
)
def test_a_doubtful_heading_is_asked_about_and_either_answer_works(read, heading, ids):
    ids = [*ids, ids[0]]
    with pytest.raises(ConfigError, match="line 1: This may be a heading.*--column.*--no-header"):  # noqa: RUF043
        read([heading, *ids])

    assert read([heading, *ids], column=heading) == ids
    assert read([heading, *ids], whole_lines=True) == [heading, *ids]


@pytest.mark.parametrize(
    "ids",
    [
        ORDERS[9:],
        KEYS,
        UUIDS,
        ["a1", "b2", "c3", "d4"],
        ["alice", "bob", "carol", "dave"],
        ["file_1"],
        ["QWERTY", "A1B2C3", "ZXCVBN", "9X8Y7Z", "K4L5M6"],
        ["+n+eUarYiyK23cGZJzx7Kw==", "//3eUarYiyK23cGZJzx7Kw=="],
        ["user1_key", "user2_key"],
        ["#1001", "#1002"],
        ["-1196907786247763613", "42"],
        ["_6HYNh1OLOC0RWqvFmgIZ", "V1StGXR8_Z5jdHi6B-myT"],
    ],
)
def test_a_plain_list_needs_no_option(read, ids):
    assert read(ids) == ids


def test_the_remedies_give_the_whole_id(read):
    awkward = [REPORT, "s3://b/a;b", "#7", 's3://b/"a" ']

    assert read([*ORDERS, *(f'"{each}"' for each in awkward[:3])]) == ORDERS + awkward[:3]
    assert read([*ORDERS, "", *awkward], whole_lines=True) == ORDERS + awkward
    assert read([json.dumps([*awkward, "s3://b/😀"])]) == [*awkward, "s3://b/😀"]


def test_what_is_not_in_doubt_is_read(read):
    assert read(["sep=,", "a1,x", "a2,y"], column="1") == ["a1", "a2"]
    assert read(['a1,"x;y"', 'a2,"z;w"'], column="1") == ["a1", "a2"]
    assert read([",0", "0,a1", "1,a2"], column="0") == ["a1", "a2"]


def test_the_workflows_screen_applies_and_card_like_ids_are_warned_of_once(dagbell):
    dagbell("init")

    def publish(*ids):
        return dagbell("publish", "orders", "--file", "-", "--dry-run", input="\n".join(ids))

    assert publish("4111111111111112", "4111111111111113").stderr.count("screen") == 1
    assert publish("4111111111111111").exit_code == 2
    with open("dagbell.toml", "a") as file:  # noqa: PTH123
        file.write('screen = ["email"]\n')
    assert publish("4111111111111111").output.split() == ["4111111111111111"]
