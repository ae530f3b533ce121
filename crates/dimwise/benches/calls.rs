//! Times building, compiling and calling from Rust, beside a plain Rust loop.

use std::hint::black_box;
use std::time::{Duration, Instant};

use dimwise::{ArrayView, DType, Function, Result, Size, Type, input, shape};

/// The least time for one run of `job`, over several rounds.
fn best<T>(mut job: impl FnMut() -> T) -> Duration {
    let round = |_| {
        let (start, mut runs) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(20) {
            (0..8).for_each(|_| drop(black_box(job())));
            runs += 8;
        }
        start.elapsed() / runs
    };
    (0..5).map(round).min().unwrap_or_default()
}

fn likelihood() -> Result<Function> {
    let vector = || Type::new(DType::F64, shape![Size::named("n")]);
    let (x, y) = (input("x", vector())?, input("y", vector())?);
    let eta = (&x * -1.2)?.add(0.3)?;
    let total = (&y * &eta - eta.softplus()?)?.sum(..)?;
    Function::new(&[x, y], &[total])
}

fn by_hand(x: &[f64], y: &[f64]) -> f64 {
    let term = |(x, y): (&f64, &f64)| {
        let eta = 0.3 - 1.2 * x;
        y * eta - eta.max(0.0) - (-eta.abs()).exp().ln_1p()
    };
    x.iter().zip(y).map(term).sum()
}

fn main() -> Result<()> {
    dimwise::set_threads(1)?;
    println!("| Work | dimwise | A plain loop |\n|---|---|---|");
    println!("| building and compiling the likelihood | {:.2?} | |", best(likelihood));
    let f = likelihood()?;
    for count in [10, 1000, 1_000_000] {
        let x: Vec<f64> = (0..count).map(|at| f64::from(at).sin() * 3.0).collect();
        let y: Vec<f64> = (0..count).map(|at| f64::from(at % 2)).collect();
        let arguments = [ArrayView::from(&x[..]), ArrayView::from(&y[..])];
        let (ours, theirs) = (f.call(&arguments)?[0].elements::<f64>()?[0], by_hand(&x, &y));
        assert!((ours / theirs - 1.0).abs() < 1e-10, "{ours} is not {theirs}");
        let times = (best(|| f.call(&arguments)), best(|| by_hand(black_box(&x), &y)));
        println!(
            "| Bernoulli-logit likelihood, {count} elements | {:.2?} | {:.2?} |",
            times.0, times.1
        );
    }
    Ok(())
}
