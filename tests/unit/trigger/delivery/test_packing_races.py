"""Several workers race through the ledger, one step at a time, in a seeded order.

At any step a call may fail, lose its reply, take effect much later, or be the worker's last.
"""

import math
import random
import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.reasons import Reject, RejectError
from dagbell.core.runs import Run
from dagbell.core.timing import Deadline
from dagbell.trigger.common.dynamodb import Table
from dagbell.trigger.common.outcomes import Deferred, Duplicate, Rejected, Started
from dagbell.trigger.delivery.chunks import Chunk
from dagbell.trigger.delivery.claims import take_claims
from dagbell.trigger.delivery.packed.ledger import PackLedger
from dagbell.trigger.delivery.packed.pack import DELIVERED, Pack, State
from dagbell.trigger.delivery.packed.packer import Packer
from dagbell.trigger.delivery.packed.packing import begun
from dagbell.trigger.delivery.starter import RunStarter, create_run
from fakes.dynamodb import FakeDynamoDB

SEEDS = range(150)
EVENTS = ["A1", "B1", "A2", "bad", "B2", "A3", "C1", "B3"]  # The first letter is the FIFO group.
NO_BACKLOG = SimpleNamespace(wait_for_room=lambda *_: None, note_new_run=lambda: None)


def message_of(event, is_returning):
    """A producer's repeat looks like a new message, so its claim is not read beforehand."""
    return SimpleNamespace(
        group=event[0], sent_at=0, receive_count=2, is_redriven=False, is_returning=is_returning
    )


class Killed(BaseException):
    pass


class Airflow:
    def __init__(self):
        self.runs = {}

    def create_run(self, run):
        if "bad" in run.record_ids and run.id not in self.runs:
            raise RejectError(Reject.PARAMS_REFUSED)
        is_new = run.id not in self.runs
        self.runs.setdefault(run.id, run.record_ids)
        return is_new

    def has_run(self, run_id):
        return run_id in self.runs

    def record_ids_of(self, run_id):
        return self.runs[run_id]

    def seen(self):
        return [each for record_ids in self.runs.values() for each in record_ids]


class Worker:
    """A thread that stops before each call to DynamoDB or Airflow, until it is told to go."""

    def __init__(self, world, batch):
        self.batch, self.outcomes, self.done = batch, [], False
        self._late_requests = world.late_requests
        self._go, self._stopped = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._work, args=[world], daemon=True).start()
        self._wait()

    def step(self, luck="fine"):
        self._luck = luck
        self._go.release()
        self._wait()

    def _wait(self):
        assert self._stopped.acquire(timeout=30)

    def _work(self, world):
        client = self._stepping(world.dynamodb, Defer.LEDGER_UNAVAILABLE)
        airflow = self._stepping(world.airflow, Defer.SERVER_ERROR)
        deadline = Deadline(world.clock)
        deadline.set(math.inf)
        ledger = world.ledger(Table(lambda: client, "ledger", deadline, world.clock))
        starter = RunStarter(airflow, NO_BACKLOG, partial(create_run, airflow))
        chunks = [
            Chunk(message_of(e, world.random.random() < 0.5), e, Run(e, (e,))) for e in self.batch
        ]
        batch = begun(chunks, fifo=world.fifo, max_ids=world.max_ids)
        try:
            delivered = Packer(ledger, starter, batch).deliver(chunks)
            self.outcomes = [(chunk.event_id, outcome) for chunk, outcome in delivered]
        except Killed:
            pass
        finally:
            self.done = True
            self._stopped.release()

    def _stepping(self, service, failure):
        def call(method, *arguments, **options):
            self._stopped.release()
            self._go.acquire()
            if self._luck == "killed":
                raise Killed
            if self._luck == "late":
                self._late_requests.append(partial(method, *arguments, **options))
            if self._luck in {"refused", "late"}:
                raise DeferError(failure)
            result = method(*arguments, **options)
            if self._luck == "reply lost":
                raise DeferError(failure)
            return result

        class Proxy:
            def __getattr__(self, name):
                found = getattr(service, name)
                return found if name == "exceptions" else partial(call, found)

        return Proxy()


class World:
    def __init__(self, seed, *, fifo, ledger=PackLedger):
        self.random, self.now, self.fifo = random.Random(seed), 0, fifo
        self.max_ids = self.random.choice([2, 3, 9])
        self.ledger, self.dynamodb, self.airflow = ledger, FakeDynamoDB(self.clock), Airflow()
        self.dynamodb.add_table("ledger")
        self.queue, self.workers, self.late_requests = list(EVENTS), [], []

    def clock(self):
        return self.now

    def play(self):
        for _ in range(80):
            if len(self.workers) < 4 and self.random.random() < 0.3:
                self.workers.append(Worker(self, self._batch()))
            elif self.workers:
                luck = self.random.choices(
                    ["fine", "refused", "reply lost", "late", "killed"], [12, 1, 1, 2, 1]
                )
                self.random.choice(self.workers).step(*luck)
            self.now += self.random.choice([0, 0.1, 1, 30])
            if self.late_requests and self.random.random() < 0.1:
                self._land_one()
            self._collect()
        for _ in range(500):
            if not self.workers and self.queue:
                self.now += 60
                self.workers.append(Worker(self, list(self.queue)))
            elif self.workers:
                self.now += 0.1
                self.random.choice(self.workers).step()
            self._collect()

        while self.late_requests:
            self._land_one()
        assert self.queue == []
        assert sorted(self.airflow.seen()) == sorted(set(EVENTS) - {"bad"})

    def _land_one(self):
        with suppress(RejectError, ClientError):
            self.late_requests.pop(self.random.randrange(len(self.late_requests)))()

    def _batch(self):
        """Any regrouping, with repeats. FIFO hands out only the front of each group."""
        if not self.fifo:
            return self.random.choices(EVENTS, k=self.random.randint(1, 6))
        reach = {event[0]: self.random.randint(0, 3) for event in self.queue}
        taken = Counter()
        return [e for e in self.queue if taken.update(e[0]) or taken[e[0]] <= reach[e[0]]]

    def _collect(self):
        seen = self.airflow.seen()
        assert len(seen) == len(set(seen)), "An event is in two runs."
        for worker in [each for each in self.workers if each.done]:
            self.workers.remove(worker)
            for event, outcome in worker.outcomes:
                if isinstance(outcome, Deferred):
                    assert outcome.reason is not Defer.INTERNAL_ERROR, outcome.detail
                    continue
                assert event == "bad" if isinstance(outcome, Rejected) else event in seen
                self.queue = [each for each in self.queue if each != event]


@pytest.mark.parametrize("fifo", [False, True], ids=["standard", "fifo"])
@pytest.mark.parametrize("is_hurried", [False, True], ids=["in time", "hurried"])
def test_each_event_is_in_exactly_one_run(fifo, is_hurried, monkeypatch):
    chance = random.Random(1)

    def stopping_anywhere(_, keys, at_once):
        for some in batches(keys, max_count=min(at_once, chance.choice([2, 3, 8]))):
            yield some
            if chance.random() < 0.7:
                return

    if is_hurried:
        monkeypatch.setattr(Packer, "_for_a_while", stopping_anywhere)
    for seed in SEEDS[::3] if is_hurried else SEEDS:
        world = World(seed, fifo=fifo)
        world.play()
        if fifo:
            for group in "AB":
                order = [each for each in world.airflow.seen() if each[0] == group]
                assert order == sorted(order), f"seed {seed}"


def test_without_the_seal_the_same_races_run_an_event_twice():
    class Unsealed(PackLedger):
        def seal(self, pack, members):
            return Pack(pack, members)

    def play_all():
        for seed in SEEDS:
            World(seed, fifo=False, ledger=Unsealed).play()

    with pytest.raises(AssertionError, match="An event is in two runs"):
        play_all()


def test_if_a_narrowed_pack_were_taken_for_whole_the_same_races_would_lose_an_event():
    class Trusting(PackLedger):
        def decide(self, pack, fate):
            return fate if fate.state is State.NARROWED else super().decide(pack, fate)

    def play_all():
        for seed in SEEDS:
            World(seed, fifo=False, ledger=Trusting).play()

    with pytest.raises(AssertionError):
        play_all()


class SlowLedger(World):
    """One worker, for which each call to DynamoDB takes three seconds."""

    def __init__(self, packs, *, fifo):
        super().__init__(0, fifo=fifo)
        deadline = Deadline(self.clock)
        deadline.set(math.inf)
        self.packs = PackLedger(Table(self._client, "ledger", deadline, self.clock))
        for name, events in packs.items():
            take_claims(self.packs.table, name, dict.fromkeys(events))
            self.packs.seal(name, [Run(each, (each,)) for each in events])

    def deliver(self, events):
        self.dynamodb.calls.clear()
        chunks = [Chunk(message_of(e, is_returning=True), e, Run(e, (e,))) for e in events]
        starter = RunStarter(self.airflow, NO_BACKLOG, partial(create_run, self.airflow))
        packer = Packer(self.packs, starter, begun(chunks, fifo=self.fifo, max_ids=1000))
        return {type(outcome) for _, outcome in packer.deliver(chunks)}

    def _client(self):
        self.now += 3
        return self.dynamodb


def test_a_slow_ledger_is_asked_for_each_claim_once():
    packs = {f"p{n}": [f"A{n}-{m}" for m in range(25)] for n in range(20)}
    world = SlowLedger(packs, fifo=False)
    for name in packs:
        world.packs.decide(name, DELIVERED)

    assert world.deliver([each for events in packs.values() for each in events]) == {Duplicate}
    assert world.dynamodb.calls["batch_get_item"] == 5


def test_an_event_that_starts_with_its_pack_before_its_own_turn_is_no_duplicate():
    world = SlowLedger({"p": ["A1", "C1"], "q": ["B1"], "r": ["D1"]}, fifo=True)
    del world.dynamodb.tables["ledger"].items["pack#p"]["format"]  # So it must go whole.

    assert world.deliver(["A1", "B1", "D1", "C1"]) == {Started}
    assert world.airflow.seen() == ["A1", "C1", "B1", "D1"]
