//! Reshaping, with names kept on the axes that it leaves alone.

use std::ops::Range;

use dimwise_shape::{Axes, Axis, Requirements, Size, rules};

use crate::ops::Reshape;
use crate::{Coordinate, Result, Selection, Tensor, Variable, operation};

impl Tensor {
    /// The same elements in row-major order under other axes. One length may be -1.
    ///
    /// An axis that is neither split nor merged keeps its name.
    #[track_caller]
    pub fn reshape(&self, axes: Axes) -> Result<Tensor> {
        operation("reshape", || {
            let mut needs = Requirements::default();
            let known = |axis: &Axis| Some(axis.size().clone()).filter(|size| !size.is(-1));
            let wanted: Vec<_> = axes.iter().map(known).collect();
            let sizes = rules::reshape(&self.shape(), &wanted, &mut needs)?;
            let axes = axes.iter().zip(sizes).map(|(axis, size)| axis.restated(size));
            self.reshape_requiring(axes.collect(), needs)
        })
    }

    /// All elements along one axis.
    #[track_caller]
    pub fn ravel(&self) -> Result<Tensor> {
        operation("ravel", || self.reshape(crate::shape![-1]))
    }

    /// Reshapes to axes that hold as many elements, provided that `needs` are met.
    pub(crate) fn reshape_requiring(
        &self,
        mut axes: Axes,
        mut needs: Requirements,
    ) -> Result<Tensor> {
        let source = self.axes();
        let mut coordinates = vec![Coordinate::at(0); source.len()];
        let mut merges = false;
        for (from, to) in matching_groups(source, &axes) {
            let long = |axes: &[Axis], group: &Range<usize>| -> Vec<usize> {
                group.clone().filter(|&at| group.len() == 1 || !axes[at].is_unit()).collect()
            };
            match (&long(source, &from)[..], &long(&axes, &to)[..]) {
                ([], _) => {}
                (&[old], pieces) => {
                    if let [new] = *pieces {
                        axes[new] = source[old].pair(&axes[new], &mut needs)?;
                    }
                    let mut step = Size::ONE;
                    for &piece in pieces.iter().rev() {
                        coordinates[old] =
                            coordinates[old].clone().plus(Variable::Axis(piece), step.clone());
                        step = step * axes[piece].size();
                    }
                }
                _ => merges = true,
            }
        }
        if merges {
            Reshape::apply(self, axes, needs)
        } else {
            Selection::affine(coordinates, axes).apply_requiring(self, needs)
        }
    }
}

/// Cuts two shapes with equally many elements into the shortest runs of axes that also have.
pub(crate) fn matching_groups(from: &[Axis], to: &[Axis]) -> Vec<(Range<usize>, Range<usize>)> {
    let (mut old, mut new) = (0..from.len(), 0..to.len());
    let mut groups = Vec::new();
    while let Some((a, b)) = shortest_match(from[old.clone()].iter(), to[new.clone()].iter()) {
        groups.push((old.start..old.start + a, new.start..new.start + b));
        (old.start, new.start) = (old.start + a, new.start + b);
    }
    // A group that is equal only by requirement, as n and 2*(n//2), stops the search from the left.
    let cut = groups.len();
    while let Some((a, b)) =
        shortest_match(from[old.clone()].iter().rev(), to[new.clone()].iter().rev())
    {
        groups.insert(cut, (old.end - a..old.end, new.end - b..new.end));
        (old.end, new.end) = (old.end - a, new.end - b);
    }
    if !old.is_empty() || !new.is_empty() {
        groups.insert(cut, (old, new));
    }
    groups
}

/// The fewest leading axes of each shape whose lengths have the same product.
fn shortest_match<'a>(
    from: impl Iterator<Item = &'a Axis> + Clone,
    to: impl Iterator<Item = &'a Axis> + Clone,
) -> Option<(usize, usize)> {
    fn products<'a>(axes: impl Iterator<Item = &'a Axis>) -> impl Iterator<Item = Size> {
        axes.scan(Size::ONE, |product, axis| {
            *product = &*product * axis.size();
            Some(product.clone())
        })
    }
    // Two runs with no elements say nothing of what follows them, so that must match too.
    let rests_match = |a, b| {
        let rest: Size = from.clone().skip(a).map(Axis::size).product();
        rest == to.clone().skip(b).map(Axis::size).product()
    };
    products(from.clone()).zip(1..).find_map(|(old, a)| {
        let matches = |(new, b): &(Size, usize)| {
            *new == old && new.is_valid() && (!old.is(0) || rests_match(a, *b))
        };
        Some((a, products(to.clone()).zip(1..).find(matches)?.1))
    })
}
