//! The primitives. Each has one file, which holds its type rule and all that rewrites ask of it.

use dimwise_shape::Size;

use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{AxisSet, Result, Signature, Tensor};

/// What every op must say of itself. No rule has a default.
pub(crate) trait Primitive {
    /// The name in printed graphs and messages.
    fn name(&self) -> &'static str;

    /// Which axes of `node` are batch axes, or `None` if the op is not batched.
    fn signature(&self, node: &Tensor) -> Option<Signature>;

    /// The op with its parameters, applied to operands with these names.
    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [])
    }

    /// The cotangents of the operands that need one, given that of the result. Each may still have
    /// the axes that its operand was broadcast along.
    fn backward(&self, step: &Backward) -> Result<Pulled>;

    /// The result with one more leading axis, or `None` if it is the same in every lane.
    fn batch(&self, step: &Batch) -> Result<Option<Tensor>>;
}

/// `name(a, b, extra)`.
fn call(name: &str, operands: &[String], extra: impl IntoIterator<Item = String>) -> String {
    let arguments: Vec<String> = operands.iter().cloned().chain(extra).collect();
    format!("{name}({})", arguments.join(", "))
}

macro_rules! ops {
    ($($module:ident::$op:ident,)*) => {
        $(mod $module; pub use $module::$op;)*

        /// What a node computes.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $(#[doc = concat!("See [`", stringify!($op), "`].")] $op($op),)*
        }

        $(impl From<$op> for Op {
            fn from(op: $op) -> Op {
                Op::$op(op)
            }
        })*

        impl Op {
            pub(crate) fn primitive(&self) -> &dyn Primitive {
                match self { $(Op::$op(op) => op,)* }
            }
        }
    };
}

ops! {
    input::Input,
    constant::Constant,
    size_value::SizeValue,
    positions::Positions,
    key::Key,
    map::Map,
    check::Check,
    barrier::Barrier,
    select::Select,
    scatter::Scatter,
    reshape::Reshape,
    concatenate::Concatenate,
    reduce::Reduce,
    cumulate::Cumulate,
    recurrence::Recurrence,
    arg_extreme::ArgExtreme,
    sort::Sort,
    search_sorted::SearchSorted,
    nonzero::Nonzero,
    matmul::MatMul,
    matvec::MatVec,
    cholesky::Cholesky,
    cholesky_inverse::CholeskyInverse,
    solve::Solve,
    determinant::Determinant,
    cofactors::Cofactors,
    lu::Lu,
    decompose::Decompose,
    draw::Draw,
    sample::Sample,
    categorize::Categorize,
    partition::Partition,
    shuffle::Shuffle,
    scan::Scan,
    cond::Cond,
    callback::Callback,
    output::Output,
}

pub use decompose::{Basis, Decomposition};
pub(crate) use key::Owner;
pub(crate) use output::no_value;
pub use reduce::combining;
pub use scan::Steps;
pub use scatter::Update;

impl Op {
    /// The op's name, such as `add` or `multivariate_normal`.
    pub fn name(&self) -> &'static str {
        self.primitive().name()
    }

    /// Visits the sizes among the op's parameters.
    pub(crate) fn for_each_size(&self, visit: &mut dyn FnMut(&Size)) {
        match self {
            Op::SizeValue(SizeValue(size)) => visit(size),
            Op::Select(Select(map)) | Op::Scatter(Scatter { map, .. }) => map.for_each_size(visit),
            _ if self.has_results() => self.for_each_inner_size(visit),
            _ => {}
        }
    }

    /// Replaces the sizes among the op's parameters.
    pub(crate) fn replace_sizes(&mut self, replace: &dyn Fn(&Size) -> Size) {
        match self {
            Op::SizeValue(SizeValue(size)) => *size = replace(size),
            Op::Select(Select(map)) | Op::Scatter(Scatter { map, .. }) => {
                map.replace_sizes(replace)
            }
            _ if self.has_results() => self.replace_inner_sizes(replace),
            _ => {}
        }
    }

    /// An op with a [movable](Signature::is_movable) signature, with its core axes at `cores`.
    pub(crate) fn with_cores(&self, cores: AxisSet) -> Op {
        let mut op = self.clone();
        match &mut op {
            Op::Concatenate(Concatenate { axis }) | Op::Cumulate(Cumulate { axis, .. }) => {
                *axis = cores.iter().sum()
            }
            Op::Reduce(Reduce { axes, .. }) => *axes = cores,
            _ => {}
        }
        op
    }
}

impl Tensor {
    /// Which of this node's axes are batch axes, if its op is batched.
    pub fn signature(&self) -> Option<Signature> {
        self.op().primitive().signature(self)
    }
}
