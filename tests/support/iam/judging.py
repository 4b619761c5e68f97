"""A pytest plugin that fails a test in which a function makes a call that its role may not make.

The emulator enforces no policy. So the rig writes a journal of resources and calls, and each call
is judged afterwards, by the policies that were in force when it was made. A command's call is
judged by the permissions that its page lists.
"""

import json
from collections import defaultdict
from contextlib import ExitStack
from functools import cache, partial

import pytest

import rig
from rig.isolation import JOURNAL_VARIABLE
from rig.processes import scratch_folder
from tests.support.iam.account import Account, Resource
from tests.support.iam.cli_page import unlisted
from tests.support.iam.needs import Call
from tests.support.iam.simulator import ALLOWED, running_simulator


class Judge:
    def __init__(self, journal, simulate):
        self._journal = journal
        self._accounts = defaultdict(partial(Account, rig.Aws.account, simulate))

    def objections(self):
        """What is wrong with the entries that are new since the last look."""
        found = []
        for entry in self._new_entries():
            try:
                found += self._objections_to(entry)
            except AssertionError as error:  # The entries after it must still be read.
                found.append(str(error))
        return list(dict.fromkeys(found))

    def _new_entries(self):
        while (line := self._journal.readline()).endswith(b"\n"):
            yield json.loads(line)
        self._journal.seek(-len(line), 1)  # It is still being written.

    def _objections_to(self, entry):
        account = self._accounts[entry["emulator"]]
        match entry:
            case {"deleted": resource}:
                account.delete(**resource)
                return []
            case {"made": fields}:
                resource = Resource(**fields)
                for older in account.all_of("SQS::QueuePolicy"):  # A retained one is overwritten.
                    if older.properties["Queues"] == resource.properties.get("Queues"):
                        account.delete(older.kind, older.name)
                account.put(resource)
                return denials(account, account.needs_of_lambda(resource))
        call = Call(**entry["call"])
        if entry["command"]:
            return unlisted(entry["command"], call)
        return denials(account, account.needs_of_call(str(entry["function"]), call))


def denials(account, needs):
    return [
        f"{role} may not {need.action} on {need.resource} ({verdict})."
        for role, need in needs
        if (verdict := account.decide(role, need)) != ALLOWED
    ]


_JUDGE = pytest.StashKey[Judge]()


def pytest_configure(config):
    stack = ExitStack()
    config.add_cleanup(stack.close)
    path = stack.enter_context(scratch_folder("journal")) / "journal.jsonl"
    path.touch()
    stack.enter_context(pytest.MonkeyPatch.context()).setenv(JOURNAL_VARIABLE, str(path))
    simulator = cache(lambda: stack.enter_context(running_simulator()))  # Most runs need none.
    journal = stack.enter_context(path.open("rb"))

    def simulate(simulation):
        return simulator()(simulation)

    config.stash[_JUDGE] = Judge(journal, simulate)


@pytest.fixture
def judge(request):
    """For a test that expects objections. Those that it takes do not fail it."""
    return request.config.stash[_JUDGE]


def _judging(item):
    try:
        return (yield)
    finally:
        if objections := item.config.stash[_JUDGE].objections():
            pytest.fail("\n".join(["AWS would have refused:", *objections]), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    return (yield from _judging(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from _judging(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    return (yield from _judging(item))
