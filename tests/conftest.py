import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def private_environment(tmp_path_factory):
    """Keeps the user's settings and compile cache out of the tests, and the tests out of them."""
    os.environ["NKCTL_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    for name in ("NKCTL_DISABLE", "NKCTL_DEBUG", "COLUMNS", "NO_COLOR"):
        os.environ.pop(name, None)
