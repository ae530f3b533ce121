//! Operators that keep the elements in order and change the shape.

use dimwise_shape::{Condition, Facts, Requirements, Size, describe_shape, rules};

use crate::contents::Element;
use crate::infer::{Context, Lengths, Solver, Step, Stop, distinct_axes, editable, refuse};
use crate::value::{Shape, is_resolved};

/// Divisible by all small strides, so that a length and its quotient show their true ratio.
const ROUND_LENGTH: i64 = 720_720 << 12;

fn finish(cx: &mut Context, shape: impl crate::infer::IntoShape) -> Step {
    cx.set(0, shape)?;
    cx.pass_elements();
    Ok(())
}

pub fn reshape(cx: &mut Context) -> Step {
    let (listed, allows_zero) = (cx.required_list(1, "shape")?, cx.flag("allowzero"));
    let target: Lengths =
        listed.iter().map(|it| it.as_size().cloned().unwrap_or(Size::INVALID)).collect();
    let Ok(from) = cx.shape(0) else {
        let least = i64::from(!allows_zero);
        let mut is_length = |it: &Size| {
            if allows_zero { cx.is_at_least(it, least) } else { cx.assume_positive(it) }
        };
        let shape: Lengths = target
            .iter()
            .map(|it| if is_length(it) { it.clone() } else { Size::INVALID })
            .collect();
        return finish(cx, shape);
    };
    let is_plain = |it: &Size| it.as_int().is_some_and(|length| length > 0);
    if target.iter().all(is_plain)
        && crate::value::count(&target)
            .is_some_and(|count| Some(count) == crate::value::count(from))
    {
        return finish(cx, target);
    }
    let question = if allows_zero { "reshape with zeros" } else { "reshape" };
    let shape = cx.remember(question, &[from, &target], |solver| {
        reshaped(solver, from, &target, allows_zero)
    })?;
    if shape.iter().all(Size::is_valid) {
        return finish(cx, shape);
    }
    // The same data reshapes the same lengths alike.
    let key: Lengths =
        listed.iter().flat_map(Element::key).chain([i64::from(allows_zero).into()]).collect();
    let shape = cx.remember("unknown reshape", &[from, &key], |solver| {
        Ok(shape
            .iter()
            .map(|it| if it.is_valid() { it.clone() } else { solver.unknown(None) })
            .collect())
    })?;
    finish(cx, shape)
}

/// The shape that `target` gives. A length that is not known comes back invalid.
fn reshaped(solver: &mut Solver, from: &[Size], target: &[Size], allows_zero: bool) -> Step<Shape> {
    let why = || format!("cannot reshape {} to {}", describe_shape(from), describe_shape(target));
    let (mut lengths, mut rest) = (Lengths::new(), None);
    for (axis, entry) in target.iter().enumerate() {
        lengths.push(match (entry.as_int(), from.get(axis)) {
            (Some(-1), _) if rest.replace(axis).is_none() => Size::ONE,
            (Some(..0), _) => refuse!("{}: one length may be -1, and none less", why()),
            (Some(0), Some(copied)) if !allows_zero => copied.clone(),
            (Some(0), None) if !allows_zero => {
                refuse!("{}: there is no axis {axis} to copy", why())
            }
            _ if is_literal(solver, entry, from.get(axis), allows_zero)? => entry.clone(),
            _ => Size::INVALID,
        });
    }
    let mut unknown = (0..lengths.len()).filter(|&axis| !lengths[axis].is_valid());
    match (rest, unknown.next(), unknown.next()) {
        (None, None, _) => require_same_count(solver, from, &lengths, &why)?,
        (Some(axis), None, _) | (None, Some(axis), None) => {
            lengths[axis] = Size::ONE;
            let known = solver.product(&lengths);
            // A runtime cannot work out -1 beside a length of 0, unless zeros are allowed.
            if rest.is_some() && !allows_zero {
                solver.at_most(&Size::ONE, &known, || {
                    format!("{}: -1 is ambiguous beside a length of 0", why())
                })?;
            }
            let is_determined = match rest {
                Some(_) => {
                    !allows_zero
                        || cancels_zeros(solver, from, &lengths)
                        || solver.assume_positive(&known)
                }
                None => solver.assume_positive(&known),
            };
            lengths[axis] = if is_determined {
                remaining(solver, from, &lengths, &why)?
            } else {
                Size::INVALID
            };
        }
        (Some(axis), ..) => lengths[axis] = Size::INVALID,
        (None, ..) => {}
    }
    Ok(lengths[..].into())
}

/// Whether an entry of the target is the length itself: never -1, and 0 only where that copies a 0.
fn is_literal(
    solver: &mut Solver,
    entry: &Size,
    copied: Option<&Size>,
    allows_zero: bool,
) -> Step<bool> {
    if Some(entry) == copied || solver.facts.bounds(entry).min >= i64::from(!allows_zero) {
        return Ok(true);
    }
    if allows_zero {
        return Ok(solver.assume(&Condition::AtMost(Size::ZERO, entry.clone())));
    }
    if solver.is_at_least(entry, 0) {
        let Some(copied) = copied else {
            return solver
                .at_most(&Size::ONE, entry, || {
                    format!("the length {entry} is 0, with no axis to copy")
                })
                .map(|()| true);
        };
        let is_zero = |size: &Size| Condition::Equal(size.clone(), Size::ZERO);
        let copies_zero = |facts: &mut Facts| facts.decide(&is_zero(copied)) == Some(true);
        if solver.facts.suppose(&is_zero(entry), copies_zero) != Some(false) {
            return Ok(true);
        }
    }
    Ok(solver.assume_positive(entry))
}

/// Splits off the lengths that both shapes have: those left of each, and the shared ones.
fn without_shared(from: &[Size], to: &[Size]) -> [Lengths; 3] {
    let (mut from, mut only_to, mut shared) = (editable(from), Lengths::new(), Lengths::new());
    for length in to {
        match from.iter().position(|other| other == length) {
            Some(at) => shared.push(from.remove(at)),
            None => only_to.push(length.clone()),
        }
    }
    [from, only_to, shared]
}

/// Whether each length that may be 0 is in both shapes. Runtimes that let 0 stand beside -1 leave
/// the zeros out, which is then the same as cancelling them.
fn cancels_zeros(solver: &Solver, from: &[Size], known: &[Size]) -> bool {
    let [from, known, _] = without_shared(from, known);
    from.iter().chain(&known).all(|length| solver.facts.bounds(length).min > 0)
}

/// The length that, beside `known`, holds all elements of `from`.
fn remaining(
    solver: &mut Solver,
    from: &[Size],
    known: &[Size],
    why: &impl Fn() -> String,
) -> Step<Size> {
    let [from, known, _] = without_shared(from, known);
    let (total, known) = (solver.product(&from), solver.product(&known));
    let (total, known) = (solver.facts.simplify(&total), solver.facts.simplify(&known));
    if known.depends_on_data() {
        return Ok(total.exact_div(&known).unwrap_or(Size::INVALID));
    }
    let mut needs = Requirements::default();
    let length = rules::infer_length(&total, &known, why, &mut needs)?;
    solver.require_all(needs).map(|()| length)
}

fn require_same_count(
    solver: &mut Solver,
    from: &[Size],
    to: &[Size],
    why: &impl Fn() -> String,
) -> Step {
    let [from, to, mut shared] = without_shared(from, to);
    let (mut ours, mut theirs) = (solver.product(&from), solver.product(&to));
    if ours == theirs {
        return Ok(());
    }
    // A factor may be shared though no length is, as in `[s, 2*b]` and `[7, b, 2]`.
    for factor in ours.symbols().into_iter().map(Size::from) {
        if let Some(both) = ours.exact_div(&factor).zip(theirs.exact_div(&factor)) {
            (ours, theirs) = both;
            shared.push(factor);
        }
    }
    if solver.is_equal(&ours, &theirs) == Some(true) {
        return Ok(());
    }
    // An empty tensor fits whatever the other lengths are, which is seldom what the model is for.
    let same = Condition::Equal(ours.clone(), theirs.clone());
    let can_match = solver.facts.decide(&same).is_none();
    let mut cases = vec![same];
    for length in &shared {
        if !(can_match && solver.assume_positive(length)) {
            cases.push(Condition::Equal(length.clone(), Size::ZERO));
        }
    }
    match axis_by_axis(&from, &to, &theirs) {
        Some(pairs)
            if cases.len() == 1
                && pairs.iter().all(|(length, _)| solver.assume_positive(length)) =>
        {
            pairs
                .into_iter()
                .try_for_each(|(length, part)| solver.require(&Condition::Equal(length, part), why))
        }
        _ => solver.require_any(&cases, why),
    }
}

/// Pairs each symbolic length of `from` with what `to` keeps of it, such as `h` with `8*(h//8)`.
///
/// If no axis can gain elements, the counts are equal only where none loses any.
fn axis_by_axis(from: &[Size], to: &[Size], count: &Size) -> Option<Vec<(Size, Size)>> {
    let round = |size: &Size| size.eval(&|_| Some(ROUND_LENGTH));
    let part_of = |length: &Size| {
        if length.as_int().is_some() {
            return Some(length.clone());
        }
        let part =
            to.iter().find(|part| is_resolved(part) && part.symbols() == length.symbols())?;
        Some(part * round(length)?.checked_div(round(part)?)?)
            .filter(|part| part.is_nonnegative() && part.is_at_most(length))
    };
    let pairs = from
        .iter()
        .map(|length| Some((length.clone(), part_of(length)?)))
        .collect::<Option<Vec<_>>>()?;
    (pairs.iter().map(|(_, part)| part).product::<Size>() == *count).then_some(pairs)
}

pub fn flatten(cx: &mut Context) -> Step {
    let Ok(shape) = cx.shape(0) else {
        return finish(
            cx,
            [if cx.int("axis") == Some(0) { Size::ONE } else { Size::INVALID }, Size::INVALID],
        );
    };
    let is_past_end = cx.int_or("axis", 1) == shape.len() as i64;
    let (outer, inner) =
        shape.split_at(if is_past_end { shape.len() } else { cx.axis(1, shape.len())? });
    let lengths = [cx.product(outer), cx.product(inner)];
    finish(cx, lengths)
}

pub fn squeeze(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    let listed = cx.list(1, "axes")?;
    if listed.as_ref().is_some_and(|axes| !axes.iter().all(Element::is_constant)) {
        return finish_with_rank(cx, shape.len().checked_sub(listed.map_or(0, |axes| axes.len())));
    }
    let dropped = match cx.fixed_list(1, "axes")? {
        Some(axes) if !axes.is_empty() => {
            // Runtimes let an axis be named twice.
            let axes = axes
                .iter()
                .map(|&axis| rules::wrap_axis(axis, shape.len()))
                .collect::<Result<Vec<_>, _>>()?;
            axes.iter().try_for_each(|&axis| cx.equal(&shape[axis], &Size::ONE).map(drop))?;
            axes
        }
        axes => {
            let is_unit: Vec<_> =
                shape.iter().map(|length| cx.is_equal(length, &Size::ONE)).collect();
            if is_unit.contains(&None) {
                return Err(Stop::Unknown("it has no axes, and a length may or may not be 1"));
            }
            if axes.is_some() && cx.has(1) && is_unit.contains(&Some(true)) {
                return Err(Stop::Unknown("runtimes differ on what an empty list of axes means"));
            }
            (0..shape.len()).filter(|&axis| is_unit[axis] == Some(true)).collect()
        }
    };
    let kept = (0..shape.len()).filter(|axis| !dropped.contains(axis));
    finish(cx, kept.map(|axis| shape[axis].clone()).collect::<Lengths>())
}

pub fn unsqueeze(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    let listed = cx.required_list(1, "axes")?;
    let rank = shape.len() + listed.len();
    if shape.is_empty() && rank == 1 && matches!(listed[0].as_int(), Some(0 | -1)) {
        return finish(cx, cx.store.shape(&[1]));
    }
    let Ok(Some(axes)) = cx.fixed_list(1, "axes") else { return finish_with_rank(cx, Some(rank)) };
    let (axes, mut old) = (distinct_axes(&axes, rank)?, shape.iter());
    let length =
        |axis| if axes.contains(&axis) { None } else { old.next().cloned() }.unwrap_or(Size::ONE);
    finish(cx, (0..rank).map(length).collect::<Shape>())
}

/// For axes that depend on data: only the rank is known.
fn finish_with_rank(cx: &mut Context, rank: Option<usize>) -> Step {
    let Some(rank) = rank else { refuse!("it names more axes than there are") };
    finish(cx, vec![Size::INVALID; rank])
}
