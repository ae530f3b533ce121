use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dimwise_scalar::DType;
use dimwise_shape::Requirements;

use super::Primitive;
use crate::tensor::next_id;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// The `uint64` key of one random stream, made from the seed of the call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The name of the generator.
    pub generator: Arc<str>,
    /// Which of the generator's streams this is.
    pub stream: u64,
    pub(crate) owner: Owner,
}

/// Counts the streams of one generator, and tells it from others of its name, which would draw the
/// same numbers.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    id: usize,
    streams: Arc<AtomicU64>,
}

impl Default for Owner {
    fn default() -> Owner {
        Owner { id: next_id(), streams: Arc::default() }
    }
}

impl Owner {
    /// The number of a stream that has not been taken yet.
    pub(crate) fn next_stream(&self) -> u64 {
        self.streams.fetch_add(1, Ordering::Relaxed)
    }

    /// How many streams have been handed out.
    pub fn streams(&self) -> u64 {
        self.streams.load(Ordering::Relaxed)
    }

    /// Sees to it that the first `streams` are not handed out again.
    pub fn skip(&self, streams: u64) {
        self.streams.fetch_max(streams, Ordering::Relaxed);
    }

    /// Tells owners apart, from each other and from nodes and bodies.
    pub fn id(&self) -> usize {
        self.id
    }
}

impl PartialEq for Owner {
    fn eq(&self, other: &Owner) -> bool {
        self.id == other.id
    }
}

impl Eq for Owner {}

/// The id would make the order of tables depend on what else the process has built.
impl Hash for Owner {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Key {
    /// The key of the next stream of a generator.
    pub(crate) fn next(generator: &Arc<str>, owner: &Owner) -> Result<Tensor> {
        let stream = owner.next_stream();
        let key = Key { generator: generator.clone(), stream, owner: owner.clone() };
        Tensor::new(key, [], Type::scalar(DType::U64), Requirements::default())
    }
}

impl Primitive for Key {
    fn name(&self) -> &'static str {
        "key"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, _: &[String]) -> String {
        match &*self.generator {
            "" => format!("key({})", self.stream),
            name => format!("key({name:?}, {})", self.stream),
        }
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.key_for_each_lane()
    }
}
