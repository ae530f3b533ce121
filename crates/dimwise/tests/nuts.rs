//! The sampler, as a Rust user calls it.

use std::ops::ControlFlow::{Break, Continue};

use dimwise::nuts::{self, Chain, Settings};
use dimwise::{DType, Function, Result, Tensor, Type, derive, index, input, shape};

fn density(length: usize, logp: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Function> {
    let x = [input("x", Type::new(DType::F64, shape![length]))?];
    let logp = logp(&x[0])?;
    let gradient = derive::grad(&logp, &x)?.remove(0);
    Function::new(&x, &[logp, gradient])
}

fn standard_normal(x: &Tensor) -> Result<Tensor> {
    x.square()?.sum(..)? * -0.5
}

fn run(density: &Function, starts: &[[f64; 2]], settings: Settings) -> Result<Vec<Chain>> {
    nuts::sample(density, starts, &settings, |_| Continue(()))
}

#[test]
fn draws_follow_the_density_even_from_its_mode() -> Result<()> {
    let chains = run(&density(2, standard_normal)?, &[[0.0; 2]; 4], Settings::default())?;
    let draws: Vec<f64> = chains.iter().flat_map(|chain| chain.positions.clone()).collect();
    let moment = |power| draws.iter().map(|x| x.powi(power)).sum::<f64>() / 8000.0;
    assert!(moment(1).abs() < 0.05 && (moment(2) - 1.0).abs() < 0.08);
    for found in nuts::convergence(&draws, [4, 1000, 2])? {
        assert!(found.rhat < 1.01 && found.ess > 2000.0, "{found:?}");
    }
    Ok(())
}

#[test]
fn the_seed_fixes_the_draws_for_any_cores() -> Result<()> {
    let density = density(2, standard_normal)?;
    let draws = |seed, cores| -> Result<Vec<_>> {
        let chains = run(&density, &[[0.5; 2]; 3], Settings { seed, cores, ..Settings::default() });
        Ok(chains?.into_iter().map(|chain| chain.positions).collect())
    };
    let alone = draws(1, 1)?;
    assert!(alone == draws(1, 2)? && alone == draws(1, 9)?);
    assert!(alone[0] != alone[1] && alone[0] != draws(2, 1)?[0]);
    Ok(())
}

#[test]
fn a_break_returns_the_draws_so_far() -> Result<()> {
    let settings = Settings { draws: usize::MAX, tune: 10, cores: 1, ..Settings::default() };
    let chains = nuts::sample(&density(2, standard_normal)?, &[[0.5; 2]; 2], &settings, |now| {
        if now[0].finished > 10 { Break(()) } else { Continue(()) }
    })?;
    assert!(!chains[0].stats.is_empty() && chains[1].stats.is_empty());
    assert_eq!(chains[0].positions.len(), 2 * chains[0].stats.len());
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let normal = density(2, standard_normal)?;
    let message =
        |density, start, settings| run(density, &[start], settings).unwrap_err().to_string();
    let usual = Settings::default();
    let logarithm = density(2, |x| x.index(index![1])?.log())?;
    assert!(message(&logarithm, [1.0, -1.0], usual).ends_with("the log-density is NaN"));
    let root = density(2, |x| x.index(index![1])?.sqrt())?;
    assert!(message(&root, [1.0, 0.0], usual).ends_with("element 1 of the gradient is inf"));
    let no_gradient = Function::new(normal.contract().inputs(), &normal.outputs()[..1])?;
    assert!(message(&no_gradient, [1.0; 2], usual).contains("a gradient of length 2"));
    let certain = Settings { target_accept: 1.0, ..usual };
    assert!(message(&normal, [1.0; 2], certain).contains("target_accept"));
    Ok(())
}
