import random
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from rig.errors import RigError, WaitTimeout

LOOPBACK = "127.0.0.1"
# The system gives higher ports to outgoing connections, and one of those could take a server's
# port while the server is starting or stopped. Each process has its own order.
_PORTS = iter(random.SystemRandom().sample(range(12_000, 32_000), 20_000))

T = TypeVar("T")


def wait_until(
    condition: Callable[[], T | None], *, what: str, timeout: float = 60, interval: float = 0.2
) -> T:
    """Poll `condition` and return its first truthy value. Its exceptions pass through."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() >= deadline:
            raise WaitTimeout(f"Waited {timeout:g} s in vain for {what}.")
        time.sleep(interval)
    return value


def free_port() -> int:
    for port in _PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port
    raise RigError("No port is free.")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0
