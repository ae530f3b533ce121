"""The methods of `Generator` whose draws are scalars."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from dimwise._core import Streams, Tensor, elementwise
from dimwise._typing import ShapeLike, TensorLike


def _as_float(draw: Tensor, dtype: DTypeLike) -> Tensor:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"the dtype must be float32 or float64, not {np.dtype(dtype)}")
    return draw.astype(dtype)


class UnivariateDraws:
    """NumPy's scalar distributions, and under SciPy's names some that NumPy lacks."""

    _streams: Streams

    def random(self, size: ShapeLike | None = None, dtype: DTypeLike = "float64") -> Tensor:
        """Numbers strictly between 0 and 1."""
        draw = _as_float(self.uniform(size=size), dtype)
        # Rounding to float32 may reach 1.
        return draw if draw.dtype == np.float64 else elementwise("minimum", draw, 1 - 2**-24)

    def integers(
        self,
        low: TensorLike,
        high: TensorLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = "int64",
        endpoint: bool = False,
    ) -> Tensor:
        """Integers from `low` up to `high`, or from 0 up to `low`. `endpoint` includes the last."""
        bounds = (0, low) if high is None else (low, high)
        return self._streams.integers(bounds, size, dtype, bool(endpoint))

    def standard_normal(
        self, size: ShapeLike | None = None, dtype: DTypeLike = "float64"
    ) -> Tensor:
        """Normal numbers with mean 0 and standard deviation 1."""
        return _as_float(self.normal(size=size), dtype)

    def standard_exponential(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike = "float64",
        method: Literal["zig", "inv"] = "zig",
    ) -> Tensor:
        """Exponential numbers with mean 1. Both of NumPy's methods give the same numbers here."""
        if method not in ("zig", "inv"):
            raise ValueError(f"method must be 'zig' or 'inv', not {method!r}")
        return _as_float(self.exponential(size=size), dtype)

    def standard_gamma(
        self, shape: TensorLike, size: ShapeLike | None = None, dtype: DTypeLike = "float64"
    ) -> Tensor:
        """Gamma numbers with scale 1."""
        return _as_float(self.gamma(shape, size=size), dtype)

    def standard_t(self, df: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Student's t with `df` degrees of freedom."""
        return self.t(df, size=size)

    def standard_cauchy(self, size: ShapeLike | None = None) -> Tensor:
        """Cauchy numbers with location 0 and scale 1."""
        return self.cauchy(size=size)

    def uniform(
        self, low: TensorLike = 0.0, high: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Numbers spread evenly from `low` to `high`."""
        return self._streams.draw("uniform", (low, high), size)

    def power(self, a: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Numbers from 0 to 1 with a density of `a * x**(a - 1)`."""
        return self._streams.draw("power", (a,), size)

    def triangular(
        self, left: TensorLike, mode: TensorLike, right: TensorLike, size: ShapeLike | None = None
    ) -> Tensor:
        """Numbers whose density rises in a line from `left` to `mode`, and falls to `right`."""
        return self._streams.draw("triangular", (left, mode, right), size)

    def truncnorm(
        self,
        a: TensorLike,
        b: TensorLike,
        loc: TensorLike = 0.0,
        scale: TensorLike = 1.0,
        size: ShapeLike | None = None,
    ) -> Tensor:
        """Normal numbers that are from `a` to `b` standard deviations from `loc`."""
        return self._streams.draw("truncnorm", (a, b, loc, scale), size)

    def vonmises(self, mu: TensorLike, kappa: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Angles from -pi to pi around `mu`, with concentration `kappa`."""
        return self._streams.draw("vonmises", (mu, kappa), size)

    def normal(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Normal numbers with mean `loc` and standard deviation `scale`."""
        return self._streams.draw("normal", (loc, scale), size)

    def halfnorm(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """`loc` plus the magnitude of a normal number with standard deviation `scale`."""
        return self._streams.draw("halfnorm", (loc, scale), size)

    def t(
        self,
        df: TensorLike,
        loc: TensorLike = 0.0,
        scale: TensorLike = 1.0,
        size: ShapeLike | None = None,
    ) -> Tensor:
        """Student's t with `df` degrees of freedom, a location and a scale."""
        return self._streams.draw("t", (df, loc, scale), size)

    def cauchy(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Cauchy numbers with a location and a scale."""
        return self._streams.draw("cauchy", (loc, scale), size)

    def laplace(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Laplace, or double exponential, numbers."""
        return self._streams.draw("laplace", (loc, scale), size)

    def logistic(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Logistic numbers."""
        return self._streams.draw("logistic", (loc, scale), size)

    def gumbel(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Gumbel numbers, as for a maximum."""
        return self._streams.draw("gumbel", (loc, scale), size)

    def exponential(self, scale: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Exponential numbers with mean `scale`."""
        return self._streams.draw("exponential", (scale,), size)

    def lognormal(
        self, mean: TensorLike = 0.0, sigma: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Numbers whose logarithm is normal with this mean and standard deviation."""
        return self._streams.draw("lognormal", (mean, sigma), size)

    def pareto(self, a: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Pareto numbers of the second kind, which start at 0. SciPy calls them `lomax`."""
        return self._streams.draw("pareto", (a,), size)

    def rayleigh(self, scale: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Rayleigh numbers with mode `scale`."""
        return self._streams.draw("rayleigh", (scale,), size)

    def wald(self, mean: TensorLike, scale: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Inverse Gaussian numbers."""
        return self._streams.draw("wald", (mean, scale), size)

    def weibull(self, a: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Weibull numbers with shape `a` and scale 1."""
        return self._streams.draw("weibull", (a,), size)

    def gamma(
        self, shape: TensorLike, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Gamma numbers with mean `shape * scale`."""
        return self._streams.draw("gamma", (shape, scale), size)

    def chisquare(self, df: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Chi-squared numbers with `df` degrees of freedom."""
        return self._streams.draw("chisquare", (df,), size)

    def invgamma(
        self,
        a: TensorLike,
        loc: TensorLike = 0.0,
        scale: TensorLike = 1.0,
        size: ShapeLike | None = None,
    ) -> Tensor:
        """`loc` plus `scale` over a gamma number of shape `a`."""
        return self._streams.draw("invgamma", (a, loc, scale), size)

    def beta(self, a: TensorLike, b: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Beta numbers with mean `a / (a + b)`."""
        return self._streams.draw("beta", (a, b), size)

    def f(self, dfnum: TensorLike, dfden: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Fisher's ratio of variances."""
        return self._streams.draw("f", (dfnum, dfden), size)

    def noncentral_chisquare(
        self, df: TensorLike, nonc: TensorLike, size: ShapeLike | None = None
    ) -> Tensor:
        """Chi-squared numbers with noncentrality `nonc`."""
        return self._streams.draw("noncentral_chisquare", (df, nonc), size)

    def noncentral_f(
        self, dfnum: TensorLike, dfden: TensorLike, nonc: TensorLike, size: ShapeLike | None = None
    ) -> Tensor:
        """Fisher's ratio of variances, with noncentrality `nonc` in the numerator."""
        return self._streams.draw("noncentral_f", (dfnum, dfden, nonc), size)

    def poisson(self, lam: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Poisson counts with mean `lam`."""
        return self._streams.draw("poisson", (lam,), size)

    def negative_binomial(
        self, n: TensorLike, p: TensorLike, size: ShapeLike | None = None
    ) -> Tensor:
        """The failures before success number `n`, each trial succeeding with chance `p`."""
        return self._streams.draw("negative_binomial", (n, p), size)

    def geometric(self, p: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """The trials up to and including the first success, at most the greatest int64."""
        return self._streams.draw("geometric", (p,), size)

    def logseries(self, p: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Counts from 1 up, with chances in proportion to `p**k / k`."""
        return self._streams.draw("logseries", (p,), size)

    def zipf(self, a: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Counts from 1 to the greatest int64, with chances in proportion to `k**-a`."""
        return self._streams.draw("zipf", (a,), size)

    def bernoulli(self, p: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """1 with chance `p`, else 0."""
        return self._streams.draw("bernoulli", (p,), size)

    def categorical(self, p: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """A position along the last axis of `p`, which holds their chances."""
        return self._streams.draw("categorical", (p,), size)

    def binomial(self, n: TensorLike, p: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """The successes in `n` trials, each with chance `p`."""
        return self._streams.draw("binomial", (n, p), size)

    def betabinom(
        self, n: TensorLike, a: TensorLike, b: TensorLike, size: ShapeLike | None = None
    ) -> Tensor:
        """The successes in `n` trials that share one chance, which is a beta number."""
        return self._streams.draw("betabinom", (n, a, b), size)

    def hypergeometric(
        self,
        ngood: TensorLike,
        nbad: TensorLike,
        nsample: TensorLike,
        size: ShapeLike | None = None,
    ) -> Tensor:
        """The good items among `nsample` that are taken without replacement."""
        return self._streams.draw("hypergeometric", (ngood, nbad, nsample), size)
