//! Minima and maxima.
//!
//! They are kept flat, as a maximum of minima with offsets moved inside, so that the clamps of a
//! long chain of slices collapse and do not nest.

use super::{AtomKind, Size, Term, canonical_order};

/// Minima are spread over maxima only while that gives at most this many operands.
const MAX_SPREAD: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Min,
    Max,
}

impl Side {
    pub fn of(self, a: i64, b: i64) -> i64 {
        match self {
            Side::Min => a.min(b),
            Side::Max => a.max(b),
        }
    }

    /// The side that this one becomes when it is multiplied by `scale`.
    pub fn scaled(self, scale: i64) -> Side {
        match (self, scale > 0) {
            (Side::Min, true) | (Side::Max, false) => Side::Min,
            _ => Side::Max,
        }
    }

    /// Whether `a` is proved to make `b` redundant.
    fn prefers(self, a: &Size, b: &Size) -> bool {
        let (low, high) = if self == Side::Min { (a, b) } else { (b, a) };
        low.is_at_most(high)
    }
}

impl Size {
    /// The smaller of two sizes.
    pub fn min(&self, other: impl Into<Size>) -> Size {
        self.pick(Side::Min, other.into())
    }

    /// The larger of two sizes.
    pub fn max(&self, other: impl Into<Size>) -> Size {
        self.pick(Side::Max, other.into())
    }

    /// The magnitude.
    pub fn abs(&self) -> Size {
        self.max(-self)
    }

    fn pick(&self, side: Side, other: Size) -> Size {
        match (self.as_int(), other.as_int()) {
            (Some(a), Some(b)) => side.of(a, b).into(),
            _ => Size::extremum(side, [self.clone(), other]),
        }
    }

    pub(super) fn extremum(side: Side, operands: impl IntoIterator<Item = Size>) -> Size {
        let mut kept: Vec<Size> = Vec::new();
        let mut keep = |operand: Size| {
            let operand = operand.with_offset_inside();
            if !kept.iter().any(|other| side.prefers(other, &operand)) {
                kept.retain(|other| !side.prefers(&operand, other));
                kept.push(operand);
            }
        };
        for operand in operands {
            match operand.as_extremum() {
                _ if !operand.is_valid() => return Size::INVALID,
                Some((inner, parts)) if inner == side => parts.into_iter().for_each(&mut keep),
                _ => keep(operand),
            }
        }
        if side == Side::Min
            && kept.len() > 1
            && let Some(spread) = spread_minimum(&kept)
        {
            return spread;
        }
        Size::from_operands(side, kept)
    }

    fn with_offset_inside(self) -> Size {
        match self.as_atom().is_none().then(|| self.as_extremum()).flatten() {
            Some((side, parts)) => {
                Size::from_operands(side, parts.into_iter().map(Size::with_offset_inside).collect())
            }
            None => self,
        }
    }

    fn from_operands(side: Side, mut operands: Vec<Size>) -> Size {
        if operands.len() == 1 {
            return operands.swap_remove(0);
        }
        operands.sort_by(canonical_order);
        Size::from_atom(AtomKind::Extremum(side, operands))
    }

    /// Reads `c*max(a, b) + r` as `max(c*a + r, c*b + r)`, where that is the only extremum.
    pub(super) fn as_extremum(&self) -> Option<(Side, Vec<Size>)> {
        let mut found = self.extremum_terms();
        let ((term, side, operands), None) = (found.next()?, found.next()) else { return None };
        let rest = self.plus_scaled(&Size::from_term(term.clone()), -1);
        let moved: Vec<_> =
            operands.iter().map(|x| rest.plus_scaled(x, term.coefficient)).collect();
        moved.iter().all(Size::is_valid).then(|| (side.scaled(term.coefficient), moved))
    }

    fn extremum_terms(&self) -> impl Iterator<Item = (&Term, Side, &[Size])> + Clone {
        self.terms().iter().filter_map(|term| match &term.as_atom()?.kind {
            AtomKind::Extremum(side, operands) => Some((term, *side, &operands[..])),
            _ => None,
        })
    }
}

/// `min(a, max(b, c))` is `max(min(a, b), min(a, c))`.
fn spread_minimum(operands: &[Size]) -> Option<Size> {
    let maxima = operands.iter().enumerate().filter_map(|(at, size)| match &size.as_atom()?.kind {
        AtomKind::Extremum(Side::Max, parts) => Some((at, parts)),
        _ => None,
    });
    let count = maxima.clone().fold(1usize, |count, (_, parts)| count.saturating_mul(parts.len()));
    let (at, parts) = maxima.take(usize::from(count <= MAX_SPREAD)).next()?;
    let minima = parts.iter().map(|part| {
        let mut operands = operands.to_vec();
        operands[at] = part.clone();
        Size::extremum(Side::Min, operands)
    });
    Some(Size::extremum(Side::Max, minima))
}

/// Merges two extrema that switch at the same point, as in `min(n, k) + max(n - k, 0)`, the length
/// of two slices joined again.
pub(super) fn merge_opposites(sum: Size) -> Size {
    let mut pairs = sum.extremum_terms().filter(|(_, _, operands)| operands.len() == 2);
    while let Some((first, first_side, ab)) = pairs.next() {
        for (second, second_side, cd) in pairs.clone() {
            let (gap, other_gap) = (ab[0].plus_scaled(&ab[1], -1), cd[0].plus_scaled(&cd[1], -1));
            if !gap.is_valid() || (gap != other_gap && gap != -&other_gap) {
                continue;
            }
            // The second extremum is the first, or its mirror image, shifted.
            let c = &cd[usize::from(gap != other_gap)];
            let shift = c.plus_scaled(&ab[0], -1);
            let atom = Size::from_term(Term { coefficient: 1, ..first.clone() });
            let same = if first_side == second_side {
                atom
            } else {
                ab[0].plus_scaled(&ab[1], 1).plus_scaled(&atom, -1)
            };
            let rest = sum.plus_scaled(&Size::from_term(second.clone()), -1);
            return merge_opposites(
                rest.plus_scaled(&same.plus_scaled(&shift, 1), second.coefficient),
            );
        }
    }
    drop(pairs);
    sum
}
