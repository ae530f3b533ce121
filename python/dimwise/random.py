"""Random draws, of which only the part that is used gets computed."""

from typing import Self

from dimwise._core import Streams, Tensor
from dimwise._multivariate import MultivariateDraws
from dimwise._typing import TensorLike
from dimwise._univariate import UnivariateDraws


class Generator(UnivariateDraws, MultivariateDraws):
    """A source of independent draws, with the methods of `numpy.random.Generator`.

    Each call takes the generator's next stream, so a script gives the same numbers for the same
    `seed=` in any process. A generator with a `name` has streams of its own; one function may not
    use two generators of the same name.

    Parameters may have batch axes. `size` gives the batch axes of the result, and may hold dims.
    """

    def __init__(self, name: str = "") -> None:
        if not isinstance(name, str):
            raise TypeError(
                f"a Generator takes a name, not {name!r}; pass seed= when you call the function"
            )
        self._streams = Streams(name)

    @classmethod
    def from_key(cls, key: TensorLike) -> Self:
        """A generator whose numbers depend on the `uint64` scalar `key` alone, not on the seed."""
        generator = cls.__new__(cls)
        generator._streams = Streams.from_key(key)
        return generator

    def key(self) -> Tensor:
        """Takes the next stream, and gives its key."""
        return self._streams.key()
