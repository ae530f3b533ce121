use std::fmt;

use super::{Size, Symbol};

/// A statement about sizes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// The two are equal.
    Equal(Size, Size),
    /// The first is no more than the second.
    AtMost(Size, Size),
    /// The first is a multiple of the second, which is not zero.
    Divisible(Size, Size),
}

impl Condition {
    /// The two sizes that the statement is about.
    pub fn operands(&self) -> [&Size; 2] {
        let (Condition::Equal(a, b) | Condition::AtMost(a, b) | Condition::Divisible(a, b)) = self;
        [a, b]
    }

    /// True or false if that holds for every value of the symbols, else `None`.
    pub fn decide(&self) -> Option<bool> {
        match self {
            Condition::Equal(a, b) => decide_equal(a, b),
            Condition::AtMost(a, b) if a.is_at_most(b) => Some(true),
            Condition::AtMost(a, b) if a.is_ever(b, i64::le) => None,
            Condition::AtMost(a, b) => (b + 1).is_at_most(a).then_some(false),
            Condition::Divisible(_, divisor) if divisor.is(0) => Some(false),
            Condition::Divisible(a, divisor) => {
                let nonzero = || decide_equal(divisor, &Size::ZERO) == Some(false);
                decide_equal(&a.modulo(divisor), &Size::ZERO).filter(|holds| !holds || nonzero())
            }
        }
    }

    /// Whether the statement holds for these values, or `None` if a size cannot be evaluated.
    pub fn eval(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Option<bool> {
        let [a, b] = self.operands();
        let (a, b) = (a.eval(value_of)?, b.eval(value_of)?);
        Some(match self {
            Condition::Equal(..) => a == b,
            Condition::AtMost(..) => a <= b,
            Condition::Divisible(..) => b != 0 && a.wrapping_rem(b) == 0,
        })
    }
}

fn decide_equal(a: &Size, b: &Size) -> Option<bool> {
    if a == b {
        return a.is_valid().then_some(true);
    }
    let (can_agree, can_differ) = (a.is_ever(b, i64::eq), a.is_ever(b, i64::ne));
    if can_agree && can_differ {
        return None;
    }
    let gap = a - b;
    if let Some(gap) = gap.as_int() {
        return Some(gap == 0);
    }
    if !gap.is_valid() {
        return None;
    }
    let off_lattice = gap.constant() % gap.content() != 0;
    let is_above =
        |high: &Size, low: &Size| !high.is_ever(low, i64::le) && (high - low - 1).is_nonnegative();
    if off_lattice || is_above(a, b) || is_above(b, a) {
        return Some(false);
    }
    (!can_differ && gap.is_nonnegative() && (-gap).is_nonnegative()).then_some(true)
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Condition::Equal(a, b) if a.as_int().is_some() => write!(f, "{b} == {a}"),
            Condition::Equal(a, b) => write!(f, "{a} == {b}"),
            Condition::AtMost(a, b) if a.as_int().is_some() => write!(f, "{b} >= {a}"),
            Condition::AtMost(a, b) => write!(f, "{a} <= {b}"),
            Condition::Divisible(a, b) => write!(f, "{} % {} == 0", a.grouped(), b.grouped()),
        }
    }
}
