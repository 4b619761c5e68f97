"""What packing decides, with no ledger and no Airflow."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from dagbell.core.deferrals import Defer
from dagbell.core.reasons import Reject
from dagbell.core.runs import Run
from dagbell.trigger.common.outcomes import Deferred, Rejected, Started
from dagbell.trigger.delivery.chunks import Chunk
from dagbell.trigger.delivery.packed import packing
from dagbell.trigger.delivery.packed.pack import Fate, Pack, State

REFUSED, FAILED = Rejected(Reject.PARAMS_REFUSED), Deferred(Defer.SERVER_ERROR)
PACK = Pack("p", [Run(key, (key,)) for key in "abcd"])


def batch_of(keys, pack=PACK, *, fifo=False):
    message = SimpleNamespace(group="g", receive_count=1, is_returning=False, is_redriven=False)
    chunks = [Chunk(message, key, Run(key, (key,))) for key in keys]
    batch = packing.begun(chunks, fifo=fifo, max_ids=4)
    return packing.with_pack(batch, pack, adding=[key for key in keys if key in pack.keys])


def offers(batch):
    return ["".join(each) for each in batch.offers]


@pytest.mark.parametrize(("fifo", "order"), [(False, ["xy", "ab"]), (True, ["ab", "xy"])])
def test_new_chunks_go_before_an_old_pack_unless_order_matters(fifo, order):
    assert offers(packing.with_first_offers(batch_of("abxy", fifo=fifo), "abxy")) == order


def test_halving_goes_on_where_the_last_delivery_stopped():
    batch = batch_of("abcd", replace(PACK, fate=Fate(State.NARROWED, smallest_offer=2)))

    assert offers(packing.with_first_offers(batch, "abcd")) == ["a", "bcd"]


@pytest.mark.parametrize(
    ("failure", "order"), [(REFUSED, ["xy", "ab", "cd"]), (FAILED, ["ab", "cd", "xy"])]
)
def test_halves_wait_their_turn_only_after_a_refusal(failure, order):
    batch = replace(batch_of("abcdxy"), offers=("xy",))

    assert offers(packing.after_offering(batch, "abcd", failure, is_outage=False)) == order


def test_no_member_is_blamed_for_a_pack_that_cannot_be_divided():
    batch = batch_of("abcd", replace(PACK, is_unreadable=True))

    after = packing.after_offering(batch, "abcd", REFUSED, is_outage=False)

    assert after.outcomes == dict.fromkeys("abcd", Deferred(Defer.CANNOT_VERIFY))


def test_a_run_settles_its_members_even_after_a_failure_and_frees_the_others():
    batch = packing.failed(batch_of("abcd"), "a", FAILED)
    closed = replace(PACK, fate=Fate(State.CLOSED, carried=(0, 1)))

    after = packing.with_pack(batch, closed, is_new_run=True)

    assert after.outcomes == {key: Started(Run("dagbell__p", (key,))) for key in "ab"}
    assert (after.packs, after.ready("abcd")) == ({}, ["c", "d"])


@pytest.mark.parametrize(("failure", "ready"), [(FAILED, []), (REFUSED, ["y"])])
def test_only_a_chunk_that_waits_holds_up_its_fifo_group(failure, ready):
    assert packing.failed(batch_of("xy", fifo=True), "x", failure).ready("xy") == ready
