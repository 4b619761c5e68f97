"""What joining and closing both work with."""

from dataclasses import dataclass

from dagbell.contract.settings import TriggerSettings
from dagbell.core.timing import Timing
from dagbell.reading.shaping import Gathering
from dagbell.trigger.common.telemetry import Telemetry
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.gathered.wake_ups import WakeUps


@dataclass(frozen=True, slots=True)
class Tools:
    settings: TriggerSettings
    rules: Gathering
    ledger: WindowLedger
    wake_ups: WakeUps
    telemetry: Telemetry
    timing: Timing
