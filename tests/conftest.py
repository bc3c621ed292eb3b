import gc

import pytest


@pytest.fixture(autouse=True)
def thawed():
    """A command that a test runs in this process freezes the collector, which confuses Hypothesis."""
    yield
    gc.unfreeze()
