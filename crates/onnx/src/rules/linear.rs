//! Matrix products.

use std::collections::BTreeMap;

use dimwise_shape::Size;

use crate::infer::{Context, Lengths, Step, editable, joined, refuse};
use crate::value::Shape;

/// An operand's shape after the transposes that fused operators take as attributes.
fn operand(cx: &Context, index: usize, [transposes, transposes_batch]: [&str; 2]) -> Step<Lengths> {
    let mut lengths = editable(cx.shape_from_rank(index, 1)?);
    let rank = lengths.len();
    if rank > 2 && cx.flag(transposes_batch) {
        lengths[..rank - 1].rotate_left(1);
    }
    if rank > 1 && cx.flag(transposes) {
        lengths.swap(rank - 2, rank - 1);
    }
    Ok(lengths)
}

fn product_shape(cx: &mut Context, a: &[Size], b: &[Size]) -> Step<Lengths> {
    let ((a_batch, a_matrix), (b_batch, b_matrix)) =
        (a.split_at(a.len().saturating_sub(2)), b.split_at(b.len().saturating_sub(2)));
    let (rows, inner) = a_matrix.split_at(a_matrix.len() - 1);
    cx.equal(&inner[0], &b_matrix[0])?;
    let mut lengths = cx.broadcast_lengths(a_batch, b_batch)?;
    lengths.extend(rows.iter().chain(&b_matrix[1..]).cloned());
    Ok(lengths)
}

/// The product of the first input and the input `second`.
pub fn matmul(cx: &mut Context, second: usize) -> Step {
    let shape = if cx.node.attributes.is_empty() {
        product_shape(cx, cx.shape_from_rank(0, 1)?, cx.shape_from_rank(second, 1)?)?
    } else {
        let (a, b) = (
            operand(cx, 0, ["transA", "transBatchA"])?,
            operand(cx, second, ["transB", "transBatchB"])?,
        );
        product_shape(cx, &a, &b)?
    };
    cx.set(0, shape)
}

pub fn gemm(cx: &mut Context, second: usize, bias: usize) -> Step {
    let a = match operand(cx, 0, ["transA", ""]) {
        Err(_) if cx.opset < 29 => editable(&cx.shape_of_rank(0, 2)?),
        a => a?,
    };
    let mut b = cx.lengths::<2>(second)?;
    b.rotate_left(cx.flag("transB").into());
    let shape = product_shape(cx, &a, &b)?;
    for (ours, theirs) in cx.input(bias).shape().unwrap_or(&[]).iter().rev().zip(shape.iter().rev())
    {
        cx.stretch_to(ours, theirs)?;
    }
    cx.set(0, shape)
}

pub fn grouped_matmul(cx: &mut Context) -> Step {
    let ([rows, inner], [_, mut depth, mut columns], [tokens, choices]) =
        (cx.lengths(0)?, cx.lengths(1)?, cx.lengths(2)?);
    if cx.flag("transB") {
        std::mem::swap(&mut depth, &mut columns);
    }
    cx.equal(&inner, &depth)?;
    let rows = cx.equal(&rows, &tokens)?;
    cx.set(0, [rows, choices, columns])
}

pub fn distances(cx: &mut Context) -> Step {
    let ([rows, width], [columns, other_width]) = (cx.lengths(0)?, cx.lengths(1)?);
    cx.equal(&width, &other_width)?;
    cx.set(0, [rows, columns])
}

pub fn determinant(cx: &mut Context) -> Step {
    let shape = cx.shape_from_rank(0, 2)?;
    let (batch, matrix) = shape.split_at(shape.len() - 2);
    cx.equal(&matrix[0], &matrix[1])?;
    cx.set(0, batch)
}

/// The labels of one term of an equation before and after its ellipsis, and whether it has one.
fn labels(term: &str) -> Step<(&[u8], &[u8], bool)> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    if !before.bytes().chain(after.bytes()).all(|label| label.is_ascii_alphabetic()) {
        refuse!("the term {term:?} of its equation is malformed");
    }
    Ok((before.as_bytes(), after.as_bytes(), before.len() < term.len()))
}

pub fn einsum(cx: &mut Context) -> Step {
    let equation = cx.text("equation").unwrap_or("").replace(char::is_whitespace, "");
    let (terms, result) = equation
        .split_once("->")
        .map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    if terms.split(',').count() != cx.node.inputs.len() {
        refuse!("the equation {equation:?} does not have one term for each input");
    }
    let (mut known, mut batch) = (BTreeMap::<u8, (Size, usize)>::new(), Shape::from([]));
    for (index, term) in terms.split(',').enumerate() {
        let (before, after, has_ellipsis) = labels(term)?;
        let named = before.len() + after.len();
        let shape = if has_ellipsis {
            cx.shape_from_rank(index, named)?.clone()
        } else {
            cx.shape_of_rank(index, named)?
        };
        let (middle, last) = shape[before.len()..].split_at(shape.len() - named);
        batch = cx.broadcast(batch, &middle.into())?;
        for (label, length) in before.iter().zip(&*shape).chain(after.iter().zip(last)) {
            let (merged, uses) = known.entry(*label).or_insert((Size::ONE, 0));
            (*merged, *uses) = (cx.broadcast_length(merged, length)?, *uses + 1);
        }
    }
    let once: Vec<u8> =
        known.iter().filter(|(_, (_, uses))| *uses == 1).map(|(label, _)| *label).collect();
    let (before, after, has_ellipsis) = result.map_or(Ok((&[][..], &once[..], true)), labels)?;
    let lengths = |labels: &[u8]| {
        labels.iter().map(|label| Some(known.get(label)?.0.clone())).collect::<Option<Lengths>>()
    };
    let Some((before, after)) = lengths(before).zip(lengths(after)) else {
        refuse!("the result of {equation:?} has a label that no input has");
    };
    cx.set(0, joined(&[&before, if has_ellipsis { &batch } else { &[] }, &after]))
}
