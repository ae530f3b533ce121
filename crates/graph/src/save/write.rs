//! Graphs as records.

use std::sync::Arc;

use dimwise_scalar::ScalarOp;
use dimwise_shape::{Axis, Bounds, Condition, Dim, Form, Part, Size, Symbol};
use rustc_hash::FxHashMap;

use super::limits::{Copies, checked_name};
use super::records::{self, Document, Entry, Layout, Ref};
use super::{Content, Encoded, Recipe, Structure};
use crate::control::Body;
use crate::measure::{measured_by, stem_of};
use crate::ops::{self, Barrier, Op, Owner, Solve, Steps, Update};
use crate::{Array, Demand, Error, IndexMap, Result, Site, Source, Tensor, Type, Variable};

pub(super) fn encode(content: &Content) -> Result<Encoded> {
    let mut writer = Writer::default();
    let content = loop {
        match writer.content(content) {
            Ok(content) => break content,
            Err(Stop::Needs(nodes)) => writer.write_all(nodes)?,
            Err(Stop::Refused(error)) => return Err(error),
        }
    };
    let Writer { entries, arrays, identities, .. } = writer;
    let layout = |array: &Arc<Array>| Layout {
        dtype: array.dtype().name().into(),
        shape: array.shape().into(),
    };
    let (release, layouts) = (records::RELEASE.into(), arrays.iter().map(layout).collect());
    let text = serde_json::to_vec(&Document { release, arrays: layouts, entries, content });
    Ok(Encoded { text: text.map_err(Error::foreign)?, arrays, identities })
}

/// Why something cannot be written now.
enum Stop {
    /// These nodes must come first. Starting over once they have saves recursing into them.
    Needs(Vec<Tensor>),
    Refused(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Refused(error)
    }
}

type Attempt<T> = std::result::Result<T, Stop>;

/// What is written only once.
#[derive(PartialEq, Eq, Hash)]
enum Item {
    Size(Size),
    Dim(Dim),
    Axis(Axis),
    Type(Type),
    Site(&'static str, File, u32),
}

#[derive(PartialEq, Eq, Hash)]
enum File {
    Rust(&'static str),
    Script(Arc<str>),
}

#[derive(Default)]
struct Writer {
    entries: Vec<Entry>,
    items: FxHashMap<Item, Ref>,
    /// Nodes, bodies and generators, by their ids, which are also listed in order.
    objects: FxHashMap<usize, Ref>,
    identities: Vec<usize>,
    arrays: Vec<Arc<Array>>,
    array_numbers: FxHashMap<*const Array, usize>,
    copies: Copies,
}

impl Writer {
    fn push(&mut self, entry: Entry) -> Ref {
        self.entries.push(entry);
        self.entries.len() - 1
    }

    fn once(
        &mut self,
        item: Item,
        write: impl FnOnce(&mut Self) -> Attempt<Entry>,
    ) -> Attempt<Ref> {
        if let Some(&known) = self.items.get(&item) {
            return Ok(known);
        }
        let entry = write(self)?;
        self.items.insert(item, self.entries.len());
        Ok(self.push(entry))
    }

    fn object(
        &mut self,
        id: usize,
        write: impl FnOnce(&mut Self) -> Attempt<Entry>,
    ) -> Attempt<Ref> {
        if let Some(&known) = self.objects.get(&id) {
            return Ok(known);
        }
        let entry = write(self)?;
        self.objects.insert(id, self.entries.len());
        self.identities.push(id);
        Ok(self.push(entry))
    }

    /// Writes each of `values`. All the nodes that any of them needs are asked for at once.
    fn each<T, R>(
        &mut self,
        values: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Attempt<R>,
    ) -> Attempt<Vec<R>> {
        let (mut written, mut needed) = (Vec::new(), Vec::new());
        for value in values {
            match write(self, value) {
                Ok(record) => written.push(record),
                Err(Stop::Needs(nodes)) => needed.extend(nodes),
                Err(refusal) => return Err(refusal),
            }
        }
        if needed.is_empty() { Ok(written) } else { Err(Stop::Needs(needed)) }
    }

    fn write_all(&mut self, mut stack: Vec<Tensor>) -> Result<()> {
        stack.reverse();
        while let Some(node) = stack.pop() {
            match self.object(node.id(), |writer| writer.node(&node)) {
                Ok(_) => {}
                Err(Stop::Needs(first)) => {
                    stack.extend([node].into_iter().chain(first.into_iter().rev()))
                }
                Err(Stop::Refused(error)) => return Err(error.at(node.site())),
            }
        }
        Ok(())
    }

    fn tensor(&mut self, node: &Tensor) -> Attempt<Ref> {
        self.objects.get(&node.id()).copied().ok_or_else(|| Stop::Needs(vec![node.clone()]))
    }

    fn content(&mut self, content: &Content) -> Attempt<records::Content> {
        use records::Content as Saved;
        Ok(match content {
            Content::Function(Recipe { inputs, outputs, structure, optimize }) => Saved::Function {
                inputs: self.each(inputs, Self::tensor)?,
                outputs: self.each(outputs, Self::tensor)?,
                structure: match structure {
                    Structure::Single => records::Structure::Single,
                    Structure::List => records::Structure::List,
                    Structure::Tuple => records::Structure::Tuple,
                    Structure::Keyed(keys) => {
                        records::Structure::Keyed(keys.iter().map(Into::into).collect())
                    }
                },
                optimize: (*optimize).into(),
            },
            Content::Tensor(x) => Saved::Tensor { node: self.tensor(x)?, by_name: x.is_by_name() },
            Content::Type(ty) => Saved::Type(self.ty(ty)?),
            Content::Dim(dim) => Saved::Dim(self.dim(dim)?),
            Content::Size(size) => Saved::Size(self.size(size)?),
            Content::Generator(own) => Saved::Generator {
                key: own.key.as_ref().map(|key| self.tensor(key)).transpose()?,
                streams: self.generator(&own.name, &own.owner)?,
            },
        })
    }

    fn size(&mut self, size: &Size) -> Attempt<Ref> {
        self.once(Item::Size(size.clone()), |writer| {
            Ok(
                match size.form().ok_or_else(|| Error::value("an invalid size cannot be saved"))? {
                    Form::Int(value) => Entry::Int(value),
                    Form::Symbol(symbol) => writer.symbol(&symbol)?,
                    Form::Sum(terms) => Entry::Sum(writer.each(&terms, Self::size)?),
                    Form::Product(factors) => Entry::Product(writer.each(&factors, Self::size)?),
                    Form::Quotient([a, b]) => Entry::Quotient([writer.size(&a)?, writer.size(&b)?]),
                    Form::Min(operands) => Entry::Min(writer.each(&operands, Self::size)?),
                    Form::Max(operands) => Entry::Max(writer.each(&operands, Self::size)?),
                },
            )
        })
    }

    fn symbol(&mut self, symbol: &Symbol) -> Attempt<Entry> {
        if let Some(value) = measured_by(symbol) {
            let name = checked_name(stem_of(symbol))?.into();
            return Ok(Entry::Measured { name, node: self.tensor(value)? });
        }
        if symbol.is_fresh() || symbol.bounds() != Bounds::LENGTH {
            let message = format!("the size {symbol} is no plain length, so it cannot be saved");
            return Err(Error::value(message).into());
        }
        Ok(Entry::Symbol(checked_name(symbol.name())?.into()))
    }

    fn dim(&mut self, dim: &Dim) -> Attempt<Ref> {
        self.once(Item::Dim(dim.clone()), |writer| {
            let name = checked_name(dim.name())?.into();
            Ok(match dim.labels() {
                _ if dim.declared().name() != dim.name() => {
                    Entry::RenamedDim { name, dim: writer.dim(dim.declared())? }
                }
                Some(all) => {
                    Entry::LabelledDim { name, labels: all.iter().map(Into::into).collect() }
                }
                None => Entry::Dim { name, length: writer.size(dim.length())? },
            })
        })
    }

    fn axis(&mut self, axis: &Axis) -> Attempt<Ref> {
        let length = self.size(axis.size())?;
        let Some(dim) = axis.dim() else { return Ok(length) };
        self.once(Item::Axis(axis.clone()), |writer| {
            let part = match axis.part() {
                Part::Whole => records::Part::Whole,
                Part::Stepped { start, step } => {
                    records::Part::Stepped { start: writer.size(start)?, step: writer.size(step)? }
                }
                Part::Listed(positions) => records::Part::Listed(positions.to_vec()),
                Part::Unknown => records::Part::Unknown,
            };
            Ok(Entry::Axis { dim: writer.dim(dim)?, part, length })
        })
    }

    fn ty(&mut self, ty: &Type) -> Attempt<Ref> {
        self.once(Item::Type(ty.clone()), |writer| {
            Ok(Entry::Type {
                dtype: ty.dtype.name().into(),
                axes: writer.each(&ty.axes, Self::axis)?,
                indexes: ty.indexes.as_ref().map(|dim| writer.dim(dim)).transpose()?,
            })
        })
    }

    fn site(&mut self, Site { operation, source }: &Site) -> Attempt<Ref> {
        let (key, file, line) = match source {
            Source::Rust(at) => (File::Rust(at.file()), at.file(), at.line()),
            Source::Script { file, line } => (File::Script(file.clone()), &**file, *line),
        };
        self.once(Item::Site(operation, key, line), |_| {
            Ok(Entry::Site { operation: operation.to_string(), file: file.into(), line })
        })
    }

    fn generator(&mut self, name: &str, owner: &Owner) -> Attempt<Ref> {
        self.object(owner.id(), |_| {
            Ok(Entry::Generator { name: name.into(), streams: owner.streams() })
        })
    }

    fn demand(&mut self, Demand { requirement, site }: &Demand) -> Attempt<records::Requirement> {
        let [a, b] = requirement.condition.operands();
        let operands = [self.size(a)?, self.size(b)?];
        Ok(records::Requirement {
            condition: match requirement.condition {
                Condition::Equal(..) => records::Condition::Equal(operands),
                Condition::AtMost(..) => records::Condition::AtMost(operands),
                Condition::Divisible(..) => records::Condition::Divisible(operands),
            },
            error: requirement.error.kind.into(),
            message: requirement.error.message.clone(),
            site: self.site(site)?,
        })
    }

    fn body(&mut self, body: &Body) -> Attempt<Ref> {
        self.object(body.id(), |writer| {
            let entry = Entry::Body {
                parameters: writer.each(body.parameters(), Self::tensor)?,
                outputs: writer.each(body.outputs(), Self::tensor)?,
                requires: writer.each(body.demands(), Self::demand)?,
            };
            writer.copies.count_body(body)?;
            Ok(entry)
        })
    }

    fn node(&mut self, node: &Tensor) -> Attempt<Entry> {
        let entry = Entry::Node {
            inputs: self.each(node.inputs(), Self::tensor)?,
            op: self.op(node.op())?,
            r#type: self.ty(node.ty())?,
            site: self.site(node.site())?,
            requires: self.each(node.demands(), Self::demand)?,
        };
        self.copies.count_node(node.op())?;
        Ok(entry)
    }

    fn array(&mut self, array: &Arc<Array>) -> usize {
        *self.array_numbers.entry(Arc::as_ptr(array)).or_insert_with(|| {
            self.arrays.push(array.clone());
            self.arrays.len() - 1
        })
    }

    fn map(&mut self, map: &IndexMap) -> Attempt<Vec<records::Coordinate>> {
        self.each(&map.coordinates, |writer, coordinate| {
            let steps = writer.each(&coordinate.steps, |writer, (variable, step)| {
                let variable = match *variable {
                    Variable::Axis(axis) => records::Variable::Axis(axis),
                    Variable::Index(at) => records::Variable::Index(at),
                };
                Ok((variable, writer.size(step)?))
            })?;
            Ok(records::Coordinate { start: writer.size(&coordinate.start)?, steps })
        })
    }

    /// Every field is named here, so that the compiler asks for the record of a new op or parameter.
    fn op(&mut self, op: &Op) -> Attempt<records::Op> {
        use records::Op as Saved;
        Ok(match *op {
            Op::Input(ref input) => Saved::Input(input.name.to_string()),
            Op::Constant(ops::Constant(ref array)) => Saved::Constant(self.array(array)),
            Op::SizeValue(ops::SizeValue(ref size)) => Saved::Size(self.size(size)?),
            Op::Positions(ops::Positions) => Saved::Positions,
            Op::Key(ops::Key { ref generator, stream, ref owner }) => {
                Saved::Key { generator: self.generator(generator, owner)?, stream }
            }
            Op::Map(ops::Map(ScalarOp::Cast(dtype))) => Saved::Cast(dtype.name().into()),
            Op::Map(ops::Map(scalar)) => Saved::Map(scalar.name().into()),
            Op::Check(ops::Check { ref message }) => Saved::Check(message.to_string()),
            Op::Barrier(Barrier::StopGradient) => Saved::StopGradient,
            Op::Select(ops::Select(ref map)) => Saved::Select(self.map(map)?),
            Op::Scatter(ops::Scatter { update, ref map }) => match update {
                Update::Set => Saved::ScatterSet(self.map(map)?),
                Update::Add => Saved::ScatterAdd(self.map(map)?),
            },
            Op::Reshape(ops::Reshape) => Saved::Reshape,
            Op::Concatenate(ops::Concatenate { axis }) => Saved::Concatenate { axis },
            Op::Reduce(ops::Reduce { reduction, axes }) => {
                Saved::Reduce { by: reduction.into(), axes: axes.iter().collect() }
            }
            Op::Cumulate(ops::Cumulate { reduction, axis }) => {
                Saved::Cumulate { by: reduction.into(), axis }
            }
            Op::Recurrence(ops::Recurrence) => Saved::Recurrence,
            Op::ArgExtreme(ops::ArgExtreme { greatest }) => Saved::ArgExtreme { greatest },
            Op::Sort(ops::Sort { gives_positions }) => Saved::Sort { gives_positions },
            Op::SearchSorted(ops::SearchSorted { right }) => Saved::SearchSorted { right },
            Op::Nonzero(ops::Nonzero) => Saved::Nonzero,
            Op::MatMul(ops::MatMul) => Saved::Matmul,
            Op::Cholesky(ops::Cholesky { semidefinite }) => Saved::Cholesky { semidefinite },
            Op::Solve(Solve::General) => Saved::Solve,
            Op::Solve(Solve::Triangular { lower, unit }) => Saved::SolveTriangular { lower, unit },
            Op::Determinant(part) => Saved::Determinant(part.into()),
            Op::Cofactors(ops::Cofactors) => Saved::Cofactors,
            Op::Decompose(ops::Decompose { kind, basis }) => {
                Saved::Decompose { kind: kind.into(), basis: basis.into() }
            }
            Op::Draw(ops::Draw(family)) => Saved::Draw(family.name().into()),
            Op::Sample(ops::Sample(sampler)) => Saved::Sample(sampler.name().into()),
            Op::Scan(ops::Scan { ref body, ref steps, carries, sequences }) => match *steps {
                Steps::Along { ref axis, reverse } => {
                    let (body, axis) = (self.body(body)?, self.axis(axis)?);
                    Saved::Scan { body, axis, reverse, carries, sequences }
                }
                Steps::While => Saved::While { body: self.body(body)? },
            },
            Op::Cond(ops::Cond { branches: [ref a, ref b] }) => {
                Saved::Cond([self.body(a)?, self.body(b)?])
            }
            Op::Output(ops::Output(at)) => Saved::Output(at),
            Op::Callback(ref callback) => {
                let label = &callback.label;
                let message =
                    format!("the callback {label:?} is code, which cannot be saved or pickled");
                return Err(Error::value(message).into());
            }
            // These live only while a graph is compiled or differentiated.
            Op::Barrier(Barrier::Variable(_))
            | Op::Solve(Solve::Factored { .. })
            | Op::Lu(_)
            | Op::CholeskyInverse(_)
            | Op::MatVec(_)
            | Op::Categorize(_)
            | Op::Partition(_)
            | Op::Shuffle(_) => {
                let message = format!("the op {} is internal, so it cannot be saved", op.name());
                return Err(Error::value(message).into());
            }
        })
    }
}
