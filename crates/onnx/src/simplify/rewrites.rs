//! Rewrites that let a node do without the nodes that fed it.

use dimwise_shape::Size;
use dimwise_shape::rules::wrap_axis;

use super::Simplifier;
use super::no_ops::permutation;
use super::repeats::Scope;
use crate::contents::Element;
use crate::element::ElementType;
use crate::infer::Ints;
use crate::proto::{Attribute, AttributeValue, Attributes, Node, ValueId};

const RESHAPES: &[&str] = &["Reshape", "Flatten", "Squeeze", "Unsqueeze"];

fn attribute(name: &'static str, value: AttributeValue<'static>) -> Attribute<'static> {
    Attribute { raw: &[], name, value }
}

fn become_op<'m>(
    node: &mut Node<'m>,
    op: &'static str,
    inputs: &[ValueId],
    attributes: Vec<Attribute<'m>>,
) {
    (node.op, node.inputs, node.attributes) =
        (op, inputs.into(), Attributes::new(attributes.into_iter()));
}

fn allows_zero(node: &Node<'_>) -> bool {
    matches!(node.attribute("allowzero"), Some(AttributeValue::Int(flag)) if *flag != 0)
}

impl<'m> Simplifier<'_, 'm> {
    /// Changes `node` into one that gives the same output, where a rule applies.
    pub(super) fn rewrite(&mut self, node: &mut Node<'m>, scope: &Scope<'m>) -> Option<()> {
        let ([output], "", 7..) = (&node.outputs[..], node.domain, self.opset) else { return None };
        let output = *output;
        self.read_off_a_shape(node, output, scope).or_else(|| match node.op {
            op if RESHAPES.contains(&op) => self.reshape(node, output, scope),
            "Transpose" => compose_transposes(node, scope),
            "Expand" => self.fix_expansion(node, output),
            "Slice" => self.slice(node, scope),
            "Add" | "Sub" | "Mul" | "Div" | "And" | "Or" | "Where" | "Equal" | "Less"
            | "Greater" | "LessOrEqual" | "GreaterOrEqual" => {
                self.skip_expansions(node, output, scope)
            }
            _ => None,
        })
    }

    fn sizes(&self, id: ValueId) -> Option<Vec<Size>> {
        self.value(id).contents()?.iter().map(|element| element.as_size().cloned()).collect()
    }

    fn integers(&self, id: ValueId) -> Option<Ints> {
        self.value(id).constant()?.iter().map(Element::as_int).collect()
    }

    fn is_positive(&self, length: &Size) -> bool {
        self.findings.facts.bounds(length).min > 0
    }

    /// Takes lengths that a chain of nodes computes straight from a tensor that has them.
    fn read_off_a_shape(
        &mut self,
        node: &mut Node<'m>,
        output: ValueId,
        scope: &Scope<'m>,
    ) -> Option<()> {
        let value = self.value(output);
        let shape = value
            .ty
            .shape()
            .filter(|shape| shape.len() <= 1 && value.dtype() == Some(ElementType::Int64))?
            .clone();
        let wanted = self.sizes(output)?;
        let symbolic = wanted.iter().find(|length| length.as_int().is_none())?;
        for &holder in
            scope.holders.get(symbolic).into_iter().flatten().filter(|_| shape.len() == 1)
        {
            let lengths = self.shape(holder)?;
            let start = lengths.windows(wanted.len()).position(|run| run == wanted);
            let Some(start) = start.filter(|_| self.opset >= 15 || lengths.len() == wanted.len())
            else {
                continue;
            };
            let ends = [("start", start, 0), ("end", start + wanted.len(), lengths.len())];
            let stated = ends.into_iter().filter(|(_, at, default)| at != default);
            become_op(
                node,
                "Shape",
                &[holder],
                stated
                    .map(|(name, at, _)| attribute(name, AttributeValue::Int(at as i64)))
                    .collect(),
            );
            return Some(());
        }
        let (listing, positions) =
            scope.listings.get(symbolic).filter(|_| node.op != "Shape")?.iter().find_map(
                |&listing| {
                    let lengths = self.sizes(listing)?;
                    let position = |length| {
                        lengths.iter().position(|other| other == length).map(|at| at as i64)
                    };
                    Some((listing, wanted.iter().map(position).collect::<Option<Ints>>()?))
                },
            )?;
        become_op(node, "Gather", &[listing, self.int64s(&shape, &positions)], Vec::new());
        Some(())
    }

    /// A target that reshapes `from` to `to` at every size: 0 copies a length, and -1 takes what is
    /// left if the other lengths are never 0. `free` is an axis that is known to be fit for -1.
    fn fixed_target(&self, from: ValueId, to: &[Size], free: Option<usize>) -> Option<Ints> {
        let from = self.shape(from).unwrap_or(&[]);
        let entry = |(axis, length): (usize, &Size)| match length.as_int() {
            Some(length @ 1..) => length,
            _ if from.get(axis) == Some(length) => 0,
            _ => -1,
        };
        let target: Ints = to.iter().enumerate().map(entry).collect();
        let mut left = (0..to.len()).filter(|&axis| target[axis] == -1);
        let is_sound = match (left.next(), left.next()) {
            (None, _) => true,
            (Some(axis), None) => {
                free == Some(axis)
                    || (0..to.len()).all(|other| other == axis || self.is_positive(&to[other]))
            }
            _ => false,
        };
        is_sound.then_some(target)
    }

    fn reshape(&mut self, node: &mut Node<'m>, output: ValueId, scope: &Scope<'m>) -> Option<()> {
        let (input, is_reshape) = (node.input(0), node.op == "Reshape");
        let earlier = scope.producer(input, RESHAPES).map(|before| before.input(0));
        let stated = self.sizes(node.input(1)).filter(|_| is_reshape);
        let free = stated
            .as_ref()
            .filter(|_| !allows_zero(node))
            .and_then(|stated| stated.iter().position(|it| it.is(-1)));
        let is_computed = is_reshape && self.value(node.input(1)).constant().is_none();
        let shape = self.value(output).ty.shape()?.clone();
        // Runtimes refuse to load a constant target with a length of 0 beside -1.
        if is_reshape
            && allows_zero(node)
            && shape.iter().any(|length| length.is(0))
            && let Some(target) = shape.iter().map(Size::as_int).collect::<Option<Ints>>()
        {
            node.inputs = [input, self.int64_list(&target)][..].into();
            return Some(());
        }
        for from in earlier.into_iter().chain(is_computed.then_some(input)) {
            if let Some(target) = self.fixed_target(from, &shape, free) {
                become_op(node, "Reshape", &[from, self.int64_list(&target)], Vec::new());
                return Some(());
            }
        }
        // The input's shape matters only where a 0 copies a length, or stands beside a -1.
        let (stated, allows_zero) = (stated?, allows_zero(node));
        let copies_nothing = stated.iter().all(|it| it.is(-1) || self.is_positive(it))
            || allows_zero && stated.iter().all(|it| it.bounds().min >= 0);
        node.inputs[0] = earlier.filter(|_| copies_nothing)?;
        Some(())
    }

    /// Lists only the lengths that an `Expand` changes, if those are fixed.
    fn fix_expansion(&mut self, node: &mut Node<'m>, output: ValueId) -> Option<()> {
        let (from, to) = (self.shape(node.input(0))?, self.shape(output)?);
        let before = |axis: usize| from.get((axis + from.len()).checked_sub(to.len())?);
        let entry = |(axis, length): (usize, &Size)| {
            if before(axis) == Some(length) { Some(1) } else { length.as_int() }
        };
        let target = to.iter().enumerate().map(entry).collect::<Option<Ints>>()?;
        node.inputs = [node.input(0), self.int64_list(&target)][..].into();
        Some(())
    }

    /// Lets an operator broadcast an input itself, where its other inputs give it the same shape.
    fn skip_expansions(
        &mut self,
        node: &mut Node<'m>,
        output: ValueId,
        scope: &Scope<'m>,
    ) -> Option<()> {
        let to = self.shape(output)?;
        for at in 0..node.inputs.len() {
            let Some(expand) = scope.producer(node.inputs[at], &["Expand"]) else { continue };
            let mut inputs = node.inputs.clone();
            inputs[at] = expand.input(0);
            let Some(shapes) = inputs.iter().map(|&id| self.shape(id)).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let has = |shape: &[Size], back: usize, length: &Size| {
                shape.iter().rev().nth(back) == Some(length)
            };
            if to
                .iter()
                .rev()
                .enumerate()
                .all(|(back, length)| shapes.iter().any(|shape| has(shape, back, length)))
            {
                node.inputs = inputs;
            }
        }
        Some(())
    }

    /// The start, end, axis and step of each cut of a `Slice`, if all can be fixed numbers.
    fn fixed_cuts(&self, node: &Node<'m>) -> Option<Vec<[i64; 4]>> {
        let (shape, starts, ends) =
            (self.shape(node.input(0))?, self.sizes(node.input(1))?, self.sizes(node.input(2))?);
        let listed = |index, default: Ints| {
            if node.input(index).is_present() {
                self.integers(node.input(index))
            } else {
                Some(default)
            }
        };
        let (axes, steps) = (
            listed(3, (0..starts.len() as i64).collect())?,
            listed(4, starts.iter().map(|_| 1).collect())?,
        );
        let cut = |(((start, end), axis), step): (((&Size, &Size), i64), i64)| {
            let axis = wrap_axis(axis, shape.len()).ok()?;
            let end =
                end.as_int().or((step > 0 && shape[axis].is_at_most(end)).then_some(i64::MAX))?;
            Some([start.as_int()?, end, axis as i64, step])
        };
        starts.iter().zip(&ends).zip(axes).zip(steps).map(cut).collect()
    }

    /// Fixes an end that is the length itself, and joins cuts along different axes.
    fn slice(&mut self, node: &mut Node<'m>, scope: &Scope<'m>) -> Option<()> {
        let (mut input, mut cuts) = (node.input(0), self.fixed_cuts(node)?);
        if let Some(before) = scope.producer(input, &["Slice"])
            && let Some(earlier) = self.fixed_cuts(before)
            && earlier.iter().all(|theirs| cuts.iter().all(|ours| ours[2] != theirs[2]))
        {
            input = before.input(0);
            cuts.extend(earlier);
        } else if self.value(node.input(2)).constant().is_some() {
            return None;
        }
        let lists =
            (0..4).map(|part| self.int64_list(&cuts.iter().map(|cut| cut[part]).collect::<Ints>()));
        node.inputs = [input].into_iter().chain(lists).collect();
        Some(())
    }
}

fn compose_transposes<'m>(node: &mut Node<'m>, scope: &Scope<'m>) -> Option<()> {
    let before = scope.producer(node.input(0), &["Transpose"])?;
    let (first, second) = (permutation(before)?, permutation(node)?);
    let order =
        second.iter().map(|&axis| first.get(axis as usize).copied()).collect::<Option<_>>()?;
    become_op(
        node,
        "Transpose",
        &[before.input(0)],
        vec![attribute("perm", AttributeValue::Ints(order))],
    );
    Some(())
}
