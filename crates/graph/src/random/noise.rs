//! Where a draw gets its random numbers.

use dimwise_scalar::DType;
use dimwise_shape::{Axis, Requirements, Size};

use crate::build::Operand;
use crate::ops::{Positions, Sample};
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
        Ok(Noise { key, positions: widen(&self.positions)?.multiply(count)?.add(inner)? })
    }

    /// A standard normal number for each element.
    pub fn normal(&self) -> Result<Tensor> {
        Sample::apply(&self.key, &self.positions)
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
