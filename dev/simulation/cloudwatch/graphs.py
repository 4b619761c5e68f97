"""Works out the lines of a dashboard's graph from its JSON."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from simulation.cloudwatch.expressions import evaluate
from simulation.cloudwatch.metrics import Metrics, Periods, Series

Json = Mapping[str, Any]

_SEARCH = re.compile(r"SEARCH\('\{(.+?)\} (.+?)', '(\w+)'\)")


@dataclass(frozen=True)
class Line:
    label: str
    times: list[float]
    values: Series
    color: str | None = None
    is_on_the_right: bool = False


def metrics_in(graph: Json) -> Iterator[tuple[str, str, dict[str, str], Json]]:
    """Each metric's namespace, name, dimensions and options, with the shorthand written out."""
    above: list[str] = []
    for *parts, options in graph["metrics"]:
        if parts:
            above = [above[n] if part == "." else part for n, part in enumerate(parts)]
            namespace, name, *pairs = above
            yield namespace, name, dict(zip(pairs[::2], pairs[1::2], strict=True)), options


def lines_of(graph: Json, metrics: Metrics, start: float, end: float) -> list[Line]:
    periods = Periods(start, graph["period"], int((end - start) // graph["period"]))

    def line(options: Json, values: Series, dimensions: Mapping[str, str]) -> Line:
        label = options["label"].replace("${SUM}", f"{sum(filter(None, values)):,.0f}")
        label = label.replace("${MAX}", f"{max(filter(None, values), default=0):,.0f}")
        label = re.sub(r"\$\{PROP\('Dim\.(\w+)'\)\}", lambda found: dimensions[found[1]], label)
        is_on_the_right = options.get("yAxis") == "right"
        return Line(label, periods.starts, values, options.get("color"), is_on_the_right)

    named, plain, computed = {}, [], []
    for namespace, name, where, options in metrics_in(graph):
        values = metrics.series(namespace, name, where, options.get("stat", graph["stat"]), periods)
        if options.get("visible", True):
            plain.append(line(options, values, where))
        else:
            named[options["id"]] = values
    for options in (entry[0] for entry in graph["metrics"] if len(entry) == 1):
        if search := _SEARCH.fullmatch(options["expression"]):
            computed += [line(options, *each) for each in _search(search, metrics, periods)]
        else:
            computed.append(line(options, evaluate(options["expression"], named), {}))
    return computed + plain


def _search(
    search: re.Match[str], metrics: Metrics, periods: Periods
) -> Iterator[tuple[Series, dict[str, str]]]:
    namespace, *keys = search[1].split(",")
    terms = dict(re.findall(r'(\w+)="(.+?)"', search[2]))
    name = terms.pop("MetricName")
    for where in metrics.dimensions_of(namespace, name):
        if where.keys() == set(keys) and terms.items() <= where.items():
            yield metrics.series(namespace, name, where, search[3], periods), where
