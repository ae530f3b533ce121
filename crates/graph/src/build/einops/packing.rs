//! Joining tensors of different ranks along one axis, and cutting them apart again.

use dimwise_shape::einops::{Packing, Unpacking};
use dimwise_shape::{Axes, Requirements, Size};

use crate::build::concatenate;
use crate::ops::Reshape;
use crate::{Coordinate, Result, Selection, Tensor, Variable, operation};

/// Flattens the axes at the `*` of a pattern such as `"batch * channel"`, and joins the tensors
/// there. Also gives the axes that were flattened, for [`unpack`].
#[track_caller]
pub fn pack(tensors: &[Tensor], pattern: &str) -> Result<(Tensor, Vec<Axes>)> {
    operation("pack", || {
        let shapes: Vec<_> = tensors.iter().map(Tensor::axes).collect();
        let Packing { axis, flattened, packed } = Packing::new(pattern, &shapes)?;
        let flatten = |((tensor, axes), packed): ((&Tensor, Axes), &Axes)| {
            let tensor = tensor.by_position();
            if packed.iter().filter(|axis| !axis.is_unit()).count() > 1 {
                return Reshape::apply(&tensor, axes, Requirements::default());
            }
            let place = |at: usize| {
                Coordinate::along(if at < axis + packed.len() {
                    at.min(axis)
                } else {
                    at + 1 - packed.len()
                })
            };
            let own = tensor.axes().iter().enumerate();
            let coordinates =
                own.map(|(at, own)| if own.is_unit() { Coordinate::at(0) } else { place(at) });
            Selection::affine(coordinates, axes).apply(&tensor)
        };
        let pieces = tensors.iter().zip(flattened).zip(&packed).map(flatten);
        Ok((concatenate(&pieces.collect::<Result<Vec<_>>>()?, axis)?, packed))
    })
}

/// Cuts `tensor` at the `*` of `pattern` into pieces that have the `packed` axes there.
///
/// One length among them may be -1.
#[track_caller]
pub fn unpack(tensor: &Tensor, packed: &[Axes], pattern: &str) -> Result<Vec<Tensor>> {
    operation("unpack", || {
        let Unpacking { axis, pieces, needs } = Unpacking::new(pattern, tensor.axes(), packed)?;
        let cut = |(start, _, axes): (Size, Size, Axes)| {
            let end = axis + axes.len() + 1 - tensor.rank();
            let (mut within, mut step) = (Coordinate::at(start), Size::ONE);
            for at in (axis..end).rev() {
                within = within.plus(Variable::Axis(at), step.clone());
                step = step * axes[at].size();
            }
            let (before, after) =
                ((0..axis).map(Coordinate::along), (end..axes.len()).map(Coordinate::along));
            Selection::affine(before.chain([within]).chain(after), axes)
                .apply_requiring(tensor, needs.clone())
        };
        pieces.into_iter().map(cut).collect()
    })
}
