"""A listing that is too long for one of the gateway's replies."""

import sys

import pytest

from tests.released.stages import saved_desk
from tests.support.gateway import OPERATOR, Desk


def long_listing(make_trigger):
    desk = Desk()
    desk.add(body="ord_1")
    desk.add(body="ord_2")
    (module,) = (
        each
        for name, each in sys.modules.items()
        if name.startswith("dagbell.gateway") and name.endswith(".listings")
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_PAGE_BYTES", 100)  # A real page would make a record of 200 kB.
        return saved_desk(desk, look=desk.finish(OPERATOR, "look", ids_only=True))
