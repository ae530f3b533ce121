//! Stored tensors: their headers, and the elements of small ones.

use std::path::{Component, Path};

use smallvec::SmallVec;

use super::field::{sparse, tensor};
use super::wire::{each_field, little_endian};
use super::{MAX_RANK, entry};
use crate::element::ElementType;
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Tensor<'a> {
    /// Empty for a tensor that a rewrite made.
    pub raw: &'a [u8],
    pub dtype: Option<ElementType>,
    pub dims: SmallVec<[i64; 2]>,
    pub data: Data<'a>,
}

/// Where a tensor's elements are.
#[derive(Clone)]
pub enum Data<'a> {
    /// Little-endian bytes in the model's file.
    Raw(&'a [u8]),
    /// A rewrite computed them, and they are the contents of the tensor's value.
    Made,
    /// In one of the message's repeated number fields.
    Typed,
    /// Little-endian bytes in another file.
    External { location: &'a str, offset: u64 },
    /// The message is a `SparseTensorProto`.
    Sparse,
}

impl<'a> Tensor<'a> {
    /// Parses a `TensorProto`, without touching its elements, and gives its name too.
    pub fn parse(raw: &'a [u8]) -> Result<(&'a str, Self)> {
        let mut parsed = Self { raw, dtype: None, dims: SmallVec::new(), data: Data::Typed };
        let (mut name, mut location, mut offset, mut is_external) = ("", "", "0", false);
        each_field(raw, |field| {
            match field.number {
                tensor::DIMS => field.each_int(|dim| parsed.dims.push(dim))?,
                tensor::DATA_TYPE => parsed.dtype = ElementType::from_code(field.int()?),
                tensor::NAME => name = field.text()?,
                tensor::RAW => parsed.data = Data::Raw(field.bytes()?),
                tensor::LOCATION => is_external = field.int()? == 1,
                tensor::EXTERNAL => match entry(field.bytes()?)? {
                    ("location", value) => location = value,
                    ("offset", value) => offset = value,
                    _ => {}
                },
                _ => {}
            }
            Ok(())
        })?;
        if is_external {
            parsed.data = external(name, location, offset)?;
        }
        parsed.check(name)?;
        Ok((name, parsed))
    }

    /// Parses a `SparseTensorProto` as the dense tensor that it stands for.
    pub(super) fn parse_sparse(raw: &'a [u8]) -> Result<(&'a str, Self)> {
        let mut parsed = Self { raw, dtype: None, dims: SmallVec::new(), data: Data::Sparse };
        let mut name = "";
        each_field(raw, |field| {
            match field.number {
                sparse::VALUES => {
                    let values = Self::parse(field.bytes()?)?;
                    (name, parsed.dtype) = (values.0, values.1.dtype);
                }
                sparse::INDICES => drop(Self::parse(field.bytes()?)?),
                sparse::DIMS => field.each_int(|dim| parsed.dims.push(dim))?,
                _ => {}
            }
            Ok(())
        })?;
        parsed.check(name)?;
        Ok((name, parsed))
    }

    fn check(&self, name: &str) -> Result<()> {
        let refuse = |why: String| Err(Error::invalid(format!("tensor {name:?} has {why}")));
        if self.dims.len() > MAX_RANK {
            return refuse(format!("rank {}; the limit is {MAX_RANK}", self.dims.len()));
        }
        let Some(count) = self.count() else {
            return refuse(format!("the impossible shape {:?}", self.dims));
        };
        if let (Data::Raw(bytes), Some(dtype)) = (&self.data, self.dtype) {
            let needed = (count as u128 * u128::from(dtype.bits())).div_ceil(8);
            if (bytes.len() as u128) < needed {
                return refuse(format!("{} bytes, but its shape needs {needed}", bytes.len()));
            }
        }
        Ok(())
    }

    /// The number of elements, which is known for every tensor that was parsed.
    pub fn count(&self) -> Option<usize> {
        self.dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim.try_into().ok()?))
    }

    /// Visits the bits of each element of a type that is 1 to 8 whole bytes wide. `fetch` reads
    /// a number of bytes at an offset of an external file.
    pub fn each_element(
        &self,
        fetch: impl FnOnce(&str, u64, usize) -> Result<Vec<u8>>,
        mut visit: impl FnMut(u64),
    ) -> Result<()> {
        let width = self.dtype.map_or(1, |dtype| dtype.bits() as usize / 8);
        let count = self.count().unwrap_or(0);
        let mut split = |bytes: &[u8]| {
            bytes.chunks_exact(width).take(count).map(little_endian).for_each(&mut visit);
        };
        match &self.data {
            Data::Raw(bytes) => split(bytes),
            Data::External { location, offset } => split(&fetch(location, *offset, count * width)?),
            Data::Made | Data::Sparse => {}
            Data::Typed => each_field(self.raw, |field| {
                match field.number {
                    tensor::FLOATS => field.fixed(4).for_each(&mut visit),
                    tensor::DOUBLES => field.fixed(8).for_each(&mut visit),
                    tensor::INT32S | tensor::INT64S | tensor::UINT64S => {
                        field.each_int(|value| visit(value as u64))?;
                    }
                    _ => {}
                }
                Ok(())
            })?,
        }
        Ok(())
    }
}

fn external<'a>(name: &str, location: &'a str, offset: &str) -> Result<Data<'a>> {
    let mut parts = Path::new(location).components();
    let is_inside = parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    // A file made on Windows must not escape there either.
    if !is_inside || location.is_empty() || location.split('\\').any(|part| part == "..") {
        return Err(Error::invalid(format!(
            "the external data of tensor {name:?} is at {location:?}, outside the model's folder"
        )));
    }
    let offset = offset.trim().parse().map_err(|_| {
        Error::invalid(format!("the external data of tensor {name:?} has the offset {offset:?}"))
    })?;
    Ok(Data::External { location, offset })
}
