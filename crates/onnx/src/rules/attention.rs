//! Attention, as the standard and onnxruntime's fused operators define it.

use dimwise_shape::Size;

use crate::contents::Element;
use crate::infer::{Context, Step, refuse};

/// An input as `[batch, heads, length, head size]`. One of rank 3 has its heads side by side, as
/// many as the attribute `heads` says.
fn split_heads(cx: &mut Context, index: usize, heads: &str) -> Step<[Size; 4]> {
    if cx.shape(index)?.len() != 3 {
        return cx.lengths(index);
    }
    let ([batch, length, hidden], heads) = (cx.lengths(index)?, cx.positive(heads)?);
    let head_size = cx.divide(&hidden, &heads)?;
    Ok([batch, heads, length, head_size])
}

/// The length of the cache in input `index`, which is 0 if there is none.
fn past_length(cx: &mut Context, index: usize) -> Step<Size> {
    if cx.has(index) {
        cx.lengths::<4>(index).map(|[_, _, length, _]| length)
    } else {
        Ok(Size::ZERO)
    }
}

/// Sets the outputs that follow the first: the keys, the values and the scores.
fn set_caches(
    cx: &mut Context,
    query: &[Size; 4],
    [heads, total, key_size, value_size]: [Size; 4],
) -> Step {
    let [batch, query_heads, length, _] = query.clone();
    cx.set(1, [batch.clone(), heads.clone(), total.clone(), key_size])?;
    cx.set(2, [batch.clone(), heads, total.clone(), value_size])?;
    cx.set(3, [batch, query_heads, length, total])
}

pub fn standard(cx: &mut Context) -> Step {
    let query = split_heads(cx, 0, "q_num_heads")?;
    let [_, heads, new, key_size] = split_heads(cx, 1, "kv_num_heads")?;
    let [_, _, values, value_size] = split_heads(cx, 2, "kv_num_heads")?;
    cx.equal(&query[3], &key_size)?;
    let total = cx.equal(&new, &values)? + past_length(cx, 4)?;
    set_caches(cx, &query, [heads, total, key_size, value_size.clone()])?;
    let [batch, heads, length, _] = query;
    match cx.shape(0)?.len() {
        3 => cx.set(0, [batch, length, heads * value_size]),
        _ => cx.set(0, [batch, heads, length, value_size]),
    }
}

pub fn linear(cx: &mut Context) -> Step {
    let [batch, query_heads, length, key_size] = split_heads(cx, 0, "q_num_heads")?;
    let has_value_heads = cx.flag("v_num_heads");
    let [_, heads, _, value_size] =
        split_heads(cx, 2, if has_value_heads { "v_num_heads" } else { "kv_num_heads" })?;
    cx.set(
        0,
        [
            batch.clone(),
            length.clone(),
            if has_value_heads { &heads } else { &query_heads } * &value_size,
        ],
    )?;
    cx.set(1, [batch.clone(), heads.clone(), key_size.clone(), value_size.clone()])?;
    cx.set(2, [batch, length, heads, key_size, value_size])
}

/// onnxruntime's form, which may have more heads of keys than of queries, and keep several states.
pub fn linear_with_window(cx: &mut Context) -> Step {
    let [batch, query_heads, length, key_size] = split_heads(cx, 0, "q_num_heads")?;
    let [_, heads, _, value_size] = split_heads(cx, 2, "kv_num_heads")?;
    cx.set(0, [batch.clone(), length, query_heads.max(&heads) * &value_size])?;
    let window = cx.positive("state_window").ok();
    cx.set(1, window.into_iter().chain([batch, heads, key_size, value_size]).collect::<Vec<_>>())
}

/// The length of the values that the weights in input 1 project `features` to.
fn projected_values(cx: &mut Context, features: &Size) -> Step<Size> {
    let [weighted, projected] = cx.lengths(1)?;
    cx.equal(features, &weighted)?;
    match cx.ints("qkv_hidden_sizes") {
        Some(&[_, _, values]) => Ok(values.into()),
        _ => cx.divide(&projected, &3.into()),
    }
}

/// Attention that projects its input itself, and keeps keys and values in one cache at `past`.
pub fn projected(cx: &mut Context, past: usize) -> Step {
    let [batch, length, features] = cx.lengths(0)?;
    let hidden = projected_values(cx, &features)?;
    cx.set(0, [batch.clone(), length.clone(), hidden.clone()])?;
    let heads = cx.positive("num_heads")?;
    let total = match cx.has(past).then(|| cx.lengths::<5>(past)).transpose()? {
        Some([.., capacity, _]) if cx.flag("past_present_share_buffer") => capacity,
        Some([.., past, _]) => past + length,
        None => length,
    };
    let head_size = cx.divide(&hidden, &heads)?;
    cx.set(1, [2.into(), batch, heads, total, head_size])
}

/// The caches are the inputs `past` and the next; one more says how much of them is in use.
pub fn multi_head(cx: &mut Context, past: usize) -> Step {
    let query = match &cx.shape(0)?[..] {
        [batch, length, heads, _, size] => [batch, heads, length, size].map(Size::clone),
        [_, _, _] if cx.has(1) => split_heads(cx, 0, "num_heads")?,
        [_, _, _] => {
            let [batch, heads, length, sizes] = split_heads(cx, 0, "num_heads")?;
            [batch, heads, length, cx.divide(&sizes, &3.into())?]
        }
        other => refuse!("its query must have rank 3 or 5, not {}", other.len()),
    };
    let (new, value_size) = match (cx.has(1), cx.has(2)) {
        (_, true) => split_heads(cx, 2, "num_heads").map(|[_, _, length, size]| (length, size))?,
        (true, false) => (cx.lengths::<5>(1)?[1].clone(), query[3].clone()),
        (false, false) => (query[2].clone(), query[3].clone()),
    };
    cx.set(0, [query[0].clone(), query[2].clone(), &query[1] * &value_size])?;
    let (held, is_shared) = (past_length(cx, past)?, cx.has(past) && cx.has(past + 2));
    let total = if is_shared { held } else { held + new };
    set_caches(cx, &query, [query[1].clone(), total, query[3].clone(), value_size])?;
    if is_shared {
        cx.set(3, [query[0].clone(), query[1].clone(), query[2].clone(), Size::INVALID])?;
    }
    Ok(())
}

/// Sets the output of attention whose queries share keys, and gives the queries by head.
fn grouped_query(cx: &mut Context) -> Step<[Size; 4]> {
    let ([batch, length, hidden], heads, shared_heads) =
        (cx.lengths(0)?, cx.positive("num_heads")?, cx.positive("kv_num_heads")?);
    // Without keys of their own, the queries, keys and values are packed into the first input.
    let parts = if cx.has(1) { heads.clone() } else { &shared_heads * 2 + &heads };
    let size = cx.divide(&hidden, &parts)?;
    cx.set(0, [batch.clone(), length.clone(), &heads * &size])?;
    Ok([batch, heads, length, size])
}

pub fn sparse(cx: &mut Context) -> Step {
    grouped_query(cx)?;
    cx.set(1, cx.shape(3)?)?;
    cx.set(2, cx.shape(4)?)
}

pub fn grouped(cx: &mut Context) -> Step {
    let (query, shared_heads) = (grouped_query(cx)?, cx.positive("kv_num_heads")?);
    let total = match cx.input(6).element(0) {
        Element::Int(total) => total,
        unknown => cx.length(&unknown)?,
    };
    // The cache may be a buffer that is longer than the tokens so far.
    let held = past_length(cx, 3)?;
    let capacity = if cx.flag("sliding_window_cache") {
        held
    } else {
        cx.compute("max", [&held, &total], |[a, b]| a.max(b))
    };
    let stored = [3, 4]
        .map(|index| cx.input(index).shape().and_then(<[Size]>::last).unwrap_or(&query[3]).clone());
    let [key_size, value_size] = stored;
    set_caches(cx, &query, [shared_heads, capacity, key_size, value_size])?;
    let [batch, heads, length, _] = query;
    cx.set(3, [batch, heads, length, total])
}

/// Lays the tokens of a batch end to end, for the packed operators.
pub fn remove_padding(cx: &mut Context) -> Step {
    let [batch, length, hidden] = cx.lengths(0)?;
    let tokens = cx.unknown_named("tokens", Some(&batch * &length));
    cx.set(2, [&batch + 1])?;
    cx.set(1, [batch, length])?;
    cx.set(3, [Size::ONE])?;
    cx.set(0, [tokens, hidden])
}

pub fn restore_padding(cx: &mut Context) -> Step {
    let ([_, hidden], [batch, length]) = (cx.lengths(0)?, cx.lengths(1)?);
    cx.set(0, [batch, length, hidden])
}

pub fn packed_projected(cx: &mut Context) -> Step {
    let [tokens, features] = cx.lengths(0)?;
    let hidden = projected_values(cx, &features)?;
    cx.set(0, [tokens, hidden])
}

pub fn packed_multi_head(cx: &mut Context) -> Step {
    match &cx.shape(0)?[..] {
        [tokens, heads, _, size] => cx.set(0, [tokens.clone(), heads * size]),
        [tokens, _] => cx.lengths(2).and_then(|[_, hidden]| cx.set(0, [tokens.clone(), hidden])),
        other => refuse!("its query must have rank 2 or 4, not {}", other.len()),
    }
}

pub fn relative_position_bias(cx: &mut Context) -> Step {
    let ([_, heads], queries, keys) = (cx.lengths(0)?, cx.scalar_length(1)?, cx.scalar_length(2)?);
    cx.set(0, [Size::ONE, heads, queries, keys])
}
