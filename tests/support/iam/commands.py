"""Has the calls of a command that runs in this process judged, and can refuse them as AWS would."""

from dataclasses import asdict
from functools import partial
from types import SimpleNamespace

import boto3
from botocore.exceptions import ClientError
from typer.testing import CliRunner

from rig.launchers import journal
from tests.support.iam.needs import Call, actions_of


class Caller:
    """The person at the terminal. Only a command makes a session of its own."""

    def __init__(self, monkeypatch):
        self.used = set()
        self.denied = set()
        self.refused_operations = set()
        self._arguments = ()
        invoke = CliRunner.invoke

        def run(runner, app, arguments, **options):
            self._arguments = list(arguments)
            return invoke(runner, app, arguments, **options)

        monkeypatch.setattr(CliRunner, "invoke", run)
        monkeypatch.setattr(
            "dagbell_cli.common.deployment.boto3", SimpleNamespace(Session=self._session)
        )

    def _session(self, **options):
        session = boto3.Session(**options)
        make_client = session.client

        def client(*arguments, **options):
            made = make_client(*arguments, **options)
            made._make_api_call = partial(self._call, made)  # noqa: SLF001
            return made

        session.client = client
        return session

    def _call(self, client, operation, request):
        call = Call(client.meta.service_model.service_name, client.meta.region_name, operation, {})
        journal.write(command=self._arguments, call=asdict(call))
        self.used |= actions_of(call)
        if actions_of(call) & self.denied:
            self.refused_operations.add(operation)
            raise ClientError({"Error": {"Code": "AccessDenied"}}, operation)
        return type(client)._make_api_call(client, operation, request)  # noqa: SLF001
