use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dimwise_shape::Requirements;

use super::Primitive;
use crate::{Error, Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// An argument of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    /// The name to pass it by.
    pub name: Arc<str>,
    /// Keeps two inputs of one name and type apart.
    serial: u64,
}

impl Input {
    pub(crate) fn declare(name: &str, ty: Type) -> Result<Tensor> {
        if matches!(name, "seed" | "sizes") {
            return Err(Error::value(format!("an input may not be named {name}, as calls use that word")));
        }
        if let Some(dim) = ty.indexes.as_ref().filter(|_| !ty.dtype.is_integer()) {
            return Err(Error::dtype(format!("only integers can index dim {dim}, not {}", ty.dtype)));
        }
        let mut needs = Requirements::default();
        ty.sizes().try_for_each(|size| needs.length(size))?;
        Tensor::new(Input::named(name), [], ty, needs)
    }

    /// A parameter of a body, whose type is that of a tensor which exists.
    pub(crate) fn parameter(name: &str, ty: Type) -> Tensor {
        Tensor::assemble(Input::named(name).into(), Default::default(), ty, Vec::new(), crate::site::SharedSite::current())
    }

    fn named(name: &str) -> Input {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Input { name: name.into(), serial: NEXT.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Primitive for Input {
    fn name(&self) -> &'static str {
        "input"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, _: &[String]) -> String {
        self.name().into()
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, _: &Batch) -> Result<Option<Tensor>> {
        Ok(None)
    }
}
