"""Answers the CLI's questions with the function's own login, so that people need none."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from dagbell.airflow.client import Airflow
from dagbell.airflow.history import Cursor, History, RunsUnreadableError
from dagbell.airflow.transport import Transport
from dagbell.contract.questions import QUESTION_KEY, Question
from dagbell.contract.settings import TriggerSettings
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.runs import ENDED
from dagbell.core.timing import Deadline
from dagbell.trigger.answering.doctor import explained, report
from dagbell.trigger.common.airflow import connect_to_airflow
from dagbell.trigger.common.notes import Notes

Json = dict[str, Any]

_MAX_ANSWER_BYTES = 5_000_000  # Lambda's limit is 6 MB.
_SECONDS_FOR_AN_ANSWER = 3  # The CLI then shows its progress, and asks for more.
_DAY = 86_400


class Answers:
    def __init__(
        self,
        settings: TriggerSettings,
        deadline: Deadline,
        notes: Notes,
        clock: Callable[[], float],
    ) -> None:
        self._settings = settings
        self._deadline = deadline
        self._notes = notes
        self._clock = clock

    def __call__(self, event: Mapping[str, Any]) -> Json:
        question = event[QUESTION_KEY]
        if question == Question.DOCTOR:
            # Use a new connection, so that a cached session or refusal cannot affect the result.
            return report(self._connect(), self._settings, self._clock())
        answerers: dict[str, Callable[..., Json]] = {
            Question.RUNS: self._runs,
            Question.RUN: self._run,
            Question.SUMMARY: self._summary,
            Question.REPLAY_UNIT: self._replay_unit,
            Question.RERUN: self._rerun,
        }
        if question not in answerers or self._settings.arrivals_table:
            return {}
        try:
            return {"answer": answerers[question](**event["about"])}
        except RunsUnreadableError:
            return {"error": self._unreadable()}
        except DeferError as error:
            finding, advice = explained(error, self._settings)
            return {"error": {"reason": error.reason, "text": f"{finding}: {advice}"}}

    def _unreadable(self) -> Json:
        dag_id, secret = self._settings.dag_id, self._settings.secret
        text = f"The Airflow user needs can_read on DAG:{dag_id} and on DAG Run:{dag_id}."
        if self._airflow.session.is_airflow_2 and secret:
            text += f" Airflow 2 says the same if the password in the secret {secret} is wrong."
        return {"reason": "runs_unreadable", "text": text}

    def _connect(self) -> Airflow:
        transport = Transport(self._deadline, ca_file=self._settings.ca_file)
        return connect_to_airflow(self._settings, transport, self._clock)

    @cached_property
    def _airflow(self) -> Airflow:
        """Kept, so that a long listing signs in once. Its calls stay out of the metrics."""
        return self._connect()

    def _runs(
        self, states: list[Any], since: float | None, until: float | None, cursor: Json | None
    ) -> Json:
        """As many pages as fit one answer. `cursor` is None once there are no more."""
        ends_at = self._clock() + _SECONDS_FOR_AN_ANSWER
        following = Cursor(**cursor) if cursor else Cursor.before(until)
        runs: list[Json] = []
        size = left = 0
        for page in History(self._airflow).pages(states, since, cursor=following):
            listed = [run.as_json() for run in page.runs]
            size += len(json.dumps(listed))
            if size > _MAX_ANSWER_BYTES and (runs or len(listed) > 1):
                following = replace(following, size=max(len(listed) // 2, 1))
                break
            runs += listed
            if page.next is None:
                return {"runs": runs, "left": 0, "cursor": None}
            following, left = page.next, page.left
            if self._clock() >= ends_at:
                break
        return {"runs": runs, "left": left, "cursor": asdict(following)}

    def _run(self, run_id: str) -> Json:
        run = History(self._airflow).run(run_id)
        is_held = run and run.state not in ENDED and (self._airflow.dag() or {}).get("is_paused")
        return {"run": run and run.as_json(), "is_dag_paused": bool(is_held)}

    def _summary(self) -> Json:
        history, now = History(self._airflow), self._clock()
        return {
            "failed": history.count_ended("failed", now - _DAY),
            "succeeded": history.count_ended("success", now - _DAY),
            "queued": (queued := history.count_queued(now)),
            "longest_wait_seconds": round(history.longest_wait(now)) if queued else 0,
            "is_dag_paused": bool((self._airflow.dag() or {}).get("is_paused")),
        }

    def _replay_unit(self) -> Json:
        """A date can have only one run, and packs and windows mix their events."""
        shaping = self._settings.shaping
        if shaping.logical_date:
            return {"unit": "date"}
        return {"unit": "record" if self._settings.packs or shaping.gathering else "run"}

    def _rerun(self, name: str, run_id: str, ended_at: float) -> Json:
        """Clear a run that still stands as it ended at that time, once for each replay's name.

        The note comes first. If the run has changed since the note, it has been cleared.
        """
        key = f"replay#{name}#{run_id}"
        note = self._notes.read([key]).get(key)
        run = History(self._airflow).run(run_id)
        is_unchanged = run and run.state in ENDED and run.time == ended_at
        if not is_unchanged or (note and note["ended_at"] != ended_at):
            return {"is_rerun": False}
        if self._notes.is_in_reach:
            self._notes.write(key, {"ended_at": ended_at})
        if not self._notes.is_in_reach:
            raise DeferError(Defer.LEDGER_UNAVAILABLE)
        return {"is_rerun": self._airflow.clear_run(run_id)["state"] not in ENDED}
