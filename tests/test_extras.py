"""What is optional stays so."""

import subprocess
import sys

import dimwise as dw
import pytest
from dimwise._extras import needs_extra


def test_import_loads_only_numpy_and_the_standard_library():
    script = """if True:
        import sys
        before = set(sys.modules)
        import dimwise
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(loaded - sys.stdlib_module_names))
    """
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["dimwise", "numpy"]


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    advice = r"needs dask, .* pip install 'dimwise\[dask\]'$"
    with pytest.raises(ModuleNotFoundError, match=advice), needs_extra("pymc"), needs_extra("dask"):
        import dask  # noqa: F401


def test_other_names_are_missing_as_usual():
    with pytest.raises(AttributeError, match="no attribute 'torch'"):
        _ = dw.torch
