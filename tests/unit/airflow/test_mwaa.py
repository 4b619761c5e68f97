"""MWAA and private certificate authorities, against a stand-in for MWAA's login."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from fakes.mwaa import ENVIRONMENT, boto_variables, running_fake_mwaa
from fakes.server import Response


@pytest.fixture
def on_mwaa(make_trigger, tmp_path, monkeypatch):
    with ExitStack() as stack:

        def make(version=3, **settings):
            trigger, ca_file = make_trigger(version), tmp_path / "ca.pem"
            mwaa = stack.enter_context(running_fake_mwaa(trigger.airflow, ca_file))
            for name, value in boto_variables(mwaa).items():
                monkeypatch.setenv(name, value)
            defaults = {"auth": "mwaa", "mwaa_environment": ENVIRONMENT, "ca_file": str(ca_file)}
            trigger.settings = replace(trigger.settings, url="", secret="", **defaults | settings)
            trigger.function = trigger.another_function()
            return trigger, mwaa

        yield make


@pytest.mark.parametrize("version", [2, 3])
def test_a_session_is_kept_until_it_expires(on_mwaa, version):
    trigger, mwaa = on_mwaa(version)
    assert trigger.invoke(trigger.message("ord_1"), trigger.message("ord_2")) == []
    assert mwaa.logins == 1

    mwaa.sessions.clear()
    trigger.airflow.tokens = dict.fromkeys(trigger.airflow.tokens)
    assert trigger.invoke(trigger.message("ord_3")) == []
    assert (len(trigger.runs()), mwaa.logins) == (3, 2)


def test_two_hundred_messages_at_ten_calls_a_second_are_two_hundred_runs(on_mwaa):
    trigger, _ = on_mwaa()
    calls = []

    def throttle(_):
        calls.append(trigger.clock.now)
        return Response(429) if calls.count(trigger.clock.now) > 10 else None

    trigger.airflow.interfere = throttle
    waiting = [trigger.message(f"ord_{n}") for n in range(200)]
    for _ in range(40):
        waiting = trigger.invoke(*waiting[:20]) + waiting[20:] if waiting else []
        trigger.clock.now += 5

    assert "airflow_unavailable" in trigger.reasons()
    assert (waiting, len(trigger.runs()), trigger.dead_letters()) == ([], 200, [])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"mwaa_environment": "other"}, "mwaa_refused"), ({"ca_file": None}, "bad_certificate")],
)
def test_a_wrong_environment_or_an_untrusted_certificate_defers(on_mwaa, settings, reason):
    trigger, _ = on_mwaa(**settings)
    message = trigger.message("ord_1")

    assert trigger.invoke(message) == [message]
    assert trigger.reasons() == [reason]
    assert trigger.airflow.requests == []
