use crate::{Condition, ErrorKind, Requirements, Result, Size};

/// No axis is this long, so a bound beyond it lies past the end of any.
const BEYOND: i64 = 1 << 62;

/// The elements that a slice picks: `length` of them, from `start` on, `step` apart.
///
/// Where `length` is 0, `start` may lie outside the axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first position.
    pub start: Size,
    /// The distance between positions.
    pub step: Size,
    /// The number of positions.
    pub length: Size,
}

/// 1 where `size` is negative, else 0.
fn is_negative(size: &Size) -> Size {
    match size.bounds() {
        bounds if bounds.min >= 0 => Size::ZERO,
        bounds if bounds.max < 0 => Size::ONE,
        _ => (-size).min(1).max(0),
    }
}

/// Counts a negative `position` from the end of an axis.
fn from_end(position: &Size, length: &Size) -> Size {
    match position.as_int() {
        Some(BEYOND..) => length.clone(),
        Some(at) if at <= -BEYOND => (-1).into(),
        _ => position + length * is_negative(position),
    }
}

/// The number of elements in Python's `range(start, stop, step)`, for a nonzero step.
pub fn range_length(start: &Size, stop: &Size, step: &Size) -> Size {
    (stop - start).ceil_div(step).max(0)
}

/// Python's `[start:stop:step]` on an axis of `length` elements.
pub fn slice(
    length: &Size,
    start: Option<&Size>,
    stop: Option<&Size>,
    step: &Size,
    needs: &mut Requirements,
) -> Result<Span> {
    if start.is_none() && stop.is_none() && step.is(1) {
        return Ok(Span { start: Size::ZERO, step: Size::ONE, length: length.clone() });
    }
    let step = step.as_int().map_or(step.clone(), |step| step.clamp(-BEYOND, BEYOND).into());
    let nonzero = Condition::AtMost(Size::ONE, step.abs());
    needs.require(nonzero, ErrorKind::Value, || "a slice's step may not be zero".into())?;

    // Each bound needs clamping on one side only: past the other, the length is 0 anyway.
    let (start, stop) = (start.map(|at| from_end(at, length)), stop.map(|at| from_end(at, length)));
    let forwards = || {
        let stop = stop.as_ref().map_or(length.clone(), |at| at.min(length));
        (start.as_ref().map_or(Size::ZERO, |at| at.max(0)), stop)
    };
    let backwards = || {
        let stop = stop.as_ref().map_or((-1).into(), |at| at.max(-1));
        (start.as_ref().map_or(length - 1, |at| at.min(length - 1)), stop)
    };
    let reversed = is_negative(&step);
    let (start, stop) = match reversed.as_int() {
        Some(0) => forwards(),
        Some(_) => backwards(),
        None => {
            let ((a, b), (c, d)) = (forwards(), backwards());
            (&a + (c - &a) * &reversed, &b + (d - &b) * &reversed)
        }
    };
    Ok(Span { length: range_length(&start, &stop, &step), start, step })
}

/// The position that Python's `[at]` picks on an axis of `length` elements.
///
/// `axis` describes the axis, for the error.
pub fn index(
    length: &Size,
    at: &Size,
    axis: impl Fn() -> String,
    needs: &mut Requirements,
) -> Result<Size> {
    let message = || format!("index {at} is out of range for {}", axis());
    let far = at.as_int().is_some_and(|at| at.unsigned_abs() >= BEYOND as u64);
    if far {
        return Err(crate::Error::new(ErrorKind::Index, message()));
    }
    if at.bounds().max >= 0 {
        needs.require(Condition::AtMost(at + 1, length.clone()), ErrorKind::Index, message)?;
    }
    if at.bounds().min < 0 {
        needs.require(Condition::AtMost(-at, length.clone()), ErrorKind::Index, message)?;
    }
    Ok(from_end(at, length))
}
