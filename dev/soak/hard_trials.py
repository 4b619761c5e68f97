"""Trials that chance would seldom draw. Each pushes one part of the trigger to its limit."""

from soak.spells import Spell, Trouble
from soak.traffic import FAILING, ID_FORMAT, Sending, body_of
from soak.trials import Trial

DAY = "20000101"
RERUNNING = {"id_format": ID_FORMAT, "logical_date": "{day}", "if_date_taken": "rerun"}


def one_event(number: int, at: float = 0) -> Sending:
    return Sending(at, body_of([f"ord_{DAY}_p{number}"]))


HARD_TRIALS = {
    "a burst of events for one date": Trial(
        settings=RERUNNING, sendings=[one_event(number) for number in range(20)], seconds_to_run=600
    ),
    "a key whose first window Airflow always fails": Trial(
        settings={"gather": {"max_wait_seconds": 10, "one_at_a_time": True}},
        sendings=[
            Sending(1, body_of([f"ord_{DAY}_{FAILING}"])),
            *(one_event(minute, at=minute * 60) for minute in range(1, 301)),
        ],
        spells=[Spell(Trouble.FAILING_IDS)],
    ),
    # With the default timeout and DynamoDB at 40 ms, a batch of 140,000 IDs is as hard.
    "a gathered batch whose claims take longer to read than an invocation has": Trial(
        settings={"gather": {"key": "{id}", "max_wait_seconds": 0}, "timeout_seconds": 20},
        sendings=[Sending(1, body_of([f"ord_{DAY}_p{part}" for part in range(800)]))],
        spells=[Spell(Trouble.SLOW_DYNAMODB, seconds_a_call=1.6)],
    ),
}
