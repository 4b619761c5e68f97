from contextlib import ExitStack

import pytest

from fakes.airflow import running_fake_airflow
from tests.support.iam.commands import Caller
from tests.support.on_call import OnCall


@pytest.fixture(autouse=True)
def caller(monkeypatch):
    """A command that needs a permission which its page does not list fails the test."""
    return Caller(monkeypatch)


@pytest.fixture
def make_on_call(dagbell, mocked_aws, monkeypatch):
    with ExitStack() as stack:

        def make(version=3, **settings):
            airflow = stack.enter_context(running_fake_airflow(version))
            return OnCall(dagbell, airflow, monkeypatch, **settings)

        yield make


@pytest.fixture
def on_call(make_on_call):
    return make_on_call()
