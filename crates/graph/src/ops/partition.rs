use dimwise_scalar::DType;
use dimwise_shape::Requirements;
use smallvec::smallvec;

use super::Primitive;
use crate::derive::{Backward, Pulled};
use crate::random::Noise;
use crate::signature::broadcast_batches;
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

/// Shares out a count at random among weighted cells: `(),(),(),(n)->(n)`.
///
/// Its operands are a key, a position, the count and the weights. With `float64` weights the result
/// is multinomial. With `int64` ones, which are numbers of items, it is hypergeometric.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Partition;

impl Partition {
    pub(crate) fn apply(noise: &Noise, count: &Tensor, weights: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let mut operands = smallvec![noise.key.clone(), noise.positions.clone(), count.clone(), weights.clone()];
        let mut axes = broadcast_batches(&mut operands, &[0, 0, 0, 1], &mut needs)?;
        axes.push(weights.split_last_axis()?.0.clone());
        Tensor::new(Partition, operands, Type::new(DType::I64, axes), needs)
    }
}

impl Primitive for Partition {
    fn name(&self) -> &'static str {
        "random_partition"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[0, 0, 0, 1], 1))
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
