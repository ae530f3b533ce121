//! einops on tensors: patterns as selections, reshapes, reductions and matrix products.

mod einsum;
mod packing;

use std::ops::Range;

pub use dimwise_shape::einops::{Group, Operation, Plan};
use dimwise_shape::{Axes, Axis, Requirements, describe_shape, printable};
pub use einsum::{einsum, einsum_as};
pub use packing::{pack, unpack};

use crate::ops::Reshape;
use crate::{AxisSet, Coordinate, Error, Result, Selection, Tensor, Variable, operation};

/// A reduction that [`Tensor::reduce_pattern`] knows by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    /// [`Tensor::min`].
    Min,
    /// [`Tensor::max`].
    Max,
    /// [`Tensor::sum`].
    Sum,
    /// [`Tensor::mean`], of floats only.
    Mean,
    /// [`Tensor::prod`].
    Prod,
    /// [`Tensor::any`].
    Any,
    /// [`Tensor::all`].
    All,
}

impl Fold {
    /// The reduction that einops calls `name`.
    pub fn named(name: &str) -> Result<Fold> {
        Ok(match name {
            "min" => Fold::Min,
            "max" => Fold::Max,
            "sum" => Fold::Sum,
            "mean" => Fold::Mean,
            "prod" => Fold::Prod,
            "any" => Fold::Any,
            "all" => Fold::All,
            _ => {
                return Err(Error::shape(format!(
                    "there is no reduction '{}'; use min, max, sum, mean, prod, any, all or a function",
                    printable(name)
                )));
            }
        })
    }

    fn apply(self, x: &Tensor, axes: AxisSet) -> Result<Tensor> {
        match self {
            Fold::Min => x.min(axes),
            Fold::Max => x.max(axes),
            Fold::Sum => x.sum(axes),
            Fold::Mean if x.dtype().is_float() => x.mean(axes),
            Fold::Mean => Err(Error::dtype(format!(
                "the mean of {} is refused; convert it to floats with .astype",
                x.dtype()
            ))),
            Fold::Prod => x.prod(axes),
            Fold::Any => x.any(axes),
            Fold::All => x.all(axes),
        }
    }
}

impl Tensor {
    /// Splits, reorders and merges axes as a pattern such as `"b (h p) c -> b h (p c)"` says.
    ///
    /// An axis that is neither split nor merged keeps its name. Others are named by giving a dim
    /// among `lengths`.
    #[track_caller]
    pub fn rearrange(&self, pattern: &str, lengths: &[(&str, Axis)]) -> Result<Tensor> {
        operation("rearrange", || self.move_by(Operation::Rearrange, pattern, lengths))
    }

    /// As [`Tensor::rearrange`], and repeats the tensor along the words that only the result has.
    #[track_caller]
    pub fn repeat_pattern(&self, pattern: &str, lengths: &[(&str, Axis)]) -> Result<Tensor> {
        operation("repeat", || self.move_by(Operation::Repeat, pattern, lengths))
    }

    fn move_by(&self, kind: Operation, pattern: &str, lengths: &[(&str, Axis)]) -> Result<Tensor> {
        let plan = Plan::new(kind, pattern, &[self.axes()], lengths)?;
        Worded::operand(self, &plan, 0).finish(&plan)
    }

    /// As [`Tensor::rearrange`], and folds away the words that the result lacks.
    #[track_caller]
    pub fn reduce_pattern(
        &self,
        pattern: &str,
        fold: Fold,
        lengths: &[(&str, Axis)],
    ) -> Result<Tensor> {
        self.reduce_pattern_with(pattern, |x, axes| fold.apply(x, axes.collect()), lengths)
    }

    /// As [`Tensor::reduce_pattern`], with a function that folds away the last axes of a tensor.
    ///
    /// It is not called if there are none to fold.
    #[track_caller]
    pub fn reduce_pattern_with(
        &self,
        pattern: &str,
        fold: impl FnOnce(&Tensor, Range<usize>) -> Result<Tensor>,
        lengths: &[(&str, Axis)],
    ) -> Result<Tensor> {
        operation("reduce", || {
            let plan = Plan::new(Operation::Reduce, pattern, &[self.axes()], lengths)?;
            Worded::operand(self, &plan, 0).fold_to(&plan, &plan.kept(), fold)?.finish(&plan)
        })
    }
}

/// A tensor whose axes are made of a plan's words.
struct Worded {
    tensor: Tensor,
    groups: Vec<Group>,
    /// What the next node must require.
    needs: Requirements,
}

/// An axis for each word.
fn apart(words: &[usize]) -> Vec<Group> {
    words.iter().map(|&word| Group::from_elem(word, 1)).collect()
}

impl Worded {
    fn new(tensor: Tensor, groups: Vec<Group>) -> Worded {
        Worded { tensor, groups, needs: Requirements::default() }
    }

    fn operand(tensor: &Tensor, plan: &Plan, at: usize) -> Worded {
        let needs = if at == 0 { plan.needs.clone() } else { Requirements::default() };
        Worded { tensor: tensor.clone(), groups: plan.inputs[at].clone(), needs }
    }

    fn words(&self) -> impl Iterator<Item = usize> + Clone {
        self.groups.iter().flatten().copied()
    }

    fn finish(self, plan: &Plan) -> Result<Tensor> {
        self.regroup_as(plan, &plan.output, plan.result.clone())
    }

    fn regroup(self, plan: &Plan, groups: &[Group]) -> Result<Tensor> {
        self.regroup_as(plan, groups, groups.iter().map(|group| plan.axis(group)).collect())
    }

    /// The tensor with the words grouped anew, by one selection and at most one reshape.
    ///
    /// A word that it lacks is broadcast, and one that it has twice is read along the diagonal.
    fn regroup_as(self, plan: &Plan, groups: &[Group], axes: Axes) -> Result<Tensor> {
        let long = |group: &Group| -> Group {
            group.iter().copied().filter(|&word| !plan.axes[word].is_unit()).collect()
        };
        let mut selected: Vec<Group> = groups.iter().map(long).collect();
        let merges = selected.iter().any(|group| group.len() > 1);
        if merges {
            selected = apart(&selected.concat());
        }
        let coordinate = |group: &Group| {
            plan.steps(group).fold(Coordinate::at(0), |sum, (word, step)| {
                match selected.iter().position(|group| group[..] == [word]) {
                    Some(place) => sum.plus(Variable::Axis(place), step),
                    None => sum,
                }
            })
        };
        let coordinates = self.groups.iter().map(coordinate);
        if !merges {
            return Selection::affine(coordinates, axes).apply_requiring(&self.tensor, self.needs);
        }
        let split = Selection::affine(coordinates, selected.iter().map(|group| plan.axis(group)));
        let split = split.apply_requiring(&self.tensor, self.needs)?;
        Reshape::apply(&split, axes, Requirements::default())
    }

    /// Folds away all words but `kept`.
    fn fold_to(
        self,
        plan: &Plan,
        kept: &[usize],
        fold: impl FnOnce(&Tensor, Range<usize>) -> Result<Tensor>,
    ) -> Result<Worded> {
        let mut words = kept.to_vec();
        for word in self.words() {
            if !words.contains(&word) {
                words.push(word);
            }
        }
        if words.len() == kept.len() {
            return Ok(self);
        }
        let whole = self.regroup(plan, &apart(&words))?;
        let folded = fold(&whole, kept.len()..words.len())?;

        let wanted = &whole.axes()[..kept.len()];
        let misfit = || {
            let (wanted, found) = (describe_shape(wanted), describe_shape(folded.axes()));
            format!("the reduction must give the shape {wanted}, not {found}")
        };
        // A reduction may keep the axes that it folds, with length 1.
        if ![kept.len(), words.len()].contains(&folded.rank()) {
            return Err(Error::shape(misfit()));
        }
        let mut needs = Requirements::default();
        for (at, found) in folded.axes().iter().enumerate() {
            needs.equal(wanted.get(at).unwrap_or(&Axis::UNIT).size(), found.size(), misfit)?;
        }
        let mut groups = apart(kept);
        groups.resize(folded.rank(), Group::new());
        Ok(Worded { tensor: folded, groups, needs })
    }
}
