"""Saying a thing once: `extends` between files, and [defaults] between workflows."""

from pathlib import Path

import pytest

from dagbell import ConfigError
from dagbell.config import load_config
from fakes.mwaa import private_tls

ROLE = "arn:aws:iam::123456789012:role/Worker"
BASE = """
name = "acme"
tags = { team = "data", stage = "none" }
alarms.emails = ["base@example.com"]
airflow = { url = "https://airflow.example.com", secret = "acme/airflow" }
[workflows.orders]
dag_id = "process_orders"
"""
STAGE = 'extends = "base.toml"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes the files, and loads the last."""
    monkeypatch.chdir(tmp_path)

    def load(**texts):
        for name, text in texts.items():
            path = Path(f"{name}.toml")
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return load_config(path)

    return load


def complaint(load, **texts):
    with pytest.raises(ConfigError) as raised:
        load(**texts)
    return str(raised.value).splitlines()


def test_tables_are_merged_and_other_values_replaced_along_a_chain(load):
    config = load(
        base=BASE,
        prod=STAGE + 'tags.stage = "prod"\nalarms.emails = ["prod@example.com"]',
        eu='extends = "prod.toml"\nworkflows.orders.pack = true',
    )

    orders = config.workflows["orders"]
    assert config.tags == {"team": "data", "stage": "prod"}
    assert config.alarms.emails == ["prod@example.com"]
    assert (orders.dag_id, orders.pack) == ("process_orders", True)


def test_a_path_is_relative_to_the_file_that_holds_it(load, tmp_path):
    private_tls(tmp_path / "ca.pem")
    base = BASE + 'airflow.ca_bundle = "ca.pem"'

    config = load(base=base, **{"stages/prod": "extends = '..\\base.toml'"})

    assert Path(config.airflow_of("orders").ca_bundle).samefile(tmp_path / "ca.pem")


def test_each_mistake_is_listed_under_the_file_that_holds_it(load):
    base = BASE + 'retry_hours = 0\nmax_concurrency = 1\nsources = [{ bucket = "A" }]'
    lines = complaint(load, base=base, prod=STAGE + "workflows.orders.max_concurrency = 0")

    assert [line.partition(":")[0].strip() for line in lines] == [
        "base.toml needs fixing",
        "workflows.orders.sources[0].bucket",
        "workflows.orders.retry_hours",
        "prod.toml needs fixing",
        "workflows.orders.max_concurrency",
    ]


@pytest.mark.parametrize(
    ("base", "prod", "expected"),
    [
        ('extends = "prod.toml"', STAGE, "prod.toml extends base.toml extends prod.toml, which is"),
        ("", 'extends = "prod.toml"', "prod.toml extends prod.toml, which is a loop"),
        ('extends = "gone.toml"', STAGE, "base.toml extends gone.toml, which is not a file"),
        pytest.param("", f'extends = "{"x" * 300}"', "x, which is not a file", id="long name"),
        ("name = ", STAGE, "base.toml is not valid TOML"),
        (BASE, 'extends = ["base.toml"]', "prod.toml needs fixing: extends: must be text"),
        (
            BASE + "[workflows.new]",
            STAGE,
            "base.toml needs fixing: workflows.new.dag_id: is missing",
        ),
        (
            BASE + "[defaults]\nvisibility_timeout_seconds = 5",
            STAGE + "workflows.orders.pack = true",
            "base.toml needs fixing: defaults.visibility_timeout_seconds: 5 is too short",
        ),
        (
            BASE,
            STAGE + "defaults.pak = true",
            "prod.toml needs fixing: defaults.pak: is not a known",
        ),
    ],
)
def test_an_error_names_its_file(load, base, prod, expected):
    assert expected in " ".join(line.strip() for line in complaint(load, base=base, prod=prod))


def test_defaults_fill_in_what_a_workflow_leaves_out_and_can_use(load):
    config = load(
        dagbell=f"""{BASE}
        retry_hours = 2
        tags.owner = "sales"
        airflow.secret = "own"
        [workflows.waits]
        mode = "sensor"
        [workflows.theirs]
        dag_id = "d"
        queue_arn = "arn:aws:sqs:us-east-1:123456789012:theirs"
        [defaults]
        retry_hours = 48
        pack = true
        readers = ["{ROLE}"]
        producers = ["210987654321"]
        tags = {{ owner = "data", tier = "1" }}
        airflow.auth = "token"
        """
    )

    orders, waits, theirs = config.workflows.values()
    airflow = config.airflow_of("orders")
    assert (orders.retry_hours, orders.pack, orders.readers) == (2, True, [])
    assert orders.tags == {"owner": "sales", "tier": "1"}
    assert (airflow.auth, airflow.secret, airflow.url) == ("token", "own", config.airflow.url)
    assert (waits.pack, waits.readers, waits.producers) == (False, [ROLE], ["210987654321"])
    assert (theirs.retry_hours, theirs.producers) == (48, [])
