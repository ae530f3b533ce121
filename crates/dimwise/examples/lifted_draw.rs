//! Describes 100,000 multivariate normal draws, and computes only the three that are used.
//!
//! Run it with `cargo run --release --example lifted_draw`.

use dimwise::random::Generator;
use dimwise::{
    Array, ArrayView, DType, Dim, Function, Result, Type, constant, index, input, shape,
};

fn main() -> Result<()> {
    let (site, trait_) = (Dim::new("site"), Dim::labelled("trait", ["length", "mass"]));
    let means = input("means", Type::new(DType::F64, shape![&site, &trait_]))?;
    let cov = constant(Array::new(&[2, 2], &[1.0, 0.6, 0.6, 2.0])?)?;

    let everyone = Generator::default().multivariate_normal(&means, &cov, None)?;
    let few = everyone.index(index![..3])?;
    println!("all draws: {}\nthose used: {}\n", everyone.ty(), few.ty());

    let f = Function::new(&[means], &[few])?;
    println!("{}", f.explain());

    let means: Vec<f64> = (0..200_000).map(|at| f64::from(at) * 10.0).collect();
    let arguments = [ArrayView::new(&[100_000, 2], &means)?];
    let results = f.prepare(&arguments, &[])?.run(Some(1))?;
    for row in results[0].elements::<f64>()?.chunks(2) {
        println!("{row:.3?}");
    }
    Ok(())
}
