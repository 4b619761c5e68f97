"""What a burst costs, and how long its messages wait, when Airflow is the bottleneck."""

from dataclasses import dataclass

from simulation.world import World, configured

_PATIENCE_SECONDS = 7 * 86_400


@dataclass(frozen=True, kw_only=True)
class BurstResult:
    receives_a_message: float
    log_lines_a_message: float
    longest_wait: float
    longest_wait_oldest_first: float
    never_ran: int


def simulate_burst(
    burst: int, *, runs_a_second: float, max_queued_runs: int = 500, later: int = 0, seed: int = 1
) -> BurstResult:
    """After the burst, `later` more messages come at 98% of Airflow's rate."""
    world = World(configured(max_queued_runs=max_queued_runs, watch_minutes=0), seed=seed)
    world.executor.max_active_runs = 1
    world.executor.seconds_to_run = lambda _: 1 / runs_a_second
    sent_at: dict[str, float] = {}
    with world.running():
        for number in range(burst + later):
            if number >= burst:
                world.scheduler.sleep(1 / (0.98 * runs_a_second))
            sent_at[f"ord_{number}"] = world.scheduler.now
            world.queue.send(f"ord_{number}")
        world.work_off(_PATIENCE_SECONDS)
    # In perfect order, a message gets its run as soon as there is a place in the backlog for it.
    ideal = (
        (number + 1 - max_queued_runs) / runs_a_second - sent
        for number, sent in enumerate(sent_at.values())
    )
    return BurstResult(
        receives_a_message=world.queue.receives / len(sent_at),
        log_lines_a_message=world.log.lines / len(sent_at),
        longest_wait=max(created - sent_at[record_id] for created, (record_id,) in world.runs),
        longest_wait_oldest_first=max(ideal),
        never_ran=len(sent_at) - len(world.runs),
    )
