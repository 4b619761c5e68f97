"""Fixtures that the unit tests and the template tests share."""

from contextlib import ExitStack

import pytest
from botocore.loaders import create_loader

from dagbell_cli.trying.mocked_aws import mocked_aws as mended_moto
from fakes.airflow import running_fake_airflow
from tests.support.harness import Harness

pytest_plugins = ["tests.support.iam.judging"]


@pytest.fixture(scope="session")
def aws_models():
    return create_loader()


@pytest.fixture
def mocked_aws(aws_models, monkeypatch):
    # Each test has its own boto3 session, which would otherwise parse every model again.
    monkeypatch.setattr("botocore.session.create_loader", lambda *_: aws_models)
    with mended_moto():
        yield


@pytest.fixture
def make_trigger(mocked_aws):
    with ExitStack() as stack:

        def make(version=3, **settings):
            airflow = stack.enter_context(running_fake_airflow(version, "/air"))
            return Harness(airflow, **settings)

        yield make


@pytest.fixture
def trigger(make_trigger):
    return make_trigger()
