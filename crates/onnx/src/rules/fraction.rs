//! Float arithmetic on symbolic sizes, followed for as long as its floor is provably exact.

use std::sync::Arc;

use dimwise_shape::{Condition, Size};
use smallvec::SmallVec;

use super::scalar::{Binary, Unary, quotient};
use crate::contents::{Accuracy, Element, Fraction};
use crate::element::ElementType;
use crate::infer::Solver;

/// A float32 holds every integer up to here, with room to spare below 2^24.
const EXACT_LIMIT: i64 = 16_000_000;
/// No claim is worth assuming that lengths stay below this.
const COMMON_LENGTH: i64 = 2048;
/// The greatest denominator that a constant is read as having.
const MAX_DENOMINATOR: i64 = 1024;
const MAX_PEAKS: usize = 16;

fn element(mut fraction: Fraction, dtype: ElementType) -> Element {
    if dtype == ElementType::Float32 {
        // The error of a scale that is not exact needs two spare bits.
        let margin = if fraction.accuracy == Accuracy::Floor { 4 } else { 1 };
        for peak in [&fraction.numerator * margin, fraction.denominator.clone()] {
            if !fraction.peaks.contains(&peak)
                && peak.as_int().is_none_or(|peak| peak.unsigned_abs() > EXACT_LIMIT as u64)
            {
                fraction.peaks.push(peak);
            }
        }
    }
    let is_sound =
        dtype.bits() >= 32 && fraction.numerator.is_valid() && fraction.denominator.is_valid();
    if is_sound && fraction.peaks.len() <= MAX_PEAKS {
        Element::Fraction(Arc::new(fraction))
    } else {
        Element::UNKNOWN
    }
}

fn exact(numerator: Size, denominator: Size) -> Fraction {
    Fraction { numerator, denominator, accuracy: Accuracy::Exact, peaks: SmallVec::new() }
}

pub fn from_size(size: &Size, dtype: ElementType) -> Element {
    element(exact(size.clone(), Size::ONE), dtype)
}

pub fn cast(fraction: &Fraction, to: ElementType) -> Element {
    element(fraction.clone(), to)
}

/// An operand whose value is exactly a fraction.
pub fn exact_operand(element: &Element) -> Option<Fraction> {
    match element {
        Element::Fraction(fraction) if fraction.accuracy == Accuracy::Exact => {
            Some(Fraction::clone(fraction))
        }
        Element::Float(number) if number.abs() <= EXACT_LIMIT as f64 => {
            let mut powers = std::iter::successors(Some(1), |power| Some(power * 2))
                .take_while(|&power| power <= MAX_DENOMINATOR);
            let denominator = powers.find(|&power| (number * power as f64).fract() == 0.0)?;
            Some(exact(((number * denominator as f64) as i64).into(), denominator.into()))
        }
        _ => None,
    }
}

/// The `p/q` for which a float32 product with `scale` has the floor of the product with `p/q`.
///
/// That holds unless the scale is so far below `p/q` that a whole product rounds down.
fn rounded_scale(scale: f64) -> Option<Fraction> {
    (2..=MAX_DENOMINATOR).find_map(|denominator| {
        let (product, whole) = (scale * denominator as f64, (scale * denominator as f64).round());
        let error = product / whole - 1.0;
        let is_close = (1.0..EXACT_LIMIT as f64).contains(&whole)
            && -(2f64.powi(-25)) < error
            && error <= 2f64.powi(-24);
        is_close.then(|| Fraction {
            accuracy: Accuracy::Floor,
            ..exact((whole as i64).into(), denominator.into())
        })
    })
}

pub fn unary(op: Unary, fraction: &Arc<Fraction>) -> Element {
    let Fraction { numerator, denominator, accuracy, peaks } = &**fraction;
    let whole = |size| Fraction { peaks: peaks.clone(), ..exact(size, Size::ONE) };
    let result = match op {
        Unary::Floor | Unary::Ceil | Unary::Round if denominator.is(1) => {
            return Element::Fraction(fraction.clone());
        }
        Unary::Floor if denominator.bounds().min > 0 => whole(numerator.floor_div(denominator)),
        Unary::Ceil if denominator.bounds().min > 0 && *accuracy != Accuracy::Floor => {
            whole(numerator.ceil_div(denominator))
        }
        Unary::Neg if *accuracy != Accuracy::Floor => {
            Fraction { numerator: -numerator, ..Fraction::clone(fraction) }
        }
        _ => return Element::UNKNOWN,
    };
    // No integer on the way is larger than those that are already recorded.
    element(result, ElementType::Float64)
}

pub fn binary(op: Binary, dtype: ElementType, a: &Element, b: &Element) -> Element {
    let scale = |operand: &Element, other: &Option<Fraction>| match (operand, other) {
        (&Element::Float(scale), Some(other))
            if op == Binary::Mul
                && dtype == ElementType::Float32
                && other.numerator.bounds().min >= 0 =>
        {
            rounded_scale(scale)
        }
        _ => None,
    };
    let (exact_a, exact_b) = (exact_operand(a), exact_operand(b));
    let operands =
        (exact_a.clone().or_else(|| scale(a, &exact_b)), exact_b.or_else(|| scale(b, &exact_a)));
    let (Some(a), Some(b)) = operands else { return Element::UNKNOWN };
    let (left, right) = (&a.numerator * &b.denominator, &b.numerator * &a.denominator);
    let common = &a.denominator * &b.denominator;
    let (numerator, denominator) = match op {
        Binary::Add => (left + right, common),
        Binary::Sub => (left - right, common),
        Binary::Min => (left.min(right), common),
        Binary::Max => (left.max(right), common),
        Binary::Mul => (&a.numerator * &b.numerator, common),
        Binary::Div if right.bounds().max < 0 => (-left, -right),
        Binary::Div if right.bounds().min >= 0 && !right.is(0) => (left, right),
        _ => return Element::UNKNOWN,
    };
    let accuracy = match denominator.as_int() {
        _ if a.accuracy == Accuracy::Floor || b.accuracy == Accuracy::Floor => Accuracy::Floor,
        Some(denominator) if denominator.count_ones() == 1 => Accuracy::Exact,
        _ => Accuracy::Rounded,
    };
    let peaks = a
        .peaks
        .iter()
        .chain(b.peaks.iter().filter(|peak| !a.peaks.contains(peak)))
        .cloned()
        .collect();
    element(Fraction { numerator, denominator, accuracy, peaks }, dtype)
}

/// Whether the fraction is as accurate as it says, if need be by assuming that sizes are not huge.
pub fn can_trust(solver: &mut Solver, fraction: &Fraction) -> bool {
    let limit = Size::from(EXACT_LIMIT);
    let is_roomy = |peak: &Size| {
        peak.eval(&|_| Some(COMMON_LENGTH))
            .is_some_and(|peak| peak.unsigned_abs() <= EXACT_LIMIT as u64)
    };
    fraction.peaks.iter().all(is_roomy)
        && solver.assume_positive(&fraction.denominator)
        && fraction.peaks.iter().rev().all(|peak| {
            [peak.clone(), -peak]
                .into_iter()
                .all(|peak| solver.assume_moderate(&Condition::AtMost(peak, limit.clone())))
        })
}

/// The integer that a cast gives.
pub fn truncate(solver: &mut Solver, fraction: &Fraction) -> Option<Size> {
    let operands = [&fraction.numerator, &fraction.denominator];
    can_trust(solver, fraction)
        .then(|| solver.compute("quotient", operands, |[a, b]| quotient(&a, &b)))
}
