"""Every op of the installed PyTensor and PyMC has a rule, or is known not to."""

import importlib
import os
import pkgutil
import subprocess
import sys

from dimwise.pytensor._rules import rule
from pytensor.graph.op import Op

PACKAGES = "pytensor.tensor pytensor.scalar pytensor.scan pytensor.xtensor pymc.distributions"
THROUGH_PERFORM = """Complex Fourier RFFTOp IRFFTOp Hyp2F1 Eig Schur QZ Sqrtm TRSYL MinimizeOp
    MinimizeScalarOp RootOp RootScalarOp PolyaGammaRV _PolyaGammaLogDistFunc"""
FOR_USERS_CODE = "CustomDistRV SimulatorRV"
MADE_BY_REWRITES_FOR_OTHER_LINKERS = """CGemv Dot22 Dot22Scalar Gemm LUFactorTridiagonal
    SolveLUFactorTridiagonal"""


def ops():
    for package in map(importlib.import_module, PACKAGES.split()):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for kind in vars(importlib.import_module(found.name)).values():
                if (
                    isinstance(kind, type)
                    and issubclass(kind, Op)
                    and kind.__module__ == found.name
                ):
                    yield kind


def test_ops_without_a_rule_are_the_known_ones():
    kinds = set(ops())
    leaves = kinds - {base for kind in kinds for base in kind.__mro__[1:]}
    missing = {kind.__name__ for kind in leaves if rule.find(kind) is None}
    known = f"{THROUGH_PERFORM} {FOR_USERS_CODE} {MADE_BY_REWRITES_FOR_OTHER_LINKERS}"
    assert missing == set(known.split())


def test_rules_that_go_by_name_name_ops():
    for path in rule.by_name:
        module, name = path.rsplit(".", 1)
        assert issubclass(getattr(importlib.import_module(module), name), Op)


def test_the_linker_needs_no_compiler_and_no_pymc(tmp_path):
    script = """if True:
        import sys, pytensor, dimwise.pytensor
        x = pytensor.tensor.dvector()
        sums = pytensor.scan(lambda a, b: a + b, x, x[0], return_updates=False)
        print(pytensor.function([x], pytensor.grad(sums.sum(), x), mode="DIMWISE")([1, 2]))
        print({"numba", "pymc"} & set(sys.modules))
    """
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        text=True,
        env={"PATH": "", "PYTHONPATH": os.pathsep.join(sys.path), "HOME": str(tmp_path)},
    )
    assert printed.splitlines() == ["[4. 1.]", "set()"]
