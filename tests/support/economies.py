"""A pytest plugin that spares the libraries work which tells nothing about dagbell."""

import gc
import sys
from functools import cache, wraps

import pytest
import typer.testing
from botocore.client import BaseClient
from botocore.hooks import EventAliaser, HierarchicalEmitter
from botocore.session import Session


def untraced(function):
    """Run it without coverage's tracer, which also slows the code that it does not measure."""

    @wraps(function)
    def run(*arguments, **options):
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return function(*arguments, **options)
        finally:
            sys.settrace(tracer)

    return run


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    # Typer would build every command afresh for each call.
    patch.setattr(typer.testing, "_get_command", cache(typer.main.get_command))
    # Each session of boto3's would work out the same few hundred names of events.
    alias_of = cache(EventAliaser(HierarchicalEmitter())._alias_event_name)  # noqa: SLF001
    patch.setattr(EventAliaser, "_alias_event_name", staticmethod(alias_of))
    if config.getoption("cov_source"):  # Otherwise the tracer can only be a debugger's.
        for owner, name in (
            (Session, "__init__"),
            (Session, "create_client"),
            (BaseClient, "_make_api_call"),  # moto runs inside it.
        ):
            patch.setattr(owner, name, untraced(getattr(owner, name)))
    gc.set_threshold(50_000)  # At the default of 700, the collector takes much of the time.


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays, so the collector need not look at it again.
