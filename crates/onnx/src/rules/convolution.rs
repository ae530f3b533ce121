//! Operators that slide a window over spatial axes.

use dimwise_shape::{Condition, Size};

use super::create::listed_lengths;
use super::scalar::quotient;
use crate::infer::{Context, Lengths, Solver, Step, Stop, editable, joined, refuse};
use crate::report::Severity;
use crate::value::Shape;

/// Every block of channels that onnxruntime uses divides this one.
const WIDEST_BLOCK: i64 = 16;

/// The window along one spatial axis.
struct Window {
    /// The distance that the kernel covers, with its dilation.
    extent: Size,
    stride: Size,
    before: Size,
    after: Size,
    /// Whether padding is chosen to give one output for each stride.
    is_same: bool,
    is_dilated: bool,
}

fn windows(cx: &Context, kernel: &[Size]) -> Step<Vec<Window>> {
    let rank = kernel.len();
    let listed = |name, count, least: i64| match cx.ints(name) {
        None | Some([]) => Ok(&[][..]),
        Some(values) if values.len() == count && values.iter().all(|&value| value >= least) => {
            Ok(values)
        }
        Some(values) => {
            refuse!("its {name} must be {count} integers from {least} up, not {values:?}")
        }
    };
    let (strides, dilations) = (listed("strides", rank, 1)?, listed("dilations", rank, 1)?);
    let mode = cx.text("auto_pad").filter(|mode| !matches!(*mode, "" | "NOTSET"));
    let pads = if mode.is_none() { listed("pads", 2 * rank, 0)? } else { &[] };
    let window = |(axis, kernel): (usize, &Size)| {
        let dilation = dilations.get(axis).copied().unwrap_or(1);
        Window {
            extent: (kernel - 1) * dilation + 1,
            stride: strides.get(axis).copied().unwrap_or(1).into(),
            before: pads.get(axis).copied().unwrap_or(0).into(),
            after: pads.get(rank + axis).copied().unwrap_or(0).into(),
            is_same: mode.is_some_and(|mode| mode != "VALID"),
            is_dilated: dilation > 1,
        }
    };
    Ok(kernel.iter().enumerate().map(window).collect())
}

impl Window {
    /// How much shorter the padded input would have to be for the window to fit exactly once.
    fn overhang(&self) -> Size {
        &self.extent - &self.before - &self.after
    }

    fn one_for_each_stride(&self, solver: &mut Solver, length: &Size) -> Size {
        solver.calculate("ceiling", [length, &self.stride], |[length, stride]| {
            length.ceil_div(stride)
        })
    }

    /// The number of positions on an axis that the window is known to fit.
    fn positions(&self, solver: &mut Solver, length: &Size) -> Size {
        let overhang = self.overhang();
        if overhang.is(1) && self.stride.is(1) {
            return length.clone();
        }
        solver.calculate(
            "positions",
            [length, &overhang, &self.stride],
            |[length, overhang, stride]| (length - overhang).floor_div(stride) + 1,
        )
    }

    fn convolved(&self, solver: &mut Solver, length: &Size) -> Step<Size> {
        if self.is_same {
            return Ok(self.one_for_each_stride(solver, length));
        }
        let why = || {
            format!("a window of {} does not fit the length {length} with its padding", self.extent)
        };
        solver.at_most(&self.overhang(), length, why)?;
        Ok(self.positions(solver, length))
    }

    fn pooled(&self, solver: &mut Solver, length: &Size, rounds_up: bool) -> Step<Size> {
        let overhang = self.overhang();
        let operands = [length, &overhang, &self.stride];
        let count = if self.is_same {
            if self.is_dilated && !solver.may_assume {
                return Ok(Size::INVALID);
            } else if self.is_dilated {
                let message = "the length follows the specification; onnxruntime pads as if there were no dilation";
                solver.report(Severity::Warning, message.into());
            }
            self.one_for_each_stride(solver, length)
        } else if rounds_up {
            let all = solver.calculate(
                "positions, rounded up",
                operands,
                |[length, overhang, stride]| (length - overhang).ceil_div(stride) + 1,
            );
            // The last window is dropped if it starts in the padding after the input.
            let inside = self.one_for_each_stride(solver, &(length + &self.before));
            solver.compute("drop last window", [&all, &inside], |[all, inside]| {
                all.min(inside.max(&all - 1))
            })
        } else if solver.assume(&Condition::AtMost(overhang.clone(), length.clone())) {
            self.positions(solver, length)
        } else {
            // Where the window does not fit, runtimes round toward zero.
            solver.compute("positions, truncated", operands, |[length, overhang, stride]| {
                quotient(&(length - overhang), &stride) + 1
            })
        };
        solver.nonnegative(count)
    }
}

fn has_channels_last(cx: &Context) -> bool {
    cx.flag("channels_last") || cx.node.op.starts_with("Nhwc")
}

/// The first input's shape with its channels second, if it has `spatial` more axes than two.
fn image(cx: &mut Context, spatial: Option<usize>) -> Step<Lengths> {
    let mut lengths = match spatial {
        Some(spatial) => editable(&cx.shape_of_rank(0, spatial + 2)?),
        None => editable(cx.shape_from_rank(0, 2)?),
    };
    lengths[1..].rotate_right(has_channels_last(cx).into());
    Ok(lengths)
}

fn set_image(cx: &mut Context, mut lengths: Lengths) -> Step {
    lengths[1..].rotate_left(has_channels_last(cx).into());
    let shape = Shape::from(&lengths[..]);
    cx.set(1, &shape)?;
    cx.set(0, shape)
}

/// The shapes of the image and of the weights, and the windows that these make.
fn image_and_weights(cx: &mut Context, weights: usize) -> Step<(Lengths, Lengths, Vec<Window>)> {
    let rank = cx.shape(weights).or_else(|_| cx.shape(0)).map(|shape| shape.len());
    let rank = cx.ints("kernel_shape").map_or(rank, |kernel| Ok(kernel.len() + 2))?;
    if rank < 3 {
        refuse!("its inputs must have rank 3 or more, not {rank}");
    }
    let (image, mut weights) =
        (image(cx, Some(rank - 2))?, editable(&cx.shape_of_rank(weights, rank)?));
    weights[1..].rotate_right((cx.node.op == "NhwcConv").into());
    for (length, &stated) in weights[2..].iter_mut().zip(cx.ints("kernel_shape").unwrap_or(&[])) {
        *length = cx.equal(length, &stated.into())?;
    }
    let windows = windows(cx, &weights[2..])?;
    Ok((image, weights, windows))
}

pub fn conv(cx: &mut Context, weights: usize) -> Step {
    let (mut lengths, weights, windows) = image_and_weights(cx, weights)?;
    let channels = &weights[1] * cx.int_or("group", 1);
    cx.equal(&lengths[1], &channels)?;
    lengths[1] = weights[0].clone();
    for (length, window) in lengths[2..].iter_mut().zip(windows) {
        *length = window.convolved(cx, length)?;
    }
    set_image(cx, lengths)
}

pub fn conv_transpose(cx: &mut Context) -> Step {
    let (mut lengths, weights, windows) = image_and_weights(cx, 1)?;
    cx.equal(&lengths[1], &weights[0])?;
    lengths[1] = &weights[1] * cx.int_or("group", 1);
    let (stated, extra) =
        (cx.ints("output_shape").unwrap_or(&[]), cx.ints("output_padding").unwrap_or(&[]));
    let stated = stated.get(stated.len().wrapping_sub(windows.len())..);
    for (axis, (length, window)) in lengths[2..].iter_mut().zip(windows).enumerate() {
        let mut added = window.overhang() + extra.get(axis).copied().unwrap_or(0) - &window.stride;
        if window.is_same {
            added = added.min(0);
        }
        let grown = cx.calculate(
            "scale and add",
            [length, &window.stride, &added],
            |[length, stride, added]| length * stride + added,
        );
        *length = cx.nonnegative(stated.map_or(grown, |stated| stated[axis].into()))?;
    }
    set_image(cx, lengths)
}

fn kernel_attribute(cx: &Context) -> Step<Lengths> {
    match cx.ints("kernel_shape") {
        Some(kernel) if kernel.iter().all(|&length| length > 0) => {
            Ok(kernel.iter().map(|&length| length.into()).collect())
        }
        _ => refuse!("its kernel_shape must be positive integers"),
    }
}

pub fn pool(cx: &mut Context) -> Step {
    let windows = windows(cx, &kernel_attribute(cx)?)?;
    let (mut lengths, rounds_up) = (image(cx, Some(windows.len()))?, cx.flag("ceil_mode"));
    for (length, window) in lengths[2..].iter_mut().zip(windows) {
        *length = window.pooled(cx, length, rounds_up)?;
    }
    set_image(cx, lengths)
}

pub fn global_pool(cx: &mut Context) -> Step {
    let mut lengths = image(cx, None)?;
    lengths[2..].fill(Size::ONE);
    set_image(cx, lengths)
}

/// Into or out of a layout whose channels are padded to a block that depends on the processor.
pub fn reorder_channels(cx: &mut Context) -> Step {
    if cx.node.op == "ReorderOutput" {
        let mut lengths = editable(cx.shape_from_rank(0, 2)?);
        lengths[1] = cx.positive("channels")?;
        return set_image(cx, lengths);
    }
    let mut lengths = image(cx, None)?;
    if lengths[1].as_int().is_none_or(|channels| channels % WIDEST_BLOCK != 0) {
        lengths[1] = Size::INVALID;
    }
    cx.set(0, lengths)
}

pub fn max_unpool(cx: &mut Context) -> Step {
    let windows = windows(cx, &kernel_attribute(cx)?)?;
    let mut lengths = image(cx, Some(windows.len()))?;
    if cx.has(2) {
        let stated =
            listed_lengths(cx, 2).unwrap_or_else(|_| vec![Size::INVALID; lengths.len()].into());
        return cx.set(0, stated);
    }
    for (length, window) in lengths[2..].iter_mut().zip(windows) {
        *length = cx.nonnegative((&*length - 1) * &window.stride + window.overhang())?;
    }
    cx.set(0, lengths)
}

pub fn columns_to_image(cx: &mut Context) -> Step {
    let [batch, rows, _] = cx.lengths(0)?;
    let listed = |name| cx.list_length(name);
    let spatial = listed("strides").or(listed("dilations")).or(listed("pads").map(|pads| pads / 2));
    let image = match (listed_lengths(cx, 1), spatial) {
        (Err(Stop::Unknown(_)), Some(spatial)) => vec![Size::INVALID; spatial].into(),
        (image, _) => image?,
    };
    let channels = match listed_lengths(cx, 2) {
        Err(Stop::Unknown(_)) => Size::INVALID,
        block => cx.divide(&rows, &block?.iter().product())?,
    };
    cx.set(0, joined(&[&[batch, channels], &image]))
}

pub fn causal_conv(cx: &mut Context) -> Step {
    let options = ["channels_last", "state_channels_last", "state_window", "state_length"];
    if options.into_iter().chain(["input_channels"]).any(|name| cx.flag(name))
        || cx.int_or("ndim", 1) != 1
    {
        return Err(Stop::Unknown("only the plain layout with one spatial axis is covered"));
    }
    let ([batch, channels, length], [filters, _, kernel]) = (cx.lengths(0)?, cx.lengths(1)?);
    let channels = cx.equal(&channels, &filters)?;
    let history = (kernel - 1) * cx.int_or("dilation", 1);
    cx.set(1, [batch.clone(), channels.clone(), history])?;
    cx.set(0, [batch, channels, length])
}
