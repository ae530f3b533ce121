//! Operators that resample images.

use dimwise_shape::Size;

use super::create::listed_lengths;
use super::scalar::{self, Binary};
use crate::contents::Element;
use crate::element::ElementType::{Float32, Int64};
use crate::infer::{Context, Elements, Ints, Step, Stop, distinct_axes, editable, joined, refuse};

/// `length * scale` in float32, rounded toward zero, as runtimes compute it.
fn scaled(cx: &mut Context, length: &Size, scale: &Element) -> Step<Size> {
    let compute = |solver: &mut crate::infer::Solver| {
        let length = scalar::cast(solver, &Element::int(length), Float32);
        let product = scalar::binary(solver, Binary::Mul, Float32, &length, scale)?;
        Ok(scalar::cast(solver, &product, Int64).as_size().cloned().unwrap_or(Size::INVALID))
    };
    match *scale {
        Element::Int(ref scale) => Ok(length * scale),
        Element::Float(1.0) => Ok(length.clone()),
        Element::Float(scale) if scale <= 0.0 => refuse!("the scale {scale} is not positive"),
        // Even where the length is unknown, it is the same for the same length and scale.
        Element::Float(scale) => {
            cx.remember_one("scale", &[length.clone(), (scale.to_bits() as i64).into()], |solver| {
                let most = length * (scale.ceil() as i64).saturating_add(1);
                compute(solver)
                    .map(|size| if size.is_valid() { size } else { solver.unknown(Some(most)) })
            })
        }
        _ => compute(cx),
    }
}

/// The lengths that fit into or around `sizes` at one scale for all axes.
fn keeping_aspect(lengths: &[&Size], sizes: &[Size], fits_inside: bool) -> Option<Vec<Size>> {
    let fixed = |size: &Size| Some(size.as_int().filter(|&length| length > 0)? as f32);
    let ratios =
        lengths.iter().zip(sizes).map(|(length, size)| Some(fixed(size)? / fixed(length)?));
    let scale = ratios.collect::<Option<Vec<_>>>()?.into_iter().reduce(if fits_inside {
        f32::min
    } else {
        f32::max
    })?;
    lengths.iter().map(|length| Some(((scale * fixed(length)?).round() as i64).into())).collect()
}

pub fn resize(cx: &mut Context) -> Step {
    let scales_at = if cx.node.op == "Upsample" || cx.opset < 11 { 1 } else { 2 };
    let given =
        |list: Step<Option<Elements>>| list.map(|list| list.filter(|list| !list.is_empty()));
    let (scales, sizes) = (given(cx.list(scales_at, "scales")), given(cx.list(3, "")));
    let listed =
        [&scales, &sizes].into_iter().find_map(|list| Some(list.as_ref().ok()?.as_ref()?.len()));
    let shape = match (cx.shape(0), listed) {
        (Err(_), Some(rank)) if cx.ints("axes").is_none() => cx.shape_of_rank(0, rank)?,
        (shape, _) => shape?.clone(),
    };
    let all: Ints = (0..shape.len() as i64).collect();
    let axes = distinct_axes(cx.ints("axes").unwrap_or(&all), shape.len())?;
    if listed.is_some_and(|count| count != axes.len()) {
        refuse!("it needs one scale or size for each of {} axes", axes.len());
    }
    let old: Vec<_> = axes.iter().map(|&axis| &shape[axis]).collect();
    let new = match (scales, sizes) {
        (_, Ok(Some(_))) => {
            let sizes = listed_lengths(cx, 3)?;
            match cx.text("keep_aspect_ratio_policy") {
                None | Some("stretch") => Some(sizes.to_vec()),
                Some(policy) => keeping_aspect(&old, &sizes, policy == "not_larger"),
            }
        }
        (Ok(Some(scales)), _) => Some(
            old.iter()
                .zip(&scales)
                .map(|(length, scale)| scaled(cx, length, scale))
                .collect::<Step<_>>()?,
        ),
        (Ok(None), Ok(None)) => refuse!("it has neither scales nor sizes"),
        _ => None,
    };
    let mut lengths = editable(&shape);
    for (at, &axis) in axes.iter().enumerate() {
        lengths[axis] = new.as_ref().map_or(Size::INVALID, |new| new[at].clone());
    }
    cx.set(0, lengths)
}

pub fn grid_sample(cx: &mut Context) -> Step {
    let rank = cx.shape_from_rank(0, 3).or_else(|_| cx.shape_from_rank(1, 3))?.len();
    let (image, grid) = (cx.shape_of_rank(0, rank)?, cx.shape_of_rank(1, rank)?);
    let batch = cx.equal(&image[0], &grid[0])?;
    cx.set(0, joined(&[&[batch, image[1].clone()], &grid[1..rank - 1]]))
}

pub fn affine_grid(cx: &mut Context) -> Step {
    let [batch, spatial, _] = cx.lengths(0)?;
    let size = match (listed_lengths(cx, 1), spatial.as_int()) {
        (Err(Stop::Unknown(_)), Some(spatial @ (2 | 3))) => {
            vec![Size::INVALID; 2 + spatial as usize].into()
        }
        (size, _) => size?,
    };
    let [stated_batch, _, lengths @ ..] = &size[..] else {
        refuse!("its size must have 4 or 5 entries")
    };
    cx.set(0, joined(&[&[stated_batch.simpler(&batch).clone()], lengths, &[lengths.len().into()]]))
}

pub fn regions(cx: &mut Context) -> Step {
    let ([_, channels, _, _], [regions, _]) = (cx.lengths(0)?, cx.lengths(1)?);
    let (height, width) = match cx.ints("pooled_shape") {
        Some(&[height, width]) => (height, width),
        _ => (cx.int_or("output_height", 1), cx.int_or("output_width", 1)),
    };
    cx.set(0, [regions, channels, height.into(), width.into()])
}
