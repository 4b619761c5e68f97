"""The CPU time of processes, with that of all their descendants, living or ended."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import rig

# Places in /proc/PID/stat, counted from after the command's name.
_PARENT = 1
_OWN_AND_ENDED_CHILDRENS_TICKS = slice(11, 15)


def cpu_seconds(pids: Iterable[int | None]) -> float:
    if not Path("/proc/self/stat").exists():
        raise rig.Unavailable("Measuring CPU time needs Linux. Name other measures in ARGS.")
    processes = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # It has just ended.
            processes[int(file.parent.name)] = file.read_text().rpartition(")")[2].split()
    family = processes.keys() & set(pids)
    while found := {pid for pid, s in processes.items() if int(s[_PARENT]) in family} - family:
        family |= found
    ticks = (each for pid in family for each in processes[pid][_OWN_AND_ENDED_CHILDRENS_TICKS])
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
