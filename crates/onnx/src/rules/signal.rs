//! Fourier transforms, windows and decoders.

use dimwise_shape::Size;
use dimwise_shape::rules::wrap_axis;

use crate::infer::{Context, Step, editable};

/// The number of distinct frequencies of a real signal.
fn half_spectrum(length: &Size) -> Size {
    length.floor_div(2) + 1
}

pub fn dft(cx: &mut Context) -> Step {
    let mut lengths = editable(cx.shape_from_rank(0, 2)?);
    let (last, is_half, is_inverse) = (lengths.len() - 1, cx.flag("onesided"), cx.flag("inverse"));
    lengths[last] = if is_half && is_inverse { 1 } else { 2 }.into();
    let axis = match cx.input(2).element(0).as_int() {
        _ if !cx.has(2) => cx.int_or("axis", if cx.opset < 20 { 1 } else { -2 }),
        Some(axis) => axis,
        None => {
            if is_half || cx.has(1) {
                lengths[..last].fill(Size::INVALID);
            }
            return cx.set(0, lengths);
        }
    };
    let axis = wrap_axis(axis, lengths.len())?;
    let signal = match cx.has(1) {
        true => cx.scalar_length(1)?,
        false if is_half && is_inverse => cx.nonnegative((&lengths[axis] - 1) * 2)?,
        false => lengths[axis].clone(),
    };
    lengths[axis] = if is_half && !is_inverse { half_spectrum(&signal) } else { signal };
    cx.set(0, lengths)
}

pub fn stft(cx: &mut Context) -> Step {
    let signal = cx.shape_from_rank(0, 2).cloned().or_else(|_| cx.shape_of_rank(0, 3))?;
    let (length, step) = (&signal[1], cx.scalar_length(1)?);
    let frame = match (cx.has(2), cx.has(3)) {
        (true, _) => cx.lengths::<1>(2)?[0].clone(),
        (false, true) => cx.scalar_length(3)?,
        (false, false) => length.clone(),
    };
    let frame = match cx.input(3).as_size() {
        Some(stated) => cx.equal(&frame, stated)?,
        None => frame,
    };
    cx.at_most(&Size::ONE, &step, || "its frame_step is 0".into())?;
    cx.at_most(&frame, length, || format!("a frame of {frame} does not fit the length {length}"))?;
    let bins = if cx.int_or("onesided", 1) != 0 { half_spectrum(&frame) } else { frame.clone() };
    cx.set(0, [signal[0].clone(), (length - frame).floor_div(step) + 1, bins, 2.into()])
}

pub fn window(cx: &mut Context) -> Step {
    let length = cx.scalar_length(0)?;
    cx.set(0, [length])
}

pub fn mel_weights(cx: &mut Context) -> Step {
    let (bins, length) = (cx.scalar_length(0)?, cx.scalar_length(1)?);
    cx.set(0, [half_spectrum(&length), bins])
}

pub fn decode_image(cx: &mut Context) -> Step {
    let channels = if cx.text("pixel_format") == Some("Grayscale") { 1 } else { 3 };
    cx.set(0, [Size::INVALID, Size::INVALID, channels.into()])
}
