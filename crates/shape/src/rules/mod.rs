//! Shape rules that graphs and ONNX models share.

mod broadcast;
mod concatenate;
mod reshape;
mod slice;

pub use broadcast::{align_by_name, broadcast, check_aligned};
pub use concatenate::concatenate;
pub use reshape::{infer_length, reshape};
pub use slice::{Span, index, range_length, slice};

/// The position of `axis` among `rank` axes, counting a negative one from the end.
pub fn wrap_axis(axis: i64, rank: usize) -> crate::Result<usize> {
    let wrapped = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(wrapped).ok().filter(|&at| at < rank).ok_or_else(|| {
        crate::Error::shape(format!("axis {axis} is out of range for a tensor of rank {rank}"))
    })
}
