//! Draws only the part of a support that is used, from that part's own law.
//!
//! This changes a draw's numbers, so it must see all the users of its key. It runs after the lift,
//! which has brought the selections down to the draw and may have copied it for its several users.
//! All copies then keep the same positions under the same new key, and so they still agree.

mod cover;
mod streams;

use cover::Cover;
use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Requirements, Size, describe_shape, trusting_names};
use rustc_hash::FxHashSet;
use streams::{Name, Stream, User};

use super::driver::substitute;
use super::{Log, lifted, stabilize};
use crate::build::positions;
use crate::ops::{Draw, Op};
use crate::random::{Marginal, Picks, Rule, fold_into_key};
use crate::{Coordinate, Graph, NodeMap, Result, Tensor, Type, Variable};

/// Each level of a hierarchy takes a round. They stop when they have visited this many nodes.
const MAX_VISITS: usize = 1 << 21;
/// What an unknown length of a support is taken to be, where a guess that is too high costs little,
/// and where it would cost much.
const LONG: i64 = 1 << 20;
const MODERATE: i64 = 1 << 7;
/// Fewer elements than this cost nothing either way.
const SMALL: f64 = 1024.0;

/// Marginalises from the outputs up. The lift passes the new selections on to the draws above.
pub(super) fn run(mut graph: Graph, log: &mut Log) -> Result<Graph> {
    let (mut done, mut visits) = (FxHashSet::default(), 0);
    loop {
        let (mut replacements, mut declined) = (NodeMap::default(), Vec::new());
        // A draw that another one depends on waits, since less of it may be used afterwards.
        let mut waiting = FxHashSet::default();
        for stream in streams::of(&graph).iter().rev() {
            if done.contains(&stream.key) || waiting.contains(&stream.key) {
                continue;
            }
            let site = stream.copies[0].site();
            let attempt = || trusting_names(|| marginalize(stream, &mut replacements, log));
            match site.clone().enter(attempt)? {
                Ok(sources) => {
                    done.insert(stream.key.clone());
                    waiting.extend(sources);
                }
                Err(None) => {}
                Err(Some(reason)) => declined.push(format!("did not marginalise {site}: {reason}")),
            }
        }
        visits += graph.nodes().len();
        if !replacements.is_empty() {
            graph = lifted(stabilize(&substitute(&graph, &replacements)?, log)?, log)?;
        }
        if replacements.is_empty() || visits > MAX_VISITS {
            declined.into_iter().for_each(|note| log.note(|| note));
            return Ok(graph);
        }
    }
}

/// The keys that the new draw depends on, or else any reason to decline that is worth telling.
type Verdict = std::result::Result<Vec<Name>, Option<&'static str>>;

fn marginalize(
    stream: &Stream,
    replacements: &mut NodeMap<Tensor>,
    log: &mut Log,
) -> Result<Verdict> {
    let (draw, rank) = (&stream.copies[0], stream.family.0.support_rank);
    let lengths = &draw.shape()[draw.rank() - rank..];
    let picks = |user: &User| -> Result<Vec<Picks>> {
        let first = user.draw.rank() - rank;
        (0..rank).map(|at| Picks::of(&user.selection, first + at, &lengths[at])).collect()
    };
    let picks = stream.users.iter().map(picks).collect::<Result<Vec<_>>>()?;
    if picks.iter().flatten().all(|picks| picks.is_whole) {
        return Ok(Err(None));
    }
    let indices = stream.users.iter().flat_map(|user| &user.selection.indices);
    let mut sources = keys_behind(indices.chain(picks.iter().flatten().map(|p| &p.positions)));
    let marginal = match obstacle(stream, &sources) {
        Ok(marginal) => marginal,
        Err(reason) => return Ok(Err(Some(reason))),
    };

    // Rows and columns share one set of positions in a principal block.
    let sets = if marginal.is_principal { 1 } else { rank };
    let batch = own_positions(stream, &picks, lengths);
    let cover = |set: usize| {
        let axes = picks.iter().flat_map(|picks| picks.iter().skip(set).step_by(sets));
        Cover::of(&axes.collect::<Vec<_>>(), &lengths[set], &batch)
    };
    let covers = (0..sets).map(cover).collect::<Result<Vec<_>>>()?;
    if let Some(reason) = wastes(stream, marginal, &covers, lengths) {
        return Ok(Err(Some(reason)));
    }

    let kept: Vec<Tensor> = covers.iter().map(|cover| cover.kept.clone()).collect();
    let mut smaller = NodeMap::default();
    for copy in &stream.copies {
        let new = redrawn(copy, marginal, &kept)?;
        let (before, after) = (describe_shape(copy.axes()), describe_shape(new.axes()));
        log.note(|| format!("marginalised {}: draws {after} in place of {before}", copy.site()));
        smaller.insert(copy.id(), new);
    }
    for (number, user) in stream.users.iter().enumerate() {
        let mut selection = user.selection.clone();
        for at in 0..rank {
            let piece = (number * rank + at) / sets;
            covers[at % sets].redirect(piece, &mut selection, user.draw.rank() - rank + at);
        }
        let selection = selection.restricted(selection.map.coordinates.iter().cloned());
        let new = selection.apply(&smaller[&user.draw.id()])?;
        replacements.insert(user.node.id(), user.selection.keeping_idle_indices(new)?);
    }
    log.count("marginalise draws");
    let parameters = stream.copies.iter().flat_map(|copy| &copy.inputs()[2..]);
    sources.extend(keys_behind(parameters.filter(|parameter| parameter.is_random())));
    Ok(Ok(sources))
}

/// The keys that `tensors` depend on, through their values or their sizes.
fn keys_behind<'a>(tensors: impl Iterator<Item = &'a Tensor>) -> Vec<Name> {
    let graph = Graph::new(&tensors.cloned().collect::<Vec<_>>());
    let key =
        |node: &Tensor| if let Op::Key(key) = node.op() { Some(streams::name(key)) } else { None };
    graph.nodes().iter().filter_map(key).collect()
}

/// The family's rule, unless something stands in its way. The indices depend on `sources`.
fn obstacle(stream: &Stream, sources: &[Name]) -> Rule<Marginal> {
    if let Some(reason) = stream.obstacle {
        return Err(reason);
    }
    if sources.contains(&stream.key) {
        return Err("its indices depend on the draw itself");
    }
    stream.family.marginal()
}

/// If each batch element is to keep positions of its own, the user's axes for each batch axis.
///
/// That needs one user, which takes each element once. It pays if the few positions of an element
/// are cheaper to factor than the whole support is to draw.
fn own_positions(stream: &Stream, picks: &[Vec<Picks>], lengths: &[Size]) -> Vec<Vec<usize>> {
    let groups = || {
        let ([user], [picks]) = (&stream.users[..], picks) else { return None };
        let batch = &user.draw.axes()[..user.draw.rank() - lengths.len()];
        let group = |(axis, coordinate): (&Axis, &Coordinate)| match &coordinate.steps[..] {
            [] if axis.is_unit() => Some(vec![]),
            [(Variable::Axis(at), step)] if step.is(1) && coordinate.start.is(0) => {
                (user.selection.axes[*at].size() == axis.size()).then(|| vec![*at])
            }
            _ => None,
        };
        let groups = batch.iter().zip(&user.selection.map.coordinates).map(group);
        let groups: Vec<Vec<usize>> = groups.collect::<Option<_>>()?;
        let is_batch = |at: &usize| groups.iter().flatten().any(|own| own == at);
        for (picks, length) in picks.iter().zip(lengths) {
            let others = picks.moving.iter().filter(|at| !is_batch(at));
            let count = others.map(|at| user.selection.axes[at].size()).product::<Size>();
            ((count.as_int()? as f64).powi(3) <= guess(length, MODERATE).powi(2)).then_some(())?;
        }
        let varies = picks.iter().any(|picks| picks.moving.iter().any(|at| is_batch(&at)));
        let numbers = &user.draw.inputs()[1];
        let count: Size = batch.iter().map(|axis| axis.size()).product();
        let is_diagonal = groups.iter().flatten().collect::<FxHashSet<_>>().len()
            < groups.iter().flatten().count();
        (varies && !is_diagonal && numbers.size() == count && numbers.repeats_nothing())
            .then_some(groups)
    };
    groups().unwrap_or_default()
}

/// The value of `size` if each unknown length in it were `unknown`.
fn guess(size: &Size, unknown: i64) -> f64 {
    size.eval(&|_| Some(unknown)).map_or(f64::MAX, |value| value as f64)
}

/// Why the smaller draw would not be the cheaper one. An index of unknown length is taken to be
/// short, which is safe since no more positions are ever kept than there are.
fn wastes(
    stream: &Stream,
    marginal: Marginal,
    covers: &[Cover],
    lengths: &[Size],
) -> Option<&'static str> {
    let own: Vec<_> = lengths.iter().flat_map(Size::symbols).collect();
    let estimate = |size: &Size| {
        size.eval(&|symbol| Some(if own.contains(symbol) { LONG } else { 0 })).unwrap_or(0)
    };
    let saves = |(cover, length): (&Cover, &Size)| {
        estimate(&(length - &cover.count)) > marginal.adds_rest.into()
    };
    if !covers.iter().zip(lengths).any(saves) {
        return Some("its users take about as many entries as its support has");
    }
    // A draw from a factor costs p*p for each element, and a block of its covariance k*k*p.
    let draw = &stream.copies[0];
    let is_dearer =
        (estimate(&covers[0].count) as f64).powi(2) > guess(&draw.size(), LONG).max(SMALL);
    (marginal.multiplies_out && is_dearer)
        .then_some("the covariance of the part would cost more than the whole draw from its factor")
}

/// A draw of the positions `kept` of `draw`, under a key that depends on them.
fn redrawn(draw: &Tensor, marginal: Marginal, kept: &[Tensor]) -> Result<Tensor> {
    let (Op::Draw(Draw(family)), [key, numbers, parameters @ ..]) = (draw.op(), draw.inputs())
    else {
        return Ok(draw.clone());
    };
    let mut key = key.clone();
    for kept in kept {
        let places = positions(kept.length(-1)?)?.astype(DType::U64)?;
        key = fold_into_key(&key, &fold_into_key(&places, kept)?.sum(-1)?)?;
    }
    let batch = &draw.axes()[..draw.rank() - family.0.support_rank];
    let (family, parameters) = (marginal.rule)(parameters, kept)?;
    let support = (family.0.support)(&parameters, &mut Requirements::default())?;
    let axes: Axes = batch.iter().cloned().chain(support).collect();
    let operands = [key, numbers.clone()].into_iter().chain(parameters);
    Tensor::new(Draw(family), operands, Type::new(draw.dtype(), axes), Requirements::default())
}
