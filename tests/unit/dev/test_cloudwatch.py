"""The simulated CloudWatch against the worked examples in AWS's user guide."""

import pytest

from simulation.cloudwatch.alarms import ALARM, OK, changes, state_after
from simulation.cloudwatch.expressions import evaluate
from simulation.cloudwatch.metrics import Metrics

KEPT = "kept"
_ = None


def alarm(needed, treatment, **more):
    return {
        "EvaluationPeriods": 3,
        "DatapointsToAlarm": needed,
        "ComparisonOperator": "GreaterThanThreshold",
        "Threshold": 0,
        "TreatMissingData": treatment,
        **more,
    }


@pytest.mark.parametrize(
    ("needed", "points", "ignore", "breaching", "not_breaching"),
    [
        (3, [0, _, 1, _, 1], OK, OK, OK),
        (3, [_, _, _, _, 0], OK, OK, OK),
        (3, [_, _, _, _, _], KEPT, ALARM, OK),
        (3, [0, 1, 1, _, 1], ALARM, ALARM, ALARM),
        (3, [_, _, 1, _, _], KEPT, ALARM, OK),
        (2, [0, _, 1, _, 1], ALARM, ALARM, ALARM),
        (2, [0, 0, 1, 0, 1], ALARM, ALARM, ALARM),
        (2, [0, _, 1, _, _], OK, ALARM, OK),
        (2, [_, _, _, _, 0], OK, ALARM, OK),
        (2, [_, _, _, 1, _], KEPT, ALARM, OK),
    ],
)
def test_missing_data(needed, points, ignore, breaching, not_breaching):
    treatments = ("ignore", "breaching", "notBreaching")

    states = [state_after(KEPT, alarm(needed, each), points) for each in treatments]

    assert states == [ignore, breaching, not_breaching]


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("IF(a, b, c)", [30, 0, 20, _, _]),
        ("IF(a, 5, c)", [5, 5, 20, _, _]),
        ("IF(a, b, 5)", [30, 0, 5, 5, _]),
        ("IF(a, b)", [30, 0, _, _, _]),
        ("b + c", [30, 0, 20, 0, 50]),
        ("b / a", [30, 0, _, _, _]),
        ("c > b", [0, 0, 1, 0, 0]),
        ("a > 0 OR c == 20", [1, 1, 1, 0, 1]),
        ("MAX([FILL(a,0),FILL(c,0)])", [1, 1, 20, 0, 20]),
    ],
)
def test_metric_math(expression, result):
    series = {"a": [1, 1, 0, 0, _], "b": [30, _, 0, 0, 30], "c": [0, 0, 20, _, 20]}

    assert evaluate(expression, series) == result


def test_what_the_simulation_does_not_know_is_an_error_and_not_a_guess():
    with pytest.raises(ValueError, match="does not know RATE"):
        evaluate("RATE(a)", {"a": [1]})


def test_periods_slide_and_only_a_state_with_actions_notifies():
    metric = {"Namespace": "N", "MetricName": "M", "Dimensions": [], "Statistic": "Sum"}
    sliding = alarm(1, "notBreaching", Period=300, AlarmActions=["topic"], **metric)
    metrics = Metrics()
    metrics.put("N", "M", {}, time=3610, value=1)

    found = [(c.time, c.state, c.notifies) for c in changes(sliding, metrics, 0, 7200)]

    # The one real point counts for as long as it is in the evaluation range, of five periods.
    assert found == [(60, OK, False), (3660, ALARM, True), (3660 + 1500, OK, False)]
