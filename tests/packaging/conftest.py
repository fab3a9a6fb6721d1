"""These tests install outside the checkout, and take the dependencies from the package index."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def wheel():
    """The manylinux wheel that `make wheel` built. Its source distribution lies beside it."""
    if "WARPKILN_TEST_WHEEL" not in os.environ:
        pytest.skip("needs the wheel that `make test-packaging` builds and names in WARPKILN_TEST_WHEEL")
    return Path(os.environ["WARPKILN_TEST_WHEEL"]).resolve(strict=True)
