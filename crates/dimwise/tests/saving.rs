//! Files and pictures from Rust.

use std::error::Error as _;

use dimwise::random::Generator;
use dimwise::{DType, Dim, Function, Picture, Result, Structure, Type, input, shape};

fn noisy_total() -> Result<Function> {
    let x = input("x", Type::new(DType::F64, shape![&Dim::new("row")]))?;
    let total = Generator::named("noise").normal(&x, 1.0, None)?.sum(..)?;
    Function::new(&[x], &[total])?.with_structure(Structure::Keyed(vec!["total".into()]))
}

#[test]
fn a_function_comes_back_from_a_file() -> Result<()> {
    let (f, path) = (noisy_total()?, concat!(env!("CARGO_TARGET_TMPDIR"), "/total.dw"));
    f.save(path)?;
    let g = Function::load(path)?;
    assert_eq!(g.structure(), f.structure());
    assert_eq!(g.contract().inputs()[0].name(), Some("x"));
    assert_eq!(g.to_bytes()?, std::fs::read(path).unwrap());
    let run = |f: &Function| f.prepare(&[[1.0, 2.0][..].into()], &[])?.run(Some(5));
    assert_eq!(run(&g)?, run(&f)?);
    Ok(())
}

#[test]
fn a_file_from_python_loads() -> Result<()> {
    let f = Function::from_bytes(include_bytes!("../../../tests/saved/v1-every-op.dw"))?;
    let names: Vec<_> = f.contract().inputs().iter().filter_map(|x| x.name()).collect();
    assert_eq!(names, ["x", "v", "a", "i", "k"]);
    assert!(matches!(f.structure(), Structure::Keyed(keys) if keys[0] == "negative 0".into()));
    Ok(())
}

#[test]
fn errors_tell_their_cause() -> Result<()> {
    let error = Function::load("no such file").err().unwrap();
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    assert_eq!(cause.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
    assert!(noisy_total()?.with_structure(Structure::Keyed(Vec::new())).is_err());
    Ok(())
}

#[test]
fn a_function_is_drawn_with_its_loops_and_keys() -> Result<()> {
    let f = noisy_total()?;
    let fused = f.picture().to_dot(Picture::MAX_NODES);
    assert!(fused.contains("loop over [row]") && fused.contains(r#"label="total""#));
    assert!(!Picture::of(f.outputs()).to_dot(Picture::MAX_NODES).contains("cluster"));
    Ok(())
}
