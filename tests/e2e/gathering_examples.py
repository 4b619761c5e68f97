"""The manual's examples of `gather`, as written but for their names."""

import re

from tests.support.examples import blocks

_CUSTOMERS, _DAILY, _EXPORTS, *_ = blocks("toml", "docs/how-to/gathering.md")
BUCKET = "gathered"  # Other workflows listen to the manual's bucket.


def _settings_of(example, bucket=BUCKET):
    """The lines of its workflow's table that follow `dag_id`, with `gather` as dotted keys."""
    lines = example.replace("landing", bucket).split("\n", 2)[2]
    own, gather = re.split(r"\[workflows\.\w+\.gather\]\n", lines)
    return own, re.sub(r"(?m)^(?=\w)", "gather.", gather)


def daily(bucket):
    """Its other settings, and those of `gather`."""
    return _settings_of(_DAILY, bucket)


WORKFLOWS = {
    "customers": ("process_orders", "".join(_settings_of(_CUSTOMERS))),
    "days": ("build_daily", "".join(_settings_of(_DAILY))),
    "exports": ("process_invoices", "".join(_settings_of(_EXPORTS))),
}
