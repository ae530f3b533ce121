//! Reports for programs.

use dimwise_onnx::{Element, ElementType, Entry, Error, Inference, NodeLabel, Type, Value};
use dimwise_shape::Size;
use serde_json::{Value as Json, json};

fn size(size: &Size) -> Json {
    match size.as_int() {
        Some(value) => value.into(),
        None => size.is_valid().then(|| size.to_string()).into(),
    }
}

fn contents(value: &Value) -> Json {
    let element = |element: &Element| match element {
        Element::Int(truth)
            if value.dtype() == Some(ElementType::Bool) && truth.as_int().is_some() =>
        {
            truth.is(1).into()
        }
        Element::Int(integer) => size(integer),
        Element::Float(number) if number.is_finite() => (*number).into(),
        other => other.is_known().then(|| other.to_string()).into(),
    };
    value.contents().map(|all| all.iter().map(element).collect::<Json>()).into()
}

fn describe(value: &Value) -> Json {
    let tensor = value.ty().innermost();
    json!({
        "kind": value.ty().kind(),
        "type": value.ty().to_string(),
        "dtype": value.dtype().map(ElementType::name),
        "shape": Type::shape(tensor).map(|shape| shape.iter().map(size).collect::<Json>()),
        "value": contents(value),
    })
}

fn entry(entry: Entry<'_>) -> Json {
    let mut described = describe(entry.value);
    described["name"] = entry.name.into();
    described
}

/// `object` with the name and operator of `node`, which are null if there is none.
fn at_node(mut object: Json, node: Option<&NodeLabel>) -> Json {
    object["node"] = node.map(|node| node.name.as_str()).into();
    object["op"] = node.map(|node| node.op.as_str()).into();
    object
}

pub fn report(inference: &Inference, lists_all: bool) -> String {
    let requirements = inference.requirements().iter().map(|it| {
        at_node(json!({ "condition": it.to_string(), "assumed": it.is_assumption }), Some(&it.node))
    });
    let unknowns = inference.unknown_lengths().iter().map(|it| {
        at_node(
            json!({ "symbol": it.symbol.name(), "at_most": it.at_most.as_ref().map(size) }),
            it.node.as_ref(),
        )
    });
    let diagnostics = inference.diagnostics().iter().map(|it| {
        at_node(
            json!({ "severity": it.severity.to_string(), "message": it.message }),
            it.node.as_ref(),
        )
    });
    let (resolved, total) = inference.resolved();
    let mut report = json!({
        "inputs": inference.inputs().map(entry).collect::<Json>(),
        "outputs": inference.outputs().map(entry).collect::<Json>(),
        "requirements": requirements.collect::<Json>(),
        "unknown_lengths": unknowns.collect::<Json>(),
        "diagnostics": diagnostics.collect::<Json>(),
        "resolved": resolved,
        "total": total,
    });
    if lists_all {
        let constants = inference.constants();
        let values = inference.values().zip(constants.positions).map(|(listed, position)| {
            let mut described = entry(listed);
            (described["depth"], described["constant"]) = (listed.depth.into(), position.into());
            described
        });
        report["values"] = values.collect();
        report["constants"] = constants.pool.into_iter().map(describe).collect();
    }
    format!("{report}\n")
}

pub fn failure(error: &Error) -> String {
    format!("{}\n", json!({ "error": error.to_string() }))
}
