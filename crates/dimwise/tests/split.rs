//! Chunks of a function, from Rust.

use dimwise::{ArrayView, DType, Dim, Function, Region, Result, Type, index, input, shape};

#[test]
fn a_chunk_reads_its_part_and_a_margin() -> Result<()> {
    let x = input("x", Type::new(DType::F64, shape![&Dim::new("time"), 2]))?;
    let growth = (x.index(index![1..])? - x.index(index![..-1])?)?.sum(1)?;
    let f = Function::new(&[x], &[growth])?;
    let chunks = f.split(&[&[9, 2]], &[], &[("time", 3)])?.remove(0);
    assert_eq!(chunks.shapes(), [vec![Some(8)]]);
    assert!(chunks.repeated_work().is_empty());

    let last = std::slice::from_ref(&(6..8));
    let part = |rows| Region { input: 0, ranges: vec![rows, 0..2] };
    assert_eq!(chunks.regions(last)?, [part(7..9), part(6..8)]);
    let [later, earlier] = [&[4.0, 5.0, 8.0, 9.0], &[1.0, 1.0, 4.0, 5.0]];
    let parts = [ArrayView::new(&[2, 2], later)?, ArrayView::new(&[2, 2], earlier)?];
    assert_eq!(chunks.prepare(last, &parts)?.run(None)?[0].elements::<f64>()?, [7.0, 8.0]);

    assert!(chunks.prepare(std::slice::from_ref(&(5..8)), &parts).is_err());
    assert!(chunks.regions(std::slice::from_ref(&(6..9))).is_err());
    Ok(())
}
