//! Local rewrites that never change a result by more than rounding.

use dimwise_scalar::{DType, ScalarOp};
use dimwise_shape::Requirements;

use super::driver::{Rule, has_same_type, list};
use crate::build::{where_, zeros};
use crate::ops::{Map, Op, Reshape, SizeValue};
use crate::{Result, Selection, Tensor};

/// The rules that may apply to a node with this op.
pub(super) fn rules(op: &Op) -> &'static [Rule] {
    use ScalarOp::{
        Add, Cast, Divide, Invert, LogAddExp, Multiply, Negative, Power, Subtract, Where,
    };
    match op {
        Op::Map(Map(Add | Subtract | Multiply | Divide)) => {
            list![drop_neutral_operand "drop neutral operands", fold_size "fold sizes", absorb_sign "absorb signs"]
        }
        Op::Map(Map(Negative | Invert)) => list![cancel_involution "cancel double negations"],
        Op::Map(Map(ScalarOp::BitwiseAnd | ScalarOp::BitwiseOr)) => {
            list![drop_neutral_mask "drop neutral operands"]
        }
        Op::Map(Map(ScalarOp::Greater | ScalarOp::Less)) => {
            list![decide_beyond_infinity "decide constant conditions", fold_size "fold sizes"]
        }
        Op::Map(Map(Power)) => list![expand_power "expand constant powers"],
        Op::Map(Map(LogAddExp)) => list![use_softplus "use softplus"],
        Op::Map(Map(Where)) => {
            list![decide_where "decide constant conditions", choose_operand "choose before computing"]
        }
        Op::Map(Map(Cast(_))) => list![skip_widening "skip widening casts"],
        Op::Map(_) | Op::Reduce(_) => list![fold_size "fold sizes"],
        Op::Check(_) => list![drop_passed_check "drop checks that pass"],
        Op::Select(_) => {
            list![drop_identity "drop identities", merge_views "merge views", fold_size "fold sizes"]
        }
        Op::Reshape(_) => list![merge_reshapes "merge reshapes"],
        Op::Concatenate(_) => list![drop_empty_pieces "drop empty pieces"],
        _ => &[],
    }
}

impl Tensor {
    /// The operands, if this node applies `op`.
    pub(crate) fn operands_of<const N: usize>(&self, op: ScalarOp) -> Option<&[Tensor; N]> {
        self.inputs().try_into().ok().filter(|_| *self.op() == Op::Map(Map(op)))
    }

    /// The one value of a constant mask whose elements all agree, or of a view of one.
    fn uniform_truth(&self) -> Option<bool> {
        let source = if matches!((self.op(), self.inputs()), (Op::Select(_), [_])) {
            &self.inputs()[0]
        } else {
            self
        };
        let (first, rest) = source.as_constant()?.bytes().split_first()?;
        rest.iter().all(|other| other == first).then_some(*first != 0)
    }

    /// Whether this is a constant whose elements are all zero, or a broadcast of one.
    pub(super) fn is_zero(&self) -> bool {
        self.uniform_value() == Some(0.0)
            || self.as_constant().is_some_and(|all| all.all_floats(|x| x == 0.0))
    }

    /// The one value of a constant scalar, or of a broadcast of one.
    pub(crate) fn uniform_value(&self) -> Option<f64> {
        match (self.op(), self.inputs()) {
            (Op::Select(_), [source]) => source.as_number(),
            _ => self.as_number(),
        }
    }
}

/// `x & true` and `x | false` are `x`.
fn drop_neutral_mask(node: &Tensor) -> Result<Option<Tensor>> {
    let ([a, b], DType::Bool) = (node.inputs(), node.dtype()) else { return Ok(None) };
    let neutral = node.operands_of::<2>(ScalarOp::BitwiseAnd).is_some();
    let decide = |known: &Tensor, other: &Tensor| {
        known.uniform_truth().map(|truth| if truth == neutral { other } else { known }.clone())
    };
    Ok(decide(a, b).or_else(|| decide(b, a)))
}

/// `x*1`, `x/1` and `x - 0` are `x`. For floats `x + 0` is not: it turns -0 into 0.
fn drop_neutral_operand(node: &Tensor) -> Result<Option<Tensor>> {
    let (Op::Map(Map(op)), [a, b]) = (node.op(), node.inputs()) else { return Ok(None) };
    let neutral: f64 = match op {
        ScalarOp::Multiply | ScalarOp::Divide => 1.0,
        ScalarOp::Add if node.dtype().is_float() => -0.0,
        _ => 0.0,
    };
    let is_neutral =
        |x: &Tensor| x.uniform_value().is_some_and(|value| value.to_bits() == neutral.to_bits());
    let commutes = matches!(op, ScalarOp::Add | ScalarOp::Multiply);
    Ok(if is_neutral(b) { Some(a) } else { (commutes && is_neutral(a)).then_some(b) }.cloned())
}

/// A negated operand of a sum or of a product with a scalar costs nothing, with the same result.
fn absorb_sign(node: &Tensor) -> Result<Option<Tensor>> {
    use ScalarOp::{Add, Divide, Multiply, Subtract};
    let (Op::Map(Map(op)), [a, b]) = (node.op(), node.inputs()) else { return Ok(None) };
    let [x, y] = [a, b].map(|x| x.operands_of(ScalarOp::Negative).map(|[inner]| inner));
    let apply = |op, a: &Tensor, b: &Tensor| Map(op).apply([a.clone(), b.clone()].into()).map(Some);
    match (*op, x, y) {
        _ if !node.dtype().is_float() => Ok(None),
        (Add, _, Some(y)) => apply(Subtract, a, y),
        (Add, Some(x), _) => apply(Subtract, b, x),
        (Subtract, _, Some(y)) => apply(Add, a, y),
        (Multiply | Divide, Some(x), Some(y)) => apply(*op, x, y),
        (Multiply | Divide, Some(x), _) if b.rank() < a.rank() => apply(*op, x, &b.negative()?),
        (Multiply | Divide, _, Some(y)) if a.rank() < b.rank() => apply(*op, &a.negative()?, y),
        _ => Ok(None),
    }
}

fn cancel_involution(node: &Tensor) -> Result<Option<Tensor>> {
    let inner = &node.inputs()[0];
    Ok((inner.op() == node.op()).then(|| inner.inputs()[0].clone()))
}

/// Small whole powers are cheaper as products.
fn expand_power(node: &Tensor) -> Result<Option<Tensor>> {
    let [x, exponent] = node.inputs() else { return Ok(None) };
    let is_float = x.dtype().is_float();
    Ok(Some(match exponent.uniform_value() {
        Some(1.0) => x.clone(),
        Some(2.0) => x.multiply(x)?,
        Some(3.0) => x.multiply(x)?.multiply(x)?,
        Some(-1.0) if is_float => x.reciprocal()?,
        Some(-2.0) if is_float => x.reciprocal()?.power(2)?,
        _ => return Ok(None),
    }))
}

/// `logaddexp(0, x)` is `softplus(x)`.
fn use_softplus(node: &Tensor) -> Result<Option<Tensor>> {
    let x = match node.inputs() {
        [zero, x] | [x, zero] if zero.uniform_value() == Some(0.0) => Some(x),
        _ => None,
    };
    x.map(Tensor::softplus).transpose()
}

fn decide_where(node: &Tensor) -> Result<Option<Tensor>> {
    let [condition, if_true, if_false] = node.inputs() else { return Ok(None) };
    Ok(condition.uniform_truth().map(|holds| if holds { if_true } else { if_false }.clone()))
}

/// Nothing lies beyond an infinity, as the open end of a clip asks.
fn decide_beyond_infinity(node: &Tensor) -> Result<Option<Tensor>> {
    let is_greater = node.operands_of::<2>(ScalarOp::Greater).is_some();
    let end = if is_greater { f64::INFINITY } else { f64::NEG_INFINITY };
    let is_beyond = node.inputs()[1].uniform_value() == Some(end);
    is_beyond.then(|| zeros(node.ty().axes.clone(), DType::Bool)).transpose()
}

/// A choice between `f(a)` and `f(b)` needs `f` just once, and one between `x` and `-x` is a sign.
fn choose_operand(node: &Tensor) -> Result<Option<Tensor>> {
    let ([condition, a, b], true) = (node.inputs(), node.dtype().is_float()) else {
        return Ok(None);
    };
    let is_opposite = |a: &Tensor, b: &Tensor| {
        a.operands_of(ScalarOp::Negative).is_some_and(|[x]| x.id() == b.id())
    };
    let signed = |x: &Tensor, sign: f64| {
        x.multiply(where_(condition, sign, -sign)?.astype(x.dtype())?).map(Some)
    };
    match (a.op(), a.inputs(), b.inputs()) {
        _ if is_opposite(b, a) => signed(a, 1.0),
        _ if is_opposite(a, b) => signed(b, -1.0),
        (Op::Map(map), [x], [y])
            if a.op() == b.op()
                && has_same_type(x, y)
                && x.dtype().is_float()
                && has_same_type(a, node) =>
        {
            map.clone().apply([where_(condition, x, y)?].into_iter().collect()).map(Some)
        }
        _ => Ok(None),
    }
}

/// A cast from a wider copy of `x` is a cast from `x`.
fn skip_widening(node: &Tensor) -> Result<Option<Tensor>> {
    let wide = &node.inputs()[0];
    let Some([x]) = wide.operands_of(ScalarOp::Cast(wide.dtype())) else { return Ok(None) };
    let same_family = x.dtype().is_float() == wide.dtype().is_float() || x.dtype() == DType::Bool;
    let is_lossless = same_family && x.dtype().promote(wide.dtype()) == wide.dtype();
    is_lossless.then(|| x.astype(node.dtype())).transpose()
}

/// Integer arithmetic on sizes becomes one size.
fn fold_size(node: &Tensor) -> Result<Option<Tensor>> {
    let size =
        (node.rank() == 0 && node.dtype() == DType::I64).then(|| node.unwrapped_scalar()).flatten();
    size.map(|size| SizeValue::of(&size, Requirements::default())).transpose()
}

fn drop_passed_check(node: &Tensor) -> Result<Option<Tensor>> {
    let [value, holds] = node.inputs() else { return Ok(None) };
    Ok((holds.uniform_truth() == Some(true)).then(|| value.clone()))
}

fn drop_identity(node: &Tensor) -> Result<Option<Tensor>> {
    Ok(Selection::of(node)
        .filter(|(source, selection)| selection.keeps_all_of(source))
        .map(|(source, _)| source.clone()))
}

/// A view of a view is one view. A gather from one is left to the lift, so that its derivative
/// scatters into no more than the view.
fn merge_views(node: &Tensor) -> Result<Option<Tensor>> {
    let Some((view, outer)) = Selection::of(node).filter(|_| node.inputs().len() == 1) else {
        return Ok(None);
    };
    let Some((source, inner)) = Selection::of(view).filter(|_| view.inputs().len() == 1) else {
        return Ok(None);
    };
    // Sizes that grow too complex to merge are no reason to fail.
    Ok(outer.after(&inner).and_then(|merged| merged.apply(source)).ok())
}

fn merge_reshapes(node: &Tensor) -> Result<Option<Tensor>> {
    let inner = &node.inputs()[0];
    if has_same_type(node, inner) {
        return Ok(Some(inner.clone()));
    }
    let merged =
        || Reshape::apply(&inner.inputs()[0], node.ty().axes.clone(), Requirements::default());
    matches!(inner.op(), Op::Reshape(_)).then(merged).transpose()
}

fn drop_empty_pieces(node: &Tensor) -> Result<Option<Tensor>> {
    let Op::Concatenate(join) = node.op() else { return Ok(None) };
    let is_empty = |piece: &&Tensor| piece.axes()[join.axis].size().is(0);
    let pieces: Vec<_> = node.inputs().iter().filter(|piece| !is_empty(piece)).cloned().collect();
    match &pieces[..] {
        [] => zeros(node.ty().axes.clone(), node.dtype()).map(Some),
        [only] => Ok(Some(only.clone())),
        _ if pieces.len() == node.inputs().len() => Ok(None),
        _ => Ok(Some(node.with_inputs(pieces.into()))),
    }
}
