"""`dagbell try --run`: chooses an Airflow, says what the function does, and follows the runs."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from dagbell.airflow.auth import SESSION_OPENERS, SignIn
from dagbell.airflow.client import Airflow
from dagbell.airflow.transport import Transport
from dagbell.config import Config
from dagbell.config.values import is_loopback
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.errors import ConfigError, DagbellError
from dagbell.core.runs import ENDED
from dagbell.core.timing import Deadline
from dagbell_cli.airflow.api import SIGN_IN_ADVICE, base_url, credentials
from dagbell_cli.common.output import complain, confirm, say, some_of, with_detail
from dagbell_cli.trying.in_memory import Json, LocalFunction, Target, local_function
from dagbell_cli.trying.samples import Sample

_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_FOR_A_CALL = 60
_SECONDS_OF_A_SILENT_SCHEDULER = 60
# These end by themselves. Any other reason needs a person, so the command stops.
_WORTH_WAITING = {
    *(Defer.BACKLOG_FULL, Defer.DATE_BUSY, Defer.KEY_BUSY),
    *(Defer.CONFLICT, Defer.GROUP_HELD, Defer.OUT_OF_TIME),
}
_ADVICE = SIGN_IN_ADVICE | {
    Defer.UNREACHABLE: "Check --url, and that Airflow is up. No proxy is used.",
    Defer.FORBIDDEN: "Check the login. The user needs can_read and can_edit on the DAG, and "
    "can_read and can_create on its runs.",
}


@dataclass(slots=True)
class Outcome:
    """These fields are further keys of `--json`."""

    runs: list[Json] = field(default_factory=list)
    dead_letters: list[Json] = field(default_factory=list)
    stopped: str | None = None  # Why the command did not see everything to its end.

    @property
    def has_failed(self) -> bool:
        is_run_failed = any(run["state"] == "failed" for run in self.runs)
        return bool(is_run_failed or self.dead_letters or self.stopped)


def chosen_airflow(
    config: Config, key: str, url: str | None, username: str | None, ca: Path | None, *, yes: bool
) -> Target:
    workflow, own = config.workflows[key], config.airflow_of(key)
    if workflow.mode != "trigger":
        raise ConfigError(f'{key} has mode = "{workflow.mode}", so dagbell starts no runs for it.')
    if not (find_spec("moto") and find_spec("aws_lambda_powertools")):
        raise ConfigError("--run needs the try extra: install dagbell as dagbell[try].")
    if own.auth == "mwaa" and not url:
        raise ConfigError(
            "MWAA's login needs AWS, which --run never calls. Give --url for a local Airflow."
        )
    url = base_url(url or own.url, otherwise="")
    say(f"This starts real runs of {workflow.dag_id} in the Airflow at {url}.", to_stderr=True)
    if not is_loopback(url):
        confirm("That is not on this machine. Go ahead?", yes=yes)
    auth, login = credentials(username)
    ca_bundle = str(ca) if ca else own.ca_bundle if url == own.url else None
    airflow = own.model_copy(update={"url": url, "auth": auth, "ca_bundle": ca_bundle})
    return Target(config.names_of(key), workflow.model_copy(update={"airflow": airflow}), login)


def run_samples(
    samples: Mapping[int, Sample], target: Target, timeout: int, *, to_stderr: bool
) -> Outcome:
    follower = _Follower(target, to_stderr=to_stderr)
    outcome = follower.outcome
    try:
        follower.require_active_dag()
        with local_function(target) as function:
            follower.follow(function, samples, timeout)
    except DeferError as error:
        advice = _ADVICE.get(error.reason) or error.reason.advice_about(target.workflow.dag_id)
        outcome.stopped = f"{with_detail(error.reason, error.detail)}. {advice}"
    except DagbellError as error:
        outcome.stopped = str(error)
    except KeyboardInterrupt:
        outcome.stopped = "Interrupted. A run may have started just now."
    if outcome.stopped:
        complain(f"Stopped: {outcome.stopped}")
        if any(run["state"] not in ENDED for run in outcome.runs):
            complain("The runs that have not ended stay in Airflow.")
    elif not outcome.runs:
        say("No run was started.", "yellow", to_stderr=to_stderr)
    return outcome


class _Follower:
    def __init__(self, target: Target, *, to_stderr: bool) -> None:
        self.outcome = Outcome()
        self._say = partial(say, to_stderr=to_stderr)
        self._said: set[str] = set()
        self._dead: set[str] = set()  # The log has a line for each event of a dead letter.
        self._numbers: dict[str, int] = {}  # By message ID. A window has none.
        self._deadline = Deadline(time.time)
        where = target.workflow.airflow
        transport = Transport(self._deadline, ca_file=where.ca_bundle)
        open_session = partial(SESSION_OPENERS[where.auth], transport, where.url or "")
        sign_in = SignIn(lambda: target.login, open_session, time.time)
        self._client = Airflow(transport, sign_in, target.workflow.dag_id)

    @property
    def _airflow(self) -> Airflow:
        self._deadline.set(_SECONDS_FOR_A_CALL)
        return self._client

    def require_active_dag(self) -> None:
        if (dag := self._airflow.dag()) is None:
            raise DeferError(Defer.FORBIDDEN)
        if dag["is_paused"]:
            raise DagbellError(f"{self._client.dag_id} is paused. Unpause it in Airflow.")

    def follow(self, function: LocalFunction, samples: Mapping[int, Sample], timeout: int) -> None:
        self._numbers = {function.send(each): number for number, each in samples.items()}
        give_up_at = time.monotonic() + timeout
        while True:
            waits = [line for line in function.deliver() if self._report(line)]
            if function.has_work and not waits:
                self._say_once("A window is open, so the clock skips ahead to when it closes.")
                function.skip_to_next_wake_up()
            elif self._look_at_runs() or function.has_work:
                self.require_active_dag()
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            else:
                return
            if time.monotonic() > give_up_at:
                raise DagbellError(f"Not everything ended in {timeout} s. Raise --timeout.")

    def _report(self, line: Json) -> bool:
        """Says what one line of the function's log means. Returns whether something waits."""
        number = self._numbers.get(line.get("message_id", ""))
        ids = line.get("record_ids", [])
        subject = f"Message {number}" if number else f"The window with {some_of(ids)}"
        cause = with_detail(line.get("reason"), line.get("detail"))
        match line["msg"]:
            case "started" | "duplicate":
                self._note_run(line["run_id"], line["run_url"], is_new=line["msg"] == "started")
            case "ignored":
                self._say_once(f"{subject} has an event that was ignored: {cause}.", "yellow")
            case "rejected" if line["message_id"] not in self._dead:
                self._dead.add(line["message_id"])
                self._say(f"{subject} became a dead letter: {cause}. {line['advice']}", "red")
                why = {"reason": line["reason"], "detail": line["detail"]}
                self.outcome.dead_letters.append({"message": number, **why})
            case "deferred" if line["reason"] in _WORTH_WAITING:
                self._say_once(f"Waiting: {line['reason']}. {line['advice']}", "yellow")
                return True
            case "deferred":
                raise DeferError(line["reason"], line["detail"])
        return False

    def _note_run(self, run_id: str, url: str, *, is_new: bool) -> None:
        known = next((run for run in self.outcome.runs if run["run_id"] == run_id), None)
        if not known:
            self.outcome.runs.append({"run_id": run_id, "url": url, "new": is_new, "state": None})
            self._say(f"Started {url}" if is_new else f"Started nothing, as it exists: {url}")
        elif is_new and (known["state"] or not known["new"]):  # A large run has several lines.
            known.update(new=True, state=None)
            self._say(f"Started again {url}")

    def _look_at_runs(self) -> bool:
        """Returns whether any has yet to end."""
        for run in (each for each in self.outcome.runs if each["state"] not in ENDED):
            if (found := self._airflow.run(run["run_id"])) is None:
                raise DeferError(Defer.FORBIDDEN)
            if not found:
                raise DagbellError(f"The run {run['run_id']} has been deleted.")
            if (state := found["state"]) != run["state"]:
                run["state"] = state
                colour = {"success": "green", "failed": "red"}.get(state)
                self._say(f"{run['run_id']}: {state}", colour)
            date = found.get("logical_date")
            if (
                state not in ENDED
                and date
                and datetime.fromisoformat(date).timestamp() > time.time()
            ):
                self._say_once(f"Waiting: Airflow runs nothing for {date} before then.", "yellow")
        if all(run["state"] in ENDED for run in self.outcome.runs):
            return False
        if (
            time.time() - (self._airflow.scheduler_heartbeat() or 0)
            > _SECONDS_OF_A_SILENT_SCHEDULER
        ):
            self._say_once("Waiting: Airflow's scheduler shows no sign of life.", "yellow")
        return True

    def _say_once(self, text: str, colour: str | None = None) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text, colour)
