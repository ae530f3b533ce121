use crate::{Axes, Axis, Error, Requirements, Result, describe_shape};

/// Broadcasts shapes by position, from the last axis on. Only a length known to be 1 stretches.
pub fn broadcast<'a>(
    shapes: impl Iterator<Item = &'a [Axis]> + Clone,
    needs: &mut Requirements,
) -> Result<Axes> {
    let mut result = Axes::new();
    for shape in shapes.clone() {
        let extra = shape.len().saturating_sub(result.len());
        for (ours, theirs) in result.iter_mut().rev().zip(shape.iter().rev()) {
            if ours != theirs {
                *ours = ours.broadcast(theirs, needs).map_err(|error| {
                    let shapes: Vec<_> = shapes.clone().map(describe_shape).collect();
                    let shapes = shapes.join(" with ");
                    Error { message: format!("cannot broadcast {shapes}: {error}"), ..error }
                })?;
            }
        }
        if extra > 0 {
            result = shape[..extra].iter().cloned().chain(result).collect();
        }
    }
    Ok(result)
}

/// Lines shapes up by name, with dims in order of first appearance.
///
/// Gives, for each shape, which of its axes stands at each place, if any does. Unlike broadcasting
/// by position, a named axis of length 1 does not stretch.
pub fn align_by_name(
    shapes: &[&[Axis]],
    needs: &mut Requirements,
) -> Result<Vec<Vec<Option<usize>>>> {
    let mut order: Vec<&Axis> = Vec::new();
    for shape in shapes {
        for (at, axis) in shape.iter().enumerate() {
            let problem = match axis.dim() {
                None if axis.is_unit() => continue,
                None => Some(format!("axis {at} has no name; name it with specify_shape")),
                Some(dim) if shape[..at].iter().any(|other| other.name() == axis.name()) => {
                    Some(format!("dim {dim} repeats; rename one of its axes"))
                }
                Some(_) => None,
            };
            if let Some(problem) = problem {
                let shape = describe_shape(*shape);
                return Err(Error::shape(format!("cannot align {shape} by name: {problem}")));
            }
            match order.iter().find(|other| other.name() == axis.name()) {
                Some(first) => check_aligned(first, axis, needs)?,
                None => order.push(axis),
            }
        }
    }
    let places = |shape: &&[Axis]| {
        order.iter().map(|axis| shape.iter().position(|own| own.name() == axis.name())).collect()
    };
    Ok(shapes.iter().map(places).collect())
}

/// Fails if two axes that are matched by name hold different labels.
pub fn check_aligned(a: &Axis, b: &Axis, needs: &mut Requirements) -> Result<()> {
    if a == b {
        return Ok(());
    }
    if a.is_unit() != b.is_unit() {
        a.pair(b, needs)?;
    }
    if let (Some(ours), Some(theirs)) = (a.labels(), b.labels())
        && let Some((ours, theirs)) = ours.iter().zip(&theirs).find(|(a, b)| a != b)
    {
        return Err(Error::shape(format!(
            "by name, label {ours} of {} would pair with label {theirs}; select the same labels \
             on both sides, or pair them by position",
            a.describe()
        )));
    }
    // A call may bring coordinates for a dim that declares no labels.
    if a.dim().is_some_and(|dim| dim.labels().is_none()) && a.holds_other_part(b) {
        return Err(Error::shape(format!(
            "by name, different positions of {} would pair, and so would their labels; select \
             the same ones on both sides, or pair them by position",
            a.describe()
        )));
    }
    Ok(())
}
