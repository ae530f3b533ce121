use crate::{Axes, Axis, Error, Requirements, Result, Size, describe_shape};

/// The shape after joining `shapes` along the axis at position `along`.
pub fn concatenate(shapes: &[&[Axis]], along: usize, needs: &mut Requirements) -> Result<Axes> {
    let Some((first, others)) = shapes.split_first() else {
        return Err(Error::shape("there is nothing to concatenate"));
    };
    let mut result: Axes = first.iter().cloned().collect();
    let mut named = &first[along];
    for shape in others {
        let in_context = |error: Error| {
            let (first, shape) = (describe_shape(*first), describe_shape(*shape));
            let message = format!("cannot join {first} and {shape} along axis {along}: {error}");
            Error { message, ..error }
        };
        if shape.len() != first.len() {
            return Err(in_context(Error::shape("their ranks differ")));
        }
        for (at, axis) in shape.iter().enumerate().filter(|(at, _)| *at != along) {
            result[at] = result[at].pair(axis, needs).map_err(in_context)?;
        }
        named.check_names_agree(&shape[along]).map_err(in_context)?;
        if named.dim().is_none() {
            named = &shape[along];
        }
    }
    if !others.is_empty() {
        let pieces = shapes.iter().map(|shape| &shape[along]);
        result[along] = named.joined(pieces.clone(), pieces.map(Axis::size).sum::<Size>());
    }
    Ok(result)
}
