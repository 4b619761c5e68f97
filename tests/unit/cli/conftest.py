from contextlib import ExitStack

import pytest

from fakes.airflow import running_fake_airflow
from tests.support.on_call import OnCall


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
