//! Any pattern on any shapes gives an error or a plan that keeps every element, and never panics.

#![no_main]

use dimwise_shape::einops::{Operation, Packing, Plan, Unpacking, parse_shape};
use dimwise_shape::{Axes, Axis, Dim, Size};
use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;

const WORDS: [&str; 5] = ["a", "b", "c", "d", "(a b)"];

#[derive(Arbitrary, Debug)]
enum Length {
    Small(u8),
    Any(i64),
    Open,
    Symbol(u8),
    Named(u8),
}

#[derive(Arbitrary, Debug)]
struct Case<'a> {
    shapes: Vec<Vec<Length>>,
    lengths: Vec<(u8, Length)>,
    pattern: &'a str,
}

fn word(choice: u8) -> &'static str {
    WORDS[usize::from(choice) % WORDS.len()]
}

fn axis(length: &Length) -> Axis {
    match *length {
        Length::Small(length) => i64::from(length % 13).into(),
        Length::Any(length) => length.into(),
        Length::Open => (-1).into(),
        Length::Symbol(choice) => Size::named(word(choice % 4)).into(),
        Length::Named(choice) => (&Dim::new(word(choice % 4))).into(),
    }
}

fn count(axes: &[Axis]) -> Size {
    axes.iter().map(Axis::size).product()
}

/// Whether a tensor could have these axes.
fn is_shape(axes: &[Axis]) -> bool {
    axes.len() <= dimwise_shape::MAX_RANK
        && axes.iter().all(|axis| axis.size().bounds().min >= 0)
        && count(axes).is_valid()
}

fuzz_target!(|case: Case| {
    let shapes: Vec<Axes> = case.shapes.iter().map(|s| s.iter().map(axis).collect()).collect();
    let operands: Vec<&[Axis]> = shapes.iter().map(|s| &s[..]).filter(|s| is_shape(s)).collect();
    let lengths: Vec<_> = case.lengths.iter().map(|(at, of)| (word(*at), axis(of))).collect();
    let Some(&first) = operands.first() else { return };

    use Operation::*;
    for operation in [Rearrange, Repeat, Reduce, Einsum, Subscripts] {
        let operands = if operation.is_einsum() { &operands[..] } else { &operands[..1] };
        let Ok(plan) = Plan::new(operation, case.pattern, operands, &lengths) else { continue };
        assert!(plan.to_string().contains("arrange"));
        if plan.requirements().is_empty() {
            assert!(is_shape(&plan.result), "{plan}");
            assert!(operation != Rearrange || count(first) == count(&plan.result), "{plan}");
        }
    }
    if let Ok(packing) = Packing::new(case.pattern, &operands) {
        let _ = Unpacking::new(case.pattern, &packing.flattened[0], &packing.packed);
    }
    let _ = Unpacking::new(case.pattern, first, &shapes[1..]);
    if let Err(error) = parse_shape(case.pattern, first) {
        assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n'), "{error}");
    }
});
