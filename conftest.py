import os

import pytest

# The tests run side by side on tiny tensors, where torch's own threads only spin. Notebooks inherit this too.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A notebook's cells must run in order in one process. So do the tests that take gigabytes."""
    for item in items:
        if item.path.suffix == ".ipynb":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
        elif item.get_closest_marker("huge"):
            item.add_marker(pytest.mark.xdist_group("huge"))
