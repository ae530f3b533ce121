//! Inner and outer products.

use dimwise_scalar::Reduction;
use dimwise_shape::{Axes, Axis, Requirements, Size, describe_shape};

use super::AxisRef;
use crate::ops::{MatMul, Reshape};
use crate::signature::check_labels;
use crate::{Error, Result, Tensor, operation};

impl Tensor {
    /// The matrix whose rows run over the axes `rows` and whose columns run over `columns`.
    fn as_matrix(&self, rows: &[usize], columns: &[usize]) -> Result<Tensor> {
        let side = |group: &[usize]| match *group {
            [] => Some(None),
            [only] => Some(Some(only)),
            _ => None,
        };
        if let (Some(rows), Some(columns)) = (side(rows), side(columns)) {
            return self.arrange([rows, columns]);
        }
        let merged =
            |group: &[usize]| Axis::from(self.count_along(group.iter().copied().collect()));
        let ordered = self.arrange(rows.iter().chain(columns).copied().map(Some))?;
        Reshape::apply(
            &ordered,
            [rows, columns].map(merged).into_iter().collect(),
            Requirements::default(),
        )
    }

    /// The sum of products over pairs of axes, one of this tensor and one of `other`.
    ///
    /// The result has this tensor's other axes, then those of `other`.
    #[track_caller]
    pub fn tensordot(
        &self,
        other: &Tensor,
        own_axes: &[AxisRef],
        other_axes: &[AxisRef],
    ) -> Result<Tensor> {
        operation("tensordot", || {
            let (left, right) = (self.axis_positions(own_axes)?, other.axis_positions(other_axes)?);
            let in_context = |cause: &dyn std::fmt::Display| {
                let (a, b) = (describe_shape(self.axes()), describe_shape(other.axes()));
                Error::shape(format!("cannot contract {a} with {b}: {cause}"))
            };
            if left.len() != right.len() {
                return Err(in_context(&"each must give as many axes"));
            }
            let mut needs = Requirements::default();
            let mut inner = Size::ONE;
            for (&a, &b) in left.iter().zip(&right) {
                check_labels(&[self, other], [&self.axes()[a], &other.axes()[b]])?;
                let paired = self.axes()[a].pair(&other.axes()[b], &mut needs);
                inner = inner * paired.map_err(|error| in_context(&error))?.size();
            }
            let rest = |x: &Tensor, used: &[usize]| -> Vec<usize> {
                (0..x.rank()).filter(|axis| !used.contains(axis)).collect()
            };
            let (rows, columns) = (rest(self, &left), rest(other, &right));
            let axes = rows.iter().map(|&at| &self.axes()[at]);
            let axes: Axes =
                axes.chain(columns.iter().map(|&at| &other.axes()[at])).cloned().collect();

            let dtype = self.dtype().promote(other.dtype());
            let a = self.by_position().astype(dtype)?.as_matrix(&rows, &left)?;
            let b = other.by_position().astype(dtype)?.as_matrix(&right, &columns)?;
            let a = a.with_axes(
                [a.axes()[0].size(), &inner].map(Axis::from).into_iter().collect(),
                needs,
            )?;
            let b = b.with_axes(
                [&inner, b.axes()[1].size()].map(Axis::from).into_iter().collect(),
                Requirements::default(),
            )?;
            let product = if left.is_empty() { a.multiply(b)? } else { MatMul::apply(&a, &b)? };
            let result = product.reshape_requiring(axes, Requirements::default())?;
            Ok(result.with_by_name(self.is_by_name() || other.is_by_name()))
        })
    }

    /// NumPy's `dot`: over the last axis of this tensor and the last but one of `other`.
    #[track_caller]
    pub fn dot(&self, other: &Tensor) -> Result<Tensor> {
        operation("dot", || match (self.rank(), other.rank()) {
            (0, _) | (_, 0) => self.multiply(other),
            (1..=2, 1..=2) => self.matmul(other),
            (_, rank) => self.tensordot(other, &[(-1).into()], &[rank.saturating_sub(2).into()]),
        })
    }

    /// The sum of products over the last axis of each.
    #[track_caller]
    pub fn inner(&self, other: &Tensor) -> Result<Tensor> {
        operation("inner", || match (self.rank(), other.rank()) {
            (0, _) | (_, 0) => self.multiply(other),
            _ => self.tensordot(other, &[(-1).into()], &[(-1).into()]),
        })
    }

    /// The matrix of the products of each element of this tensor with each of `other`.
    #[track_caller]
    pub fn outer(&self, other: &Tensor) -> Result<Tensor> {
        operation("outer", || {
            let column = self.by_position().ravel()?.expand_dims(1)?;
            let product = column.multiply(other.by_position().ravel()?)?;
            Ok(product.with_by_name(self.is_by_name() || other.is_by_name()))
        })
    }

    /// The dot products of vectors along `axis` of each. The other axes broadcast.
    #[track_caller]
    pub fn vecdot(&self, other: &Tensor, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("vecdot", || {
            let axis = axis.into();
            let mut operands = crate::tensor::Inputs::new();
            for x in [self, other] {
                operands.push(x.move_axis(x.axis_position(&axis)?, x.rank() - 1)?);
            }
            let mut needs = Requirements::default();
            let mut axes = crate::signature::broadcast_batches(&mut operands, &[1, 1], &mut needs)?;
            let [a, b] = [0, 1].map(|at| operands[at].by_position());
            axes.push(a.split_last_axis()?.0.pair(b.split_last_axis()?.0, &mut needs)?);
            check_labels(&[self, other], [a.split_last_axis()?.0, b.split_last_axis()?.0])?;
            let terms = a.multiply(b)?.with_axes(axes, needs)?;
            let total = terms.reduce(Reduction::Sum, -1, terms.dtype())?;
            Ok(total.with_by_name(self.is_by_name() || other.is_by_name()))
        })
    }
}
