"""The graphs of a workflow.

The function's own counts are drawn as zero where it sent none. What only SQS or the watch can know
is drawn only where they have reported it.
"""

import math
from collections.abc import Mapping

from aws_cdk import aws_cloudwatch as cloudwatch

from dagbell.contract.metrics import Metric
from dagbell_cdk.monitoring.signals import Signals, filled
from dagbell_cdk.monitoring.widgets import Graph, Line, Row

_BLUE, _GREEN, _RED, _ORANGE = "#1f77b4", "#2ca02c", "#d62728", "#ff7f0e"
_GREY, _PURPLE = "#999999", "#9467bd"
# With shorter periods, light traffic is a zigzag and a small burst dwarfs the rest of the day.
_FLOW_MINUTES = 15


def count(
    signals: Signals,
    metrics: Mapping[str, cloudwatch.Metric],
    label: str,
    color: str | None = None,
) -> Line:
    """Their sum. The keys must be unique in the graph."""
    return signals.math(filled("SUM", metrics), metrics, label, color)


def summary(signals: Signals) -> Row:
    """Is it working? Each workflow has axes of its own, so that one's burst flattens no other."""
    key = signals.names.workflow
    flow, signals = _whole_watches(signals, _FLOW_MINUTES), _whole_watches(signals, signals.minutes)
    return [
        Graph(f"{key}: in and out, per {flow.minutes} minutes", _flow(flow)),
        Graph(f"{key}: what waits", _waiting(signals), is_quiet=True),
        _age(signals, f"{key}: oldest message (minutes)")
        if signals.names.is_sensor
        else _reasons(signals),
    ]


def details(signals: Signals) -> list[Row]:
    if signals.names.is_sensor:
        return []
    kept = {"repeats": Metric.DUPLICATES, "ignored": Metric.IGNORED}
    invocations = {"calls": signals.of_function("Invocations")}
    rejected = _total(signals, Metric.REJECTED, "all", _GREY)
    rows: list[Row] = [
        [
            _age(signals, "Oldest message (minutes)"),
            Graph("Rejected, by reason", [rejected, signals.by_reason(Metric.REJECTED)]),
            Graph("Left out", _counts(signals, kept | {"extra fields": Metric.DROPPED_FIELDS})),
        ],
        [
            Graph(
                "The function",
                [
                    count(signals, invocations, "invocations", _BLUE),
                    count(signals, signals.faults(), "faults", _RED),
                ],
            )
        ],
    ]
    if signals.workflow.mode == "trigger":
        rows[-1] += _airflow(signals)
    if signals.workflow.gather:
        rows.append(_windows(signals))
    if signals.workflow.pack:
        packed = {"IDs in runs": Metric.RECORD_IDS, "runs": Metric.STARTED}
        rows.append([Graph("Packing", _counts(signals, packed))])
    return rows


def _whole_watches(signals: Signals, minutes: int) -> Signals:
    """Periods of at least that length, which all hold the same number of watches."""
    watch = signals.workflow.watch_minutes if signals.is_watched else 1
    return signals.every(watch * math.ceil(minutes / watch))


def _total(signals: Signals, metric: Metric, label: str, color: str | None) -> Line:
    return count(signals, {metric.lower(): signals.own(metric)}, f"{label}: ${{SUM}}", color)


def _counts(signals: Signals, metrics: Mapping[str, Metric]) -> list[Line]:
    return [_total(signals, metric, label, None) for label, metric in metrics.items()]


def _if_any(signals: Signals, metric: Metric, label: str, color: str) -> Line:
    return signals.own(metric, "Maximum").with_(label=f"{label}: up to ${{MAX}}", color=color)


def _flow(signals: Signals) -> list[Line]:
    lines: list[Line] = [signals.sent().with_(label="messages sent: ${SUM}", color=_GREY)]
    if signals.names.is_sensor:
        taken = {"taken": signals.of_queue("NumberOfMessagesDeleted", "Sum")}
        return [*lines, count(signals, taken, "taken: ${SUM}", _GREEN)]
    lines.append(_total(signals, Metric.EVENTS, "events read", _ORANGE))
    if signals.workflow.mode == "arrivals":
        return [*lines, _total(signals, Metric.NOTED, "noted", _GREEN)]
    lines.append(_total(signals, Metric.STARTED, "runs started", _BLUE))
    if signals.is_watched:
        lines += [
            signals.own(Metric.RUNS_SUCCEEDED).with_(label="seen to succeed: ${SUM}", color=_GREEN),
            signals.own(Metric.RUNS_FAILED).with_(label="seen to fail: ${SUM}", color=_RED),
        ]
    return lines


def _waiting(signals: Signals) -> list[Line]:
    # A retried message is both visible and hidden in one period, so maxima would count it twice.
    messages = {"ready": signals.visible("Average"), "held": signals.hidden("Average")}
    lines: list[Line] = [
        signals.math("ready+held", messages, "messages: up to ${MAX}", _ORANGE),
        signals.dead_letters().with_(label="dead letters: up to ${MAX}", color=_RED),
    ]
    if signals.workflow.mode == "trigger":
        lines.append(_if_any(signals, Metric.QUEUED_RUNS, "queued runs", _PURPLE))
    if signals.is_watched:
        lines.append(_if_any(signals, Metric.RUNNING_RUNS, "running runs", _BLUE))
    if signals.workflow.expect:
        lines.append(_if_any(signals, Metric.MISSING, "late IDs", _GREY))
    return lines


def _reasons(signals: Signals) -> Graph:
    states = {}
    if signals.workflow.has_watch:
        states[Metric.PAUSED] = "workflow paused"
    if signals.is_watched:
        states |= {
            Metric.AIRFLOW_DOWN: "Airflow down",
            Metric.DAG_PAUSED: "DAG paused",
            Metric.STUCK_RUNS: "runs stuck or hung",
        }
    if signals.workflow.gather:
        states[Metric.WINDOW_OVERDUE] = "a window is overdue"
    flags = [
        signals.math(f"IF(m{n}, 1)", {f"m{n}": signals.own(metric, "Maximum")}, label)
        for n, (metric, label) in enumerate(states.items())
    ]
    title = f"{signals.names.workflow}: why it waits"
    return Graph(title, [signals.by_reason(Metric.DEFERRED)], flags=flags)


def _age(signals: Signals, title: str) -> Graph:
    """Each age misses some messages, so one line for both would show zero while they wait."""
    labels = {"unread": "oldest in the queue, retried ones aside"}
    if not signals.names.is_sensor:
        labels["seen"] = "oldest that the function has read"
    ages = signals.ages()
    lines = [signals.math(f"{key}/60", {key: ages[key]}, label) for key, label in labels.items()]
    return Graph(title, lines, alarm_level=signals.workflow.alarm_after_minutes)


def _airflow(signals: Signals) -> Row:
    calls = [
        count(
            signals, {"ok": signals.own(Metric.AIRFLOW_LATENCY, "SampleCount")}, "answered", _GREEN
        ),
        count(signals, {"bad": signals.own(Metric.AIRFLOW_FAILURES)}, "no answer, or 5xx", _RED),
    ]
    times = [signals.own(Metric.AIRFLOW_LATENCY, p).with_(label=p) for p in ("p50", "p95")]
    return [Graph("Calls to Airflow", calls), Graph("Airflow's answer time (ms)", times)]


def _windows(signals: Signals) -> Row:
    windows = {"opened": Metric.WINDOWS_OPENED, "closed": Metric.WINDOWS_CLOSED}
    gathered = {"events gathered": Metric.GATHERED, "IDs in runs": Metric.RECORD_IDS}
    late = {"late": signals.own(Metric.WINDOW_OVERDUE, "Maximum")}
    overdue = signals.math("FILL(late,0)/60", late, "overdue")
    return [
        Graph("Windows", _counts(signals, windows)),
        Graph("Gathering", _counts(signals, gathered)),
        Graph(
            "The most overdue window (minutes)",
            [overdue],
            alarm_level=signals.workflow.alarm_after_minutes,
        ),
    ]
