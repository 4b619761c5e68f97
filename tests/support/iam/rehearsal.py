"""Takes each function of a template through all its kinds of work, and notes what it needs.

The handlers and their settings are the template's. They run in this process, on moto.
"""

import json
import time
from contextlib import chdir
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import boto3
from botocore.client import BaseClient

from dagbell.contract.questions import DOCTOR_EVENT, WATCH, Question, event_for
from dagbell.contract.settings import SETTINGS_FILE, SETTINGS_VARIABLE, laid_over
from fakes.server import Response, serving
from tests.support.gateway import OPERATOR, Desk
from tests.support.iam.needs import Call
from tests.support.iam.stand_ins import fill_outbox

STUCK = "2025-12-31"  # Airflow and the table of arrivals fail whenever they are given this ID.
_UNGATHERED = "2025-12-30"  # The table of windows fails whenever it is given this one.
_DAYS_LATER = 3 * 86_400
_DAYS = [f"2025-{month:02}-{day:02}" for month in (1, 2) for day in range(1, 29)]


class Rehearsal:
    def __init__(self, template, account, airflow, monkeypatch):
        self.needs = [
            need
            for kind in ("Lambda::Function", "Lambda::EventSourceMapping")
            for resource in account.all_of(kind)
            for need in account.needs_of_lambda(resource)
        ]
        self._template, self._account, self._monkeypatch = template, account, monkeypatch
        self._sqs, self._airflow, self._running = boto3.client("sqs"), airflow, None
        self._call_aws = BaseClient._make_api_call  # noqa: SLF001
        monkeypatch.setattr(BaseClient, "_make_api_call", lambda *call: self._call(*call))  # noqa: PLW0108
        airflow.interfere = lambda request: Response(503) if STUCK in str(request.body) else None

    def run(self):
        """The custom resources come after the triggers, which leave windows for them."""
        parts = {
            "dagbell.trigger.handler.handler": self._trigger,
            "dagbell.gateway.handler.handler": self._gateway,
            "dagbell.outbox.handler.handler": self._relay,
        }
        functions = self._account.all_of("Lambda::Function")
        for function in sorted(functions, key=lambda f: f.properties["Handler"] not in parts):
            parts.get(function.properties["Handler"], self._custom_resource)(function)

    def _call(self, client, operation, request):
        if self._running:
            service = client.meta.service_model.service_name
            call = Call(service, client.meta.region_name, operation, request)
            self.needs += self._account.needs_of_call(self._running, call)
        if operation == "PutItem" and "Arrivals" in request["TableName"] and STUCK in str(request):
            raise client.exceptions.InternalServerError({}, operation)
        if operation in {"TransactWriteItems", "PutItem"} and _UNGATHERED in str(request):
            raise client.exceptions.InternalServerError({}, operation)
        for each in (request, *request.get("Entries", ())):  # moto would wait by the real clock.
            each.pop("WaitTimeSeconds", None)
            each.pop("DelaySeconds", None)
        return self._call_aws(client, operation, request)

    def _bundle(self, function):
        return self._template.path.with_name(
            f"asset.{Path(function.properties['Code']['S3Key']).stem}"
        )

    def _settings(self, function):
        file = self._bundle(function) / SETTINGS_FILE
        variables = function.properties.get("Environment", {}).get("Variables", {})
        in_file = json.loads(file.read_text()) if file.exists() else {}
        return laid_over(in_file, json.loads(variables.get(SETTINGS_VARIABLE, "{}")))

    def _invoke(self, function, event):
        """Each invocation is a cold start."""
        path, _, name = function.properties["Handler"].rpartition(".")
        module = module_from_spec(find_spec(path))
        module.__loader__.exec_module(module)
        self._monkeypatch.setenv(SETTINGS_VARIABLE, json.dumps(self._settings(function)))
        context = SimpleNamespace(
            aws_request_id="request",
            invoked_function_arn=function.arn,
            get_remaining_time_in_millis=lambda: function.properties["Timeout"] * 1000,
        )
        self._running = function.name
        try:
            with chdir(self._bundle(function)):
                return getattr(module, name)(event, context)
        finally:
            self._running = None

    def _send(self, queue, body):
        unique = str(time.monotonic_ns())
        fifo = {"MessageGroupId": unique, "MessageDeduplicationId": unique}
        self._sqs.send_message(
            QueueUrl=queue, MessageBody=body, **fifo if queue.endswith(".fifo") else {}
        )

    def _trigger(self, function):
        queue = self._settings(function)["queue_url"]
        bodies = ["{}", _DAYS[0], _DAYS[0], json.dumps({"record_ids": [*_DAYS[1:], STUCK]})]
        if self._settings(function)["delivery"] == "gathered":  # More than one write takes.
            bodies.insert(0, json.dumps([{"record_id": i} for i in (*_DAYS * 2, _UNGATHERED)]))
        for body in bodies:
            self._send(queue, body)
            self._deliver(function)
            for dag in self._airflow.dags.values():  # So that a taken date can be rerun.
                for run_id in dag.runs:
                    dag.set_state(run_id, "success")
        self._invoke(function, {"dagbell": WATCH})
        with patch("time.time", lambda now=time.time: now() + _DAYS_LATER):  # A deadline is missed.
            self._invoke(function, {"dagbell": WATCH})
        self._invoke(function, DOCTOR_EVENT)
        self._invoke(function, event_for(Question.WINDOWS))
        for dag in self._airflow.dags.values():
            dag.runs.clear()

    def _deliver(self, function):
        """Empties the function's queues. It gets whatever it leaves there once more."""
        for mapping in self._account.all_of("Lambda::EventSourceMapping"):
            if mapping.properties["FunctionName"] != function.name:
                continue
            arn = mapping.properties["EventSourceArn"]
            messages = self._sqs.receive_message(
                QueueUrl=arn.rpartition(":")[2], MaxNumberOfMessages=10, AttributeNames=["All"]
            ).get("Messages", [])
            for receives in ("1", "2") if messages else ():
                records = [_as_record(each, arn, receives) for each in messages]
                if not self._invoke(function, {"Records": records})["batchItemFailures"]:
                    break
            for each in messages:
                self._sqs.delete_message(
                    QueueUrl=arn.rpartition(":")[2], ReceiptHandle=each["ReceiptHandle"]
                )

    def _gateway(self, function):
        desk = _DeskOf(lambda event: self._invoke(function, event))
        for key, workflow in self._settings(function)["workflows"].items():
            for queue in workflow["dead_letter_queues"]:
                self._send(queue, "ord_1")
            plan = desk.request("redrive", workflow=key)
            desk.approve(plan)
            assert desk.execute(plan)["count"]
        assert desk.call(OPERATOR, "audit", since=0, cursor=None)["records"]

    def _relay(self, function):
        workflows = self._settings(function)["routes"]
        fill_outbox(self._monkeypatch, workflows)
        assert self._invoke(function, {}) == {"done": len(workflows)}

    def _custom_resource(self, function):
        answers = []
        with serving(lambda request: answers.append(request.json()) or Response(200)) as url:
            ids = {"StackId": "s", "RequestId": "r", "LogicalResourceId": "l", "ResponseURL": url}
            for properties in self._template.all_of("CloudFormation::CustomResource"):
                if properties["ServiceToken"] == function.arn:
                    for kind in ("Create", "Delete"):
                        event = ids | {"RequestType": kind, "ResourceProperties": properties}
                        self._invoke(function, event)
        assert {each["Status"] for each in answers} == {"SUCCESS"}, (function.name, answers)


class _DeskOf(Desk):
    def __init__(self, invoke):
        self.invoke = invoke


def _as_record(message, queue_arn, receives):
    return {
        "messageId": message["MessageId"],
        "receiptHandle": message["ReceiptHandle"],
        "body": message["Body"],
        "attributes": message["Attributes"] | {"ApproximateReceiveCount": receives},
        "messageAttributes": {},
        "eventSourceARN": queue_arn,
    }
