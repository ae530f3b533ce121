//! Classical machine learning, and operators on strings.

use dimwise_shape::Size;

use super::elementwise::same_shape;
use super::set_dtype;
use crate::element::ElementType;
use crate::infer::{Context, Step, Stop, joined, refuse, with_length};
use crate::proto::AttributeValue;
use crate::value::Type;

/// The number of samples in the first input, where a single one may come without its axis.
fn samples(cx: &Context) -> Size {
    match cx.input(0).shape() {
        Some([_]) => Size::ONE,
        Some([samples, ..]) => samples.clone(),
        _ => Size::INVALID,
    }
}

/// The type and length of whichever of these list attributes is set: one of strings, or another.
fn labels(cx: &Context, strings: &str, integers: &[&str]) -> Step<(ElementType, usize)> {
    let as_strings = cx.list_length(strings).map(|count| (ElementType::String, count));
    let as_integers = || {
        integers
            .iter()
            .find_map(|name| cx.list_length(name))
            .map(|count| (ElementType::Int64, count))
    };
    as_strings
        .or_else(as_integers)
        .ok_or_else(|| Stop::Contradiction(format!("it has neither {strings} nor {}", integers[0])))
}

fn class_labels(cx: &Context) -> Step<(ElementType, usize)> {
    labels(cx, "classlabels_strings", &["classlabels_int64s", "classlabels_ints"])
}

pub fn classify(cx: &mut Context) -> Step {
    let (dtype, classes) = class_labels(cx)?;
    let scores = match (cx.node.op, cx.list_length("intercepts")) {
        ("LinearClassifier", Some(1)) if classes == 2 => 2,
        ("LinearClassifier", Some(intercepts)) => intercepts,
        // Without probabilities, there is one score for each pair of classes.
        ("SVMClassifier", _)
            if cx.list_length("vectors_per_class").is_some()
                && cx.list_length("prob_a").is_none() =>
        {
            (classes * (classes - 1) / 2).max(2)
        }
        _ => classes,
    };
    set_dtype(cx, 0, Some(dtype));
    cx.set(0, [samples(cx)])?;
    cx.set(1, [samples(cx), scores.into()])
}

pub fn regress(cx: &mut Context) -> Step {
    let targets = cx.int("n_targets").or(cx.int("targets")).unwrap_or(1);
    cx.set(0, [samples(cx), targets.into()])
}

pub fn zip_map(cx: &mut Context) -> Step {
    let scores = Type::Tensor(Some(ElementType::Float32), Some([].into()));
    cx.set_type(Type::sequence(Type::Map(Some(class_labels(cx)?.0), scores.into()), samples(cx)))
}

pub fn encode_labels(cx: &mut Context) -> Step {
    let lists = [
        ("values_strings", ElementType::String),
        ("values_int64s", ElementType::Int64),
        ("values_floats", ElementType::Float32),
    ];
    let dtype = match (
        cx.attribute("values_tensor"),
        lists.iter().find(|(name, _)| cx.list_length(name).is_some()),
    ) {
        (Some(AttributeValue::Tensor(values)), _) => values.dtype,
        (_, Some((_, dtype))) => Some(*dtype),
        _ => cx.input(0).dtype().map(|from| {
            if from == ElementType::String { ElementType::Int64 } else { ElementType::String }
        }),
    };
    set_dtype(cx, 0, dtype);
    same_shape(cx)
}

pub fn one_hot_encode(cx: &mut Context) -> Step {
    let (_, categories) = labels(cx, "cats_strings", &["cats_int64s"])?;
    cx.set(0, joined(&[cx.shape(0)?, &[categories.into()]]))
}

pub fn extract_features(cx: &mut Context) -> Step {
    let shape = cx.shape_from_rank(0, 1)?;
    if shape.len() == 1 {
        return Err(Stop::Unknown("runtimes differ on whether a single sample gets an axis"));
    }
    let count = cx.input(1).shape().map_or(Size::INVALID, |indices| indices.iter().product());
    cx.set(0, with_length(shape, shape.len() - 1, count))
}

pub fn cast_map(cx: &mut Context) -> Step {
    let dtype = match cx.text("cast_to") {
        Some("TO_STRING") => ElementType::String,
        Some("TO_INT64") => ElementType::Int64,
        _ => ElementType::Float32,
    };
    set_dtype(cx, 0, Some(dtype));
    let count = if cx.text("map_form") == Some("SPARSE") {
        cx.int_or("max_map", 1).into()
    } else {
        Size::INVALID
    };
    cx.set(0, [Size::ONE, count])
}

pub fn vectorize_dict(cx: &mut Context) -> Step {
    let (_, words) = labels(cx, "string_vocabulary", &["int64_vocabulary"])?;
    cx.set(0, [Size::ONE, words.into()])
}

pub fn vectorize_features(cx: &mut Context) -> Step {
    let widths =
        cx.ints("inputdimensions").map_or(Size::INVALID, |widths| widths.iter().copied().sum());
    cx.set(0, [samples(cx), widths])
}

pub fn tf_idf(cx: &mut Context) -> Step {
    let Some(&last) = cx.ints("ngram_indexes").and_then(|indexes| indexes.iter().max()) else {
        refuse!("its ngram_indexes are missing");
    };
    let shape = cx.shape_from_rank(0, 1)?;
    cx.set(0, with_length(shape, shape.len() - 1, Size::from(last) + 1))
}

pub fn normalize_strings(cx: &mut Context) -> Step {
    let shape = cx.shape_from_rank(0, 1)?;
    let last = shape.len() - 1;
    // If no word is left, one empty string is.
    let keeps_all = cx.list_length("stopwords").is_none() && cx.is_at_least(&shape[last], 1);
    let words = if keeps_all { shape[last].clone() } else { cx.unknown(Some(shape[last].max(1))) };
    cx.set(0, with_length(shape, last, words))
}

pub fn split_strings(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    cx.set(1, shape)?;
    cx.set(0, joined(&[shape, &[Size::INVALID]]))
}
