"""`check` catches mistakes in id_format, conf and logical_date before a message meets them."""

import tomllib

import pytest

from dagbell import ConfigError
from dagbell.config import parse_config
from dagbell.config.risks import risks
from tests.unit.config.test_config import VALID

DATED = 'id_format = "dt={day}"\nlogical_date = "{day}"\n'


def load(settings):
    return parse_config(tomllib.loads(VALID + settings))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('conf = { a = "{email}" }', "conf.a: {email} is not a piece"),
        ('id_format = "in/{day}"\nconf = { a = "{bucket}" }', "or use {id}, {day}."),
        ('id_format = "dt={day}"\nlogical_date = "{date}"', "logical_date: {date} is not a piece"),
        ('conf = { a = "{id.__class__}" }', "conf.a: must have only a piece's name"),
        ('conf = { a = "{id!r}" }', "conf.a: must have only a piece's name"),
        ('id_format = "in/{day"', "id_format: must have only a piece's name"),
        ('id_format = "{a}{b}{c}{d}x"', "id_format: two pieces touch"),
        ('id_format = "in/{id}"', "{id} is always the whole ID"),
        ('id_format = "in/*.csv"', "id_format: names no piece"),
        ('conf = { record_ids = "{id}" }', "conf.record_ids: dagbell sets this key itself"),
        ("conf = { since = 2026-12-24 }", "conf.since: must not be a date or a time. Put it in"),
        ("conf = { a = nan }", "holds nan or inf"),
        (f'conf = {{ a = "{"x" * 2000}" }}', "conf: is over 2000 bytes"),
        ('logical_date = "{{ ds }}"', "logical_date: is not Jinja"),
        ('logical_date = "today"', "logical_date: must give an ISO date"),
        (DATED + "pack = true", "logical_date: does not go with pack"),
        (DATED + 'if_date_taken = "clear"', "if_date_taken"),
        ('if_date_taken = "rerun"', "has no effect without logical_date"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(settings, expected):
    with pytest.raises(ConfigError) as raised:
        load(settings)

    assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('conf = { day = "{{ ds }}" }', "conf.day: is not Jinja"),
        ('conf = { keys = ["{key}"] }', "conf.keys: text inside a list or a table is no template"),
        ('pack = true\nconf = { order = "{id}" }', "pack: has no effect"),
        ('logical_date = "2026-12-24"', "logical_date: is the same for every event"),
    ],
)
def test_a_likely_mistake_is_a_warning(settings, expected):
    (warning,) = set(risks(load(settings))) - set(risks(load("")))

    assert expected in warning


@pytest.mark.parametrize(
    ("id_format", "warned"),
    [("s3://b/{day}/_SUCCESS", []), ("s3://b/{day}/{file}", ["workflows.orders.conf.key"])],
)
def test_a_rerun_that_would_miss_a_later_files_conf_is_a_warning(id_format, warned):
    config = load(
        f'id_format = "{id_format}"\nlogical_date = "{{day}}"\nif_date_taken = "rerun"\n'
        'conf = { bucket = "{bucket}", key = "{key}", day = "{day}" }'
    )

    assert [each.partition(":")[0] for each in risks(config) if "old conf" in each] == warned
