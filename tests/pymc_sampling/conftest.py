import pytensor
import pytest


@pytest.fixture(autouse=True)
def python_linker():
    """PyMC is the reference here, and need not spend seconds on compiling."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield
