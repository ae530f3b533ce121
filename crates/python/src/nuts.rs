//! The sampler and its diagnostics, for `dimwise.pymc`.

use std::ops::ControlFlow;
use std::time::Instant;

use dimwise::Error;
use dimwise::nuts::{self, Chain, Progress, Settings};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::Outcome;
use crate::function::PyFunction;

type Object<'py> = Bound<'py, PyAny>;
type Vector<'py> = Bound<'py, PyArray1<f64>>;

pyo3::import_exception!(numpy.linalg, LinAlgError);

/// The settings, from the attributes of an object.
#[derive(FromPyObject)]
pub struct Options {
    draws: usize,
    tune: usize,
    target_accept: f64,
    max_treedepth: u32,
    cores: usize,
}

/// A chain's positions, and its stats by name.
type Draws<'py> = (Object<'py>, Bound<'py, PyDict>);

/// Each chain's draws, and whether Ctrl-C cut them short.
///
/// `watch` gets, for each chain, its draws so far, its divergences, its step size, the steps of its
/// last draw and the seconds that it has run.
#[pyfunction]
pub fn sample_nuts<'py>(
    density: &PyFunction,
    starts: Vec<Vec<f64>>,
    options: Options,
    seed: u64,
    watch: &Object<'py>,
) -> Outcome<(Vec<Draws<'py>>, bool)> {
    let (py, watch, began) = (watch.py(), watch.as_unbound(), Instant::now());
    let settings = Settings {
        draws: options.draws,
        tune: options.tune,
        target_accept: options.target_accept,
        max_tree_depth: options.max_treedepth,
        cores: options.cores,
        seed,
        is_divergence: is_linalg_error,
    };
    let mut raised = None;
    let look = |chains: &[Progress]| {
        let rows = chains.iter().map(|Progress { finished, latest }| {
            let seconds = (latest.started + latest.elapsed).as_secs_f64();
            (*finished, latest.divergences, latest.step_size, latest.n_steps, seconds)
        });
        let rows: Vec<_> = rows.collect();
        match Python::attach(|py| py.check_signals().and_then(|()| watch.call1(py, (rows,)))) {
            Ok(_) => ControlFlow::Continue(()),
            Err(exception) => {
                raised.get_or_insert(exception);
                ControlFlow::Break(())
            }
        }
    };
    let chains = py.detach(|| nuts::sample(&density.function, &starts, &settings, look))?;
    if let Some(exception) = raised.take_if(|it| !it.is_instance_of::<PyKeyboardInterrupt>(py)) {
        return Err(exception.into());
    }
    let convert = |(chain, start): (Chain, &Vec<f64>)| {
        let stats = stats_by_name(py, &chain, began)?;
        let shape = [chain.stats.len(), start.len()];
        Ok((PyArray1::from_vec(py, chain.positions).reshape(shape)?.into_any(), stats))
    };
    let chains = chains.into_iter().zip(&starts).map(convert).collect::<PyResult<_>>()?;
    Ok((chains, raised.is_some()))
}

/// PyMC's own sampler counts this exception of a user's op as a divergence.
fn is_linalg_error(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<PyErr>());
    cause.is_some_and(|cause| Python::attach(|py| cause.is_instance_of::<LinAlgError>(py)))
}

/// The stats with PyMC's names and dtypes. Times count from `began`.
fn stats_by_name<'py>(
    py: Python<'py>,
    chain: &Chain,
    began: Instant,
) -> PyResult<Bound<'py, PyDict>> {
    let columns = PyDict::new(py);
    let waited = chain.started.unwrap_or(began) - began;
    macro_rules! columns {
        ($stats:ident, $($name:ident: $value:expr,)*) => {$(
            let column = PyArray1::from_iter(py, chain.stats.iter().map(|$stats| $value));
            columns.set_item(stringify!($name), column)?;
        )*};
    }
    columns! { stats,
        acceptance_rate: stats.acceptance_rate,
        divergences: stats.divergences as i64,
        diverging: stats.diverging,
        energy: stats.energy,
        energy_error: stats.energy_error,
        index_in_trajectory: stats.index_in_trajectory,
        lp: stats.lp,
        max_energy_error: stats.max_energy_error,
        n_steps: stats.n_steps as f64,
        perf_counter_diff: stats.elapsed.as_secs_f64(),
        perf_counter_start: (waited + stats.started).as_secs_f64(),
        process_time_diff: stats.cpu_time.as_secs_f64(),
        reached_max_treedepth: stats.reached_max_treedepth,
        step_size: stats.step_size,
        step_size_bar: stats.step_size_bar,
        tree_depth: i64::from(stats.tree_depth),
    }
    Ok(columns)
}

/// R-hat and the bulk effective sample size, for C-contiguous `[chains, draws, quantities]`.
#[pyfunction]
pub fn convergence<'py>(values: PyReadonlyArray3<'py, f64>) -> Outcome<(Vector<'py>, Vector<'py>)> {
    let (py, shape) = (values.py(), std::array::from_fn(|axis| values.shape()[axis]));
    let values = values.as_slice().map_err(PyErr::from)?;
    let found = py.detach(|| nuts::convergence(values, shape))?;
    Ok((
        PyArray1::from_iter(py, found.iter().map(|one| one.rhat)),
        PyArray1::from_iter(py, found.iter().map(|one| one.ess)),
    ))
}
