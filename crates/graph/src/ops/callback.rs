use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use dimwise_shape::Requirements;

use super::{Positions, Primitive, call, no_value};
use crate::build::zeros;
use crate::derive::{Backward, Cotangent, Pulled};
use crate::vmap::Batch;
use crate::{Array, ArrayView, Error, Result, Signature, Site, Tensor, Type, operation};

type Compute = dyn Fn(&[ArrayView]) -> Result<Vec<Array>> + Send + Sync;
type Derivative = dyn Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<Vec<Option<Tensor>>> + Send + Sync;

/// Foreign code, with results of declared types.
///
/// It must be a pure function of its operands: it may run more than once, or not at all.
#[derive(Clone)]
pub struct Callback {
    /// What printed graphs and messages call it.
    pub label: Arc<str>,
    /// The type of each result, which is checked at each call.
    pub types: Vec<Type>,
    code: Arc<Code>,
}

/// It lies apart, since every node has room for the largest op.
#[derive(Clone)]
struct Code {
    compute: Arc<Compute>,
    derivative: Option<Arc<Derivative>>,
    is_vectorized: bool,
    /// Whether the results are the first operands as they are, so that only the derivative is foreign.
    passes_through: bool,
}

impl Callback {
    /// A callback that has no derivative, and that `vmap` calls once for each lane.
    ///
    /// An error of its own passes through to the caller if it is wrapped by [`Error::foreign`].
    pub fn new(
        label: &str,
        types: Vec<Type>,
        compute: impl Fn(&[ArrayView]) -> Result<Vec<Array>> + Send + Sync + 'static,
    ) -> Callback {
        let code = Code { compute: Arc::new(compute), derivative: None, is_vectorized: false, passes_through: false };
        Callback { label: label.into(), types, code: code.into() }
    }

    fn with_code(mut self, change: impl FnOnce(&mut Code)) -> Callback {
        change(Arc::make_mut(&mut self.code));
        self
    }

    pub(crate) fn passes_through(&self) -> bool {
        self.code.passes_through
    }

    /// Adds a derivative. It takes the operands, the results and a cotangent for each result, and
    /// builds a cotangent for each operand, or `None` where that is zero.
    pub fn with_derivative(
        self,
        derivative: impl Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<Vec<Option<Tensor>>> + Send + Sync + 'static,
    ) -> Callback {
        self.with_code(|code| code.derivative = Some(Arc::new(derivative)))
    }

    /// `results`, which were computed from `operands`, with `derivative` in place of their own.
    ///
    /// It is as for [`Callback::with_derivative`]. No foreign code runs at a call.
    #[track_caller]
    pub fn overriding_derivative(
        results: &[Tensor],
        operands: &[Tensor],
        derivative: impl Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<Vec<Option<Tensor>>> + Send + Sync + 'static,
    ) -> Result<Vec<Tensor>> {
        let count = results.len();
        let types = results.iter().map(|result| result.ty().clone()).collect();
        let callback = Callback::new("custom_derivative", types, |_| Err(Error::value("a custom derivative must be spelled out before it runs")));
        let callback = callback.with_derivative(move |operands, results, cotangents| {
            Ok([vec![None; count], derivative(&operands[count..], results, cotangents)?].concat())
        });
        let held = results.iter().map(Tensor::stop_gradient).chain(operands.iter().cloned().map(Ok));
        callback.with_code(|code| code.passes_through = true).apply(&held.collect::<Result<Vec<_>>>()?)
    }

    /// Lets `vmap` make one call, in which all operands and results have one more leading axis.
    pub fn vectorized(self) -> Callback {
        self.with_code(|code| code.is_vectorized = true)
    }

    /// The results for these operands.
    #[track_caller]
    pub fn apply(&self, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        operation("callback", || {
            let mut needs = Requirements::default();
            for ty in &self.types {
                Positions::of(ty.axes.clone(), Requirements::default())?;
                ty.sizes().try_for_each(|size| needs.length(size))?;
            }
            Ok(Tensor::new(self.clone(), operands.iter().map(Tensor::by_position), no_value(), needs)?.results())
        })
    }

    /// Runs the foreign code. It is for the back end to check what that gives.
    pub fn compute(&self, arguments: &[ArrayView]) -> Result<Vec<Array>> {
        (self.code.compute)(arguments)
    }

    /// Each result, with the lane axis first.
    pub(crate) fn batch_results(&self, step: &Batch) -> Result<Vec<Tensor>> {
        if !self.code.is_vectorized || step.inputs.is_empty() {
            return step.lane_by_lane();
        }
        let stacked = |ty: &Type| ty.with_axes([step.lanes].into_iter().chain(&ty.axes).cloned().collect());
        let operands = (0..step.inputs.len()).map(|at| step.stretched(at)).collect::<Result<Vec<_>>>()?;
        Callback { types: self.types.iter().map(stacked).collect(), ..self.clone() }.apply(&operands)
    }

    /// Fails unless `cotangent` can be that of `operand`.
    fn fit(&self, cotangent: &Tensor, operand: &Tensor) -> Result<Tensor> {
        if cotangent.rank() != operand.rank() {
            let (label, given, own) = (self.label.escape_debug(), cotangent.ty(), operand.ty());
            return Err(Error::shape(format!("the derivative of {label} gives {given} for an operand of {own}")));
        }
        let axes: Vec<_> = operand.axes().iter().cloned().map(Some).collect();
        cotangent.by_position().astype(operand.dtype())?.specify_shape(&axes)
    }
}

impl PartialEq for Callback {
    fn eq(&self, other: &Callback) -> bool {
        let identity = |code: &Code| (Arc::as_ptr(&code.compute).addr(), code.derivative.as_ref().map(|x| Arc::as_ptr(x).addr()), code.is_vectorized);
        identity(&self.code) == identity(&other.code) && self.types == other.types
    }
}

impl Eq for Callback {}

impl Hash for Callback {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.code.compute).addr().hash(state);
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Callback({:?})", self.label)
    }
}

impl Primitive for Callback {
    fn name(&self) -> &'static str {
        "callback"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [format!("{:?}", self.label)])
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let Some(derivative) = &self.code.derivative else { return step.no_derivative() };
        let (operands, results) = (step.node.inputs(), step.node.results());
        let (mut cotangents, mut used) = (Vec::new(), Some(crate::build::Operand::from(false).to_tensor()?));
        for (cotangent, result) in step.results.iter().zip(&results) {
            let Some(cotangent) = cotangent else {
                cotangents.push(zeros(result.ty().axes.clone(), result.dtype())?);
                continue;
            };
            cotangents.push(cotangent.cleaned()?.restated(result.ty().clone(), &[]));
            used = used.zip(cotangent.mask()).map(|(used, mask)| used.bitwise_or(mask.any(..)?)).transpose()?;
        }
        let pulled = Site::suspend(|| derivative(operands, &results, &cotangents)).map_err(|error| error.at(step.node.site()))?;
        if pulled.len() != operands.len() {
            let (label, given, needed) = (self.label.escape_debug(), pulled.len(), operands.len());
            let message = format!("the derivative of {label} gives {given} cotangents for {needed} operands");
            return Err(Error::value(message).at(step.node.site()));
        }
        step.each(|at| {
            let fitted = pulled[at].as_ref().map(|pulled| self.fit(pulled, &operands[at])).transpose();
            let fitted = fitted.map_err(|error| error.at(step.node.site()))?;
            Ok(fitted.map(|fitted| Cotangent::within(fitted, used.clone())))
        })
    }

    /// The sweep asks for all results at once, through `batch_results`.
    fn batch(&self, _: &Batch) -> Result<Option<Tensor>> {
        Ok(None)
    }
}
