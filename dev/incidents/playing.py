"""Plays incidents, and gives what CloudWatch would then show."""

from dataclasses import dataclass

from incidents.catalogue import Incident
from incidents.stack import Stack
from incidents.stage import START, Recording, Stage
from simulation.cloudwatch.alarms import ALARM, EXTRA_PERIODS, UNKNOWN, changes
from simulation.cloudwatch.graphs import Json, Line, lines_of
from simulation.cloudwatch.logs import Row, run_query


@dataclass(frozen=True)
class Page:
    """Times are minutes from the start. `ended` is when somebody was told that it was over."""

    alarm: str
    rang: int
    ended: int | None


@dataclass(frozen=True)
class Played:
    stack: Stack
    recording: Recording
    workflows: list[str]
    end: float

    def pages(self, extra_periods: int = EXTRA_PERIODS) -> list[Page]:
        pages = []
        for name, alarm in self.stack.alarms.items():
            if name.split("/")[1] not in self.workflows:
                continue
            found = changes(alarm, self.recording.metrics, START, self.end, extra_periods)
            told = [(round((c.time - START) / 60), c.state) for c in found if c.notifies]
            ends = [*(minute for minute, _ in told[1:]), None]
            pages += [
                Page(name, minute, end)
                for (minute, state), end in zip(told, ends, strict=False)
                if state == ALARM
            ]
        return sorted(pages, key=lambda page: page.rang)

    def state_of(self, name: str) -> str:
        *_, last = None, *changes(self.stack.alarms[name], self.recording.metrics, START, self.end)
        return last.state if last else UNKNOWN

    def lines(self, graph: Json) -> list[Line]:
        return lines_of(graph, self.recording.metrics, START, self.end)

    def rows(self, query: str) -> list[Row]:
        return run_query(query, sorted(self.recording.warnings, key=lambda row: row["@timestamp"]))


def play(stack: Stack, *incidents: Incident) -> Played:
    """Each happens to its own workflow, over the same hours."""
    recording = Recording()
    for each in incidents:
        stage = Stage(stack, each.workflow, recording)
        stage.minutes_between_messages = each.minutes_between_messages
        stage.play(dict(each.script), each.minutes)
    end = START + 60 * max(each.minutes for each in incidents)
    return Played(stack, recording, [each.workflow for each in incidents], end)
