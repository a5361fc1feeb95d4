import ctypes.util

import pytest


@pytest.fixture(scope="session", autouse=True)
def own_state(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


def pytest_collection_modifyitems(config, items):
    has_gpu = ctypes.util.find_library("cuda")
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu:
            item.add_marker(pytest.mark.skip(reason="no NVIDIA GPU"))
        if item.get_closest_marker("trainers") and "trainers" not in config.option.markexpr:
            item.add_marker(pytest.mark.skip(reason="run with `-m trainers`"))
