//! Where a draw gets its random numbers.

use dimwise_scalar::{DType, Sampler};
use dimwise_shape::{Axis, Requirements, Size};

use crate::build::Operand;
use crate::ops::{Op, Positions, Sample};
use crate::{Result, Tensor};

/// A key, and a position for each element. Equal keys and positions give equal numbers, so a sampler
/// that needs several independent variates takes each from a [part](Noise::part) of its own.
#[derive(Clone)]
pub(crate) struct Noise {
    pub key: Tensor,
    pub positions: Tensor,
}

impl Noise {
    /// Noise for the same elements that is independent of this and of every other part.
    pub fn part(&self, number: i64) -> Result<Noise> {
        // Lanes and loop steps count up from 0, so parts count down from -2.
        let key = fold_into_key(&self.key, &Operand::from(-2 - number).to_tensor()?)?;
        Ok(Noise { key, positions: self.positions.clone() })
    }

    /// Noise with more axes after its own, independent along them.
    pub fn within(&self, axes: &[Axis]) -> Result<Noise> {
        let widen =
            |x: &Tensor| x.arrange((0..x.rank()).map(Some).chain(axes.iter().map(|_| None)));
        let count: Size = axes.iter().map(Axis::size).product();
        let inner = Positions::of(axes.into(), Requirements::default())?;
        let key = if self.key.rank() == 0 { self.key.clone() } else { widen(&self.key)? };
        // The same numbers as one range, which a loop can run through without regard to rows.
        let positions = match self.positions.op() {
            Op::Positions(_) => Positions::of(
                self.positions.axes().iter().chain(axes).cloned().collect(),
                Requirements::default(),
            )?,
            _ => widen(&self.positions)?.multiply(count)?.add(inner)?,
        };
        Ok(Noise { key, positions })
    }

    /// A standard normal number for each element.
    pub fn normal(&self) -> Result<Tensor> {
        Sample(Sampler::Normal).apply(self, &[])
    }

    /// A number strictly between 0 and 1 for each element.
    pub fn uniform(&self) -> Result<Tensor> {
        Sample(Sampler::Uniform).apply(self, &[])
    }

    /// A `uint64` from 0 to `most`, both included, for each element.
    pub fn up_to(&self, most: &Tensor) -> Result<Tensor> {
        Sample(Sampler::UpTo).apply(self, &[most])
    }

    /// A gamma variate of scale 1 for each element. A shape of 0 gives 0.
    pub fn gamma(&self, shape: &Tensor) -> Result<Tensor> {
        Sample(Sampler::Gamma).apply(self, &[shape])
    }

    /// The logarithm of [`gamma`](Noise::gamma), also where a tiny shape makes that underflow.
    pub fn log_gamma(&self, shape: &Tensor) -> Result<Tensor> {
        Sample(Sampler::LogGamma).apply(self, &[shape])
    }

    /// An `int64` Poisson count for each element.
    pub fn poisson(&self, mean: &Tensor) -> Result<Tensor> {
        Sample(Sampler::Poisson).apply(self, &[mean])
    }

    /// The `int64` number of successes in `n` trials. `p` is clipped to `[0, 1]`, and NaN is 0.
    pub fn binomial(&self, n: &Tensor, p: &Tensor) -> Result<Tensor> {
        Sample(Sampler::Binomial).apply(self, &[n, p])
    }

    /// The `int64` number of good items among `sample` that are taken without replacement.
    pub fn hypergeometric(&self, good: &Tensor, bad: &Tensor, sample: &Tensor) -> Result<Tensor> {
        Sample(Sampler::Hypergeometric).apply(self, &[good, bad, sample])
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
