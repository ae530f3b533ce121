"""Every public name and method says what it is."""

import importlib
import inspect
import pkgutil

import dimwise as dw
import pytest

FOUND = [module.name for module in pkgutil.iter_modules(dw.__path__, "dimwise.")]
MODULES = ["dimwise", *(name for name in FOUND if "._" not in name)]


def public(owner, path):
    """The path and value of each function, class, method and property that is dimwise's own."""
    for name in getattr(owner, "__all__", None) or dir(owner):
        value = getattr(owner, name)
        home = getattr(value, "__objclass__", value)
        is_ours = (getattr(home, "__module__", None) or "dimwise").startswith("dimwise")
        if name[0] != "_" and is_ours and (callable(value) or inspect.isdatadescriptor(value)):
            yield f"{path}.{name}", value
            if inspect.isclass(value):
                yield from public(value, f"{path}.{name}")


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    module = importlib.import_module(name)
    found = {name: module, **dict(public(module, name))}
    assert len(found) > 1
    assert [path for path, value in found.items() if not (value.__doc__ or "").strip()] == []
