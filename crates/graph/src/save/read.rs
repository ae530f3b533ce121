//! Records as graphs. Nothing in them is taken on trust.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use dimwise_scalar::{DType, Sampler, ScalarOp};
use dimwise_shape::{Axis, Condition, Dim, MAX_RANK, Part, Requirement, Size};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::limits::{Copies, checked_name};
use super::records::{self, Document, Entry, Ref, dtype, known, labels};
use super::rules::{Rules, check_axis, ensure};
use super::{Content, Recipe, Structure};
use crate::control::Body;
use crate::ops::{self, Barrier, Op, Solve, Steps, Update};
use crate::random::{Family, Generator};
use crate::{
    Array, Coordinate, Demand, Error, IndexMap, Result, Site, Source, Tensor, Type, Variable,
};

/// The nodes that some files have in common, such as those of the tensors in one pickle. It keeps
/// them one and the same, so that a loaded input still belongs to a loaded output.
#[derive(Default)]
pub struct Shared(FxHashMap<usize, Value>);

/// What an entry has become.
#[derive(Clone)]
enum Value {
    Size(Size),
    Dim(Dim),
    Axis(Axis),
    Type(Arc<Type>),
    Site(Site),
    Generator(Generator),
    Body(Body),
    Node(Tensor),
}

pub(super) fn decode(
    (document, arrays): (Document, Vec<Arc<Array>>),
    sharing: Option<(&mut Shared, &[usize])>,
) -> Result<Content> {
    let mut reader = Reader { arrays, ..Reader::default() };
    let mut sharing = sharing.map(|(shared, identities)| (shared, identities.iter()));
    for (at, entry) in document.entries.into_iter().enumerate() {
        let in_context = |error: Error| Error::value(format!("entry {at}: {}", error.message()));
        let mut value = reader.entry(entry).map_err(in_context)?;
        if let Some((shared, identities)) = &mut sharing
            && matches!(value, Value::Generator(_) | Value::Body(_) | Value::Node(_))
            && let Some(&identity) = identities.next()
        {
            value = shared.0.entry(identity).or_insert(value).clone();
        }
        reader.values.push(value);
    }
    reader.content(document.content)
}

#[derive(Default)]
struct Reader {
    arrays: Vec<Arc<Array>>,
    values: Vec<Value>,
    rules: Rules,
    copies: Copies,
}

macro_rules! getters {
    ($($name:ident $variant:ident $type:ty,)*) => {$(
        fn $name(&self, at: Ref) -> Result<$type> {
            match self.values.get(at) {
                Some(Value::$variant(value)) => Ok(value.clone()),
                _ => Err(Error::value(format!(
                    "{at} must be an earlier {}",
                    stringify!($variant).to_lowercase()
                ))),
            }
        }
    )*};
}

impl Reader {
    getters! {
        size Size Size,
        dim Dim Dim,
        named_axis Axis Axis,
        ty Type Arc<Type>,
        site Site Site,
        generator Generator Generator,
        body Body Body,
        node Node Tensor,
    }

    fn axis(&self, at: Ref) -> Result<Axis> {
        let axis = self.size(at).map(Axis::from).or_else(|_| self.named_axis(at))?;
        ensure(axis.size().bounds().max >= 0, "a length may not be negative")?;
        Ok(axis)
    }

    /// A node that has a value.
    fn tensor(&self, at: Ref) -> Result<Tensor> {
        let node = self.node(at)?;
        ensure(!node.op().has_results(), "a loop or a branch has results, but no value")?;
        Ok(node)
    }

    fn each<T, C: FromIterator<T>>(
        &self,
        entries: &[Ref],
        get: fn(&Self, Ref) -> Result<T>,
    ) -> Result<C> {
        entries.iter().map(|&at| get(self, at)).collect()
    }

    fn content(&self, content: records::Content) -> Result<Content> {
        use records::Content as Saved;
        Ok(match content {
            Saved::Function { inputs, outputs, structure, optimize } => {
                let structure = match structure {
                    records::Structure::Single => Structure::Single,
                    records::Structure::List => Structure::List,
                    records::Structure::Tuple => Structure::Tuple,
                    records::Structure::Keyed(keys) => Structure::Keyed(labels(keys)?),
                };
                let inputs: Vec<_> = self.each(&inputs, Self::tensor)?;
                let outputs = self.rules.secured(self.each(&outputs, Self::tensor)?);
                Content::Function(Recipe { inputs, outputs, structure, optimize: optimize.into() })
            }
            Saved::Tensor { node, by_name } => {
                Content::Tensor(self.node(node)?.with_by_name(by_name))
            }
            Saved::Type(at) => Content::Type(Arc::unwrap_or_clone(self.ty(at)?)),
            Saved::Dim(at) => Content::Dim(self.dim(at)?),
            Saved::Size(at) => Content::Size(self.size(at)?),
            Saved::Generator { streams, key } => {
                let key = key.map(|key| Generator::from_key(&self.tensor(key)?)).transpose()?;
                Content::Generator(Generator {
                    key: key.and_then(|keyed| keyed.key),
                    ..self.generator(streams)?
                })
            }
        })
    }

    fn entry(&mut self, entry: Entry) -> Result<Value> {
        Ok(match entry {
            Entry::Int(value) => Value::Size(value.into()),
            Entry::Symbol(name) => Value::Size(Size::named(checked_name(&name)?)),
            Entry::Measured { name, node } => {
                let value = self.tensor(node)?;
                ensure(
                    value.dtype() == DType::I64 && value.rank() == 0,
                    "a size is an int64 scalar",
                )?;
                valid(Some(value.measured_as(checked_name(&name)?)))?
            }
            Entry::Sum(terms) => self.folded(&terms, |a, b| a + b)?,
            Entry::Product(factors) => self.folded(&factors, |a, b| a * b)?,
            Entry::Quotient(operands) => self.folded(&operands, |a, b| a.floor_div(b))?,
            Entry::Min(operands) => self.folded(&operands, |a, b| a.min(b))?,
            Entry::Max(operands) => self.folded(&operands, |a, b| a.max(b))?,
            Entry::Dim { name, length } => {
                Value::Dim(Dim::sized(checked_name(&name)?, self.axis(length)?.size()))
            }
            Entry::LabelledDim { name, labels: all } => {
                Value::Dim(Dim::labelled(checked_name(&name)?, labels(all)?))
            }
            Entry::RenamedDim { name, dim } => {
                Value::Dim(self.dim(dim)?.renamed(checked_name(&name)?))
            }
            Entry::Axis { dim, part, length } => {
                let part = match part {
                    records::Part::Whole => Part::Whole,
                    records::Part::Stepped { start, step } => {
                        Part::Stepped { start: self.size(start)?, step: self.size(step)? }
                    }
                    records::Part::Listed(positions) => Part::Listed(positions.into()),
                    records::Part::Unknown => Part::Unknown,
                };
                let axis = Axis::of(self.dim(dim)?, part, self.size(length)?);
                check_axis(&axis)?;
                Value::Axis(axis)
            }
            Entry::Type { dtype: name, axes, indexes } => {
                ensure(axes.len() <= MAX_RANK, "a type has too many axes")?;
                let indexes = indexes.map(|dim| self.dim(dim)).transpose()?;
                let axes = self.each(&axes, Self::axis)?;
                Value::Type(Arc::new(Type { dtype: dtype(&name)?, axes, indexes }))
            }
            Entry::Site { operation, file, line } => Value::Site(Site {
                operation: interned(&operation),
                source: Source::Script { file: file.into(), line },
            }),
            Entry::Generator { name, streams } => {
                let generator = Generator::named(&name);
                generator.owner.skip(streams);
                Value::Generator(generator)
            }
            Entry::Body { parameters, outputs, requires } => {
                let parameters = self.each(&parameters, Self::tensor)?;
                let outputs: Vec<_> = self.each(&outputs, Self::tensor)?;
                let body = self.rules.body(parameters, &outputs, self.demands(requires)?)?;
                self.copies.count_body(&body)?;
                Value::Body(body)
            }
            Entry::Node { op, inputs, r#type, site, requires } => {
                let (ty, site) = (Arc::unwrap_or_clone(self.ty(r#type)?), self.site(site)?);
                let get =
                    if matches!(op, records::Op::Output(_)) { Self::node } else { Self::tensor };
                let (op, inputs) = (self.op(op, &ty)?, self.each(&inputs, get)?);
                self.copies.count_node(&op)?;
                let demands = self.demands(requires)?;
                Value::Node(self.rules.node(op, inputs, ty, demands, site)?)
            }
        })
    }

    fn folded(&self, operands: &[Ref], by: fn(Size, Size) -> Size) -> Result<Value> {
        valid(self.each::<_, Vec<_>>(operands, Self::size)?.into_iter().reduce(by))
    }

    fn demands(&self, requirements: Vec<records::Requirement>) -> Result<Vec<Demand>> {
        let demand = |records::Requirement { condition, error, message, site }| {
            let (relation, [a, b]): (fn(_, _) -> _, _) = match condition {
                records::Condition::Equal(operands) => (Condition::Equal, operands),
                records::Condition::AtMost(operands) => (Condition::AtMost, operands),
                records::Condition::Divisible(operands) => (Condition::Divisible, operands),
            };
            let requirement = Requirement {
                condition: relation(self.size(a)?, self.size(b)?),
                error: dimwise_shape::Error::new(error.into(), as_text(&message)),
            };
            Ok(Demand { requirement, site: self.site(site)? })
        };
        requirements.into_iter().map(demand).collect()
    }

    fn map(&self, coordinates: Vec<records::Coordinate>) -> Result<IndexMap> {
        let coordinate = |records::Coordinate { start, steps }| {
            let steps = steps.into_iter().map(|(variable, step)| {
                let variable = match variable {
                    records::Variable::Axis(axis) => Variable::Axis(axis),
                    records::Variable::Index(at) => Variable::Index(at),
                };
                Ok((variable, self.size(step)?))
            });
            Ok(Coordinate { start: self.size(start)?, steps: steps.collect::<Result<_>>()? })
        };
        Ok(IndexMap {
            coordinates: coordinates.into_iter().map(coordinate).collect::<Result<_>>()?,
        })
    }

    fn op(&self, op: records::Op, ty: &Type) -> Result<Op> {
        use records::Op as Saved;
        Ok(match op {
            Saved::Input(name) => ops::Input::declare(&name, ty.clone())?.op().clone(),
            Saved::Constant(at) => {
                let array = self.arrays.get(at).ok_or_else(|| Error::value("no such array"))?;
                ops::Constant(array.clone()).into()
            }
            Saved::Size(size) => ops::SizeValue(self.size(size)?).into(),
            Saved::Positions => ops::Positions.into(),
            Saved::Key { generator, stream } => {
                let Generator { name: generator, owner, .. } = self.generator(generator)?;
                owner.skip(stream.saturating_add(1));
                ops::Key { generator, stream, owner }.into()
            }
            Saved::Map(name) => ops::Map(known("function", &name, ScalarOp::named(&name))?).into(),
            Saved::Cast(name) => ops::Map(ScalarOp::Cast(dtype(&name)?)).into(),
            Saved::Check(message) => ops::Check { message: as_text(&message).into() }.into(),
            Saved::StopGradient => Barrier::StopGradient.into(),
            Saved::Select(map) => ops::Select(self.map(map)?).into(),
            Saved::ScatterSet(map) => {
                ops::Scatter { update: Update::Set, map: self.map(map)? }.into()
            }
            Saved::ScatterAdd(map) => {
                ops::Scatter { update: Update::Add, map: self.map(map)? }.into()
            }
            Saved::Reshape => ops::Reshape.into(),
            Saved::Concatenate { axis } => ops::Concatenate { axis }.into(),
            Saved::Reduce { by, axes } => {
                ensure(axes.iter().all(|&axis| axis < MAX_RANK), "no such axis")?;
                ops::Reduce { reduction: by.into(), axes: axes.into_iter().collect() }.into()
            }
            Saved::Cumulate { by, axis } => ops::Cumulate { reduction: by.into(), axis }.into(),
            Saved::Recurrence => ops::Recurrence.into(),
            Saved::ArgExtreme { greatest } => ops::ArgExtreme { greatest }.into(),
            Saved::Sort { gives_positions } => ops::Sort { gives_positions }.into(),
            Saved::SearchSorted { right } => ops::SearchSorted { right }.into(),
            Saved::Nonzero => ops::Nonzero.into(),
            Saved::Matmul => ops::MatMul.into(),
            Saved::Cholesky { semidefinite } => ops::Cholesky { semidefinite }.into(),
            Saved::Solve => Solve::General.into(),
            Saved::SolveTriangular { lower, unit } => Solve::Triangular { lower, unit }.into(),
            Saved::Determinant(part) => ops::Determinant::from(part).into(),
            Saved::Cofactors => ops::Cofactors.into(),
            Saved::Decompose { kind, basis } => {
                ops::Decompose { kind: kind.into(), basis: basis.into() }.into()
            }
            Saved::Draw(name) => {
                ops::Draw(known("distribution", &name, Family::named(&name).ok())?).into()
            }
            Saved::Sample(name) => {
                let sampler = Sampler::ALL.iter().copied().find(|sampler| sampler.name() == name);
                ops::Sample(known("sampler", &name, sampler)?).into()
            }
            Saved::Scan { body, axis, reverse, carries, sequences } => {
                let steps = Steps::Along { axis: self.axis(axis)?, reverse };
                ops::Scan { body: self.body(body)?, steps, carries, sequences }.into()
            }
            Saved::While { body } => {
                let body = self.body(body)?;
                let carries = body.outputs().len();
                ops::Scan { body, steps: Steps::While, carries, sequences: 0 }.into()
            }
            Saved::Cond([a, b]) => ops::Cond { branches: [self.body(a)?, self.body(b)?] }.into(),
            Saved::Output(at) => ops::Output(at).into(),
        })
    }
}

fn valid(size: Option<Size>) -> Result<Value> {
    size.filter(Size::is_valid).map(Value::Size).ok_or_else(|| {
        Error::value("a size has no operands, overflows, divides by zero or is too complex")
    })
}

/// A message that a terminal will show and not obey.
fn as_text(message: &str) -> String {
    dimwise_shape::printable(message).to_string()
}

/// The name of an operation, for as long as the program runs. The room for such names is fixed,
/// and several times what all real ones take.
fn interned(name: &str) -> &'static str {
    const OTHER: &str = "load";
    static NAMES: [OnceLock<Box<str>>; 4096] = [const { OnceLock::new() }; 4096];
    if name.len() > 64 || name.contains(char::is_control) {
        return OTHER;
    }
    let first = FxBuildHasher.hash_one(name) as usize % NAMES.len();
    let slots = NAMES[first..].iter().chain(&NAMES).take(64);
    slots.map(|slot| &**slot.get_or_init(|| name.into())).find(|own| *own == name).unwrap_or(OTHER)
}
