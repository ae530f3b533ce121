import warnings

import numpy as np
import pytest
from onnx.backend.test.loader import load_model_tests


@pytest.fixture(scope="session")
def cases():
    """The `onnx` package's own test cases for each operator."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")
