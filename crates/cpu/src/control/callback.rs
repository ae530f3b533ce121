//! Calls to foreign code.

use dimwise_graph::ops::Callback;
use dimwise_graph::{Array, ArrayView, Error, Lengths, Result, Tensor};
use dimwise_shape::{describe_shape, printable};

use super::region_of;
use crate::memory::{Memory, Region};
use crate::place::Place;

/// Runs a callback, and checks what it gives.
pub(crate) struct Foreign {
    pub node: Tensor,
    pub callback: Callback,
    /// All in memory.
    pub operands: Vec<Place>,
    /// The shape that each result must have.
    pub shapes: Vec<Lengths>,
    /// Where each result goes, if it is used.
    pub results: Vec<Option<Place>>,
}

impl Foreign {
    /// A guess at the time of a call, in units of one addition.
    pub const COST: usize = 20_000;

    #[allow(unsafe_code)]
    pub fn run(&self, memory: &mut Memory) -> Result<()> {
        let view = |(place, operand): (&Place, &Tensor)| ArrayView {
            dtype: operand.dtype(),
            // SAFETY: the regions of `memory` are alive, and nothing is written until the views are gone.
            bytes: unsafe { region_of(place, memory).read() },
            offset: place.offset as usize,
            shape: place.shape.clone(),
            strides: place.strides.clone(),
        };
        let views: Vec<_> = self.operands.iter().zip(self.node.inputs()).map(view).collect();
        let arrays = self.callback.compute(&views).and_then(|arrays| self.check(arrays));
        for (array, place) in
            arrays.map_err(|error| error.at(self.node.site()))?.iter().zip(&self.results)
        {
            if let Some(place) = place {
                // SAFETY: the array is alive and is none of the regions, and actions run one at a time.
                unsafe { region_of(place, memory).copy_from(Region::reading(array.bytes())) };
            }
        }
        Ok(())
    }

    fn check(&self, arrays: Vec<Array>) -> Result<Vec<Array>> {
        let (label, types) = (printable(&self.callback.label), &self.callback.types);
        if arrays.len() != types.len() {
            let (given, declared) = (arrays.len(), types.len());
            return Err(Error::dtype(format!(
                "{label} gave {given} results, but is declared to give {declared}"
            )));
        }
        for (at, ((array, ty), shape)) in arrays.iter().zip(types).zip(&self.shapes).enumerate() {
            let problem = || {
                let (dtype, given) = (array.dtype(), describe_shape(array.shape()));
                format!("result {at} of {label} is {dtype}{given}, but is declared as {ty}")
            };
            if array.dtype() != ty.dtype {
                return Err(Error::dtype(problem()));
            }
            if array.shape() != &shape[..] {
                return Err(Error::shape(format!(
                    "{}, which here has shape {}",
                    problem(),
                    describe_shape(shape)
                )));
            }
        }
        Ok(arrays)
    }
}
