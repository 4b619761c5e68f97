"""Scenes, each of which has the installed dagbell leave some work unfinished.

A scene is a public function of one of these modules. It runs on moto, takes the `make_trigger`
fixture, and returns all that is then stored. A release's records are its own code's results.
"""

import inspect
from importlib import import_module

# Each module, with the first release that can play its scenes.
_SINCE = {
    "messages": (0, 1),
    "packs": (0, 1),
    "repairs": (0, 1),
    "outbox": (0, 1),
    "windows": (0, 2),
    "reruns": (0, 2),
    "notes": (0, 2),
    "listings": (0, 2),
}


def scenes_of(version):
    release = tuple(map(int, version.split(".")))
    modules = [import_module(f"{__name__}.{k}") for k, since in _SINCE.items() if since <= release]
    return {
        name: scene
        for module in modules
        for name, scene in inspect.getmembers(module, inspect.isfunction)
        if scene.__module__ == module.__name__ and not name.startswith("_")
    }
