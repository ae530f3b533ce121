//! Diagonals and triangles.

use dimwise_scalar::DType;
use dimwise_shape::{Axis, Requirements, Size};
use smallvec::smallvec;

use super::{AxisRef, Operand, where_, zeros};
use crate::ops::{Positions, Scatter, Update};
use crate::{Coordinate, Error, Result, Selection, Tensor, operation};

/// The row number plus `offset` as a column, and the column number as a row.
fn grid(rows: Axis, columns: Axis, offset: Size) -> Result<[Tensor; 2]> {
    let down = Positions::of(smallvec![rows, Axis::UNIT], Requirements::default())?;
    let across = Positions::of(smallvec![Axis::UNIT, columns], Requirements::default())?;
    Ok([if offset.is(0) { down } else { down.add(offset)? }, across])
}

/// A matrix with ones on the diagonal `offset` places above the main one, and zeros elsewhere.
#[track_caller]
pub fn eye(
    rows: impl Into<Axis>,
    columns: impl Into<Axis>,
    offset: impl Into<Size>,
    dtype: DType,
) -> Result<Tensor> {
    operation("eye", || {
        let [down, across] = grid(rows.into(), columns.into(), offset.into())?;
        down.equal(across)?.astype(dtype)
    })
}

/// A matrix with ones on and below the diagonal `offset` places above the main one.
#[track_caller]
pub fn tri(
    rows: impl Into<Axis>,
    columns: impl Into<Axis>,
    offset: impl Into<Size>,
    dtype: DType,
) -> Result<Tensor> {
    operation("tri", || {
        let [down, across] = grid(rows.into(), columns.into(), offset.into())?;
        down.greater_equal(across)?.astype(dtype)
    })
}

/// The row and the column at which a diagonal starts.
fn diagonal_start(offset: &Size) -> [Size; 2] {
    [(-offset).max(0), offset.max(0)]
}

impl Tensor {
    /// Each matrix with zeros above a diagonal, or else on and below it.
    fn triangles(&self, offset: Size, keeps_lower: bool) -> Result<Tensor> {
        self.positionally(|x| {
            let [rows, columns] = match x.axes() {
                [only] => [only, only],
                _ => x.matrix_axes()?.each_ref(),
            };
            let is_lower = tri(rows.size(), columns.size(), offset, DType::Bool)?;
            let zero = Operand::Int(0).to_dtype(x.dtype())?;
            if keeps_lower { where_(is_lower, x, zero) } else { where_(is_lower, zero, x) }
        })
    }

    /// Each matrix with zeros above the diagonal `offset` places above the main one.
    #[track_caller]
    pub fn tril(&self, offset: impl Into<Size>) -> Result<Tensor> {
        operation("tril", || self.triangles(offset.into(), true))
    }

    /// Each matrix with zeros below the diagonal `offset` places above the main one.
    #[track_caller]
    pub fn triu(&self, offset: impl Into<Size>) -> Result<Tensor> {
        operation("triu", || self.triangles(offset.into() - 1, false))
    }

    /// The elements `[i, i + offset]` of two axes, as a new last axis.
    ///
    /// That keeps their name, unless they have different ones.
    #[track_caller]
    pub fn diagonal(
        &self,
        offset: impl Into<Size>,
        rows: impl Into<AxisRef>,
        columns: impl Into<AxisRef>,
    ) -> Result<Tensor> {
        operation("diagonal", || {
            self.matrix_axes()?;
            let pair = self.axis_positions([rows.into(), columns.into()])?;
            let starts = diagonal_start(&offset.into());
            let room = |side: usize| self.axes()[pair[side]].size() - &starts[side];
            let length = room(0).min(room(1)).max(0);
            let [down, across] = [0, 1].map(|side| {
                self.axes()[pair[side]].sliced(&starts[side], &Size::ONE, length.clone())
            });
            let others = (0..self.rank()).filter(|axis| !pair.contains(axis));
            let mut selection = Selection::arranging(self.axes(), others.map(Some));
            for (&axis, start) in pair.iter().zip(starts) {
                selection.map.coordinates[axis] =
                    Coordinate::stepping(start, self.rank() - 2, Size::ONE);
            }
            selection
                .axes
                .push(down.pair(&across, &mut Requirements::default()).unwrap_or(length.into()));
            selection.apply(self)
        })
    }

    /// For each vector along the last axis, the square matrix that has it as a diagonal.
    #[track_caller]
    pub fn to_diagonal(&self, offset: impl Into<Size>) -> Result<Tensor> {
        operation("diag", || {
            self.positionally(|x| {
                let (last, batch) = x.split_last_axis()?;
                let offset = offset.into();
                let side =
                    if offset.is(0) { last.clone() } else { (last.size() + offset.abs()).into() };
                let blank =
                    zeros(batch.iter().chain([&side, &side]).cloned().collect(), x.dtype())?;
                let slanted = diagonal_start(&offset)
                    .map(|start| Coordinate::stepping(start, batch.len(), Size::ONE));
                let coordinates = (0..batch.len()).map(Coordinate::along).chain(slanted);
                let selection = Selection::affine(coordinates, x.axes().iter().cloned());
                Scatter::apply(Update::Set, &blank, selection, x, Requirements::default())
            })
        })
    }

    /// A diagonal of a matrix, or the matrix that has a vector as that diagonal.
    #[track_caller]
    pub fn diag(&self, offset: impl Into<Size>) -> Result<Tensor> {
        operation("diag", || match self.rank() {
            1 => self.to_diagonal(offset),
            2 => self.diagonal(offset, 0, 1),
            _ => Err(Error::shape(format!("a vector or a matrix is needed, not {}", self.ty()))),
        })
    }
}
