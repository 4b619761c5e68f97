"""Who runs on which core, how busy the cores are, and the CPU time of processes."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import rig

BusySeconds = Callable[[float, float], list[float]]

# Places in /proc/PID/stat, counted from after the command's name.
_PARENT = 1
_OWN_AND_ENDED_CHILDRENS_TICKS = slice(11, 15)
_IDLE_AND_WAITING_TICKS = slice(4, 6)  # In a core's line of /proc/stat.
_SECONDS_BETWEEN_SAMPLES = 0.05


def cpu_seconds(pids: Iterable[int | None]) -> float:
    """With that of all their descendants, living or ended."""
    family = _family(pids).values()
    ticks = (each for fields in family for each in fields[_OWN_AND_ENDED_CHILDRENS_TICKS])
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def with_a_core_of_their_own(pids: Iterable[int]) -> Iterator[None]:
    """These get the first core, and all else that this process has started gets the second."""
    (first, second), every = _two_cores(), os.sched_getaffinity(0)
    try:
        _pin([os.getpid()], {second})
        _pin(pids, {first})
        yield
    finally:
        _pin([os.getpid()], every)


@contextmanager
def watching_cores() -> Iterator[BusySeconds]:
    """Yields what tells how long each of the two cores was busy between two times."""
    cores, stopping = _two_cores(), threading.Event()
    samples = [(time.time(), _idle_seconds(cores))]

    def sample() -> None:
        while not stopping.wait(_SECONDS_BETWEEN_SAMPLES):
            samples.append((time.time(), _idle_seconds(cores)))

    def busy_seconds(*times: float) -> list[float]:
        (began, before), (ended, after) = (min(samples, key=lambda s: abs(s[0] - t)) for t in times)
        share = (times[1] - times[0]) / (ended - began)
        return [(ended - began - b + a) * share for a, b in zip(before, after, strict=True)]

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield busy_seconds
    finally:
        stopping.set()


@cache  # It is first asked before this process is confined to one.
def _two_cores() -> list[int]:
    if not Path("/proc/self/stat").exists() or len(os.sched_getaffinity(0)) == 1:
        raise rig.Unavailable("A contest needs Linux and two cores. Name other measures in ARGS.")
    return sorted(os.sched_getaffinity(0))[:2]


def _idle_seconds(cores: Iterable[int]) -> list[float]:
    lines = {row[0]: row for row in map(str.split, Path("/proc/stat").read_text().splitlines())}
    ticks = (sum(map(int, lines[f"cpu{core}"][_IDLE_AND_WAITING_TICKS])) for core in cores)
    return [each / os.sysconf("SC_CLK_TCK") for each in ticks]


def _pin(pids: Iterable[int], cores: set[int]) -> None:
    """What they start later inherits it."""
    for pid in _family(pids):
        with suppress(OSError):  # It has just ended.
            for thread in Path(f"/proc/{pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), cores)


def _family(pids: Iterable[int | None]) -> dict[int, list[str]]:
    processes = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            processes[int(file.parent.name)] = file.read_text().rpartition(")")[2].split()
    family = processes.keys() & set(pids)
    while found := {pid for pid, s in processes.items() if int(s[_PARENT]) in family} - family:
        family |= found
    return {pid: processes[pid] for pid in family}
