//! Broadcasting as ONNX does it: at run time, so any unknown length may turn out to be 1.

use dimwise_shape::{Condition, Facts, Size};

use super::{IntoShape, Lengths, Solver, Step, editable};
use crate::value::Shape;

/// A length remembers at most this many others that were broadcast into it.
const MAX_MEMBERS: usize = 16;

fn equals(size: &Size, value: i64) -> Condition {
    Condition::Equal(size.clone(), value.into())
}

impl Solver<'_> {
    pub fn broadcast(&mut self, a: Shape, b: &Shape) -> Step<Shape> {
        let covers = |long: &[Size], short: &[Size]| {
            long.len() >= short.len()
                && short
                    .iter()
                    .rev()
                    .zip(long.iter().rev())
                    .all(|(short, long)| short == long || short.is(1))
        };
        Ok(match () {
            () if covers(&a, b) => a,
            () if covers(b, &a) => b.clone(),
            () => self.broadcast_lengths(&a, b)?.into_shape(),
        })
    }

    pub fn broadcast_lengths(&mut self, a: &[Size], b: &[Size]) -> Step<Lengths> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut lengths = editable(long);
        for (ours, theirs) in lengths[long.len() - short.len()..].iter_mut().zip(short) {
            if ours != theirs {
                *ours = self.broadcast_length(ours, theirs)?;
            }
        }
        Ok(lengths)
    }

    pub fn broadcast_length(&mut self, a: &Size, b: &Size) -> Step<Size> {
        if a == b || b.is(1) {
            return Ok(a.clone());
        }
        if a.is(1) {
            return Ok(b.clone());
        }
        self.remember_one("broadcast", &[a.clone(), b.clone()], |solver| {
            let (a, b) = (solver.facts.simplify(a), solver.facts.simplify(b));
            let (of_a, of_b) = (solver.members(&a), solver.members(&b));
            if b.is(1) || of_b.iter().all(|member| of_a.contains(member)) {
                return Ok(a);
            }
            if a.is(1) || of_a.iter().all(|member| of_b.contains(member)) {
                return Ok(b);
            }
            let result = solver.broadcast_distinct(&a, &b)?;
            let members = of_a.iter().chain(of_b.iter().filter(|member| !of_a.contains(member)));
            if result != a && result != b && of_a.len() + of_b.len() <= MAX_MEMBERS {
                solver.memorize(
                    "members",
                    &[std::slice::from_ref(&result)],
                    members.cloned().collect(),
                );
            }
            Ok(result)
        })
    }

    /// The lengths that `length` is the broadcast of. Broadcasting one in again changes nothing.
    fn members(&self, length: &Size) -> Shape {
        let operands = std::slice::from_ref(length);
        self.recall("members", &[operands]).cloned().unwrap_or_else(|| operands.into())
    }

    /// Whether `a` can be 1 while `b` is not.
    fn can_stretch(&mut self, a: &Size, b: &Size) -> bool {
        self.facts.suppose(&equals(a, 1), |facts| facts.decide(&equals(b, 1)) != Some(true))
            == Some(true)
    }

    /// Requires that `a` is 1 or equals `b`.
    pub fn stretch_to(&mut self, a: &Size, b: &Size) -> Step {
        if a == b || a.is(1) {
            return Ok(());
        }
        let why = || format!("the length {a} cannot be broadcast to {b}");
        let cases = [Condition::Equal(a.clone(), b.clone()), equals(a, 1)];
        self.remember_one("stretch", &[a.clone(), b.clone()], |solver| {
            solver.require_any(&cases, why).map(|()| Size::ZERO)
        })
        .map(drop)
    }

    fn broadcast_distinct(&mut self, a: &Size, b: &Size) -> Step<Size> {
        if self.is_equal(a, b) == Some(true) {
            return Ok(a.simpler(b).clone());
        }
        let why = || format!("the lengths {a} and {b} cannot be broadcast together");
        let same = Condition::Equal(a.clone(), b.clone());
        let result = match (self.can_stretch(a, b), self.can_stretch(b, a)) {
            (false, false) => self.require(&same, why).map(|()| a.simpler(b))?,
            (true, false) => self.require_any(&[same, equals(a, 1)], why).map(|()| b)?,
            (false, true) => self.require_any(&[same, equals(b, 1)], why).map(|()| a)?,
            // The choice of three would be neither listed nor of use as a fact.
            (true, true) if !self.may_assume || a.depends_on_data() || b.depends_on_data() => {
                return Ok(self.greater(a, b));
            }
            (true, true) => {
                self.require_any(&[same, equals(a, 1), equals(b, 1)], why)?;
                return Ok(self.greater(a, b));
            }
        };
        Ok(self.facts.simplify(result))
    }

    /// The broadcast of two lengths is the greater, except that 0 with 1 gives 0.
    fn greater(&mut self, a: &Size, b: &Size) -> Size {
        let can_be_one =
            |size| move |facts: &mut Facts| facts.decide(&equals(size, 1)) != Some(false);
        let doubtful: Vec<_> = [(a, b), (b, a)]
            .into_iter()
            .filter(|(empty, unit)| {
                self.facts.suppose(&equals(empty, 0), can_be_one(unit)) == Some(true)
            })
            .collect();
        let is_safe = !doubtful.iter().any(|(empty, _)| empty.depends_on_data())
            && doubtful.iter().all(|(empty, _)| self.assume_positive(empty));
        let greater = self.facts.compute([a, b], |[a, b]| a.max(b));
        if is_safe { greater } else { self.unknown(Some(greater)) }
    }
}
