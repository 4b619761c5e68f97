"""`dagbell try`: shows what a workflow would do with a message, and with --run does it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Annotated

import typer

from dagbell.config import DEFAULT_PATH, load_config
from dagbell.core.errors import ConfigError
from dagbell.reading.rule_checks import rule_warnings
from dagbell.reading.rules import ReadingRules
from dagbell.reading.screen import screen_warning
from dagbell_cli.common.failures import FAILURE
from dagbell_cli.common.options import AsJson, CaBundle, ConfigPath, Url, Username, WorkflowKey, Yes
from dagbell_cli.common.output import counted, show_json, warn
from dagbell_cli.trying.samples import Sample, read_samples
from dagbell_cli.trying.trials import Trial, try_samples
from dagbell_cli.trying.views import show_trials

_File = Annotated[
    str,
    typer.Argument(
        help="A body, JSON Lines, a Lambda event or the output of `aws sqs receive-message`. "
        "Give a path, the JSON itself, a record ID, or - for standard input.",
        show_default=False,
    ),
]
_Attributes = Annotated[
    list[str] | None,
    typer.Option("--attribute", metavar="NAME=VALUE", help="Add an SQS message attribute."),
]
_Run = Annotated[
    bool, typer.Option("--run", help="Start the runs in your own Airflow, with AWS in memory.")
]
_Timeout = Annotated[int, typer.Option(min=1, help="With --run, the most seconds to wait.")]


def try_(
    workflow: WorkflowKey,
    file: _File,
    *,
    attribute: _Attributes = None,
    run: _Run = False,
    url: Url = None,
    username: Username = None,
    ca_bundle: CaBundle = None,
    timeout: _Timeout = 1800,
    yes: Yes = False,
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Show what a workflow would do with a message, offline. Exits with 1 if it rejects one.

    With --run, send it through the real function to your Airflow, and wait for the runs to end.
    """
    loaded = load_config(config or DEFAULT_PATH)
    if workflow not in loaded.workflows:
        known = ", ".join(loaded.workflows)
        raise ConfigError(f"There is no workflow {workflow}. The file has {known}.")
    added = dict(map(_name_and_value, attribute or []))
    samples = [
        replace(each, attributes={**each.attributes, **added}) for each in read_samples(file)
    ]

    trials = list(try_samples(samples, loaded, workflow))
    warnings = list(_warnings(trials, loaded.workflows[workflow].reading_rules))
    outcome = None
    if run:
        from dagbell_cli.trying import running  # noqa: PLC0415 (it needs boto3, which is slow)

        target = running.chosen_airflow(loaded, workflow, url, username, ca_bundle, yes=yes)
        outcome = running.run_samples(
            _sendable(samples, trials), target, timeout, to_stderr=as_json
        )
    if as_json:
        more = asdict(outcome) if outcome else {}
        show_json({"events": list(map(asdict, trials)), "warnings": warnings, **more})
    else:
        if not run:
            show_trials(trials, loaded.workflows[workflow])
        for warning in warnings:
            warn(warning)
    if outcome.has_failed if outcome else any(trial.outcome == "rejected" for trial in trials):
        raise typer.Exit(FAILURE)


def _name_and_value(attribute: str) -> tuple[str, str]:
    name, equals, value = attribute.partition("=")
    if not (name and equals):
        raise ConfigError("--attribute must be a name, = and a value, such as type=paid.")
    return name, value


def _sendable(samples: Sequence[Sample], trials: Sequence[Trial]) -> dict[int, Sample]:
    """By their numbers. In AWS the sources' filters would keep the others from the queue."""
    unsent = {trial.message for trial in trials if trial.outcome == "unsent"}
    unsent -= {trial.message for trial in trials if trial.outcome != "unsent"}
    if unsent:
        warn(f"Left out {counted(len(unsent), 'message')} that no source would send.")
    return {number: each for number, each in enumerate(samples, start=1) if number not in unsent}


def _warnings(trials: Sequence[Trial], rules: ReadingRules) -> Iterator[str]:
    yield from rule_warnings(rules)
    record_ids = (each for trial in trials for each in trial.record_ids)
    warnings = (screen_warning(each, rules.id_pattern, rules.screen) for each in record_ids)
    if warning := next(filter(None, warnings), None):
        yield warning
    if any(trial.wrappers[:1] == ["SQS"] for trial in trials):
        yield (
            "An SQS record was read as a message's body, which is how EventBridge Pipes sends it. "
            "If you copied it out of a Lambda event, give the whole event or the record's body."
        )
    if len(trials) > 1 and all(trial.match is False for trial in trials):
        yield "match holds for none of these events."
