"""A pytest plugin that gives one worker all the tests that need the same costly service."""

import pytest

# The longest come first. Every other file is a group of its own, and those fill the gaps.
_GROUPS = ("airflow", "provider", "infra", "aws", "spanner")
_GROUP_OF_FIXTURE = {
    "airflow3": "airflow",
    "airflow2": "airflow",
    "aws": "aws",
    "spanner": "spanner",
}
_GROUP = pytest.StashKey[str]()


def _group_of(item):
    path = item.path.relative_to(item.config.rootpath / "tests")
    folder = path.parts[0]
    if folder in _GROUPS:
        return folder
    if folder == "e2e":
        # A parameter can name a fixture that the test asks for only when it runs.
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else []
        needs = [*item.fixturenames, *parameters]
        for fixture, group in _GROUP_OF_FIXTURE.items():
            if fixture in needs:
                return group
    return path.with_suffix("").as_posix()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.stash[_GROUP] = _group_of(item)
        item.add_marker(pytest.mark.xdist_group(item.stash[_GROUP]))
    result = yield  # Here pytest orders the tests by their fixtures, which a stable sort keeps.
    order = list(dict.fromkeys([*_GROUPS, *(item.stash[_GROUP] for item in items)]))
    items.sort(key=lambda item: order.index(item.stash[_GROUP]))
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """End every fixture with its group, as an idle Airflow takes a third of a core."""
    group = item.stash[_GROUP]
    if nextitem and group in _GROUPS and nextitem.stash[_GROUP] != group:
        return item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    return None
