//! Nodes and their types.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Dim, MAX_RANK, Requirement, Requirements, Size, describe_shape};
use smallvec::SmallVec;

use crate::ops::{Op, Select};
use crate::site::SharedSite;
use crate::{Array, Error, Result, Selection, Site};

/// What is known of a tensor before it has a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// The dtype of the elements.
    pub dtype: DType,
    /// The length and name of each axis.
    pub axes: Axes,
    /// The dim whose positions the elements are, if they are declared to be.
    pub indexes: Option<Dim>,
}

impl Type {
    /// A type with these axes.
    pub fn new(dtype: DType, axes: impl IntoIterator<Item = impl Into<Axis>>) -> Type {
        Type { dtype, axes: axes.into_iter().map(Into::into).collect(), indexes: None }
    }

    /// A type with no axes.
    pub fn scalar(dtype: DType) -> Type {
        Type { dtype, axes: Axes::new(), indexes: None }
    }

    /// The same elements along other axes.
    pub fn with_axes(&self, axes: Axes) -> Type {
        Type { dtype: self.dtype, axes, indexes: self.indexes.clone() }
    }

    /// The length of each axis.
    pub fn sizes(&self) -> impl DoubleEndedIterator<Item = &Size> + ExactSizeIterator + Clone {
        self.axes.iter().map(Axis::size)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, describe_shape(&self.axes))
    }
}

/// A requirement, and the call that made it.
#[derive(Clone, Debug)]
pub struct Demand {
    /// What must hold.
    pub requirement: Requirement,
    /// Who needs it to.
    pub site: Site,
}

pub(crate) type Inputs = SmallVec<[Tensor; 2]>;

/// What a walk reads comes first, so that it shares a cache line with the count of references.
#[repr(C)]
struct Node {
    is_random: bool,
    has_measured_size: bool,
    inputs: Inputs,
    op: Op,
    ty: Type,
    site: SharedSite,
    demands: Box<[Demand]>,
    /// Tells apart the symbols that measure different nodes.
    serial: OnceLock<u32>,
}

// A large graph is compiled at the pace at which memory delivers its nodes.
const _: () = assert!(size_of::<Node>() <= 240);

impl Node {
    fn for_each_size(&self, visit: &mut dyn FnMut(&Size)) {
        self.ty.sizes().for_each(&mut *visit);
        self.op.for_each_size(visit);
        self.demands
            .iter()
            .flat_map(|demand| demand.requirement.condition.operands())
            .for_each(visit);
    }
}

/// A value in a graph: an op, its inputs and its type. Cloning one is cheap.
#[derive(Clone)]
pub struct Tensor {
    node: Arc<Node>,
    /// Twice the node's id, plus one if the tensor broadcasts by name. So a table of nodes can be
    /// searched without a look at any.
    stamp: usize,
}

impl Tensor {
    /// Makes a node whose type its op's rule has worked out, with what the rule could not prove.
    pub(crate) fn new(
        op: impl Into<Op>,
        inputs: impl IntoIterator<Item = Tensor>,
        ty: Type,
        needs: Requirements,
    ) -> Result<Tensor> {
        if ty.axes.len() > MAX_RANK {
            let rank = ty.axes.len();
            return Err(Error::shape(format!("a tensor may have {MAX_RANK} axes, not {rank}")));
        }
        let (op, site) = (op.into(), SharedSite::current());
        let demands =
            needs.into_iter().map(|requirement| Demand { requirement, site: Site::clone(&site.0) });
        let tensor =
            Tensor::assemble(op, inputs.into_iter().collect(), ty, demands.collect(), site);
        // An integer that is too large for 64 bits arrives as the greatest that fits.
        let mut valid = !tensor.ty().sizes().any(|size| size.is(i64::MAX));
        tensor.for_each_size(&mut |size| valid &= size.is_valid());
        if !valid {
            return Err(Error::shape(
                "a size overflows 64 bits, divides by zero or is too complex",
            ));
        }
        Ok(tensor)
    }

    /// Makes a node from parts that are known to fit together.
    pub(crate) fn assemble(
        op: Op,
        mut inputs: Inputs,
        ty: Type,
        demands: Vec<Demand>,
        site: SharedSite,
    ) -> Tensor {
        // Operands are lined up by now, so within the graph everything goes by position.
        let by_name = inputs.iter().any(Tensor::is_by_name);
        inputs.iter_mut().for_each(|input| input.stamp &= !1);
        let is_random = matches!(op, Op::Key(_)) || inputs.iter().any(Tensor::is_random);
        let (serial, demands) = (OnceLock::new(), demands.into());
        let mut has_measured_size = false;
        let mut node = Node { op, inputs, ty, demands, site, is_random, has_measured_size, serial };
        node.for_each_size(&mut |size| has_measured_size |= size.depends_on_data());
        node.has_measured_size = has_measured_size;
        Tensor { node: Arc::new(node), stamp: 2 * next_id() + usize::from(by_name) }
    }

    fn has_inputs<'a>(&self, inputs: impl Iterator<Item = &'a Tensor>) -> bool {
        self.inputs().iter().map(Tensor::id).eq(inputs.map(Tensor::id))
    }

    /// The same op on other inputs of the same sizes, without its requirements.
    pub(crate) fn with_inputs(&self, inputs: Inputs) -> Tensor {
        if self.has_inputs(inputs.iter()) {
            return self.clone();
        }
        Tensor::assemble(
            self.op().clone(),
            inputs,
            self.ty().clone(),
            Vec::new(),
            self.shared_site(),
        )
    }

    /// As [`Tensor::with_inputs`]. Inputs that stay the same are not touched, so they need not be in the cache.
    pub(crate) fn with_borrowed_inputs<'a>(
        &self,
        inputs: impl Iterator<Item = &'a Tensor> + Clone,
    ) -> Tensor {
        if self.has_inputs(inputs.clone()) {
            return self.clone();
        }
        self.with_inputs(inputs.cloned().collect())
    }

    /// The same value under a type whose lengths are equal to its own, with more requirements.
    pub(crate) fn restated(&self, ty: Type, demands: &[Demand]) -> Tensor {
        if demands.is_empty() && ty == *self.ty() {
            return self.clone();
        }
        let mut identity = Selection::identity(ty.axes.clone());
        identity.drop_idle_steps();
        let inputs = [self.clone()].into_iter().collect();
        Tensor::assemble(
            Select(identity.map).into(),
            inputs,
            ty,
            demands.to_vec(),
            self.shared_site(),
        )
    }

    /// The op that computes this tensor.
    #[inline]
    pub fn op(&self) -> &Op {
        &self.node.op
    }

    /// The op's operands.
    #[inline]
    pub fn inputs(&self) -> &[Tensor] {
        &self.node.inputs
    }

    /// The dtype and axes.
    #[inline]
    pub fn ty(&self) -> &Type {
        &self.node.ty
    }

    /// The dtype of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.node.ty.dtype
    }

    /// The length and name of each axis.
    #[inline]
    pub fn axes(&self) -> &[Axis] {
        &self.node.ty.axes
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.axes().len()
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<Size> {
        self.ty().sizes().cloned().collect()
    }

    /// The number of elements.
    pub fn size(&self) -> Size {
        self.ty().sizes().product()
    }

    /// What this node requires of sizes, beyond what its inputs do.
    pub fn demands(&self) -> &[Demand] {
        &self.node.demands
    }

    /// The call that made this node.
    pub fn site(&self) -> &Site {
        &self.node.site.0
    }

    pub(crate) fn shared_site(&self) -> SharedSite {
        self.node.site.clone()
    }

    /// Whether the value depends on a random draw.
    #[inline]
    pub fn is_random(&self) -> bool {
        self.node.is_random
    }

    /// The value, if this tensor is a literal constant.
    pub fn as_constant(&self) -> Option<&Array> {
        match self.op() {
            Op::Constant(constant) => Some(&constant.0),
            _ => None,
        }
    }

    /// Tells nodes apart. It is greater for a node that was made later.
    #[inline]
    pub fn id(&self) -> usize {
        self.stamp / 2
    }

    /// The same tensor, broadcasting by name: an op with such an operand aligns all its operands
    /// by their dims' names, and its result is by-name too.
    pub fn by_name(&self) -> Tensor {
        self.clone().with_by_name(true)
    }

    /// The same tensor, broadcasting by position again.
    pub fn by_position(&self) -> Tensor {
        self.clone().with_by_name(false)
    }

    /// Whether this tensor broadcasts by name.
    pub fn is_by_name(&self) -> bool {
        self.stamp & 1 == 1
    }

    pub(crate) fn with_by_name(mut self, by_name: bool) -> Tensor {
        self.stamp = self.stamp & !1 | usize::from(by_name);
        self
    }

    pub(crate) fn serial(&self) -> &OnceLock<u32> {
        &self.node.serial
    }

    /// Visits every size that is needed to compute and check this node.
    pub fn for_each_size(&self, visit: &mut dyn FnMut(&Size)) {
        self.node.for_each_size(visit);
    }

    /// Whether any of those depends on data.
    pub(crate) fn has_measured_size(&self) -> bool {
        self.node.has_measured_size
    }

    /// Reads a little of each cache line of the node.
    pub(crate) fn fetch(&self) {
        let Node { op, ty, demands, .. } = &*self.node;
        let count = Arc::strong_count(&self.node);
        std::hint::black_box((
            count,
            std::mem::discriminant(op),
            ty.dtype,
            ty.axes.len(),
            demands.len(),
        ));
    }
}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Tensor {
        tensor.clone()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.inputs.drain(..).for_each(release);
    }
}

/// An id for a node, a body or a generator. It is above all so far, and below all later ones.
pub(crate) fn next_id() -> usize {
    // No process lives long enough to use up 64 bits.
    const _: () = assert!(usize::BITS >= 64);
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Drops a tensor without recursing over the depth of its graph.
pub(crate) fn release(tensor: Tensor) {
    thread_local! {
        static DRAINING: Cell<bool> = const { Cell::new(false) };
        static QUEUE: RefCell<Vec<Arc<Node>>> = const { RefCell::new(Vec::new()) };
    }
    // The queue is gone only while its thread ends, and then the node is simply dropped.
    let _ = QUEUE.try_with(|queue| {
        queue.borrow_mut().push(tensor.node);
        if !DRAINING.replace(true) {
            while let Some(node) = { queue.borrow_mut().pop() } {
                drop(node);
            }
            DRAINING.set(false);
        }
    });
}
