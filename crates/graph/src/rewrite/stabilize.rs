//! Rewrites that avoid overflow, underflow and cancellation. They also run before differentiation.
//!
//! Most ask one of two questions of a subgraph: is there a better way to its logarithm, or to its
//! complement? Both look through the views, casts, clips and choices that wrap real densities.

use std::f64::consts::{LN_2, SQRT_2};

use dimwise_scalar::{Reduction, ScalarOp};

use super::driver::{Rule, list};
use crate::build::where_;
use crate::ops::{Map, Op};
use crate::{Result, Selection, Tensor};

/// How many nodes one question may visit.
const FUEL: u32 = 48;

type Found = Result<Option<Tensor>>;

/// The rules that may apply to a node with this op.
pub(super) fn rules(op: &Op) -> &'static [Rule] {
    match op {
        Op::Map(Map(ScalarOp::Log)) => list![log "take logarithms stably"],
        Op::Map(Map(ScalarOp::Log1p)) => list![log1p "take logarithms stably"],
        Op::Map(Map(ScalarOp::XLogY | ScalarOp::XLog1pY)) => list![xlogy "take logarithms stably"],
        Op::Map(Map(ScalarOp::Add | ScalarOp::Subtract)) => {
            list![avoid_cancellation "avoid cancellation"]
        }
        Op::Map(Map(ScalarOp::Divide | ScalarOp::Reciprocal)) => list![use_expit "use expit"],
        _ => &[],
    }
}

fn log(node: &Tensor) -> Found {
    let x = &node.inputs()[0];
    if let Some(stable) = Search::new().log(x)? {
        return Ok(Some(stable));
    }
    one_plus(x)?.as_ref().map(Tensor::log1p).transpose()
}

fn log1p(node: &Tensor) -> Found {
    let (x, mut search) = (&node.inputs()[0], Search::new());
    if let Some([inner]) = x.operands_of(ScalarOp::Expm1) {
        return Ok(Some(inner.clone()));
    }
    if let Some(p) = negated(x) {
        return search.complement(p)?.map_or(Ok(None), |rest| search.log(&rest));
    }
    // For anything but an exponential, log1p is stable as it is.
    if range(x, FUEL).1 < f64::INFINITY || !has_smooth_log(x, FUEL) {
        return Ok(None);
    }
    search.log(x)?.as_ref().map(Tensor::softplus).transpose()
}

fn xlogy(node: &Tensor) -> Found {
    let [weight, x] = node.inputs() else { return Ok(None) };
    let found = if node.operands_of::<2>(ScalarOp::XLogY).is_some() {
        Search::new().log(x)?
    } else {
        log1p(&x.log1p()?)?
    };
    let Some(log) = found else { return Ok(None) };
    where_(weight.equal(0)?.bitwise_and(log.isinf()?)?, 0, weight.multiply(&log)?).map(Some)
}

/// `1 - p` for a `p` near 1, and `exp(x) - 1`.
fn avoid_cancellation(node: &Tensor) -> Found {
    let (is_sum, inputs) = (node.operands_of::<2>(ScalarOp::Add).is_some(), node.inputs());
    let is = |x: &Tensor, value| x.uniform_value() == Some(value);
    if let Some(tail) = gaussian_tail(&inputs[0], &inputs[1], is_sum)? {
        return Ok(Some(tail));
    }
    match inputs {
        [one, p] if !is_sum && is(one, 1.0) => Search::new().complement(p),
        [p, one] if !is_sum && is(one, 1.0) => minus_one(p),
        [one, p] | [p, one] if is_sum && is(one, -1.0) => minus_one(p),
        [one, x] | [x, one] if is_sum && is(one, 1.0) => {
            negated(x).map_or(Ok(None), |p| Search::new().complement(p))
        }
        _ => Ok(None),
    }
}

/// `c + c*erf(z)` and `c - c*erf(z)`, where a `c` of 1 need not be written.
fn gaussian_tail(a: &Tensor, b: &Tensor, is_sum: bool) -> Found {
    let (offset, term) = if is_sum && b.uniform_value().is_some() { (b, a) } else { (a, b) };
    let (scale, erf) = match term.operands_of(ScalarOp::Multiply) {
        Some([scale, erf] | [erf, scale]) if scale.uniform_value().is_some() => {
            (scale.uniform_value(), erf)
        }
        _ => (Some(1.0), term),
    };
    let Some([z]) = erf.operands_of(ScalarOp::Erf).filter(|_| scale == offset.uniform_value())
    else {
        return Ok(None);
    };
    if is_sum { z.negative()? } else { z.clone() }.erfc()?.multiply(offset).map(Some)
}

fn minus_one(p: &Tensor) -> Found {
    p.operands_of(ScalarOp::Exp).map(|[x]| x.expm1()).transpose()
}

/// `1/(1 + exp(x))` and `exp(x)/(1 + exp(x))`.
fn use_expit(node: &Tensor) -> Found {
    let (numerator, denominator) =
        (node.inputs().iter().rev().nth(1), &node.inputs()[node.inputs().len() - 1]);
    let Some([a, b]) = denominator.operands_of(ScalarOp::Add) else { return Ok(None) };
    let growth = if a.uniform_value() == Some(1.0) { b } else { a };
    let Some([x]) = growth
        .operands_of(ScalarOp::Exp)
        .filter(|_| [a, b].iter().any(|x| x.uniform_value() == Some(1.0)))
    else {
        return Ok(None);
    };
    match numerator {
        Some(top) if top.id() == growth.id() => x.expit().map(Some),
        Some(top) if top.uniform_value() != Some(1.0) => Ok(None),
        _ => x.negative()?.expit().map(Some),
    }
}

/// The `x` of `erfc(x)/2` or `0.5 * erfc(x)`.
fn half_erfc(p: &Tensor) -> Option<&Tensor> {
    let erfc = match (p.op(), p.inputs()) {
        (Op::Map(Map(ScalarOp::Multiply)), [half, q] | [q, half])
            if half.uniform_value() == Some(0.5) =>
        {
            q
        }
        (Op::Map(Map(ScalarOp::Divide)), [q, two]) if two.uniform_value() == Some(2.0) => q,
        _ => return None,
    };
    erfc.operands_of(ScalarOp::Erfc).map(|[x]| x)
}

/// The `p` of `-p`, `0 - p` or `-1 * p`.
fn negated(x: &Tensor) -> Option<&Tensor> {
    match (x.op(), x.inputs()) {
        (Op::Map(Map(ScalarOp::Subtract)), [zero, p]) if zero.uniform_value() == Some(0.0) => {
            Some(p)
        }
        (Op::Map(Map(ScalarOp::Negative)), [p]) => Some(p),
        (Op::Map(Map(ScalarOp::Multiply)), [sign, p] | [p, sign])
            if sign.uniform_value() == Some(-1.0) =>
        {
            Some(p)
        }
        _ => None,
    }
}

/// The `x` of `1 + x`.
fn one_plus(sum: &Tensor) -> Found {
    match (sum.op(), sum.inputs()) {
        (Op::Map(Map(ScalarOp::Add)), [one, x] | [x, one]) if one.uniform_value() == Some(1.0) => {
            Ok(Some(x.clone()))
        }
        (Op::Map(Map(ScalarOp::Subtract)), [one, x]) if one.uniform_value() == Some(1.0) => {
            x.negative().map(Some)
        }
        _ => Ok(None),
    }
}

/// Bounds on the elements of a float tensor that are not NaN.
pub(super) fn range(x: &Tensor, depth: u32) -> (f64, f64) {
    const ANY: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
    const NONNEGATIVE: (f64, f64) = (0.0, f64::INFINITY);
    if let Some(value) = x.uniform_value() {
        return (value, value);
    }
    let share = depth.saturating_sub(1) / x.inputs().len().clamp(1, 2) as u32;
    let of = |at: usize| if depth == 0 { ANY } else { range(&x.inputs()[at], share) };
    match x.op() {
        Op::Select(_) | Op::Reshape(_) | Op::Check(_) => of(0),
        Op::Reduce(_) if of(0).0 >= 0.0 => NONNEGATIVE,
        Op::Constant(constant) if constant.0.all_floats(|value| value >= 0.0) => NONNEGATIVE,
        Op::Map(Map(op)) => match op {
            ScalarOp::Expit | ScalarOp::Ndtr => (0.0, 1.0),
            op if tail(*op).is_some() => (0.0, 1.0),
            ScalarOp::Erfc => (0.0, 2.0),
            ScalarOp::Exp
            | ScalarOp::Softplus
            | ScalarOp::Abs
            | ScalarOp::Sqrt
            | ScalarOp::Erfcx
            | ScalarOp::I0
            | ScalarOp::I0e
            | ScalarOp::Kv
            | ScalarOp::Kve => NONNEGATIVE,
            ScalarOp::Reciprocal if is_positive(x) => NONNEGATIVE,
            ScalarOp::Iv | ScalarOp::Ive if of(0).0 >= -1.0 && of(1).0 >= 0.0 => NONNEGATIVE,
            ScalarOp::Cast(_) => match x.inputs()[0].dtype().integer_range() {
                Some((min, max)) => (min as f64, max as f64),
                None => of(0),
            },
            ScalarOp::Add | ScalarOp::Multiply | ScalarOp::Divide
                if of(0).0 >= 0.0 && of(1).0 >= 0.0 =>
            {
                NONNEGATIVE
            }
            ScalarOp::Maximum | ScalarOp::Minimum | ScalarOp::Where => {
                let (a, b) = (of(x.inputs().len() - 2), of(x.inputs().len() - 1));
                match op {
                    ScalarOp::Maximum => (a.0.max(b.0), a.1.max(b.1)),
                    ScalarOp::Minimum => (a.0.min(b.0), a.1.min(b.1)),
                    _ => (a.0.min(b.0), a.1.max(b.1)),
                }
            }
            _ => ANY,
        },
        _ => ANY,
    }
}

/// For a tail of the gamma or beta distribution, its logarithm and the other tail.
fn tail(op: ScalarOp) -> Option<(ScalarOp, ScalarOp)> {
    match op {
        ScalarOp::GammaInc => Some((ScalarOp::LogGammaInc, ScalarOp::GammaIncC)),
        ScalarOp::GammaIncC => Some((ScalarOp::LogGammaIncC, ScalarOp::GammaInc)),
        ScalarOp::BetaInc => Some((ScalarOp::LogBetaInc, ScalarOp::BetaIncC)),
        ScalarOp::BetaIncC => Some((ScalarOp::LogBetaIncC, ScalarOp::BetaInc)),
        _ => None,
    }
}

/// `op` of the operands of `node`.
fn instead(op: ScalarOp, node: &Tensor) -> Found {
    Map(op).apply(node.inputs().iter().cloned().collect()).map(Some)
}

/// `log(softplus(x))`, which is `x` to rounding well before `softplus` underflows.
fn log_softplus(x: &Tensor) -> Result<Tensor> {
    const LEFT: f64 = -37.0;
    where_(x.less(LEFT)?, x, x.maximum(LEFT - 1.0)?.softplus()?.log()?)
}

/// Whether `x` is held up by a constant, as in what [`log_softplus`] leaves.
fn is_floored(mut x: &Tensor) -> bool {
    // Other rules move views and broadcasts out of the maximum.
    while let Some((source, _)) = Selection::of(x) {
        x = source;
    }
    x.operands_of(ScalarOp::Maximum)
        .is_some_and(|[_, floor]| floor.uniform_value().is_some_and(|floor| floor > -80.0))
}

/// `log(erfc(x))`. Near zero it is `log1p(-erf(x))`, in a form that is not rewritten again.
fn log_erfc(x: &Tensor) -> Result<Tensor> {
    let erf = x.erf()?;
    let near = erf.divide(erf.subtract(2)?)?.arctanh()?.multiply(2)?;
    where_(x.abs()?.less(0.5)?, near, x.multiply(-SQRT_2)?.log_ndtr()?.add(LN_2)?)
}

/// `log(exp(a) - exp(b))`.
fn log_difference(a: &Tensor, b: Tensor) -> Result<Tensor> {
    let gap = where_(b.equal(f64::NEG_INFINITY)?, f64::NEG_INFINITY, b.subtract(a)?)?;
    gap.log1mexp()?.add(a)
}

/// `log(i0(x))`. The scaled form has a kink at zero, which would spoil second derivatives there,
/// and it cancels nearby.
fn log_i0(x: &Tensor) -> Result<Tensor> {
    let (size, square) = (x.abs()?, x.multiply(x)?);
    let mut series = square.multiply(1.0 / 256.0)?;
    for k in (1..8).rev() {
        series = series.add(1)?.multiply(&square)?.multiply(0.25 / f64::from(k * k))?;
    }
    where_(size.less(1)?, series.log1p()?, x.i0e()?.log()?.add(&size)?)
}

fn is_nonnegative(x: &Tensor) -> bool {
    range(x, FUEL).0 >= 0.0
}

struct Search {
    fuel: u32,
}

type Question = fn(&mut Search, &Tensor) -> Found;

impl Search {
    fn new() -> Search {
        Search { fuel: FUEL }
    }

    fn may_visit(&mut self, x: &Tensor) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0 && x.dtype().is_float()
    }

    /// Answers for two operands, if either has a better one than `plain`.
    fn either(
        &mut self,
        ask: Question,
        plain: fn(&Tensor) -> Result<Tensor>,
        a: &Tensor,
        b: &Tensor,
    ) -> Result<Option<[Tensor; 2]>> {
        Ok(match (ask(self, a)?, ask(self, b)?) {
            (None, None) => None,
            (x, y) => Some([x.map_or_else(|| plain(a), Ok)?, y.map_or_else(|| plain(b), Ok)?]),
        })
    }

    /// Asks through the ops that any elementwise function commutes with, and through clips that do
    /// nothing.
    fn through(
        &mut self,
        ask: Question,
        plain: fn(&Tensor) -> Result<Tensor>,
        x: &Tensor,
    ) -> Found {
        let with_first = |first: Tensor| {
            x.with_inputs([first].into_iter().chain(x.inputs()[1..].iter().cloned()).collect())
        };
        let is_at_most = |a, b| range(a, FUEL).1 <= range(b, FUEL).0;
        match (x.op(), x.inputs()) {
            (Op::Select(_) | Op::Reshape(_) | Op::Check(_), [source, ..]) => {
                let fit =
                    |found: Tensor| found.broadcast_to(source.ty().axes.clone()).map(with_first);
                ask(self, source)?.map(fit).transpose()
            }
            (Op::Map(Map(ScalarOp::Cast(dtype))), [source]) => {
                ask(self, source)?.map(|found| found.astype(*dtype)).transpose()
            }
            (Op::Map(Map(ScalarOp::Where)), [condition, a, b]) => {
                self.either(ask, plain, a, b)?.map(|[a, b]| where_(condition, a, b)).transpose()
            }
            (Op::Concatenate(_), pieces) if pieces.len() < FUEL as usize => {
                let found =
                    pieces.iter().map(|piece| ask(self, piece)).collect::<Result<Vec<_>>>()?;
                if found.iter().all(Option::is_none) {
                    return Ok(None);
                }
                let fit = |(found, piece): (Option<Tensor>, &Tensor)| {
                    found.map_or_else(|| plain(piece), Ok)?.broadcast_to(piece.axes().into())
                };
                Ok(Some(
                    x.with_inputs(found.into_iter().zip(pieces).map(fit).collect::<Result<_>>()?),
                ))
            }
            (Op::Map(Map(ScalarOp::Maximum)), [bound, p] | [p, bound])
                if bound.uniform_value().is_some() && is_at_most(bound, p) =>
            {
                ask(self, p)
            }
            (Op::Map(Map(ScalarOp::Minimum)), [bound, p] | [p, bound])
                if bound.uniform_value().is_some() && is_at_most(p, bound) =>
            {
                ask(self, p)
            }
            _ => Ok(None),
        }
    }

    /// `1 - p`, without the subtraction.
    fn complement(&mut self, p: &Tensor) -> Found {
        let plain = |p: &Tensor| 1.0 - p;
        if !self.may_visit(p) {
            return Ok(None);
        }
        if let Some(found) = self.through(Search::complement, plain, p)? {
            return Ok(Some(found));
        }
        let Op::Map(Map(op)) = p.op() else { return Ok(None) };
        if let Some((_, other)) = tail(*op) {
            return instead(other, p);
        }
        match (op, p.inputs()) {
            (ScalarOp::Expit, [x]) => x.negative()?.expit().map(Some),
            (ScalarOp::Ndtr, [x]) => x.negative()?.ndtr().map(Some),
            (ScalarOp::Erf, [x]) => x.erfc().map(Some),
            // Negating would give the wrong zero.
            (ScalarOp::Exp, [x]) => (0.0 - x.expm1()?).map(Some),
            (ScalarOp::Multiply | ScalarOp::Divide, _) if let Some(x) = half_erfc(p) => {
                x.negative()?.erfc()?.multiply(0.5).map(Some)
            }
            (ScalarOp::Divide, [part, whole]) if has_smooth_log(whole, FUEL) => {
                let rest = match whole.operands_of(ScalarOp::Add) {
                    Some([own, rest] | [rest, own]) if own.id() == part.id() => rest,
                    _ => return Ok(None),
                };
                self.either(Search::log, Tensor::log, rest, part)?
                    .map(|[rest, part]| rest.subtract(part)?.expit())
                    .transpose()
            }
            (ScalarOp::Maximum, [a, b]) => {
                self.either(Search::complement, plain, a, b)?.map(|[a, b]| a.minimum(b)).transpose()
            }
            (ScalarOp::Minimum, [a, b]) => {
                self.either(Search::complement, plain, a, b)?.map(|[a, b]| a.maximum(b)).transpose()
            }
            _ => Ok(None),
        }
    }

    /// `log(p)`, without computing `p`.
    fn log(&mut self, p: &Tensor) -> Found {
        if !self.may_visit(p) {
            return Ok(None);
        }
        if let Some(found) = self.through(Search::log, Tensor::log, p)? {
            return Ok(Some(found));
        }
        let op = match p.op() {
            Op::Map(Map(op)) => op,
            Op::Reduce(reduce) if reduce.reduction == Reduction::Sum && has_smooth_log(p, FUEL) => {
                let terms = &p.inputs()[0];
                let total = |logs: Tensor| {
                    logs.broadcast_to(terms.ty().axes.clone())?.logsumexp(reduce.axes)
                };
                return if is_shifted_already(terms) {
                    Ok(None)
                } else {
                    self.log(terms)?.map(total).transpose()
                };
            }
            _ => return Ok(None),
        };
        if let Some((log, _)) = tail(*op) {
            return instead(log, p);
        }
        if let Some([x]) = negated(p).and_then(|rest| rest.operands_of(ScalarOp::Expm1)) {
            return x.log1mexp().map(Some);
        }
        if let Some(x) = half_erfc(p) {
            return x.multiply(-SQRT_2)?.log_ndtr().map(Some);
        }
        // A logarithm may be taken of each side where that makes no NaN of a number.
        let mut both =
            |allowed: bool, a, b, join: fn(&Tensor, Tensor) -> Result<Tensor>| match allowed {
                true => self
                    .either(Search::log, Tensor::log, a, b)?
                    .map(|[a, b]| join(&a, b))
                    .transpose(),
                false => Ok(None),
            };
        match (op, p.inputs()) {
            (ScalarOp::Exp, [x]) => Ok(Some(x.clone())),
            (ScalarOp::Expit, [x]) => x.negative()?.softplus()?.negative().map(Some),
            (ScalarOp::Ndtr, [x]) => x.log_ndtr().map(Some),
            (ScalarOp::Erfc, [x]) => log_erfc(x).map(Some),
            (ScalarOp::Expm1, [x]) => x.negative()?.log1mexp()?.add(x).map(Some),
            (ScalarOp::Softplus, [x]) if !is_floored(x) => log_softplus(x).map(Some),
            (ScalarOp::I0, [x]) => log_i0(x).map(Some),
            (ScalarOp::I1, [x]) => x.i1e()?.log()?.add(x.abs()?).map(Some),
            (ScalarOp::Iv, [v, x]) => v.log_ive(x)?.add(x.abs()?).map(Some),
            (ScalarOp::Kv, [v, x]) => v.log_kve(x)?.subtract(x).map(Some),
            (ScalarOp::Ive, _) => instead(ScalarOp::LogIve, p),
            (ScalarOp::Kve, _) => instead(ScalarOp::LogKve, p),
            (ScalarOp::Subtract, [one, q]) if one.uniform_value() == Some(1.0) => {
                self.complement(q)?.map_or(Ok(None), |rest| self.log(&rest))
            }
            (ScalarOp::Multiply, [a, b]) => {
                both(is_nonnegative(p) || is_positive(a) || is_positive(b), a, b, |a, b| a.add(b))
            }
            (ScalarOp::Divide, [a, b]) => {
                both(is_nonnegative(p) || is_positive(a) || is_positive(b), a, b, |a, b| {
                    a.subtract(b)
                })
            }
            (ScalarOp::Add, [a, b]) => both(has_smooth_log(p, FUEL), a, b, |a, b| a.logaddexp(b)),
            (ScalarOp::Subtract, [a, b]) => {
                both(is_positive(a) && is_positive(b), a, b, log_difference)
            }
            (ScalarOp::Maximum, [a, b]) => {
                both(is_nonnegative(a) && is_nonnegative(b), a, b, |a, b| a.maximum(b))
            }
            (ScalarOp::Minimum, [a, b]) => both(is_nonnegative(p), a, b, |a, b| a.minimum(b)),
            (ScalarOp::Sqrt, [x]) => self.log(x)?.map(|log| log.multiply(0.5)).transpose(),
            (ScalarOp::Reciprocal, [x]) => self.log(x)?.as_ref().map(Tensor::negative).transpose(),
            _ => Ok(None),
        }
    }
}

/// Whether a tensor is never negative, and is zero only where it has no derivative. Only then may
/// it stand in a sum as its logarithm, whose derivative at zero is infinite.
fn has_smooth_log(x: &Tensor, depth: u32) -> bool {
    use ScalarOp as S;
    let all = |operands: &[Tensor]| {
        let share = depth.saturating_sub(1) / operands.len().clamp(1, 64) as u32;
        depth > 0 && operands.iter().all(|operand| has_smooth_log(operand, share))
    };
    match x.op() {
        _ if is_positive(x) => true,
        _ if !x.dtype().is_float() => x.dtype().integer_range().is_some_and(|(min, _)| min == 0),
        Op::Constant(_) => is_nonnegative(x),
        Op::Select(_) | Op::Reshape(_) | Op::Check(_) => all(&x.inputs()[..1]),
        Op::Reduce(_) | Op::Concatenate(_) => all(x.inputs()),
        Op::Map(Map(S::Softplus)) => true,
        Op::Map(Map(
            S::Where
            | S::Cast(_)
            | S::Add
            | S::Multiply
            | S::Divide
            | S::Reciprocal
            | S::Sqrt
            | S::Maximum
            | S::Minimum,
        )) => all(x.inputs()),
        _ => false,
    }
}

/// Whether a tensor is above zero wherever what it comes from is finite.
fn is_positive(x: &Tensor) -> bool {
    let x = x.operands_of(ScalarOp::Reciprocal).map_or(x, |[inner]| inner);
    let source = if matches!(x.op(), Op::Select(_)) { &x.inputs()[0] } else { x };
    matches!(
        source.op(),
        Op::Map(Map(ScalarOp::Exp
            | ScalarOp::Expit
            | ScalarOp::Ndtr
            | ScalarOp::Erfc
            | ScalarOp::I0))
    ) || x.uniform_value().is_some_and(|value| value > 0.0)
}

/// Whether `terms` is `exp(x - shift)` with a shift that comes from the greatest `x`, as it is in
/// `logsumexp` itself and in `softmax`.
fn is_shifted_already(terms: &Tensor) -> bool {
    fn is_from_max(shift: &Tensor, x: &Tensor, depth: u32) -> bool {
        match shift.op() {
            Op::Reduce(reduce) => reduce.reduction == Reduction::Max,
            Op::Select(_) | Op::Barrier(_) | Op::Map(Map(ScalarOp::Where))
                if depth > 0 && shift.id() != x.id() =>
            {
                shift.inputs().iter().any(|input| is_from_max(input, x, depth - 1))
            }
            _ => false,
        }
    }
    let difference =
        terms.operands_of(ScalarOp::Exp).and_then(|[x]| x.operands_of(ScalarOp::Subtract));
    difference.is_some_and(|[x, shift]| is_from_max(shift, x, 6))
}
