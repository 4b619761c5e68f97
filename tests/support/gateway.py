"""The whole gateway in this process, on moto, with people to call it."""

import copy
import json
import uuid
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import boto3
import pytest
from typer.testing import CliRunner

from dagbell.contract.shared_settings import GatewaySettings, GatewayWorkflow
from dagbell.gateway.common.items import Item
from dagbell.gateway.handler import respond, wire
from dagbell.reading.rules import ReadingRules
from dagbell.sqs.messages import Message
from dagbell_cli.main import app
from fakes.function_url import running_function_url
from tests.support.harness import Clock, create_ledger_table


def role(name):
    return f"arn:aws:iam::123456789012:role/team/{name}"


def person(role_name, session):
    return f"arn:aws:sts::123456789012:assumed-role/{role_name}/{session}"


OPERATOR = person("OnCall", "first")
APPROVER = person("Lead", "second")
BILLING = person("Billing", "third")


class Refusal(Exception):  # noqa: N818
    pass


class Desk:
    def __init__(self, *, fifo=False, enforced=True, approval_above=3, outbox=None):
        self.clock = Clock()
        boto3.setup_default_session()
        self.on_aws = boto3.DEFAULT_SESSION.events.register
        # moto answers at once what SQS answers after a long poll.
        self.on_aws(
            "provide-client-params.sqs.ReceiveMessage",
            lambda params, **_: params.update(WaitTimeSeconds=0),
        )
        self.sqs, self.logs, sns = map(boto3.client, ("sqs", "logs", "sns"))
        suffix, attributes = (".fifo", {"FifoQueue": "true"}) if fifo else ("", {})
        self.queue, self.dlq = f"acme-orders{suffix}", f"acme-orders-dlq{suffix}"
        for name in (self.queue, self.dlq):
            self.sqs.create_queue(QueueName=name, Attributes=attributes)
        self.logs.create_log_group(logGroupName="trail")
        self.notices = []
        self.on_aws(
            "provide-client-params.sns.Publish",
            lambda params, **_: self.notices.append(params["Message"]),
        )

        orders = GatewayWorkflow(
            queue=self.queue,
            dead_letter_queues=[self.dlq],
            rules=ReadingRules(),
            operators=[role("OnCall"), role("Lead")],
            approvers=[role("OnCall"), role("Lead")],
        )
        workflows = {
            "orders": orders,
            "billing": replace(orders, operators=[role("Billing")], approvers=[role("Billing")]),
        }
        self._settings = GatewaySettings(
            name="acme",
            enforced=enforced,
            approval_above=approval_above,
            workflows=workflows,
            outbox=outbox,
            store_table=create_ledger_table(),  # It has the same key.
            trail_log_group="trail",
            topic_arn=sns.create_topic(Name="alarms")["TopicArn"],
        )
        self.restart()

    def restart(self):
        self.services = wire(self._settings, self.clock)

    def with_outbox(self, location):
        other = copy.copy(self)
        other.services = wire(replace(self._settings, outbox=location), self.clock)
        return other

    def invoke(self, event):
        return respond(self.services, event)

    def call(self, who, operation, **fields):
        context = {"authorizer": {"iam": {"userArn": who}}}
        response = self.invoke(
            {"requestContext": context, "body": json.dumps({"operation": operation, **fields})}
        )
        answer = json.loads(response["body"])
        if "error" in answer:
            raise Refusal(f"{answer['error']}: {answer['message']}")
        return answer

    def finish(self, who, operation, workflow="orders", **fields):
        answer = self.call(who, operation, workflow=workflow, **fields)
        for self.steps in range(1, 200):
            if "sweep" not in answer:
                return answer
            answer = self.call(
                who,
                "continue",
                workflow=workflow,
                target=fields.get("target"),
                sweep=answer["sweep"],
            )
        pytest.fail("The sweep never ended.")

    def request(self, action, who=OPERATOR, **selection):
        plan = self.finish(who, "plan", action=action, **selection)
        return self.call(who, "submit", plan=plan["id"], why="The DAG is fixed")

    def approve(self, plan, who=APPROVER):
        return self.call(who, "approve", plan=plan["id"], fingerprint=plan["fingerprint"])

    def execute(self, plan, who=OPERATOR):
        return self.finish(
            who,
            "execute",
            plan["workflow"],
            target=plan["target"],
            action=plan["action"],
            plan=plan["id"],
        )

    def add(self, count=1, reason="expired", body="ord_1", **attributes):
        attributes = attributes | ({"dagbell.reason": f"{reason}: ..."} if reason else {})
        typed = {
            name: {"DataType": "String", "StringValue": text} for name, text in attributes.items()
        }
        sent = []
        for _ in range(count):
            key = f"k{self.depth(self.dlq)}"
            fifo = (
                {"MessageGroupId": key, "MessageDeduplicationId": key} if "fifo" in self.dlq else {}
            )
            sent.append(
                self.sqs.send_message(
                    QueueUrl=self.dlq, MessageBody=body, MessageAttributes=typed, **fifo
                )
            )
        return [each["MessageId"] for each in sent]

    def depth(self, queue):
        """The messages that the next reader would get."""
        attributes = self.sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])[
            "Attributes"
        ]
        return int(attributes["ApproximateNumberOfMessages"])

    def depths(self):
        return self.depth(self.queue), self.depth(self.dlq)

    def trail(self):
        return [
            json.loads(each["message"])
            for each in self.logs.filter_log_events(logGroupName="trail")["events"]
        ]

    def use(self, target):
        self.services = replace(self.services, target_of=lambda *_: target)

    def use_letters(self, bodies):
        """Thousands of dead letters in memory, as moto would take minutes to go through them."""
        target, queue = self.services.target_of("dlq", "orders"), QuickQueue(bodies, self.clock())
        vars(target)["_queues"] = [queue]
        self.use(target)
        return queue

    @contextmanager
    def command_line(self):
        """Yields a function that runs `dagbell` as a person, through a local function URL."""
        people = {"operator": OPERATOR, "approver": APPROVER}
        with running_function_url(self.invoke, people) as url:

            def run(command, who="operator"):
                arguments = command.split() if isinstance(command, str) else command
                env = {"AWS_ENDPOINT_URL_LAMBDA": url, "AWS_ACCESS_KEY_ID": who}
                return CliRunner().invoke(
                    app, [*arguments, "--name", "acme"], env=env, catch_exceptions=False
                )

            yield run


class QuickQueue:
    def __init__(self, bodies, now):
        alike = {"attributes": {}, "group": None, "sent_at": now, "receive_count": 1}
        letters = ((str(uuid.uuid4()), body) for body in bodies)
        self._ready = [Message(id=key, receipt=key, body=body, **alike) for key, body in letters]
        self._held, self.acted_on = {}, []

    def depth(self):
        return SimpleNamespace(total=len(self._ready) + len(self._held))

    def receive(self, hide_seconds):
        taken, self._ready = self._ready[:10], self._ready[10:]
        self._held |= {each.receipt: each for each in taken}
        return taken

    def hide(self, receipts):
        self._ready += [self._held.pop(each) for each in receipts if each in self._held]

    def delete(self, receipts):
        self.acted_on += [self._held.pop(each).id for each in receipts.values()]
        return {}


class SlowTarget:
    """Any number of items in memory, whose every call takes a while on the desk's clock."""

    def __init__(self, count, clock, seconds_a_call):
        self.ready = [f"item-{n}" for n in range(count)]
        self.held, self.acted_on = set(), []
        self._clock, self._seconds = clock, seconds_a_call

    def count(self):
        return len(self.ready) + len(self.held)

    def take(self, after):
        self._clock.now += self._seconds
        taken = self.ready[:10]
        del self.ready[:10]
        self.held |= set(taken)
        return [
            Item(id=each, reason="expired", age_seconds=1, handle=each, masked=dict)
            for each in taken
        ]

    def act(self, action, items):
        self.held -= {item.id for item in items}
        self.acted_on += [item.id for item in items]
        return {}

    def release(self, handles):
        self._clock.now += self._seconds * len(handles) / 10
        self.ready += [each for each in handles if each in self.held]
        self.held -= set(handles)
