"""The big pass: hours of random, slow, lasting and selective faults, then time to recover."""

from collections import defaultdict

from dagbell.core.batching import batches
from fakes.ledger import MemoryLedger
from fakes.server import Request, Response
from simulation.world import NewLedger, World
from soak.tally import Ending, Tally, tally
from soak.traffic import FAILING, Sending, bodies_to_send, make_messages

_MINUTES_OF_TRAFFIC = 180
_RETRY_HOURS = 0.5  # Short, so that messages expire and operators have work.
_RECOVERY_SECONDS = 2 * 3600
_RUNS_A_SECOND = 20
_FAULTY_EVENTS = 8  # At least about this many are refused, and as many fail.
_SHARE_FAULTY = 0.001
_EVENTS_IN_A_GROUP = 50
# A request can land ten minutes after it timed out, and nothing can take back one that has left.
_SECONDS_BEFORE_A_REPAIR = 720


def simulate(
    count: int, seed: int, *, pack: bool, fifo: bool = False, new_ledger: NewLedger = MemoryLedger
) -> Tally:
    world = World(
        seed=seed,
        has_ledger=pack,
        fifo=fifo,
        batch_sizes=(3, 10, 30, 100, 300, 1000) if pack and not fifo else (1, 5, 10, 10),
        new_ledger=new_ledger,
        max_ids_per_run=250 if pack else 10,  # So that batches and events need several runs.
        max_queued_runs=50,
        retry_hours=_RETRY_HOURS,
    )
    return _Soak(world, count).play()


class _Soak:
    def __init__(self, world: World, count: int) -> None:
        self._world = world
        share_faulty = max(_SHARE_FAULTY, _FAULTY_EVENTS / count)
        self._messages = make_messages(count, world.chance, share_faulty=share_faulty)
        self._sent_twice = {each.body for each in self._messages if each.copies > 1}
        names = [f"group-{n}" for n in range(count // _EVENTS_IN_A_GROUP + 1)]
        self._groups = {
            each.body: world.chance.choice(names) for each in self._messages if world.settings.fifo
        }
        self._deleted_at: dict[str, float] = {}
        self._outage_ends_at = self._slowness_ends_at = self._read_only_until = 0.0
        world.airflow.interfere = self._answer_of_a_fault

    def play(self) -> Tally:
        world, queue = self._world, self._world.queue
        bodies = bodies_to_send(self._messages, world.chance)
        waves = batches(bodies, max_count=len(bodies) / _MINUTES_OF_TRAFFIC)
        usual_seconds = world.pool.seconds_a_call
        with world.running(_RUNS_A_SECOND):
            world.faults.are_on = True
            for _ in range(_MINUTES_OF_TRAFFIC):
                for body in next(waves, []):
                    queue.send(body, self._groups.get(body))
                self._upset_airflow(usual_seconds)
                self._repair_some()
                world.scheduler.sleep(60)
            world.faults.are_on, world.pool.seconds_a_call = False, usual_seconds
            world.work_off(_RECOVERY_SECONDS)
            while queue.dead_letters:
                letter = queue.dead_letters.pop()
                queue.send(letter.body, letter.group, letter.first_id)
            world.work_off(_RECOVERY_SECONDS)
            world.scheduler.sleep(_SECONDS_BEFORE_A_REPAIR)  # The last late requests land.
        return tally(self._messages, world.runs, self._ending(), world.faults.counts)

    def _upset_airflow(self, usual_seconds: float) -> None:
        world, now = self._world, self._world.scheduler.now
        if world.faults.strikes("Airflow outages", 0.02):
            self._outage_ends_at = now + world.chance.choice([30, 300, 2400])
        # Packs are then sealed but cannot run, so that their members become dead letters together.
        if world.faults.strikes("spells in which Airflow only reads", 0.01):
            self._read_only_until = now + world.chance.choice([300, 2400])
        if world.faults.strikes("spells of a slow Airflow", 0.03):
            self._slowness_ends_at = now + world.chance.uniform(60, 600)
            world.pool.seconds_a_call = world.chance.choice([2, 5, 12])
        elif now >= self._slowness_ends_at:
            world.pool.seconds_a_call = usual_seconds

    def _answer_of_a_fault(self, request: Request) -> Response | None:
        faults, now = self._world.faults, self._world.scheduler.now
        is_refused_write = now < self._read_only_until and b"dag_run_id" in request.body
        if faults.are_on and (now < self._outage_ends_at or is_refused_write):
            return Response(503)
        is_failing = FAILING.encode() in request.body
        return Response(500) if is_failing and faults.strikes("500s for one ID", 1) else None

    def _repair_some(self) -> None:
        """Operators delete or redrive a few dead letters at a time, which breaks up packs."""
        world, queue = self._world, self._world.queue
        waiting = {each.body for each in queue.messages.values()}
        last_buried = {letter.body: letter.sent_at for letter in queue.dead_letters}
        for letter in list(queue.dead_letters):
            if letter.body in waiting or letter.body in self._deleted_at:
                continue
            if world.scheduler.now - last_buried[letter.body] < _SECONDS_BEFORE_A_REPAIR:
                continue
            if world.faults.strikes("dead letters redriven", 0.05):
                queue.dead_letters.remove(letter)
                queue.send(letter.body, letter.group, letter.first_id)
                waiting.add(letter.body)
            elif letter.body not in self._sent_twice and world.faults.strikes(
                "dead letters deleted", 0.05
            ):
                self._deleted_at[letter.body] = world.scheduler.now
        queue.dead_letters = [
            each for each in queue.dead_letters if each.body not in self._deleted_at
        ]

    def _ending(self) -> Ending:
        queue = self._world.queue
        groups: defaultdict[str, list[Sending]] = defaultdict(list)
        for message in self._messages:
            if message.body in self._groups and message.body not in queue.ever_dead:
                groups[self._groups[message.body]].append(message)
        return Ending(
            waiting={each.body for each in queue.messages.values()},
            dead={each.body for each in queue.dead_letters},
            deleted_at=self._deleted_at,
            groups=groups.values(),
        )
