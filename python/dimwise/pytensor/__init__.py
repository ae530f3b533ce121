"""PyTensor graphs on dimwise. Importing this registers `mode="DIMWISE"`."""

from dimwise._extras import needs_extra

with needs_extra("pymc"):
    import pytensor  # noqa: F401

from dimwise.pytensor import (  # noqa: F401 (each adds its rules)
    _checks,
    _control,
    _indexing,
    _linalg,
    _random,
    _scalar,
    _scan,
    _signal,
    _sparse,
    _tensor,
    _xtensor,
)
from dimwise.pytensor._fallback import FallbackWarning
from dimwise.pytensor._linker import DimwiseLinker
from dimwise.pytensor._translator import Translator

__all__ = ["DimwiseLinker", "FallbackWarning", "Translator"]
