//! Loops, branches and callbacks from Rust.

use std::error::Error as _;

use dimwise::derive::grad;
use dimwise::{
    Array, ArrayView, Callback, DType, Dim, Error, Function, Over, Result, Tensor, Type, cond,
    input, scan, shape, while_loop,
};

fn vector(name: &str) -> Result<Tensor> {
    input(name, Type::new(DType::F64, shape![&Dim::new(name)]))
}

#[test]
fn a_scan_of_branches_has_a_gradient() -> Result<()> {
    let xs = vector("xs")?;
    let step = |carry: &[Tensor], x: &[Tensor]| {
        let product = || Ok(vec![(&carry[0] * &x[0])?]);
        Ok((cond(&x[0].greater(0)?, product, || Ok(carry.to_vec()))?, carry.to_vec()))
    };
    let (last, before) = scan(step, &[1.0.into()], &Over::tensors(std::slice::from_ref(&xs)))?;
    let inputs = [xs];
    let f = Function::new(&inputs, &[before, grad(&last[0], &inputs)?].concat())?;
    let results = f.call(&[ArrayView::new(&[3], &[2.0, -1.0, 5.0])?])?;
    assert_eq!(results[0].elements::<f64>()?, [1.0, 2.0, 2.0]);
    assert_eq!(results[1].elements::<f64>()?, [5.0, 0.0, 2.0]);
    Ok(())
}

#[test]
fn an_error_in_a_closure_has_its_own_line() {
    let step = |carry: &[Tensor], _: &[Tensor]| Ok((vec![carry[0].sum(3)?], Vec::new()));
    let line = line!() - 1;
    let message = scan(step, &[0.0.into()], &Over::steps(2)).unwrap_err().to_string();
    assert!(message.starts_with("sum: ") && message.ends_with(&format!(":{line}")), "{message}");
}

#[test]
fn an_endless_loop_can_be_stopped() -> Result<()> {
    let last = while_loop(|x| x[0].less(2), |x| Ok(vec![(&x[0] * 0.5)?]), &[1.0.into()])?;
    let f = Function::new(&[], &last)?;
    let outcome = f.prepare(&[], &[])?.interruptible(|| Err(Error::value("enough"))).run(None);
    assert_eq!(outcome.err().map(|error| error.to_string()).as_deref(), Some("enough"));
    Ok(())
}

#[test]
fn a_foreign_error_passes_through() -> Result<()> {
    let parse =
        |_: &[ArrayView]| Ok(vec![Array::scalar("x".parse::<f64>().map_err(Error::foreign)?)?]);
    let results = Callback::new("parse", vec![Type::scalar(DType::F64)], parse).apply(&[])?;
    let error = Function::new(&[], &results)?.call(&[]).err();
    assert!(error.is_some_and(|error| {
        error.source().is_some_and(|cause| cause.is::<std::num::ParseFloatError>())
    }));
    Ok(())
}
