"""The methods of a generator that draw vectors, matrices and orderings."""

from dimwise._core import Streams, Tensor, build
from dimwise._typing import Axis, Length, ShapeLike, TensorLike


def _require_one_of(name: str, value: str, options: tuple[str, ...]) -> None:
    if value not in options:
        raise ValueError(f"{name} must be one of {options}, not {value!r}")


class MultivariateDraws:
    """Each takes parameters with batch axes. The support axes come last, and keep their names."""

    _streams: Streams

    def multivariate_normal(
        self,
        mean: TensorLike,
        cov: TensorLike | None = None,
        size: ShapeLike | None = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
        chol: TensorLike | None = None,
    ) -> Tensor:
        """Normal vectors, from a covariance or else from its lower Cholesky factor `chol`.

        `cov` must be symmetric and positive semidefinite, and it is an error if it is not.
        NumPy's `check_valid`, `tol` and `method` are accepted, and change nothing.
        """
        _require_one_of("check_valid", check_valid, ("warn", "raise", "ignore"))
        _require_one_of("method", method, ("svd", "eigh", "cholesky"))
        if cov is not None and chol is None:
            return self._streams.draw("multivariate_normal", (mean, cov), size)
        if chol is not None and cov is None:
            return self._streams.draw("multivariate_normal_cholesky", (mean, chol), size)
        raise TypeError("multivariate_normal takes either cov or chol")

    def multivariate_t(
        self,
        loc: TensorLike | None = None,
        shape: TensorLike = 1.0,
        df: TensorLike = 1.0,
        size: ShapeLike | None = None,
    ) -> Tensor:
        """Student t vectors. As in SciPy, a scalar or a vector for `shape` is a diagonal."""
        return build("multivariate_t", self._streams, loc, shape, df, size)

    def matrix_normal(
        self,
        mean: TensorLike | None = None,
        rowcov: TensorLike = 1.0,
        colcov: TensorLike = 1.0,
        size: ShapeLike | None = None,
    ) -> Tensor:
        """Normal matrices, with one covariance among the rows and one among the columns."""
        return build("matrix_normal", self._streams, mean, rowcov, colcov, size)

    def dirichlet(self, alpha: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Shares that add up to 1. A concentration of 0 gives a share of 0."""
        return self._streams.draw("dirichlet", (alpha,), size)

    def multinomial(
        self, n: TensorLike, pvals: TensorLike, size: ShapeLike | None = None
    ) -> Tensor:
        """Counts of `n` trials. The last cell has the probability that the others leave."""
        return self._streams.draw("multinomial", (n, pvals), size)

    def dirichlet_multinomial(
        self, alpha: TensorLike, n: TensorLike, size: ShapeLike | None = None
    ) -> Tensor:
        """Counts of `n` trials whose probabilities are a Dirichlet draw."""
        return self._streams.draw("dirichlet_multinomial", (alpha, n), size)

    def multivariate_hypergeometric(
        self,
        colors: TensorLike,
        nsample: TensorLike,
        size: ShapeLike | None = None,
        method: str = "marginals",
    ) -> Tensor:
        """Counts of each color among `nsample` items that are taken without replacement.

        NumPy's `method` is accepted, and changes nothing.
        """
        _require_one_of("method", method, ("marginals", "count"))
        return self._streams.draw("multivariate_hypergeometric", (colors, nsample), size)

    def wishart(self, df: TensorLike, scale: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Wishart matrices, whose mean is `df * scale`."""
        return build("wishart", self._streams, df, scale, size)

    def invwishart(
        self, df: TensorLike, scale: TensorLike, size: ShapeLike | None = None
    ) -> Tensor:
        """The inverses of Wishart matrices whose scale is the inverse of `scale`."""
        return build("invwishart", self._streams, df, scale, size)

    def lkj(self, n: Length, eta: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """`n` by `n` correlation matrices, with a density in proportion to `det**(eta - 1)`."""
        return build("lkj", self._streams, n, eta, size)

    def choice(
        self,
        a: TensorLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: TensorLike | None = None,
        axis: Axis = 0,
        shuffle: bool = True,
    ) -> Tensor:
        """Elements of `a` along `axis`, or integers below `a`, with probabilities `p`.

        Without replacement, the axes of `size` are the support of one draw and come after any batch
        axes of `p`. The order is random whatever `shuffle` says.
        """
        return build("choice", self._streams, a, size, replace, p, axis)

    def permutation(
        self, x: TensorLike, axis: Axis = 0, *, size: ShapeLike | None = None
    ) -> Tensor:
        """`x` in a random order along `axis`, or the integers below `x`.

        The axes of `size`, for as many independent orders, come just before that axis.
        """
        return build("permutation", self._streams, x, axis, size)

    def permuted(self, x: TensorLike, *, axis: Axis | None = None) -> Tensor:
        """`x` with each lane along `axis` in its own order, or else with all elements shuffled."""
        return build("permuted", self._streams, x, axis)
