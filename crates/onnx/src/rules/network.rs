//! Normalisation, recurrent layers, losses and optimisers.

use dimwise_shape::Size;

use super::elementwise::same_shape;
use super::set_dtype;
use crate::element::ElementType;
use crate::infer::{Context, Step, editable, joined, refuse, with_length};

pub fn dropout(cx: &mut Context) -> Step {
    set_dtype(cx, 1, if cx.opset < 10 { cx.input(0).dtype() } else { Some(ElementType::Bool) });
    same_shape(cx)
}

pub fn batch_norm(cx: &mut Context) -> Step {
    if let Ok(statistics) = cx.shape(3) {
        (1..cx.outputs.len()).try_for_each(|at| cx.set(at, statistics))?;
    }
    let shape = cx.shape(0)?;
    if let (Some(channels), Some([scales])) = (shape.get(1), cx.input(1).shape()) {
        let channels = cx.equal(channels, scales)?;
        (1..cx.outputs.len()).try_for_each(|at| cx.set(at, [channels.clone()]))?;
    }
    cx.set(0, shape)
}

pub fn layer_norm(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    let axis = cx.axis(-1, shape.len())?;
    // Runtimes also take a scale of another shape with as many elements; only the usual is checked.
    if let ([length], Some([scales])) = (&shape[axis..], cx.input(1).shape()) {
        cx.stretch_to(scales, length)?;
    }
    for at in 1..cx.outputs.len() {
        let mut statistics = editable(shape);
        statistics[axis..].fill(Size::ONE);
        cx.set(at, statistics)?;
    }
    cx.set(0, shape)
}

pub fn skip_layer_norm(cx: &mut Context) -> Step {
    let shape = cx.shape_from_rank(0, 1)?;
    for at in (1..3).take(cx.outputs.len() - 1) {
        cx.set(at, with_length(shape, shape.len() - 1, Size::ONE))?;
    }
    cx.set(3, shape)?;
    cx.set(0, shape)
}

pub fn embed_layer_norm(cx: &mut Context) -> Step {
    let ([batch, length], [_, hidden], [positions, _]) =
        (cx.lengths(0)?, cx.lengths(2)?, cx.lengths(3)?);
    if !cx.has(8) || cx.node.op.starts_with('Q') {
        cx.at_most(&length, &positions, || {
            format!("the length {length} is past the {positions} position embeddings")
        })?;
    }
    cx.set(1, [batch.clone()])?;
    let shape = [batch, length, hidden];
    cx.set(2, shape.clone())?;
    cx.set(0, shape)
}

pub fn split_gelu(cx: &mut Context) -> Step {
    let [batch, length, hidden] = cx.lengths(0)?;
    let hidden = cx.divide(&hidden, &2.into())?;
    cx.set(0, [batch, length, hidden])
}

pub fn recurrent(cx: &mut Context) -> Step {
    let (is_batch_first, [mut steps, mut batch, features]) = (cx.flag("layout"), cx.lengths(0)?);
    if is_batch_first {
        std::mem::swap(&mut steps, &mut batch);
    }
    let directions = Size::from(if cx.text("direction") == Some("bidirectional") { 2 } else { 1 });
    let hidden = match cx.int("hidden_size") {
        Some(hidden) => hidden.into(),
        None => cx.lengths::<3>(2)?[2].clone(),
    };
    // The quantized operator holds its weights transposed.
    if let Some([_, _, weighted]) = cx.input(1).shape().filter(|_| cx.node.domain.is_empty()) {
        cx.equal(&features, weighted)?;
    }
    if let Some(state @ [_, _, _]) = cx.input(5).shape() {
        batch = cx.equal(&batch, &state[usize::from(!is_batch_first)])?;
    }
    let (all, last) = if is_batch_first {
        ([batch.clone(), steps, directions.clone(), hidden.clone()], [batch, directions, hidden])
    } else {
        ([steps, directions.clone(), batch.clone(), hidden.clone()], [directions, batch, hidden])
    };
    cx.set(0, all)?;
    cx.set(1, last.clone())?;
    cx.set(2, last)
}

pub fn loss(cx: &mut Context) -> Step {
    let is_reduced = cx.text("reduction") != Some("none");
    if is_reduced {
        cx.set(0, [])?;
    }
    let scores = cx.shape_from_rank(0, 2)?;
    let targets = cx.shape_of_rank(1, scores.len() - 1)?;
    let samples = joined(&[&scores[..1], &scores[2..]]);
    let samples =
        samples.iter().zip(&*targets).map(|(a, b)| cx.equal(a, b)).collect::<Step<Vec<_>>>()?;
    cx.set(1, scores)?;
    if is_reduced { Ok(()) } else { cx.set(0, samples) }
}

/// After the rate and the step come the tensors, their gradients and their states; the outputs
/// are the new tensors and states.
pub fn optimizer(cx: &mut Context) -> Step {
    let groups = if cx.node.op == "Adam" { 4 } else { 3 };
    let count = cx.node.inputs.len().saturating_sub(2) / groups;
    if cx.outputs.len() != count * (groups - 1) {
        refuse!("its outputs do not match its inputs");
    }
    for at in 0..cx.outputs.len() {
        cx.outputs[at].ty = cx.input(2 + at + if at < count { 0 } else { count }).ty.clone();
    }
    Ok(())
}

pub fn gradient(cx: &mut Context) -> Step {
    for at in 0..cx.outputs.len() {
        cx.outputs[at].ty = cx.input(at).ty.clone();
    }
    Ok(())
}
