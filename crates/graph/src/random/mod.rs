//! Random draws on counter-based streams.

mod family;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dimwise_scalar::DType;
use dimwise_shape::Axes;
pub use family::Family;

use crate::build::Operand;
use crate::ops::{Draw, Key};
use crate::{Result, Tensor, operation};

/// A source of independent draws.
///
/// Each draw takes the generator's next stream. The numbers depend on that, on the generator's
/// name and on the seed of the call, so a program draws the same in every process.
#[derive(Debug)]
pub struct Generator {
    name: Arc<str>,
    owner: u64,
    next_stream: AtomicU64,
}

impl Default for Generator {
    fn default() -> Generator {
        Generator::named("")
    }
}

impl Generator {
    /// A generator with streams of its own. One function may not use two of the same name.
    pub fn named(name: &str) -> Generator {
        static NEXT_OWNER: AtomicU64 = AtomicU64::new(0);
        let owner = NEXT_OWNER.fetch_add(1, Ordering::Relaxed);
        Generator { name: name.into(), owner, next_stream: AtomicU64::new(0) }
    }

    /// Draws from `family`. The batch axes are `size`, or else those of the parameters.
    #[track_caller]
    pub fn draw(
        &self,
        family: Family,
        parameters: &[Operand],
        size: Option<Axes>,
    ) -> Result<Tensor> {
        operation(family.name(), || {
            let parameters = parameters.iter().map(|parameter| parameter.to_dtype(DType::F64));
            let parameters = parameters.collect::<Result<crate::tensor::Inputs>>()?;
            family.check_constants(&parameters)?;
            let stream = self.next_stream.fetch_add(1, Ordering::Relaxed);
            let key = Key { generator: self.name.clone(), stream, owner: self.owner };
            Draw(family).apply(key.into_tensor()?, parameters, size)
        })
    }

    /// Normal numbers with mean `loc` and standard deviation `scale`.
    #[track_caller]
    pub fn normal(
        &self,
        loc: impl Into<Operand>,
        scale: impl Into<Operand>,
        size: Option<Axes>,
    ) -> Result<Tensor> {
        self.draw(Family::Normal, &[loc.into(), scale.into()], size)
    }

    /// Normal vectors. `mean` and `cov` may have batch axes, and `cov` may be singular.
    #[track_caller]
    pub fn multivariate_normal(
        &self,
        mean: &Tensor,
        cov: &Tensor,
        size: Option<Axes>,
    ) -> Result<Tensor> {
        self.draw(Family::MultivariateNormal, &[mean.into(), cov.into()], size)
    }
}

/// A key of its own for each of `numbers`, such as the lanes of a map or the steps of a loop.
pub(crate) fn fold_into_key(key: &Tensor, numbers: &Tensor) -> Result<Tensor> {
    // SplitMix64: steps of the golden ratio, then a mixing function that is one to one.
    let constant = |value: u64| Operand::Int(value.into());
    let mut state =
        numbers.astype(DType::U64)?.add(1)?.multiply(constant(0x9e37_79b9_7f4a_7c15))?.add(key)?;
    for (shift, factor) in [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb)] {
        state = state.bitwise_xor(state.right_shift(shift)?)?.multiply(constant(factor))?;
    }
    state.bitwise_xor(state.right_shift(31)?)
}
