import warnings

import pytensor
import pytest
from dimwise.pytensor import FallbackWarning
from python_linker import PYTHON


@pytest.fixture(autouse=True)
def without_compilers_or_fallbacks():
    with pytensor.config.change_flags(cxx="", mode=PYTHON), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        warnings.simplefilter("error", FallbackWarning)
        yield
