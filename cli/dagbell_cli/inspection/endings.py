"""How things stand now, at the end of an ID's logged steps."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import Question
from dagbell.core.errors import AWS_ERRORS, DagbellError
from dagbell.core.runs import RUN_ID_PREFIX
from dagbell.reading.ids import shown_id
from dagbell.reading.shaping import unmet
from dagbell_cli.common.asking import Function
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import explain, unless_denied
from dagbell_cli.common.output import some_of, with_detail
from dagbell_cli.common.pauses import pause_of
from dagbell_cli.common.times import written
from dagbell_cli.common.windows import sentence_about, unfinished_windows, windows_named
from dagbell_cli.inspection.steps import Step

_MAX_RUNS = 20  # Each takes a call. A record that changes often can be in thousands.


@dataclass(frozen=True)
class Ending:
    workflow: str
    # A run's state, or: waiting, gathering, awaited, dead_letter, ignored, noted, deleted, unknown.
    state: str
    text: str
    run_id: str | None = None
    event_id: str | None = None


class Endings:
    def __init__(self, deployment: Deployment, names: WorkflowNames) -> None:
        self._deployment = deployment
        self._names = names
        self._function = Function(deployment, names)

    def after(self, steps: Sequence[Step]) -> Iterator[Ending]:
        """One for each run, and one for each event whose last step was not a run."""
        run_ids = list(dict.fromkeys(step.run_id for step in steps if step.run_id))
        if (unasked := len(run_ids) - _MAX_RUNS) > 0:
            text = f"Airflow was asked about the last {_MAX_RUNS} runs, and not {unasked:,} more."
            yield Ending(self._names.workflow, "unknown", text)
        for run_id in run_ids[-_MAX_RUNS:]:
            yield (ending := self.of_run(run_id))
            if ending.state == "unknown":
                break  # The others would meet the same trouble.
        last_steps = {step.event_id: step for step in steps}
        for step in last_steps.values():
            # A window that has closed goes on as an event with the window's name.
            if not step.run_id and step.window not in last_steps:
                state, rest = self._without_a_run(step)
                text = f"The event {step.event_id} {rest}"
                yield Ending(self._names.workflow, state, text, event_id=step.event_id)

    def of_run(self, run_id: str) -> Ending:
        key = self._names.workflow
        try:
            answer = self._function.ask(Question.RUN, run_id=run_id)
        except (DagbellError, *AWS_ERRORS) as error:
            text = f"The state of {run_id} is not known. {explain(error)}"
            return Ending(key, "unknown", text, run_id)
        if not (run := answer["run"]):
            return Ending(key, "deleted", f"Airflow no longer has {run_id}.", run_id)
        at = written(run["time"])
        how = {
            "queued": "is queued.",
            "running": f"has been running since {at}.",
            "success": f"succeeded at {at}.",
            "failed": f"failed at {at}. To run it again: dagbell replay {key} --failed --as NAME",
        }[run["state"]]
        paused = " Its DAG is paused." if answer["is_dag_paused"] else ""
        ids = f" ({some_of(run['record_ids'])})" if run["record_ids"] else ""
        return Ending(key, run["state"], f"The run {run_id}{ids} {how}{paused}", run_id)

    def pause(self) -> str:
        """A sentence about the workflow's pause, or nothing."""
        with suppress(DagbellError, *AWS_ERRORS), unless_denied("The workflow may be paused."):
            if pause := pause_of(self._deployment, self._names):
                return f" {self._names.workflow} is {pause}"
        return ""

    def awaited(self, record_id: str) -> Iterator[Ending]:
        """For an ID that has not come: each window that waits for it."""
        with suppress(DagbellError, *AWS_ERRORS), unless_denied("A window may wait for the ID."):
            gathers = self._deployment.gathers(self._names)
            for window in unfinished_windows(self._function) if gathers else ():
                if len(unmet(window.missing, [record_id])) < len(window.missing):
                    text = f"It has not come. {sentence_about(window)}"
                    yield Ending(self._names.workflow, "awaited", text)

    def _without_a_run(self, step: Step) -> tuple[str, str]:
        """The state, and the rest of a sentence about the event."""
        why = with_detail(step.reason, step.detail)
        match step.outcome:
            case "deferred":
                return self._deferred(step, why)
            case "rejected":
                return self._rejected(step, why)
            case "gathered":
                return self._gathered(step.window or "")
            case "noted":
                return "noted", "has been noted, so a sensor can find its IDs."
        return "ignored", f"was ignored ({why}), and starts no run."

    def _deferred(self, step: Step, why: str) -> tuple[str, str]:
        is_window = step.event_id.startswith(RUN_ID_PREFIX)  # It waits in another queue.
        if not is_window and self._are_empty(self._names.queue):
            return "unknown", f"has left the queue. See `dagbell dlq list {step.workflow}`."
        return "waiting", f"waits on {why}, and will be tried again.{self.pause()}"

    def _rejected(self, step: Step, why: str) -> tuple[str, str]:
        if self._are_empty(*self._names.dead_letter_queues):
            return "deleted", "was a dead letter, and has been deleted or redriven."
        # The gateway selects only by IDs that it may show, which a message's ID always is.
        command = f"show {step.workflow} --event {step.message_id}"
        if step.event_id.startswith(RUN_ID_PREFIX):
            shown = next((each for each in step.record_ids if shown_id(each) == each), None)
            command = (
                f"show {step.workflow} --record {shlex.quote(shown)}"
                if shown
                else f"list {step.workflow} --reason {step.reason}"
            )
        return "dead_letter", f"became a dead letter: {why}. To see it, run: dagbell dlq {command}"

    def _gathered(self, name: str) -> tuple[str, str]:
        try:
            windows = list(windows_named(self._function, [name]))
        except (DagbellError, *AWS_ERRORS) as error:
            return "unknown", f"joined the window {name}. {explain(error)}"
        if not windows:
            return "unknown", f"joined a window that has ended. Run: dagbell trace {name}"
        return "gathering", f"is in a window. {sentence_about(windows[0])}{self.pause()}"

    def _are_empty(self, *queues: str) -> bool:
        """False if that cannot be told."""
        with (
            suppress(DagbellError, *AWS_ERRORS),
            unless_denied("The message may have left its queue."),
        ):
            return not any(map(self._deployment.messages_in, queues))
        return False
