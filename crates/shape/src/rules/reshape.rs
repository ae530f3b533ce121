use crate::{Condition, Error, ErrorKind, Requirements, Result, Size, describe_shape};

/// The length that makes `total` elements together with others whose product is `known`.
///
/// Where `known` cancels as a factor, the answer holds even if it is 0: `4*n` elements in `n` rows
/// are always 4 a row.
pub fn infer_length(
    total: &Size,
    known: &Size,
    message: impl FnOnce() -> String,
    needs: &mut Requirements,
) -> Result<Size> {
    if let Some(quotient) = total.exact_div(known) {
        return Ok(quotient);
    }
    needs.require(Condition::Divisible(total.clone(), known.clone()), ErrorKind::Shape, message)?;
    Ok(total.floor_div(known))
}

/// The lengths after reshaping `from` to `to`, where one `None` stands for what is left.
pub fn reshape(from: &[Size], to: &[Option<Size>], needs: &mut Requirements) -> Result<Vec<Size>> {
    let total: Size = from.iter().product();
    let known: Size = to.iter().flatten().product();
    let message = || {
        let target = describe_shape(to.iter().map(|size| size.clone().unwrap_or((-1).into())));
        format!("cannot reshape {} ({total} elements) to {target}", describe_shape(from))
    };
    to.iter().flatten().try_for_each(|size| needs.length(size))?;
    let rest = match to.iter().filter(|size| size.is_none()).count() {
        0 => needs.equal(&total, &known, message)?,
        1 => infer_length(&total, &known, message, needs)?,
        _ => return Err(Error::shape(format!("{}: only one length may be -1", message()))),
    };
    Ok(to.iter().map(|size| size.as_ref().unwrap_or(&rest).clone()).collect())
}
