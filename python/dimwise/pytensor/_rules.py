"""Tables of rules, by the class of an op."""

from collections.abc import Callable, Mapping
from typing import Any

type Rule = Callable[..., Any]

# A subclass that defines one of these computes something else than its base does.
_BEHAVIOUR = frozenset({"perform", "impl", "rng_fn", "rng_fn_scipy", "make_thunk"})


def _full_name(kind: type | str) -> str:
    return kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"


class Table:
    """Rules that subclasses inherit. A class from a module that may not be loaded goes by name."""

    def __init__(self) -> None:
        self.by_name: dict[str, Rule] = {}
        self._found: dict[type, Rule | None] = {}

    def __call__[R: Rule](self, *kinds: type | str) -> Callable[[R], R]:
        """A decorator that lists a rule under each of `kinds`."""

        def add(rule: R) -> R:
            self.by_name.update(dict.fromkeys(map(_full_name, kinds), rule))
            self._found.clear()
            return rule

        return add

    def update(self, rules: Mapping[Any, Rule]) -> None:
        for kind, rule in rules.items():
            self(kind)(rule)

    def find(self, kind: type) -> Rule | None:
        if kind not in self._found:
            for base in kind.__mro__:
                found = self.by_name.get(_full_name(base))
                if found or not _BEHAVIOUR.isdisjoint(vars(base)):
                    break
            self._found[kind] = found
        return self._found[kind]


rule = Table()
"""`rule(translator, node, *inputs)` gives the output, a list of outputs, or `NotImplemented`."""

lazy = Table()
"""`lazy(translator, node)` lists the variables to translate first, if those are not the inputs."""

stacked = Table()
"""Rules that also take a `Blockwise` node of their op, whose inputs have batch axes."""
