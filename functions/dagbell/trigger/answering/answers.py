"""Answers the CLI's questions with the function's own login, so that people need none."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from dagbell.airflow.client import Airflow
from dagbell.airflow.history import Cursor, History, RunsUnreadableError
from dagbell.contract.answers import Check
from dagbell.contract.questions import NO_WINDOWS, QUESTION_KEY, WATCH_ADVICE, Question
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.reasons import RejectError
from dagbell.core.runs import ENDED
from dagbell.trigger.answering.doctor import explained, report
from dagbell.trigger.answering.windows import list_windows
from dagbell.trigger.common.dynamodb import MESSAGE_LIFE, if_still
from dagbell.trigger.common.notes import read_notes
from dagbell.trigger.common.services import Services
from dagbell.trigger.common.sources import source_checks
from dagbell.trigger.common.watch_memory import fault_of_the_watch
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.reruns import BEING_CLEARED, Reruns, history_of

Json = dict[str, Any]

_MAX_ANSWER_BYTES = 5_000_000  # Lambda's limit is 6 MB.
_SECONDS_FOR_AN_ANSWER = 3  # The CLI then shows its progress, and asks for more.
_DAY = 86_400


class Answers:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._settings = services.settings
        self._clock = services.clock

    def answer(self, event: Mapping[str, Any]) -> Json:
        question = event[QUESTION_KEY]
        if question == Question.DOCTOR:
            return self._doctor()
        if question in {Question.EXPECTED, Question.EXCUSE}:
            return self._about_deadlines(question, event["about"])
        if question == Question.WINDOWS:
            return self._windows(event["about"])
        return self._about_runs(question, event.get("about", {}))

    def _about_runs(self, question: str, about: Json) -> Json:
        answerers: dict[str, Callable[..., Json]] = {
            Question.RUNS: self._runs,
            Question.HISTORY: partial(self._runs, is_everyones=True),
            Question.RUN: self._run,
            Question.SUMMARY: self._summary,
            Question.REPLAY_UNIT: self._replay_unit,
            Question.REPLAY_START: self._replay_start,
            Question.RERUN: self._rerun,
        }
        if question not in answerers or self._settings.delivery == "arrivals":
            return {}
        try:
            return {"answer": answerers[question](**about)}
        except RunsUnreadableError:
            return {"error": self._unreadable()}
        except DeferError as error:
            finding, advice = explained(error, self._settings)
            return {"error": {"reason": error.reason, "text": f"{finding}: {advice}"}}

    def _doctor(self) -> Json:
        sources = list(map(asdict, source_checks(self._services, with_topics=True)))
        # Use a new connection, so that a cached session or refusal cannot affect the result.
        answer = report(self._services.connect_to_airflow(), self._settings, self._clock())
        fault = fault_of_the_watch(self._services)
        watch = [asdict(Check("watch", "failed", fault, WATCH_ADVICE))] if fault else []
        return answer | {"checks": [*answer["checks"], *sources, *watch]}

    def _about_deadlines(self, question: str, about: Json) -> Json:
        if not (rules := self._settings.expecting):
            text = f"{self._settings.workflow} is deployed without expect. Set it, and deploy."
            return {"error": {"reason": "expects_nothing", "text": text}}
        from dagbell.trigger.answering import deadlines  # noqa: PLC0415 (others have no croniter)

        answerer = deadlines.excuse if question == Question.EXCUSE else deadlines.expected_ids
        return _from_dynamodb(partial(answerer, self._services, rules, **about))

    def _unreadable(self) -> Json:
        dag_id, secret = self._settings.dag_id, self._settings.secret
        text = f"The Airflow user needs can_read on DAG:{dag_id} and on DAG Run:{dag_id}."
        if self._airflow.session.is_airflow_2 and secret:
            text += f" Airflow 2 says the same if the password in the secret {secret} is wrong."
        return {"reason": "runs_unreadable", "text": text}

    def _windows(self, about: Json) -> Json:
        if self._settings.delivery != "gathered":
            return NO_WINDOWS
        ledger = WindowLedger(self._services.table(self._settings.windows_table))
        return _from_dynamodb(partial(list_windows, ledger, **about))

    @cached_property
    def _airflow(self) -> Airflow:
        """Kept, so that a long listing signs in once. Its calls stay out of the metrics."""
        return self._services.connect_to_airflow()

    def _runs(
        self,
        states: list[Any],
        since: float | None,
        until: float | None,
        cursor: Json | None,
        *,
        is_everyones: bool = False,
    ) -> Json:
        """As many pages as fit one answer. `cursor` is None once there are no more."""
        ends_at = self._clock() + _SECONDS_FOR_AN_ANSWER
        following = Cursor(**cursor) if cursor else Cursor.before(until)
        runs: list[Json] = []
        size = left = 0
        history = history_of(self._services, self._airflow)
        if is_everyones:
            history = History(self._airflow, lambda found: {each["dag_run_id"] for each in found})
        for page in history.pages(states, since, cursor=following):
            listed = [run.as_json(with_dates=is_everyones) for run in page.runs]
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
        run = history_of(self._services, self._airflow).run(run_id)
        is_held = run and run.state not in ENDED and (self._airflow.dag() or {}).get("is_paused")
        return {"run": run and run.as_json(), "is_dag_paused": bool(is_held)}

    def _summary(self) -> Json:
        history, now = history_of(self._services, self._airflow), self._clock()
        running, minutes = history.count_running(now), self._settings.alarm_on_run_minutes
        return {
            "running": running,
            "hung": running and minutes and history.count_running(now - minutes * 60),
            "fault_of_the_watch": fault_of_the_watch(self._services),
            "failed": history.count_ended("failed", now - _DAY),
            "succeeded": history.count_ended("success", now - _DAY),
            "queued": (queued := history.count_queued(now)),
            "longest_wait_seconds": round(history.longest_wait(now)) if queued else 0,
            "is_dag_paused": bool((self._airflow.dag() or {}).get("is_paused")),
        }

    def _replay_unit(self) -> Json:
        """A date can have only one run, and packs and windows mix their events."""
        if self._settings.shaping.logical_date:
            return {"unit": "date"}
        if self._settings.delivery == "gathered" and self._settings.gathering.is_join:
            return {"unit": "join"}  # Its IDs can run only together.
        return {"unit": "run" if self._settings.delivery == "direct" else "record"}

    def _replay_start(self, name: str) -> Json:
        """When a replay of this name first began, which may be now."""
        table, key, now = self._services.notes.table, f"replay-start#{name}", self._clock()
        table.put(table.item(key, MESSAGE_LIFE, at=now), if_still("at", None))
        return {"at": table.get_many("", [key])[key]["at"]}

    def _rerun(self, name: str, run_id: str, ended_at: float) -> Json:
        """Clear a run that still stands as it ended at that time, once for each replay's name."""
        key = f"replay#{name}#{run_id}"  # 0.2.0 noted here how the run had ended before its clear.
        note = dict(read_notes(self._services.notes.table, [key])).get(key)
        run = self._airflow.run(run_id)
        if run is None:
            raise RunsUnreadableError
        end = run.get("end_date") and datetime.fromisoformat(run["end_date"]).timestamp()
        is_unchanged = run.get("state") in ENDED and end == ended_at
        if not is_unchanged or (note and note["ended_at"] != ended_at):
            return {"is_rerun": False}
        try:
            return {"is_rerun": Reruns(self._services, self._airflow).replay(name, run)}
        except RejectError:  # It has no tasks.
            return {"is_rerun": False}
        except DeferError as error:
            if error.reason is not Defer.DATE_BUSY:
                raise
            return {"is_rerun": False, "is_being_cleared": error.detail == BEING_CLEARED}


def _from_dynamodb(answer: Callable[[], Json]) -> Json:
    try:
        return {"answer": answer()}
    except DeferError as error:
        return {"error": {"reason": error.reason, "text": error.reason.advice}}
