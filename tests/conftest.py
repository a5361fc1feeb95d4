import ctypes.util

import pytest


def pytest_collection_modifyitems(items):
    if not ctypes.util.find_library("cuda"):
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no NVIDIA GPU"))
