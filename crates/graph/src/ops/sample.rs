use dimwise_scalar::Sampler;
use dimwise_shape::Requirements;

use smallvec::smallvec;

use super::Primitive;
use crate::random::Noise;
use crate::signature::broadcast_batches;
use crate::tensor::Inputs;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// One primitive variate for each key, position and set of parameters, which are its operands. A
/// [`Draw`](super::Draw) is spelled out in these just before it is compiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sample(pub Sampler);

impl Sample {
    pub(crate) fn apply(self, noise: &Noise, parameters: &[&Tensor]) -> Result<Tensor> {
        let mut operands: Inputs = smallvec![noise.key.clone(), noise.positions.clone()];
        for (parameter, &dtype) in parameters.iter().zip(self.0.parameters()) {
            operands.push(parameter.astype(dtype)?);
        }
        let mut needs = Requirements::default();
        let ty = Type::new(self.0.result(), broadcast_batches(&mut operands, &[], &mut needs)?);
        Tensor::new(self, operands, ty, needs)
    }
}

impl Primitive for Sample {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::elementwise(node))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let (Sampler::TruncatedNormal, [key, positions, ..]) = (self.0, step.node.inputs()) else {
            return step.no_derivative();
        };
        // The variate is a quantile, so the share of the mass that lies below it stays the same.
        let below = Noise { key: key.clone(), positions: positions.clone() }.uniform()?;
        step.each(|at| {
            let (x, bound) = (step.node, &step.node.inputs()[at]);
            let share = if at == 2 { (1.0 - &below)? } else { below.clone() };
            let densities = ((x - bound)? * (x + bound))?.multiply(0.5)?.exp()?;
            let pulled = step.cotangent.scaled(|value| value * share * densities)?;
            pulled.masked(&bound.isinf()?.invert()?).map(Some)
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
