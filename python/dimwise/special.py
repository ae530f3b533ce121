"""Special functions, named as in `scipy.special`."""

from dimwise._elementwise import binary, unary

erf = unary("erf", "The error function.")
erfc = unary("erfc", "`1 - erf(x)`, accurate for large `x`.")
erfcx = unary("erfcx", "`exp(x**2) * erfc(x)`, without overflow.")
ndtr = unary("ndtr", "The standard normal distribution function.")
log_ndtr = unary("log_ndtr", "`log(ndtr(x))`, accurate in both tails.")
ndtri = unary("ndtri", "The inverse of `ndtr`.")
gammaln = unary("gammaln", "The logarithm of the magnitude of the gamma function.")
digamma = unary("digamma", "The derivative of `gammaln`.")
expit = unary("expit", "The logistic sigmoid, `1 / (1 + exp(-x))`.")
logit = unary("logit", "The inverse of `expit`.")
softplus = unary("softplus", "`log(1 + exp(x))`, without overflow.")
betaln = binary("betaln", "The logarithm of the magnitude of the beta function.")
xlogy = binary("xlogy", "`x1 * log(x2)`, and 0 where `x1` is 0.")
xlog1py = binary("xlog1py", "`x1 * log1p(x2)`, and 0 where `x1` is 0.")
