"""What joining and closing both work with."""

from dataclasses import dataclass

from dagbell.contract.settings import TriggerSettings
from dagbell.reading.gathering import Gathering
from dagbell.trigger.backlog import Timing
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.gathered.wake_ups import WakeUps
from dagbell.trigger.telemetry import Telemetry


@dataclass(frozen=True, slots=True)
class Tools:
    settings: TriggerSettings
    rules: Gathering
    ledger: WindowLedger
    wake_ups: WakeUps
    telemetry: Telemetry
    timing: Timing
