//! Which axes of an op are its own, and which it merely loops over.

use dimwise_shape::{Axes, Axis, Requirements, describe_shape, rules};
use smallvec::SmallVec;

use crate::tensor::Inputs;
use crate::{Error, Result, Selection, Tensor};

/// A set of axis positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSet(u64);

impl AxisSet {
    /// Whether `axis` is in the set.
    pub fn contains(self, axis: usize) -> bool {
        axis < 64 && self.0 >> axis & 1 == 1
    }

    /// The set with `axis` added.
    pub fn with(self, axis: usize) -> AxisSet {
        AxisSet(self.0 | 1u64.unbounded_shl(axis as u32))
    }

    /// The number of axes in the set.
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether the set has no axes.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The axes in ascending order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..64 - self.0.leading_zeros() as usize).filter(move |&axis| self.contains(axis))
    }

    /// The other axes of a tensor of this rank, in ascending order.
    pub fn others(self, rank: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..rank).filter(move |&axis| !self.contains(axis))
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> AxisSet {
        axes.into_iter().fold(AxisSet::default(), AxisSet::with)
    }
}

/// The core axes of a batched op, as in NumPy's `(n),(n,n)->(n)`.
///
/// All other axes are batch axes. They broadcast from the last on, and each batch element of the
/// result depends on the matching elements of the operands alone.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The core axes of each operand.
    pub inputs: SmallVec<[AxisSet; 4]>,
    /// The core axes of the result.
    pub output: AxisSet,
    /// Whether the op names its core axes, so that they need not come last.
    pub is_movable: bool,
}

impl Signature {
    /// The signature of `node` if every axis is a batch axis.
    pub(crate) fn elementwise(node: &Tensor) -> Signature {
        Signature::trailing(node, &[], 0)
    }

    /// The signature of `node` if its operands and result end in this many core axes.
    pub(crate) fn trailing(node: &Tensor, inputs: &[usize], output: usize) -> Signature {
        let last = |tensor: &Tensor, count| (tensor.rank() - count..tensor.rank()).collect();
        let counts = inputs.iter().copied().chain(std::iter::repeat(0));
        let inputs = node.inputs().iter().zip(counts).map(|(x, count)| last(x, count)).collect();
        Signature { inputs, output: last(node, output), is_movable: false }
    }

    /// The signature of `node` if its operands and result have one core axis, at `axis`.
    pub(crate) fn along(node: &Tensor, axis: usize) -> Signature {
        let core = AxisSet::default().with(axis);
        Signature {
            inputs: node.inputs().iter().map(|_| core).collect(),
            output: core,
            is_movable: true,
        }
    }
}

/// If any operand is by-name, fails where axes of one name in `axes` hold different labels.
pub(crate) fn check_labels<'a>(
    operands: &[&Tensor],
    axes: impl IntoIterator<Item = &'a Axis>,
) -> Result<()> {
    let axes: Vec<_> =
        axes.into_iter().filter(|_| operands.iter().any(|x| x.is_by_name())).collect();
    for (at, axis) in axes.iter().enumerate().filter(|(_, axis)| axis.dim().is_some()) {
        if let Some(other) = axes[..at].iter().find(|other| other.name() == axis.name()) {
            rules::check_aligned(other, axis, &mut Requirements::default())?;
        }
    }
    Ok(())
}

/// Broadcasts the batch axes of operands that end in `cores` core axes each, or none if not listed.
///
/// If any operand is by-name, all are first lined up by name. Gives the batch axes of the result.
pub(crate) fn broadcast_batches(
    operands: &mut Inputs,
    cores: &[usize],
    needs: &mut Requirements,
) -> Result<Axes> {
    if let Some((short, core)) = operands.iter().zip(cores).find(|(x, core)| x.rank() < **core) {
        let shape = describe_shape(short.axes());
        return Err(Error::shape(format!(
            "an operand needs at least {core} axes, but has {shape}"
        )));
    }
    fn batch<'a>(cores: &[usize], at: usize, operand: &'a Tensor) -> &'a [Axis] {
        &operand.axes()[..operand.rank() - cores.get(at).unwrap_or(&0)]
    }
    let batches = operands.iter().enumerate().map(|(at, operand)| batch(cores, at, operand));
    if operands.iter().any(Tensor::is_by_name)
        && batches.clone().filter(|b| !b.is_empty()).count() > 1
    {
        let places = rules::align_by_name(&batches.collect::<Vec<_>>(), needs)?;
        for (at, (operand, places)) in operands.iter_mut().zip(places).enumerate() {
            let core = (batch(cores, at, operand).len()..operand.rank()).map(Some);
            let order = places.into_iter().skip_while(Option::is_none).chain(core);
            *operand = Selection::arranging(operand.axes(), order).apply(operand)?;
        }
    }
    let batches = operands.iter().enumerate().map(|(at, operand)| batch(cores, at, operand));
    Ok(rules::broadcast(batches, needs)?)
}
