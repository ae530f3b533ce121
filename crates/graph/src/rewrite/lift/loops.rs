//! Lifting slices of named axes through a scan, as that of the lanes of a `vmap`.

use dimwise_shape::trusting_names;

use super::cost::Guess;
use super::frame::{Frame, Window};
use crate::control::{Argument, Carry, Loop};
use crate::ops::{Input, Op, Output, Scan, Steps};
use crate::rewrite::Log;
use crate::rewrite::driver::substitute;
use crate::{Graph, NodeMap, Result, Selection, Tensor};

/// For some nodes, a frame that all their users keep to, and what stands for the part in it.
type Parts = NodeMap<(Frame, Tensor)>;

/// The graph with scans cut down to the slices that are used, or `None` if there are none to cut.
pub(super) fn run(graph: &Graph, guess: Guess, log: &mut Log) -> Result<Option<Graph>> {
    let is_result = |node: &Tensor| {
        matches!(node.op(), Op::Output(_)) && matches!(node.inputs()[0].op(), Op::Scan(_))
    };
    if !graph.nodes().iter().any(is_result) {
        return Ok(None);
    }
    let (used, mut results) = (frames_in_use(graph, is_result), NodeMap::<Vec<_>>::default());
    for node in graph.nodes() {
        if let (Op::Output(Output(at)), Some(frame)) = (node.op(), used.get(&node.id())) {
            // Without a name, the back end would not know to round a few lanes as it does many.
            let frame = frame.keeping(|at| node.axes()[at].dim().is_some());
            results.entry(node.inputs()[0].id()).or_default().push((*at, node, frame));
        }
    }
    let mut parts = Parts::default();
    for node in graph.nodes() {
        if let (Op::Scan(scan), Some(results)) = (node.op(), results.get(&node.id())) {
            let cut = || trusting_names(|| cut_scan(scan, node.inputs(), results, guess, log));
            parts.extend(node.shared_site().enter(cut)?);
        }
    }
    (!parts.is_empty()).then(|| with_parts(graph, &parts)).transpose()
}

/// The frame that all users keep to, for each node that is of interest and is used.
fn frames_in_use(graph: &Graph, is_of_interest: impl Fn(&Tensor) -> bool) -> NodeMap<Frame> {
    let uses = graph.nodes().iter().flat_map(|user| {
        user.inputs().iter().enumerate().map(move |(at, used)| (used, (at == 0).then_some(user)))
    });
    let uses = uses.chain(graph.roots().map(|root| (root, None)));
    let mut frames = NodeMap::<Frame>::default();
    for (used, user) in uses.filter(|(used, _)| is_of_interest(used)) {
        let frame = match user.and_then(Selection::of) {
            Some((_, selection)) => Frame::of(&selection, used.axes()),
            None => Frame::whole(used.rank()),
        };
        // Such a size may be measured in a step, and so be unknown outside the loop.
        let frame = frame.keeping(|at| !frame.0[at].as_ref().is_some_and(Window::depends_on_data));
        frames.entry(used.id()).and_modify(|old| *old = old.joined(&frame)).or_insert(frame);
    }
    frames
}

fn with_parts(graph: &Graph, parts: &Parts) -> Result<Graph> {
    let mut replacements = NodeMap::default();
    for node in graph.nodes() {
        if let Some((_, part)) = parts.get(&node.id()).filter(|(frame, _)| frame.is_whole()) {
            replacements.insert(node.id(), part.clone());
        } else if let Some((source, selection)) = Selection::of(node)
            && let Some((frame, part)) = parts.get(&source.id())
        {
            replacements
                .insert(node.id(), node.shared_site().enter(|| frame.select(&selection, part))?);
        }
    }
    substitute(graph, &replacements)
}

/// The parts of `results`, each with its number and the frame in use, from a scan that computes
/// little else. It is empty if all is needed.
fn cut_scan(
    scan: &Scan,
    operands: &[Tensor],
    results: &[(usize, &Tensor, Frame)],
    guess: Guess,
    log: &mut Log,
) -> Result<Parts> {
    let (body, carries) = (&scan.body, scan.carries);
    let Steps::Along { axis, reverse } = &scan.steps else { return Ok(Parts::default()) };
    if results.iter().all(|(.., frame)| frame.is_whole()) {
        return Ok(Parts::default());
    }
    // Steps may be left out only if none hands anything to the next.
    let along = results.iter().map(|(.., frame)| Frame(frame.0.iter().take(1).cloned().collect()));
    let steps = along.filter(|_| carries == 0).reduce(|a, b| a.joined(&b));
    let steps = steps.unwrap_or_else(|| Frame::whole(1));
    let stacked = |frame: &Frame| Frame([&steps.0[..], &frame.0].concat());

    let outputs = body.outputs().len();
    let mut wanted: Vec<Option<Frame>> = vec![None; outputs];
    for (at, _, frame) in results {
        let own = Frame(frame.0[usize::from(*at >= carries)..].to_vec());
        widen(&mut wanted[at % outputs], &own);
    }
    // What a step reads of a carry, the step before must compute.
    let (step, read) = loop {
        if steps.is_whole() && wanted.iter().flatten().all(Frame::is_whole) {
            return Ok(Parts::default());
        }
        let cut =
            wanted.iter().zip(body.outputs()).filter_map(|(frame, x)| Some(frame.as_ref()?.cut(x)));
        let step = body.graph().with_outputs(cut.collect::<Result<_>>()?);
        let step = super::run_guessing(&step, guess, log)?.unwrap_or(step);
        let read = frames_in_use(&step, |node| matches!(node.op(), Op::Input(_)));
        let mut is_settled = true;
        for (wanted, parameter) in wanted.iter_mut().zip(&body.parameters()[..carries]) {
            is_settled &= !read.get(&parameter.id()).is_some_and(|frame| widen(wanted, frame));
        }
        if is_settled {
            break (step, read);
        }
    };

    let (mut parameters, mut arguments) = (Parts::default(), [const { Vec::new() }; 3]);
    for (at, (old, value)) in body.parameters().iter().zip(operands).enumerate() {
        let kind = usize::from(at >= carries) + usize::from(at >= carries + scan.sequences);
        let frame = if kind == 0 { wanted[at].as_ref() } else { read.get(&old.id()) };
        let Some(frame) = frame else { continue };
        let ty = old.ty().with_axes(frame.selection(old.axes()).axes);
        let parameter = Input::parameter(old.name().unwrap_or_default(), ty);
        parameters.insert(old.id(), (frame.clone(), parameter.clone()));
        let value = if kind == 1 { stacked(frame).cut(value) } else { frame.cut(value) }?;
        arguments[kind].push(Argument { parameter, value });
    }
    let [initial, sequences, invariants] = arguments;
    let step = body.rewritten(&with_parts(&step, &parameters)?);
    let mut next = step.outputs().to_vec();
    let (kept, ys) = (next.len(), next.split_off(initial.len()));
    let carry = |(Argument { parameter, value }, next)| Carry { parameter, initial: value, next };
    let axis = steps.selection(std::slice::from_ref(axis)).axes.swap_remove(0);
    let cut = Loop {
        steps: Steps::Along { axis, reverse: *reverse },
        carries: initial.into_iter().zip(next).map(carry).collect(),
        sequences,
        invariants,
        ys,
        demands: step.demands().to_vec(),
    };
    let cut = cut.close()?.results();
    log.count("lift slices through loops");
    let part = |(at, node, _): &(usize, &Tensor, Frame)| {
        let (output, is_history) = (at % outputs, *at >= outputs);
        let frame = wanted[output].as_ref()?;
        let place = wanted[..output].iter().flatten().count() + kept * usize::from(is_history);
        let frame = if *at < carries { frame.clone() } else { stacked(frame) };
        Some((node.id(), (frame, cut[place].clone())))
    };
    Ok(results.iter().filter_map(part).collect())
}

/// Makes `wanted` hold `frame` too, and tells whether that changed it.
fn widen(wanted: &mut Option<Frame>, frame: &Frame) -> bool {
    let wider = Some(wanted.as_ref().map_or_else(|| frame.clone(), |old| old.joined(frame)));
    std::mem::replace(wanted, wider) != *wanted
}
