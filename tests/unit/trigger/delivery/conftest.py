"""A workflow whose real handler runs with the queues, the tables and the clock simulated."""

import json
from contextlib import ExitStack

import pytest

from simulation.world import World, configured

HOUR = 3600


class Scene(World):
    def send(self, *record_ids, event_id=None):
        for each in record_ids:
            self.queue.send(json.dumps({"record_id": each, "event_id": event_id}))
            self.scheduler.sleep(0.001)

    def deliver(self, *record_ids, **event):
        self.send(*record_ids, **event)
        self.until(lambda: not self.queue.messages)

    def until(self, condition, within=HOUR, step=0.1):
        end = self.scheduler.now + within
        while not condition():
            assert self.scheduler.now < end
            self.scheduler.sleep(step)

    def ran(self):
        return [record_ids for _, record_ids in self.runs]

    def letters(self):
        return [json.loads(each.body) for each in self.dead_letters.messages.values()]

    def redrive_all(self):
        for letter in list(self.dead_letters.messages.values()):
            self.redrive(letter)

    def listed(self, **about):
        self.scheduler.sleep(self.windows.index_lag_seconds)
        return self.function.invoke({"dagbell": "windows", "about": about})["answer"]


@pytest.fixture
def workflow():
    with ExitStack() as stack:

        def make(start=0, **keys):
            made = Scene(configured(**keys), start=start)
            stack.enter_context(made.running())
            return made

        yield make


@pytest.fixture
def scene(workflow):
    """One that gathers by these rules."""

    def make(*, settings=None, shaping=None, **rules):
        shaping = {"id_format": "ord_{key}_{part}"} | (shaping or {})
        return workflow(gather=rules, **shaping, **settings or {})

    return make
