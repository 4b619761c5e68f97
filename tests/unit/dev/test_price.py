"""The prices that the manual gives for a million events are those that the function incurs."""

import re

import pytest

from bench.measures import price
from rig.tools import CHECKOUT


@pytest.mark.parametrize(
    ("bill", "budget"),
    [(price.packed, 1.00), (lambda: price.gathered(together=1), 5.50)],
    ids=["packed", "gathered"],
)
def test_a_million_events_cost_what_the_manual_says(bill, budget):
    page = (CHECKOUT / "docs/explanation/cost.md").read_text(encoding="utf-8")
    (totals,) = re.findall(r"^\| \*\*A million, USD\*\*.*", page, re.MULTILINE)

    total = sum(bill().values())

    assert total <= budget
    assert f"**{total:.2f}**" in totals
