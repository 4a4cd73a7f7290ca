"""Devices, options and settings for every test."""

import gc
import os
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores are for pytest's own workers
gc.set_threshold(100_000, 50)  # netlists and graphs are many objects, and little garbage

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Or it would parse all that a worker has imported for constants, and draw examples from those.
mock.patch.object(providers, "_get_local_constants", providers.Constants).start()


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_collection_finish():
    gc.freeze()  # or every full collection searches torch, onnx and all the tests


def device_fixture(kind, config):
    @pytest.fixture(scope="session")
    def fixture():
        import tidegate

        with tidegate.open(kind, config=config) as device:
            yield device

    return fixture


model_tiny = device_fixture("model", "tiny")
model_85f = device_fixture("model", "ecp5-85f")
rtl_tiny = device_fixture("rtl", "tiny")
rtl_85f = device_fixture("rtl", "ecp5-85f")  # takes a minute to build, so only for slow tests


@pytest.fixture(scope="session")
def rtl_laned():
    import tidegate
    from support.core.configs import LANED, rtl_link

    with tidegate.open(rtl_link(LANED)) as device:
        yield device


@pytest.fixture(scope="session")
def trained_models():
    """The folder of other people's trained models, if `make models` has fetched them."""
    from support import trained

    if missing := trained.missing():
        pytest.skip(f"`make models` fetches {', '.join(missing)}")
    return trained.folder()
