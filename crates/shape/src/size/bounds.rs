/// A closed interval of integers. `i64::MIN` and `i64::MAX` stand for no bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bounds {
    /// The least possible value.
    pub min: i64,
    /// The greatest possible value.
    pub max: i64,
}

/// Beyond the product of any two finite bounds, with room for a sum of two.
const INFINITY: i128 = (1 << 126) - 1;

impl Bounds {
    /// Every integer.
    pub const ANY: Bounds = Bounds { min: i64::MIN, max: i64::MAX };
    /// Every integer from zero up.
    pub const LENGTH: Bounds = Bounds { min: 0, max: i64::MAX };

    /// The interval of one value.
    pub const fn exactly(value: i64) -> Bounds {
        Bounds { min: value, max: value }
    }

    fn wide(self) -> [i128; 2] {
        [
            if self.min == i64::MIN { -INFINITY } else { self.min.into() },
            if self.max == i64::MAX { INFINITY } else { self.max.into() },
        ]
    }

    /// Rounds outwards to what 64 bits can hold.
    fn narrow(min: i128, max: i128) -> Bounds {
        let (least, greatest) = (i128::from(i64::MIN), i128::from(i64::MAX));
        Bounds {
            min: min.clamp(least, greatest - 1) as i64,
            max: max.clamp(least + 1, greatest) as i64,
        }
    }

    /// The hull of `op` at the four corners, which is enough where `op` is monotonic in each.
    fn corners(self, other: Bounds, op: impl Fn(i128, i128) -> i128) -> Bounds {
        let ([a, b], [c, d]) = (self.wide(), other.wide());
        let [p, q, r, s] = [op(a, c), op(a, d), op(b, c), op(b, d)];
        Bounds::narrow(p.min(q).min(r).min(s), p.max(q).max(r).max(s))
    }

    pub(super) fn plus(self, other: Bounds) -> Bounds {
        let ([a, b], [c, d]) = (self.wide(), other.wide());
        Bounds::narrow(a + c, b + d)
    }

    pub(super) fn times(self, other: Bounds) -> Bounds {
        self.corners(other, i128::saturating_mul)
    }

    /// Bounds of a floor division, wherever it is defined.
    pub(super) fn floor_div(self, divisor: Bounds) -> Bounds {
        if divisor.min < 0 || divisor.max < 1 {
            return Bounds::ANY;
        }
        let divisor = Bounds { min: divisor.min.max(1), ..divisor };
        self.corners(divisor, |a, b| if a.abs() == INFINITY { a } else { a.div_euclid(b) })
    }

    pub(super) fn intersection(self, other: Bounds) -> Bounds {
        Bounds { min: self.min.max(other.min), max: self.max.min(other.max) }
    }
}
