//! Turns stored tensors into values, reading the elements of small ones only.

use std::sync::Arc;

use dimwise_shape::Size;
use rustc_hash::FxHashMap;

use crate::contents::{Element, is_followed};
use crate::element::ElementType;
use crate::error::{Error, Result};
use crate::file::Folder;
use crate::proto::{Data, Tensor};
use crate::value::{Shape, Type, Value};

/// Tensors of up to this many elements have their contents followed.
pub const SMALL: usize = 64;
/// A stored list of int64, such as the lengths of a `Split`, is read up to this length.
const LONG_LIST: usize = 4096;
/// Past this many computed elements in all, only small constants are folded.
const FOLD_BUDGET: usize = 1 << 24;

pub struct Store<'m> {
    folder: Option<&'m Folder>,
    /// The most elements that a constant may have to be computed: [`SMALL`] or more.
    fold_limit: usize,
    /// The limit for the node at hand, which is [`SMALL`] unless its inputs are all constant.
    limit: usize,
    budget: usize,
    /// Tensors that are read only if they can be folded, by the source of their values.
    deferred: FxHashMap<u32, &'m Tensor<'m>>,
    /// The shapes of scalars and short lists, which most constants are.
    short_shapes: [Shape; 9],
    /// The first failure to read a small tensor.
    pub failure: Option<Error>,
}

impl<'m> Store<'m> {
    pub fn new(folder: Option<&'m Folder>, fold_limit: usize) -> Self {
        let short_shapes =
            std::array::from_fn(|at| at.checked_sub(1).map(Size::from).into_iter().collect());
        Self {
            folder,
            fold_limit,
            limit: SMALL,
            budget: FOLD_BUDGET,
            deferred: FxHashMap::default(),
            short_shapes,
            failure: None,
        }
    }

    pub fn shape(&self, dims: &[i64]) -> Shape {
        match *dims {
            [] => self.short_shapes[0].clone(),
            [length @ 0..8] => self.short_shapes[length as usize + 1].clone(),
            _ => dims.iter().map(|&dim| Size::from(dim)).collect(),
        }
    }

    pub fn small_count(&self, value: &Value) -> Option<usize> {
        value.count().filter(|&count| count <= self.limit && value.dtype().is_some_and(is_followed))
    }

    pub fn value(&mut self, tensor: &'m Tensor<'m>, source: u32) -> Value {
        let count = tensor.count().unwrap_or(usize::MAX);
        let is_list = tensor.dims.len() == 1 && tensor.dtype == Some(ElementType::Int64);
        let limit = if is_list { LONG_LIST } else { SMALL };
        let mut contents = None;
        if count <= limit {
            contents = self.read(tensor);
        } else if count <= self.fold_limit {
            self.deferred.insert(source, tensor);
        }
        Value {
            ty: Type::Tensor(tensor.dtype, Some(self.shape(&tensor.dims))),
            contents,
            source,
            ..Value::default()
        }
    }

    /// Readies the inputs of a node: if all are constant, it may fold larger tensors.
    pub fn prepare(&mut self, values: &mut [Value], inputs: impl Iterator<Item = usize> + Clone) {
        if self.fold_limit == SMALL {
            return;
        }
        let is_constant = |value: &Value| {
            !value.is_present()
                || value.constant().is_some()
                || self.deferred.contains_key(&value.source)
        };
        let can_fold = self.budget > 0 && inputs.clone().all(|at| is_constant(&values[at]));
        self.limit = if can_fold { self.fold_limit } else { SMALL };
        for at in inputs.filter(|_| can_fold) {
            if let (None, Some(tensor)) =
                (&values[at].contents, self.deferred.get(&values[at].source))
            {
                values[at].contents = self.read(tensor);
            }
        }
    }

    /// Counts the contents of a new value against the budget for folding.
    pub fn charge(&mut self, value: &Value) {
        self.budget = self
            .budget
            .saturating_sub(value.contents.as_ref().map_or(0, |contents| contents.len()));
    }

    pub fn read(&mut self, tensor: &Tensor<'_>) -> Option<Arc<[Element]>> {
        let (dtype, count) = (tensor.dtype.filter(|&dtype| is_followed(dtype))?, tensor.count()?);
        if let (Data::Raw(bytes), ElementType::Int64 | ElementType::Float32) = (&tensor.data, dtype)
        {
            // The two commonest kinds go straight into their final allocation.
            return Some(match dtype {
                ElementType::Int64 => bytes.as_chunks().0[..count]
                    .iter()
                    .map(|&int| Element::Int(i64::from_le_bytes(int).into()))
                    .collect(),
                _ => bytes.as_chunks().0[..count]
                    .iter()
                    .map(|&float| Element::Float(f32::from_le_bytes(float).into()))
                    .collect(),
            });
        }
        let fetch = |location: &str, offset, length| -> Result<Vec<u8>> {
            let no_folder = || {
                Error::invalid(format!(
                    "a model given as bytes has no folder to find {location:?} in"
                ))
            };
            self.folder.ok_or_else(no_folder)?.read(location, offset, length)
        };
        let mut elements = Vec::with_capacity(count);
        let mut seen = 0;
        let outcome = tensor.each_element(fetch, |bits| {
            seen += 1;
            elements.extend(Element::from_bits(dtype, bits).filter(|_| seen <= count));
        });
        if let Err(error) = outcome {
            self.failure.get_or_insert(error);
        }
        (elements.len() == count && seen == count).then(|| elements.into())
    }
}
