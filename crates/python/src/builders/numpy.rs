//! NumPy's functions, and the reductions of `scipy.special`.

use dimwise::{
    Along, Among, Axis, AxisRef, Closeness, Cuts, DType, Error, Groups, Label, Operand, OutOfRange,
    Overlap, Padding, Reduction, Result, Size, Statistic, Tensor, Unique,
};
use pyo3::prelude::*;

use crate::convert::{Argument, convert};
use crate::error::Outcome;

super::builders! {
    positions(axis: Axis) => dimwise::positions(axis);
    full_like(x: Tensor, value: Operand, dtype: Option<DType>) => x.full_like(value, dtype.unwrap_or(x.dtype()));
    eye(rows: Axis, columns: Axis, offset: Size, dtype: DType) => dimwise::eye(rows, columns, offset, dtype);
    tri(rows: Axis, columns: Axis, offset: Size, dtype: DType) => dimwise::tri(rows, columns, offset, dtype);
    linspace(start: Operand, stop: Operand, axis: Axis, endpoint: bool, dtype: Option<DType>) =>
        dimwise::linspace(start, stop, axis, endpoint, dtype).map(Vec::from);
    meshgrid(vectors: Vec<Tensor>, sparse: bool) => dimwise::meshgrid(&vectors, sparse);
    tril(x: Tensor, offset: Size) => x.tril(offset);
    triu(x: Tensor, offset: Size) => x.triu(offset);
    diag(x: Tensor, offset: Size) => x.diag(offset);
    diagonal(x: Tensor, offset: Size, rows: AxisRef, columns: AxisRef) => x.diagonal(offset, rows, columns);

    expand_dims(x: Tensor, axes: Vec<i64>) => x.expand_dims_at(&axes);
    squeeze(x: Tensor, along: Along) => x.squeeze(along);
    moveaxis(x: Tensor, from: Vec<AxisRef>, to: Vec<AxisRef>) => x.moveaxis(&from, &to);
    swapaxes(x: Tensor, a: AxisRef, b: AxisRef) => x.swapaxes(a, b);
    broadcast_arrays(tensors: Vec<Tensor>) => dimwise::broadcast_arrays(&tensors);
    stack(pieces: Vec<Tensor>, axis: i64) => dimwise::stack(&pieces, axis);
    split(x: Tensor, cuts: Cuts, axis: AxisRef) => x.split(cuts, axis);
    unstack(x: Tensor, axis: AxisRef) => x.unstack(axis);
    flip(x: Tensor, along: Along) => x.flip(along);
    roll(x: Tensor, shift: Size, axis: AxisRef) => x.roll(shift, axis);
    roll_flat(x: Tensor, shift: Size) => x.roll_flat(shift);
    tile(x: Tensor, counts: Vec<Size>) => x.tile(&counts);
    repeat_elements(x: Lane, counts: Tensor) => x.0.repeat(&counts, x.1);
    take(x: Lane, indices: Tensor, mode: OutOfRange) => x.0.take(&indices, x.1, mode);
    take_along_axis(x: Lane, indices: Tensor) => x.0.take_along_axis(&indices, x.1);
    pad(x: Tensor, axis: AxisRef, widths: (Size, Size), padding: Padding) => x.pad(axis, widths.into(), &padding);
    sliding_window_view(x: Tensor, window: Axis, axis: AxisRef) => x.sliding_windows(window, axis);
    locate(x: Tensor, axis: AxisRef, labels: Vec<Label>) => x.locate(axis, &labels);

    logical_not(x: Tensor) => x.logical_not();
    logical_and(a: Tensor, b: Tensor) => a.logical_and(b);
    logical_or(a: Tensor, b: Tensor) => a.logical_or(b);
    logical_xor(a: Tensor, b: Tensor) => a.logical_xor(b);
    square(x: Tensor) => x.square();
    round(x: Tensor, decimals: i64) => x.round(decimals);
    clip(x: Tensor, low: Option<Operand>, high: Option<Operand>) => x.clip(low, high);
    fmax(pair: Promoted) => pair.0.fmax(&pair.1);
    fmin(pair: Promoted) => pair.0.fmin(&pair.1);
    nan_to_num(x: Tensor, nan: f64, positive: Option<f64>, negative: Option<f64>) => x.nan_to_num(nan, positive, negative);
    select(cases: Vec<(Tensor, Operand)>, default: Operand) => dimwise::select(&cases, default);
    isclose(a: Operand, b: Operand, relative: Operand, absolute: Operand, equal_nan: bool) =>
        dimwise::isclose(a, b, &Closeness { relative, absolute, equal_nan });

    sum(x: Among, along: Along, dtype: Option<DType>, initial: Option<Operand>) => x.reduce(Reduction::Sum, along, dtype, initial);
    prod(x: Among, along: Along, dtype: Option<DType>, initial: Option<Operand>) => x.reduce(Reduction::Product, along, dtype, initial);
    max(x: Among, along: Along, initial: Option<Operand>) => x.reduce(Reduction::Max, along, None, initial);
    min(x: Among, along: Along, initial: Option<Operand>) => x.reduce(Reduction::Min, along, None, initial);
    any(x: Among, along: Along) => x.reduce(Reduction::Sum, along, Some(DType::Bool), None);
    all(x: Among, along: Along) => x.reduce(Reduction::Product, along, Some(DType::Bool), None);
    mean(x: Among, along: Along, dtype: Option<DType>) => in_dtype(x, dtype, |x| x.mean(along));
    var(x: Among, along: Along, dtype: Option<DType>, correction: f64) => in_dtype(x, dtype, |x| x.var(along, correction));
    std(x: Among, along: Along, dtype: Option<DType>, correction: f64) => in_dtype(x, dtype, |x| x.std(along, correction));
    ptp(x: Tensor, along: Along) => x.ptp(along);
    count_nonzero(x: Tensor, along: Along) => x.count_nonzero(along);
    average(x: Tensor, weights: Tensor, along: Along) => x.average(&weights, along).map(Vec::from);
    cov(x: Tensor, correction: f64) => x.cov(correction);
    corrcoef(x: Tensor) => x.corrcoef();
    median(x: Tensor, along: Along) => x.median(along);
    nanmedian(x: Tensor, along: Along) => x.nanmedian(along);
    quantile(x: Tensor, q: Operand, along: Along, method: String, skips_nan: bool) => x.quantile(q, along, method.parse()?, skips_nan);
    group_sum(x: Tensor, index: Tensor, onto: Option<Axis>, axis: Option<AxisRef>) => x.group_sum(Groups { index, onto, axis });
    group_mean(x: Tensor, index: Tensor, onto: Option<Axis>, axis: Option<AxisRef>) => x.group_mean(Groups { index, onto, axis });
    bincount(x: Tensor, weights: Option<Tensor>, least: Size) => x.bincount(weights.as_ref(), least);

    cumsum(x: Lane, dtype: Option<DType>) => dtype.map_or_else(|| x.0.cumsum(&x.1), |dtype| x.0.cumulate(Reduction::Sum, &x.1, dtype));
    cumprod(x: Lane, dtype: Option<DType>) => dtype.map_or_else(|| x.0.cumprod(&x.1), |dtype| x.0.cumulate(Reduction::Product, &x.1, dtype));
    cummax(x: Lane) => x.0.cumulate(Reduction::Max, x.1, x.0.dtype());
    cummin(x: Lane) => x.0.cumulate(Reduction::Min, x.1, x.0.dtype());
    diff(x: Tensor, order: i64, axis: AxisRef, before: Option<Tensor>, after: Option<Tensor>) => x.diff(order, axis, [before.as_ref(), after.as_ref()]);
    trapezoid(x: Tensor, widths: Operand, axis: AxisRef) => x.trapezoid(widths, axis);
    convolve(a: Tensor, b: Tensor, overlap: Overlap) => a.convolve(&b, overlap);
    correlate(a: Tensor, b: Tensor, overlap: Overlap) => a.correlate(&b, overlap);
    interp(x: Tensor, knots: Tensor, values: Tensor, outside: (Option<Operand>, Option<Operand>)) => x.interp(&knots, &values, outside.into());

    sort(x: Lane, descending: bool) => if descending { x.0.sort_descending(x.1) } else { x.0.sort(x.1) };
    argsort(x: Lane, descending: bool) => if descending { x.0.argsort_descending(x.1) } else { x.0.argsort(x.1) };
    lexsort(keys: Vec<Tensor>, axis: AxisRef) => dimwise::lexsort(&keys, axis);
    argmax(x: Tensor, along: Along) => x.argmax(along);
    argmin(x: Tensor, along: Along) => x.argmin(along);
    searchsorted(x: Tensor, values: Tensor, side: Side) => x.searchsorted(&values, side.0);
    nonzero(x: Tensor) => x.nonzero();
    flatnonzero(x: Tensor) => x.flatnonzero();
    argwhere(x: Tensor) => x.argwhere();
    isin(x: Tensor, members: Tensor) => x.isin(&members);
    unique(x: Tensor, axis: Option<AxisRef>, equal_nan: bool) =>
        axis.map_or_else(|| x.unique(equal_nan), |axis| x.unique_along(axis))
            .map(|Unique { values, indices, inverse, counts }| vec![values, indices, inverse, counts]);

    dot(a: Tensor, b: Tensor) => a.dot(&b);
    inner(a: Tensor, b: Tensor) => a.inner(&b);
    outer(a: Tensor, b: Tensor) => a.outer(&b);
    vecdot(a: Tensor, b: Tensor, axis: AxisRef) => a.vecdot(&b, axis);
    tensordot(a: Tensor, b: Tensor, left: Vec<AxisRef>, right: Vec<AxisRef>) => a.tensordot(&b, &left, &right);

    logsumexp(x: Tensor, along: Along) => x.logsumexp(along);
    weighted_logsumexp(pair: Promoted, along: Along, signed: bool) => pair.0.weighted_logsumexp(&pair.1, along, signed).map(Vec::from);
    softmax(x: Tensor, along: Along) => x.softmax(along);
    log_softmax(x: Tensor, along: Along) => x.log_softmax(along);
}

/// A statistic that is computed in `dtype` and comes back in it.
fn in_dtype(
    x: Among,
    dtype: Option<DType>,
    of: impl FnOnce(Among) -> Result<Tensor>,
) -> Result<Tensor> {
    match dtype {
        Some(dtype) => of(x.astype(dtype)?)?.astype(dtype),
        None => of(x),
    }
}

/// From the pair `(x, where)`.
impl Argument for Among {
    fn convert(object: &Bound<PyAny>) -> Outcome<Among> {
        Ok(match convert::<(Tensor, _)>(object)? {
            (x, Operand::Bool(true)) => x.into(),
            (x, mask) => x.among(&mask.to_tensor()?)?,
        })
    }
}

/// From the pair `(x, axis)`, where no axis means the only one of `x` flattened.
struct Lane(Tensor, AxisRef);

impl Argument for Lane {
    fn convert(object: &Bound<PyAny>) -> Outcome<Lane> {
        Ok(match convert::<(Tensor, _)>(object)? {
            (x, Some(axis)) => Lane(x.at_least_rank(1)?, axis),
            (x, None) => Lane(x.ravel()?, 0.into()),
        })
    }
}

/// From a pair of operands, converted to their common dtype.
struct Promoted(Tensor, Tensor);

impl Argument for Promoted {
    fn convert(object: &Bound<PyAny>) -> Outcome<Promoted> {
        let (a, b): (Operand, Operand) = convert(object)?;
        let dtype = dimwise::result_type([&a, &b]);
        Ok(Promoted(a.to_dtype(dtype)?, b.to_dtype(dtype)?))
    }
}

/// From the pair `(sections or positions, whether sections must be equal)`.
impl Argument for Cuts {
    fn convert(object: &Bound<PyAny>) -> Outcome<Cuts> {
        let (cuts, is_equal): (Bound<PyAny>, bool) = object.extract()?;
        Ok(match (cuts.try_iter().is_ok(), is_equal) {
            (true, _) => Cuts::At(convert(&cuts)?),
            (false, true) => Cuts::Equal(convert(&cuts)?),
            (false, false) => Cuts::NearlyEqual(convert(&cuts)?),
        })
    }
}

/// The choice that the string `object` names.
fn choose<T: Copy>(object: &Bound<PyAny>, what: &str, choices: &[(&str, T)]) -> Outcome<T> {
    let given = object.extract::<&str>().ok();
    if let Some((_, choice)) = choices.iter().find(|(name, _)| Some(*name) == given) {
        return Ok(*choice);
    }
    let names: Vec<_> = choices.iter().map(|(name, _)| name).collect();
    Err(Error::value(format!("{what} must be one of {names:?}, not {}", object.repr()?)).into())
}

/// Whether a value goes to the right of its equals.
struct Side(bool);

impl Argument for Side {
    fn convert(object: &Bound<PyAny>) -> Outcome<Side> {
        choose(object, "side", &[("left", false), ("right", true)]).map(Side)
    }
}

impl Argument for OutOfRange {
    fn convert(object: &Bound<PyAny>) -> Outcome<OutOfRange> {
        choose(
            object,
            "mode",
            &[("raise", Self::Raise), ("wrap", Self::Wrap), ("clip", Self::Clip)],
        )
    }
}

impl Argument for Overlap {
    fn convert(object: &Bound<PyAny>) -> Outcome<Overlap> {
        choose(
            object,
            "mode",
            &[("full", Self::Full), ("same", Self::Same), ("valid", Self::Valid)],
        )
    }
}

/// From the pair `(mode, the mode's argument for each end)`.
impl Argument for Padding {
    fn convert(object: &Bound<PyAny>) -> Outcome<Padding> {
        type Make = fn(&Bound<PyAny>) -> Outcome<Padding>;
        fn both<T: Argument>(ends: &Bound<PyAny>) -> Outcome<[T; 2]> {
            convert::<(T, T)>(ends).map(Into::into)
        }
        let modes: [(&str, Make); 11] = [
            ("constant", |ends| both(ends).map(Padding::Constant)),
            ("empty", |_| Ok(Padding::Constant([0.into(), 0.into()]))),
            ("edge", |_| Ok(Padding::Edge)),
            ("reflect", |_| Ok(Padding::Reflect)),
            ("symmetric", |_| Ok(Padding::Symmetric)),
            ("wrap", |_| Ok(Padding::Wrap)),
            ("linear_ramp", |ends| both(ends).map(Padding::LinearRamp)),
            ("maximum", |ends| Ok(Padding::Statistic(Statistic::Maximum, both(ends)?))),
            ("minimum", |ends| Ok(Padding::Statistic(Statistic::Minimum, both(ends)?))),
            ("mean", |ends| Ok(Padding::Statistic(Statistic::Mean, both(ends)?))),
            ("median", |ends| Ok(Padding::Statistic(Statistic::Median, both(ends)?))),
        ];
        let (mode, ends): (Bound<PyAny>, Bound<PyAny>) = object.extract()?;
        choose(&mode, "mode", &modes)?(&ends)
    }
}
