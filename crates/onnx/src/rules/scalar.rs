//! Arithmetic on single elements, with the results that a runtime gives or none.

use dimwise_shape::{Condition, Size};

use super::fraction;
use crate::contents::Element;
use crate::element::ElementType;
use crate::infer::{Solver, Step};

/// A symbolic integer that is always beyond this may wrap around at run time.
const NEAR_OVERFLOW: i64 = 1 << 62;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unary {
    Neg,
    Abs,
    Sign,
    Relu,
    Not,
    Floor,
    Ceil,
    Round,
    Sqrt,
    Reciprocal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Rounds integers toward zero.
    Div,
    /// Has the sign of the divisor.
    Mod,
    /// Has the sign of the dividend.
    Rem,
    Pow,
    Min,
    Max,
    Equal,
    Differ,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// `size` as an element of `dtype`, unless it may not fit.
fn integer(solver: &mut Solver, dtype: ElementType, size: Size) -> Element {
    let Some((least, greatest)) = dtype.integer_range() else { return Element::UNKNOWN };
    let bounds = size.bounds();
    let fits = match size.as_int() {
        Some(value) => (least..=greatest).contains(&value),
        None if dtype == ElementType::Int64 => {
            bounds.min < NEAR_OVERFLOW && bounds.max > -NEAR_OVERFLOW
        }
        None if dtype.bits() < 32 => bounds.min >= least && bounds.max <= greatest,
        None => {
            (solver.is_at_least(&size, least)
                || least < 0 && solver.assume(&Condition::AtMost(least.into(), size.clone())))
                && solver.assume_moderate(&Condition::AtMost(size.clone(), greatest.into()))
        }
    };
    if fits { Element::int(size) } else { Element::UNKNOWN }
}

/// `number` as an element of `dtype`. Runtimes differ in where they round 16-bit floats, so only
/// exact ones are claimed.
fn float(dtype: ElementType, number: f64) -> Element {
    let rounded = dtype.float_from_bits(dtype.float_to_bits(number));
    let is_sure = dtype.precision().is_some() && (dtype.bits() >= 32 || rounded == number);
    if is_sure && !number.is_nan() { Element::Float(rounded) } else { Element::UNKNOWN }
}

/// 1 where `size` is positive, else 0.
fn is_positive(size: Size) -> Size {
    size.min(1).max(0)
}

pub fn cast(solver: &mut Solver, element: &Element, to: ElementType) -> Element {
    match element {
        Element::Int(size) if to == ElementType::Bool => {
            Element::int(solver.compute("is nonzero", [size], |[size]| is_positive(size.abs())))
        }
        Element::Int(size) if to.precision().is_none() => integer(solver, to, size.clone()),
        Element::Int(size) => match size.as_int() {
            Some(value) if to == ElementType::Float32 => Element::Float((value as f32).into()),
            Some(value) => float(to, value as f64),
            None => fraction::from_size(size, to),
        },
        Element::Float(number) if to == ElementType::Bool => {
            Element::int(i64::from(*number != 0.0))
        }
        Element::Float(number) if to.precision().is_some() => float(to, *number),
        Element::Float(number) if number.abs() < NEAR_OVERFLOW as f64 => {
            integer(solver, to, (*number as i64).into())
        }
        Element::Fraction(_) if to == ElementType::Bool => Element::UNKNOWN,
        Element::Fraction(it) if to.precision().is_some() => fraction::cast(it, to),
        Element::Fraction(it) => fraction::truncate(solver, it)
            .map_or(Element::UNKNOWN, |size| integer(solver, to, size)),
        Element::Float(_) | Element::Unknown(_) => Element::UNKNOWN,
    }
}

pub fn unary(solver: &mut Solver, op: Unary, dtype: ElementType, element: &Element) -> Element {
    match element {
        Element::Int(size) => {
            let result = match op {
                Unary::Neg => -size,
                Unary::Not => Size::ONE - size,
                Unary::Abs => solver.compute("abs", [size], |[size]| size.abs()),
                Unary::Relu => solver.positive_part_of(size),
                Unary::Sign => solver.compute("sign", [size], |[size]| size.min(1).max(-1)),
                _ => return Element::UNKNOWN,
            };
            integer(solver, dtype, result)
        }
        &Element::Float(x) => match op {
            Unary::Neg => float(dtype, -x),
            Unary::Abs => float(dtype, x.abs()),
            Unary::Sign if x != 0.0 => float(dtype, x.signum()),
            Unary::Relu if x != 0.0 && !x.is_nan() => float(dtype, x.max(0.0)),
            Unary::Floor => float(dtype, x.floor()),
            Unary::Ceil => float(dtype, x.ceil()),
            Unary::Round => float(dtype, x.round_ties_even()),
            Unary::Sqrt => float(dtype, x.sqrt()),
            Unary::Reciprocal => float(dtype, 1.0 / x),
            _ => Element::UNKNOWN,
        },
        Element::Fraction(it) => fraction::unary(op, it),
        Element::Unknown(_) => Element::UNKNOWN,
    }
}

/// Applies `op` to operands of type `dtype`.
pub fn binary(
    solver: &mut Solver,
    op: Binary,
    dtype: ElementType,
    a: &Element,
    b: &Element,
) -> Step<Element> {
    Ok(match (a, b) {
        (Element::Int(a), Element::Int(b)) => {
            let result = on_sizes(solver, op, a, b)?;
            let is_truth = result.bounds().min >= 0 && result.bounds().max <= 1;
            if is_truth { Element::int(result) } else { integer(solver, dtype, result) }
        }
        (Element::Float(a), Element::Float(b)) => on_floats(op, dtype, *a, *b),
        (Element::Float(a), Element::Int(b)) if op == Binary::Pow => {
            b.as_int().map_or(Element::UNKNOWN, |b| on_floats(op, dtype, *a, b as f64))
        }
        (Element::Fraction(_), _) | (_, Element::Fraction(_)) => fraction::binary(op, dtype, a, b),
        _ => Element::UNKNOWN,
    })
}

fn on_floats(op: Binary, dtype: ElementType, a: f64, b: f64) -> Element {
    let truth = |holds: bool| Element::int(i64::from(holds));
    // A float32 operation, done in float64 and rounded, is correctly rounded.
    let result = match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Rem => a % b,
        // Runtimes cube by multiplying, which rounds twice; other powers go to the C library.
        Binary::Pow if b == 3.0 && (a.fract() != 0.0 || a.abs() > 256.0) => f64::NAN,
        Binary::Pow => a.powf(b),
        Binary::Min | Binary::Max if a.is_nan() || b.is_nan() => f64::NAN,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::Mod => f64::NAN,
        Binary::Equal => return truth(a == b),
        Binary::Differ => return truth(a != b),
        Binary::Less => return truth(a < b),
        Binary::AtMost => return truth(a <= b),
        Binary::Greater => return truth(a > b),
        Binary::AtLeast => return truth(a >= b),
    };
    float(dtype, result)
}

fn on_sizes(solver: &mut Solver, op: Binary, a: &Size, b: &Size) -> Step<Size> {
    if matches!(op, Binary::Div | Binary::Mod | Binary::Rem) {
        if b.is(0) || (b.bounds().min < 0 && b.bounds().max >= 0) {
            return Ok(Size::INVALID);
        }
        if b.bounds().min == 0 {
            solver.at_most(&Size::ONE, b, || format!("the divisor {b} is 0"))?;
        }
    }
    Ok(match op {
        Binary::Add => solver.calculate("add", [a, b], |[a, b]| a + b),
        Binary::Sub => solver.calculate("subtract", [a, b], |[a, b]| a - b),
        Binary::Mul if b.is(1) => a.clone(),
        Binary::Mul => solver.calculate("multiply", [a, b], |[a, b]| a * b),
        Binary::Div => solver.compute("quotient", [a, b], |[a, b]| quotient(&a, &b)),
        Binary::Mod => solver.calculate("modulo", [a, b], |[a, b]| a.modulo(b)),
        Binary::Rem => solver.compute("remainder", [a, b], |[a, b]| &a - quotient(&a, &b) * b),
        Binary::Pow => match b.as_int() {
            // Runtimes raise integers in float64.
            Some(power @ 0..64) => {
                let result: Size = (0..power).map(|_| a).product();
                let is_exact =
                    result.as_int().map_or(power <= 2, |value| value.unsigned_abs() < 1 << 53);
                if is_exact { result } else { Size::INVALID }
            }
            _ => Size::INVALID,
        },
        Binary::Min => solver.compute("min", [a, b], |[a, b]| a.min(b)),
        Binary::Max => solver.compute("max", [a, b], |[a, b]| a.max(b)),
        Binary::Equal => Size::ONE - differ(solver, a, b),
        Binary::Differ => differ(solver, a, b),
        Binary::Less => less(solver, a, b),
        Binary::Greater => less(solver, b, a),
        Binary::AtMost => Size::ONE - less(solver, b, a),
        Binary::AtLeast => Size::ONE - less(solver, a, b),
    })
}

/// Division that rounds toward zero, by a divisor of known sign.
pub fn quotient(a: &Size, b: &Size) -> Size {
    if b.bounds().max < 0 {
        -quotient(a, &-b)
    } else if a.is_nonnegative() {
        a.floor_div(b)
    } else {
        a.exact_div(b).unwrap_or_else(|| a.max(0).floor_div(b) - (-a).max(0).floor_div(b))
    }
}

fn differ(solver: &mut Solver, a: &Size, b: &Size) -> Size {
    match solver.is_equal(a, b) {
        Some(is_equal) => i64::from(!is_equal).into(),
        None => solver.compute("differ", [a, b], |[a, b]| is_positive((a - b).abs())),
    }
}

fn less(solver: &mut Solver, a: &Size, b: &Size) -> Size {
    match solver.facts.decide(&Condition::AtMost(b.clone(), a.clone())) {
        Some(is_not_less) => i64::from(!is_not_less).into(),
        None => solver.compute("less", [a, b], |[a, b]| is_positive(b - a)),
    }
}
