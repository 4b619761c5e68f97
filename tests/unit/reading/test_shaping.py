"""A run's conf and date come from constants and pieces of its IDs, and from nothing else."""

import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagbell.core.reasons import RejectError
from dagbell.core.runs import Event, runs_for
from dagbell.reading.shaping import Shaping, instant_in
from dagbell.reading.templates import Template, parse_template


@pytest.mark.parametrize(
    ("id_format", "text", "pieces"),
    [
        ("in/dt={date}/_SUCCESS", "in/dt=2026-12-01/_SUCCESS", {"date": "2026-12-01"}),
        ("{a}/{b}", "x/y/z", {"a": "x", "b": "y/z"}),
        ("{name}.csv", "a.csv.csv", {"name": "a.csv"}),
        ("{d}/orders_{d}.csv", "1/orders_1.csv", {"d": "1"}),
        ("{d}/orders_{d}.csv", "1/orders_2.csv", None),
        ("a.{x}", "abc", None),
        ("in/{x}/_SUCCESS", "in/1/_SUCCESS.crc", None),
        ("in/{x}/end", "in//end", None),
        ("ab{x}ba", "aba", None),
        ("{{{x}}}", "{1}", {"x": "1"}),
    ],
)
def test_a_piece_takes_as_little_as_it_can_and_the_whole_id_must_fit(id_format, text, pieces):
    assert parse_template(id_format).pieces_of(text) == pieces


@given(st.lists(st.text("ab/", max_size=2), min_size=2, max_size=5), st.text("ab/", max_size=12))
def test_matching_agrees_with_a_lazy_regular_expression(literals, text):
    names = tuple(f"p{n}" for n in range(len(literals) - 1))
    expected = re.fullmatch("(.+?)".join(literals), text)

    found = Template(tuple(literals), names).pieces_of(text)

    assert found == (dict(zip(names, expected.groups(), strict=True)) if expected else None)


def test_a_format_that_would_hang_a_regular_expression_is_answered():
    id_format = "a".join(f"{{p{n}}}" for n in range(40)) + "b{last}"

    assert parse_template(id_format).pieces_of("a" * 1100) is None


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("2026-12-24", (2026, 12, 24)),
        ("20261224", (2026, 12, 24)),
        ("2026-12-24T05", (2026, 12, 24, 5)),
        ("2026-12-24T05:30:00Z", (2026, 12, 24, 5, 30)),
        ("2026-12-24T01:00+02:00", (2026, 12, 23, 23)),
    ],
)
def test_a_date_is_in_utc_unless_it_has_an_offset(text, parts):
    assert instant_in(text) == datetime(*parts, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    ["2026-13-01", "24.12.2026", "2026-12", "20261224123", "2026-W52-4", "0001-01-01T00+05", ""],
)
def test_anything_else_is_an_invalid_date(text):
    with pytest.raises(RejectError, match="invalid_date"):
        instant_in(text)


def test_bucket_and_key_need_an_s3_id():
    with pytest.raises(RejectError, match="wrong_id_format"):
        Shaping(conf={"bucket": "{bucket}"}).shape_of("ord_1")


AWKWARD = st.lists(st.sampled_from(["{", "}", "{id}", "{{ ds }}", "{% x %}", "a", "é"]), min_size=1)


@given(st.lists(st.tuples(AWKWARD.map("".join), AWKWARD.map("".join)), min_size=1, max_size=6))
def test_each_value_is_made_of_constants_and_pieces_of_its_own_runs_ids(folders_and_files):
    shaping = Shaping(
        id_format="s3://b/{folder}/{file}",
        conf={"env": "{{prod}}", "n": 3, "list": ["{id}"], "where": "<{bucket}:{folder}>"},
    )
    record_ids = tuple(f"s3://b/{folder}/{file}" for folder, file in folders_and_files)

    runs = runs_for(
        Event("e", record_ids), name="n", workflow="w", max_ids_per_run=2, shape_of=shaping.shape_of
    )

    assert sorted(each for run in runs for each in run.record_ids) == sorted(record_ids)
    for run in runs:
        (folder,) = {each.split("/")[3] for each in run.record_ids}
        assert shaping.preview(run.shape, run.record_ids)["conf"] == {
            "record_ids": list(run.record_ids),
            "env": "{prod}",
            "n": 3,
            "list": ["{id}"],
            "where": f"<b:{folder}>",
        }
