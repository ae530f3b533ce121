//! Draws of vectors, matrices and orderings, log-densities, and imputation.

use dimwise::random::{self, Choice, Generator};
use dimwise::{Axes, Axis, AxisRef, Operand, Tensor};

type Given = Vec<(Tensor, Operand)>;

super::builders! {
    logp(draw: Tensor, value: Tensor, observed: Option<Tensor>, given: Given) => random::logp(&draw, &value, observed.as_ref(), &given);
    impute(draw: Tensor, value: Tensor, observed: Tensor, given: Given) => random::impute(&draw, &value, &observed, &given);

    multivariate_t(rng: Generator, loc: Option<Tensor>, shape: Tensor, df: Operand, size: Option<Axes>) =>
        rng.multivariate_t(loc.as_ref(), &shape, df, size);
    matrix_normal(rng: Generator, mean: Option<Tensor>, rowcov: Tensor, colcov: Tensor, size: Option<Axes>) =>
        rng.matrix_normal(mean.as_ref(), &rowcov, &colcov, size);
    wishart(rng: Generator, df: Operand, scale: Tensor, size: Option<Axes>) => rng.wishart(df, &scale, size);
    invwishart(rng: Generator, df: Operand, scale: Tensor, size: Option<Axes>) => rng.invwishart(df, &scale, size);
    lkj(rng: Generator, n: Axis, eta: Operand, size: Option<Axes>) => rng.lkj(n, eta, size);
    choice(rng: Generator, a: Operand, size: Option<Axes>, replace: bool, p: Option<Tensor>, axis: AxisRef) =>
        rng.choice(a, size, &Choice { replace, p, axis });
    permutation(rng: Generator, x: Operand, axis: AxisRef, size: Option<Axes>) => rng.permutation(x, axis, size);
    permuted(rng: Generator, x: Tensor, axis: Option<AxisRef>) => rng.permuted(&x, axis);
}
