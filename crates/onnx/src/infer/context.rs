//! What a rule sees of its node.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use dimwise_shape::Size;
use dimwise_shape::rules::wrap_axis;
use smallvec::SmallVec;

use super::{Solver, Step, Stop, Store, refuse};
use crate::contents::Element;
use crate::proto::{AttributeValue, MAX_RANK, Node};
use crate::value::{Shape, Type, Value};

/// The longest list of axes, pads or lengths that a rule takes from an input.
const MAX_LIST: usize = 4096;

pub type Ints = SmallVec<[i64; 8]>;
pub type Elements = SmallVec<[Element; 6]>;
pub type Lengths = SmallVec<[Size; 8]>;

/// The attributes of the function call being inferred, which its nodes may refer to.
pub type Arguments<'m> = [(&'m str, &'m AttributeValue<'m>)];

pub struct Context<'v, 'm> {
    pub solver: &'v mut Solver<'m>,
    pub store: &'v mut Store<'m>,
    pub values: &'v [Value],
    pub node: &'m Node<'m>,
    pub arguments: &'v Arguments<'m>,
    pub opset: i64,
    pub outputs: &'v mut [Value],
}

impl<'m> Deref for Context<'_, 'm> {
    type Target = Solver<'m>;

    fn deref(&self) -> &Solver<'m> {
        self.solver
    }
}

impl DerefMut for Context<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.solver
    }
}

/// Follows an attribute that refers to one of the calling node's.
pub fn resolve<'m>(
    value: &'m AttributeValue<'m>,
    arguments: &Arguments<'m>,
) -> Option<&'m AttributeValue<'m>> {
    match value {
        AttributeValue::Reference(name) => {
            arguments.iter().find(|(key, _)| key == name).map(|found| found.1)
        }
        value => Some(value),
    }
}

impl<'v, 'm> Context<'v, 'm> {
    pub fn attribute(&self, name: &str) -> Option<&'m AttributeValue<'m>> {
        resolve(self.node.attribute(name)?, self.arguments)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        match self.attribute(name)? {
            AttributeValue::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub fn int_or(&self, name: &str, default: i64) -> i64 {
        self.int(name).unwrap_or(default)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int_or(name, 0) != 0
    }

    /// An attribute that must be there, and at least 1.
    pub fn positive(&self, name: &str) -> Step<Size> {
        match self.int(name) {
            Some(value @ 1..) => Ok(value.into()),
            _ => refuse!("the attribute {name} must be a positive integer"),
        }
    }

    pub fn ints(&self, name: &str) -> Option<&'m [i64]> {
        match self.attribute(name)? {
            AttributeValue::Ints(values) => Some(values),
            _ => None,
        }
    }

    pub fn text(&self, name: &str) -> Option<&'m str> {
        match self.attribute(name)? {
            AttributeValue::String(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The number of entries in a list attribute, unless it is missing or empty.
    pub fn list_length(&self, name: &str) -> Option<usize> {
        let length = match self.attribute(name)? {
            AttributeValue::Ints(values) => values.len(),
            AttributeValue::Floats(values) => values.len(),
            AttributeValue::Strings(count) => *count,
            _ => 0,
        };
        (length > 0).then_some(length)
    }

    /// The position that the attribute `axis` names.
    pub fn axis(&self, default: i64, rank: usize) -> Step<usize> {
        Ok(wrap_axis(self.int_or("axis", default), rank)?)
    }

    pub fn input(&self, index: usize) -> &'v Value {
        &self.values[self.node.input(index).index()]
    }

    pub fn has(&self, index: usize) -> bool {
        self.input(index).is_present()
    }

    pub fn inputs(&self) -> impl Iterator<Item = &'v Value> + Clone + use<'v, 'm> {
        let values = self.values;
        self.node
            .inputs
            .iter()
            .map(move |id| &values[id.index()])
            .filter(|value| value.is_present())
    }

    pub fn shape(&self, index: usize) -> Step<&'v Shape> {
        let input = self.input(index);
        if !input.is_present() {
            refuse!("input {index} is missing");
        }
        shape_of(input)
    }

    /// The shape of an input that must have `rank` axes. They are unknown lengths if need be.
    pub fn shape_of_rank(&mut self, index: usize, rank: usize) -> Step<Shape> {
        match self.shape(index) {
            Ok(shape) if shape.len() == rank => Ok(shape.clone()),
            Ok(shape) => refuse!("input {index} must have rank {rank}, not {}", shape.len()),
            Err(Stop::Unknown(_)) if rank > MAX_RANK => Err(Stop::AbsurdRank),
            Err(Stop::Unknown(_)) => Ok((0..rank).map(|_| self.unknown(None)).collect()),
            Err(stop) => Err(stop),
        }
    }

    pub fn lengths<const RANK: usize>(&mut self, index: usize) -> Step<[Size; RANK]> {
        let shape = self.shape_of_rank(index, RANK)?;
        Ok(std::array::from_fn(|axis| shape[axis].clone()))
    }

    pub fn shape_from_rank(&self, index: usize, least: usize) -> Step<&'v Shape> {
        let shape = self.shape(index)?;
        if shape.len() < least {
            refuse!("input {index} must have rank {least} or more, not {}", shape.len());
        }
        Ok(shape)
    }

    /// A list that is an input, or in older opsets the attribute `name`; `None` if it is neither.
    pub fn list(&self, index: usize, name: &str) -> Step<Option<Elements>> {
        if !self.has(index) {
            return Ok(match self.attribute(name) {
                Some(AttributeValue::Ints(values)) => {
                    Some(values.iter().map(|&v| Element::int(v)).collect())
                }
                Some(AttributeValue::Floats(values)) => {
                    Some(values.iter().map(|&v| Element::Float(v.into())).collect())
                }
                Some(AttributeValue::Int(value)) => {
                    Some([Element::int(*value)].into_iter().collect())
                }
                _ => None,
            });
        }
        let input = self.input(index);
        match input.count() {
            Some(count @ ..=MAX_LIST) => Ok(Some((0..count).map(|at| input.element(at)).collect())),
            _ => Err(Stop::Unknown("it takes a list whose length is not fixed")),
        }
    }

    /// A list with one or two entries for each axis of some tensor.
    pub fn required_list(&self, index: usize, name: &str) -> Step<Elements> {
        if self.input(index).count() > Some(2 * MAX_RANK) {
            return Err(Stop::AbsurdRank);
        }
        self.list(index, name)?.ok_or_else(|| Stop::Contradiction(format!("its {name} is missing")))
    }

    /// Like [`list`](Self::list), for integers that must be the same for every input.
    pub fn fixed_list(&self, index: usize, name: &str) -> Step<Option<Ints>> {
        let fixed = |list: Elements| list.iter().map(Element::as_int).collect::<Option<Ints>>();
        let unknown = || Stop::Unknown("its axes are not the same for every input");
        self.list(index, name)?.map(|list| fixed(list).ok_or_else(unknown)).transpose()
    }

    /// The length that a scalar input gives.
    pub fn scalar_length(&mut self, index: usize) -> Step<Size> {
        if !self.has(index) {
            refuse!("input {index} is missing");
        }
        let element = self.input(index).element(0);
        self.length(&element)
    }

    /// Gives an output its shape, if the node has that output.
    pub fn set(&mut self, index: usize, shape: impl IntoShape) -> Step {
        if let Some(output) = self.outputs.get_mut(index) {
            output.ty = Type::Tensor(output.ty.dtype(), Some(shape.into_shape()));
        }
        Ok(())
    }

    pub fn set_type(&mut self, ty: Type) -> Step {
        self.outputs[0].ty = ty;
        Ok(())
    }

    /// The number of elements of the first output, if it is small enough to have contents.
    pub fn small_count(&self) -> Option<usize> {
        self.store.small_count(&self.outputs[0])
    }

    /// Gives the first output its contents, once it has its shape.
    pub fn set_contents(&mut self, contents: impl Into<Arc<[Element]>>) -> Step {
        self.outputs[0].contents = Some(contents.into());
        Ok(())
    }

    /// Gives the first output the first input's elements, in the same order.
    pub fn pass_elements(&mut self) {
        let (input, output) = (self.input(0), &mut self.outputs[0]);
        (output.source, output.extremes) = (input.source, input.extremes.clone());
        output.contents =
            input.contents.clone().filter(|contents| output.count() == Some(contents.len()));
    }
}

pub fn shape_of(value: &Value) -> Step<&Shape> {
    value.ty.shape().ok_or(Stop::Unknown("the rank of an input is unknown"))
}

/// The positions that `axes` name, none twice.
pub fn distinct_axes(axes: &[i64], rank: usize) -> Step<SmallVec<[usize; 8]>> {
    let mut positions = SmallVec::new();
    for &axis in axes {
        let position = wrap_axis(axis, rank)?;
        if positions.contains(&position) {
            refuse!("axis {axis} is named twice");
        }
        positions.push(position);
    }
    Ok(positions)
}

/// A copy of `shape` that can be changed.
pub fn editable(shape: &[Size]) -> Lengths {
    shape.iter().cloned().collect()
}

/// `shape` with one length replaced.
pub fn with_length(shape: &[Size], axis: usize, length: Size) -> Shape {
    shape
        .iter()
        .enumerate()
        .map(|(at, old)| if at == axis { &length } else { old }.clone())
        .collect()
}

/// Several runs of lengths, one after another.
pub fn joined(parts: &[&[Size]]) -> Lengths {
    parts.iter().copied().flatten().cloned().collect()
}

/// The forms in which rules hold shapes.
pub trait IntoShape {
    fn into_shape(self) -> Shape;
}

macro_rules! into_shape {
    ($($(const $n:ident)? => $form:ty, |$it:ident| $shape:expr;)*) => {$(
        impl $(<const $n: usize>)? IntoShape for $form {
            fn into_shape(self) -> Shape {
                let $it = self;
                $shape
            }
        }
    )*};
}

into_shape! {
    => Shape, |shape| shape;
    => &Shape, |shape| shape.clone();
    => &[Size], |lengths| lengths.into();
    => Vec<Size>, |lengths| lengths.into();
    => Lengths, |lengths| { let mut lengths = lengths; lengths.iter_mut().map(|it| std::mem::replace(it, Size::ZERO)).collect() };
    const N => [Size; N], |lengths| lengths.into();
}
