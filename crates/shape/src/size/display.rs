//! Sizes as Python expressions, with NumPy's `clip`.

use std::fmt::{self, Display, Formatter};

use super::division::find_remainder;
use super::extremum::Side;
use super::polynomial::Terms;
use super::{Atom, AtomKind, Size};

/// One product in a printed sum.
struct Summand {
    scale: i64,
    factors: Vec<Factor>,
}

enum Factor {
    Atom(Atom),
    Remainder(Size, Size),
}

impl Size {
    /// Prints in parentheses, unless the size binds as tightly as a name.
    pub(super) fn grouped(&self) -> impl Display {
        let tight = self.as_int().is_some_and(|value| value >= 0)
            || self.as_atom().is_some_and(|atom| !matches!(atom.kind, AtomKind::FloorDiv(_)));
        fmt::from_fn(move |f| if tight { write!(f, "{self}") } else { write!(f, "({self})") })
    }

    fn summands(&self) -> Vec<Summand> {
        let (mut terms, mut constant): (Terms, _) =
            (self.terms().iter().cloned().collect(), self.constant());
        let mut remainders = Vec::new();
        while let Some(found) = find_remainder(&terms, constant) {
            let factors = vec![Factor::Remainder(found.dividend, found.divisor)];
            remainders.push(Summand { scale: found.scale, factors });
            (terms, constant) = (found.rest, found.constant);
        }
        let products = terms.into_iter().map(|term| Summand {
            scale: term.coefficient,
            factors: term.factors.into_iter().map(Factor::Atom).collect(),
        });
        let mut summands: Vec<_> = products.chain(remainders).collect();
        if constant != 0 || summands.is_empty() {
            summands.push(Summand { scale: constant, factors: Vec::new() });
        }
        if let Some(positive) = summands.iter().position(|summand| summand.scale > 0) {
            summands[..=positive].rotate_right(1);
        }
        summands
    }
}

/// The value and the ends of `max(min(value, high), low)`, as the bounds of a slice make it, if the
/// value is read from a tensor. Other sizes keep to `min` and `max`, as files need.
fn as_clip(side: Side, operands: &[Size]) -> Option<[&Size; 3]> {
    let is_read = |size: &Size| size.symbols().iter().any(|symbol| symbol.origin().is_some());
    let (Side::Max, [a, b]) = (side, operands) else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(inner, low)| {
        let AtomKind::Extremum(Side::Min, inner) = &inner.as_atom()?.kind else { return None };
        let [c, d] = &inner[..] else { return None };
        let fits = |[value, low, high]: &[&Size; 3]| {
            is_read(value) && low.bounds().max <= high.bounds().min
        };
        [[c, low, d], [d, low, c]].into_iter().find(fits)
    })
}

impl Factor {
    fn write(&self, f: &mut Formatter<'_>, alone: bool) -> fmt::Result {
        let (open, close) = if alone { ("", "") } else { ("(", ")") };
        let (a, operator, b) = match self {
            Factor::Remainder(a, b) => (a, " % ", b),
            Factor::Atom(atom) => match &atom.kind {
                AtomKind::FloorDiv([a, b]) => (a, "//", b),
                AtomKind::Symbol(symbol) => return symbol.fmt(f),
                AtomKind::Extremum(side, operands) => {
                    if let Some([value, low, high]) = as_clip(*side, operands) {
                        return match (-value).as_symbol().filter(|_| low.is(0) && high.is(1)) {
                            Some(negated) => write!(f, "({negated} < 0)"),
                            None => write!(f, "clip({value}, {low}, {high})"),
                        };
                    }
                    f.write_str(if *side == Side::Min { "min" } else { "max" })?;
                    for (at, operand) in operands.iter().enumerate() {
                        write!(f, "{}{operand}", if at == 0 { "(" } else { ", " })?;
                    }
                    return f.write_str(")");
                }
            },
        };
        write!(f, "{open}{}{operator}{}{close}", a.grouped(), b.grouped())
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.is_valid() {
            return f.write_str("?");
        }
        for (at, Summand { scale, factors }) in self.summands().iter().enumerate() {
            let negated = at == 0 && *scale < 0;
            f.write_str(match (at, *scale < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let magnitude = scale.unsigned_abs();
            let shows_scale = magnitude != 1 || factors.is_empty();
            if shows_scale {
                write!(f, "{magnitude}")?;
            }
            for (position, factor) in factors.iter().enumerate() {
                if shows_scale || position > 0 {
                    f.write_str("*")?;
                }
                factor.write(f, !shows_scale && !negated && factors.len() == 1)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
