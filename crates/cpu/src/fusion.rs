//! Decides which nodes share a loop, and which are stored in between.
//!
//! Work runs in numbered stages, and what one stage stores the next may load. Whatever leaves a
//! loop (a stored value, a reduction, a scatter) is a sink. Those of one stage and shape share a loop, and
//! they run as early as they can, unless a short wait lets them join one. Elementwise nodes run as late as they can, in the first loop
//! that needs them, so that they seldom touch memory.

use std::ops::RangeInclusive;

use dimwise_graph::ops::{Map, Op, Update};
use dimwise_graph::{Graph, NodeMap, Tensor};
use dimwise_scalar::ScalarOp;
use dimwise_shape::{Axis, Size};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::steady::Order;

/// A node's position in the graph's order.
pub(crate) type Value = usize;

/// The most stages that a sink waits to join a loop. Its operands stay in memory meanwhile.
const MAX_WAIT: usize = 2;

/// The most nodes that a lean schedule computes again so as not to store one, and in how many loops.
const MAX_REPEATED: usize = 128;
const MAX_PASSES: usize = 3;

/// How the back end treats an op.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It has a place in memory from the start of its stage: a leaf, a view or a routine's result.
    Whole,
    /// A loop computes it tile by tile, and stores it only if it must.
    Elementwise,
    /// Loops write it from tiles of its operands.
    Collected,
}

pub(crate) fn role(node: &Tensor) -> Role {
    match node.op() {
        Op::Select(_) if node.inputs().len() > 1 => Role::Elementwise,
        Op::MatVec(product) if !product.transposed => Role::Elementwise,
        Op::Map(_) | Op::Check(_) | Op::Sample(_) => Role::Elementwise,
        Op::Reduce(_) | Op::Concatenate(_) | Op::Scatter(_) | Op::MatVec(_) => Role::Collected,
        Op::Input(_)
        | Op::Constant(_)
        | Op::SizeValue(_)
        | Op::Positions(_)
        | Op::Key(_)
        | Op::Select(_)
        | Op::Reshape(_)
        | Op::Cumulate(_)
        | Op::Recurrence(_)
        | Op::Barrier(_)
        | Op::ArgExtreme(_)
        | Op::Sort(_)
        | Op::SearchSorted(_)
        | Op::Categorize(_)
        | Op::Nonzero(_)
        | Op::MatMul(_)
        | Op::Cholesky(_)
        | Op::CholeskyInverse(_)
        | Op::Scan(_)
        | Op::Cond(_)
        | Op::Callback(_)
        | Op::Output(_)
        | Op::Solve(_)
        | Op::Determinant(_)
        | Op::Cofactors(_)
        | Op::Lu(_)
        | Op::Decompose(_)
        | Op::Partition(_)
        | Op::Shuffle(_)
        | Op::Draw(_) => Role::Whole,
    }
}

/// Something that a loop writes to memory.
#[derive(Clone, Copy)]
pub(crate) enum Sink {
    /// An elementwise node's own value.
    Store(Value),
    /// This operand of a concatenation.
    Piece(Value, usize),
    Reduce(Value),
    Scatter(Value),
}

impl Sink {
    pub fn target(self) -> Value {
        let (Sink::Store(value)
        | Sink::Piece(value, _)
        | Sink::Reduce(value)
        | Sink::Scatter(value)) = self;
        value
    }
}

/// The work of one loop.
pub(crate) struct Group {
    pub stage: usize,
    /// A node that has the loop's shape.
    pub space: Value,
    /// The elementwise nodes that it computes, in order.
    pub members: Vec<Value>,
    pub sinks: Vec<Sink>,
}

/// A graph with its nodes numbered.
#[derive(Clone)]
pub(crate) struct Values {
    pub nodes: Vec<Tensor>,
    pub inputs: Vec<SmallVec<[Value; 3]>>,
    pub roles: Vec<Role>,
    /// Whether sums take the [steady](crate::steady) order.
    pub is_steady: bool,
    /// Whether to save memory at the cost of time.
    pub is_lean: bool,
    numbers: NodeMap<Value>,
    pub users: Vec<usize>,
    /// For each sort that only one selection reads, that selection.
    pub sole_readers: FxHashMap<Value, Value>,
}

impl Values {
    pub fn new(graph: &Graph, is_steady: bool) -> Values {
        let numbers: NodeMap<Value> = graph.nodes().iter().map(Tensor::id).zip(0..).collect();
        let parts = graph.fetched().map(|node| {
            let inputs: SmallVec<_> = node.inputs().iter().map(|x| numbers[&x.id()]).collect();
            (node.clone(), inputs, role(node))
        });
        let (nodes, inputs, roles): (Vec<Tensor>, Vec<SmallVec<[Value; 3]>>, _) = parts.collect();
        let mut users = vec![0; nodes.len()];
        let roots = graph.roots().map(|root| &numbers[&root.id()]);
        inputs.iter().flatten().chain(roots).for_each(|&used| users[used] += 1);
        let sole_readers = inputs.iter().enumerate().filter_map(|(reader, sources)| {
            let source = *sources.first().filter(|&&source| users[source] == 1)?;
            matches!((nodes[reader].op(), nodes[source].op()), (Op::Select(_), Op::Sort(_)))
                .then_some((source, reader))
        });
        let sole_readers = sole_readers.collect();
        Values { inputs, nodes, roles, is_steady, is_lean: false, numbers, users, sole_readers }
    }

    pub fn number(&self, node: &Tensor) -> Value {
        self.numbers[&node.id()]
    }

    /// The number of a node that may not be in the graph.
    pub fn find(&self, node: &Tensor) -> Option<Value> {
        self.numbers.get(&node.id()).copied()
    }

    /// The node whose shape is that of the loop in which `user` reads its operand number `at`, or
    /// `None` if it needs that operand whole.
    fn space_of_operand(&self, user: Value, at: usize) -> Option<Value> {
        match (self.nodes[user].op(), self.roles[user]) {
            (_, Role::Whole) => None,
            (Op::Select(_) | Op::Scatter(_) | Op::MatVec(_), _) if at == 0 => None,
            (Op::MatVec(_), Role::Elementwise) => None,
            (Op::Scatter(_), _) => Some(self.inputs[user][1]),
            (_, Role::Collected) => Some(self.inputs[user][at]),
            (_, Role::Elementwise) => Some(user),
        }
    }

    /// The `x` of `softplus` or `expit` of `x` or of `-x`.
    pub fn logistic_argument(&self, value: Value) -> Option<Value> {
        let is = |value: Value, op| *self.nodes[value].op() == Op::Map(Map(op));
        let x = (is(value, ScalarOp::Softplus) || is(value, ScalarOp::Expit))
            .then(|| self.inputs[value][0])?;
        Some(if is(x, ScalarOp::Negative) { self.inputs[x][0] } else { x })
    }

    /// Whether `value` is a scatter that may write into its target, which nothing else reads.
    pub fn is_in_place(&self, value: Value) -> bool {
        let may_overwrite = |target: Value| {
            self.users[target] == 1 && self.roles[target] != Role::Whole && !self.wraps(target)
        };
        matches!(self.nodes[value].op(), Op::Scatter(_)) && may_overwrite(self.inputs[value][0])
    }

    /// Whether `value` is some indices, counted from the start. It may be [the very input](crate::action::Wrapping).
    pub fn wraps(&self, value: Value) -> bool {
        *self.nodes[value].op() == Op::Map(Map(ScalarOp::WrapIndex))
    }

    /// Whether `value` adds in place to what another scatter adds to, so neither need wait.
    pub fn joins_sum(&self, value: Value) -> bool {
        let adds = |value: Value| matches!(self.nodes[value].op(), Op::Scatter(scatter) if scatter.update == Update::Add);
        !self.is_steady && self.is_in_place(value) && adds(value) && adds(self.inputs[value][0])
    }

    /// Whether each node may be computed again in each loop that wants it, and not stored for the later ones.
    fn repeated(&self) -> Vec<bool> {
        let mut counts = vec![usize::MAX; self.nodes.len()];
        for value in (0..self.nodes.len()).filter(|_| self.is_lean) {
            let fused =
                self.inputs[value].iter().enumerate().filter(|&(at, _)| self.fuses(value, at));
            counts[value] =
                fused.fold(1usize, |count, (_, &input)| count.saturating_add(counts[input]));
        }
        counts.into_iter().map(|count| count <= MAX_REPEATED).collect()
    }

    /// Whether `user` can compute its operand number `at` in its own loop without repeating work.
    fn fuses(&self, user: Value, at: usize) -> bool {
        let operand = &self.nodes[self.inputs[user][at]];
        // Draws that are stored anyway are quicker in one long run than row by row.
        let is_folded_by_row = !self.is_lean
            && matches!(self.nodes[user].op(), Op::Reduce(_))
            && self.nodes[user].rank() > 0;
        self.roles[self.inputs[user][at]] == Role::Elementwise
            && !(is_folded_by_row && operand.is_random() && self.users[self.inputs[user][at]] > 1)
            && self.space_of_operand(user, at).is_some_and(|space| {
                let own = operand.axes().iter().rev().chain(std::iter::repeat(&Axis::UNIT));
                self.nodes[space]
                    .axes()
                    .iter()
                    .rev()
                    .zip(own)
                    .all(|(a, b)| a.is_unit() || !b.is_unit())
            })
    }
}

pub(crate) struct Fusion {
    /// The first stage in which each node can be computed.
    pub stages: Vec<usize>,
    pub groups: Vec<Group>,
}

impl Fusion {
    pub fn new(graph: &Graph, values: &Values) -> Fusion {
        let mut grouping = Grouping {
            values,
            is_repeated: values.repeated(),
            groups: Vec::new(),
            by_key: FxHashMap::default(),
        };
        let stages = earliest_stages(graph, values);
        let mut is_loaded = vec![false; values.nodes.len()];
        graph.roots().for_each(|root| is_loaded[values.number(root)] = true);
        // The first stage that loads each node. Sizes are read as soon as they can be.
        let last = if graph.measures().is_empty() { usize::MAX } else { 0 };
        let mut deadlines = vec![last; values.nodes.len()];
        let mut wanted_by: Vec<SmallVec<[usize; 2]>> = vec![SmallVec::new(); values.nodes.len()];

        for (value, node) in (0..values.nodes.len()).rev().zip(graph.fetched().rev()) {
            let inputs = &values.inputs[value];
            let own_stage = stages[value];
            let stages = stages[value]..=stages[value].max(deadlines[value].saturating_sub(1));
            let homes: SmallVec<[usize; 2]> = match (node.op(), role(node)) {
                (_, Role::Whole) => SmallVec::new(),
                (_, Role::Elementwise) => grouping.place(
                    value,
                    stages,
                    is_loaded[value],
                    std::mem::take(&mut wanted_by[value]),
                ),
                (Op::Concatenate(_), _) => (inputs.iter().enumerate())
                    .map(|(at, &piece)| grouping.add(stages.clone(), piece, Sink::Piece(value, at)))
                    .collect(),
                (Op::Scatter(_), _) => {
                    [grouping.add(stages, inputs[1], Sink::Scatter(value))].into_iter().collect()
                }
                _ => {
                    let terms = inputs[inputs.len() - 1];
                    [grouping.add(stages, terms, Sink::Reduce(value))].into_iter().collect()
                }
            };
            let first = homes.iter().map(|&home| grouping.groups[home].stage).min();
            for (at, &input) in inputs.iter().enumerate() {
                if !values.fuses(value, at) {
                    let read = first.unwrap_or(own_stage)
                        + usize::from(at == 0 && values.joins_sum(value));
                    deadlines[input] = deadlines[input].min(read);
                }
                match node.op() {
                    _ if !values.fuses(value, at) => is_loaded[input] = true,
                    Op::Concatenate(_) => wanted_by[input].push(homes[at]),
                    _ => wanted_by[input].extend_from_slice(&homes),
                }
            }
        }
        let mut groups = grouping.groups;
        for group in &mut groups {
            group.members.reverse();
            group.sinks.reverse();
        }
        Fusion { stages, groups }
    }

    /// The first stage in which a node can be loaded.
    pub fn stored_by(stages: &[usize], values: &Values, value: Value) -> usize {
        stages[value] + usize::from(values.roles[value] != Role::Whole)
    }
}

fn earliest_stages(graph: &Graph, values: &Values) -> Vec<usize> {
    let stages = stages_from(graph, values, |_| 0);
    let measured = graph.measures().iter().map(|(_, node)| values.number(node));
    let Some(last) = measured.clone().map(|value| Fusion::stored_by(&stages, values, value)).max()
    else {
        return stages;
    };
    // A selection is in range only if the requirements hold, even those on sizes that rewrites have
    // taken out of it. So it waits for all sizes to be measured, unless it helps to measure one.
    let mut helps = vec![false; stages.len()];
    measured.for_each(|value| helps[value] = true);
    for value in (0..stages.len()).rev() {
        if helps[value] {
            values.inputs[value].iter().for_each(|&input| helps[input] = true);
        }
    }
    let waits = |value: Value| {
        !helps[value] && matches!(values.nodes[value].op(), Op::Select(_) | Op::Scatter(_))
    };
    stages_from(graph, values, |value| if waits(value) { last } else { 0 })
}

/// The first stage of each node, which is no earlier than its `floor`.
fn stages_from(graph: &Graph, values: &Values, floor: impl Fn(Value) -> usize) -> Vec<usize> {
    let measures: FxHashMap<_, _> =
        graph.measures().iter().map(|(symbol, node)| (symbol, values.number(node))).collect();
    let mut stages = Vec::with_capacity(values.nodes.len());
    for (value, node) in graph.fetched().enumerate() {
        let stored_by = |input| Fusion::stored_by(&stages, values, input);
        let inputs = values.inputs[value].iter().enumerate();
        let is_at_hand = |at| values.fuses(value, at) || (at == 0 && values.joins_sum(value));
        let inputs = inputs
            .map(|(at, &input)| if is_at_hand(at) { stages[input] } else { stored_by(input) });
        let sizes = node
            .fresh_symbols()
            .into_iter()
            .filter_map(|symbol| measures.get(&symbol).copied())
            .map(stored_by);
        stages.push(inputs.chain(sizes).fold(floor(value), usize::max));
    }
    stages
}

struct Grouping<'a> {
    values: &'a Values,
    is_repeated: Vec<bool>,
    groups: Vec<Group>,
    by_key: FxHashMap<Key, usize>,
}

/// A loop's stage, whether it draws, its order and its shape.
type Key = (usize, bool, Order, SmallVec<[Size; 3]>);

impl Grouping<'_> {
    /// Adds `sink` to a loop that has the shape of `space`, in one of these stages. Draws get a loop apart
    /// from the checks on their parameters, which may fold rows.
    fn add(&mut self, stages: RangeInclusive<usize>, space: Value, sink: Sink) -> usize {
        let shape = self.values.nodes[space].ty().sizes().skip_while(|size| size.is(1));
        let (stage, order) = (*stages.start(), Order::of(sink, self.values));
        let mut key =
            (stage, self.values.nodes[space].is_random(), order, shape.cloned().collect());
        let mut find = |stage| {
            key.0 = stage;
            self.by_key.get(&key).copied()
        };
        let found = (stage..=(stage + MAX_WAIT).min(*stages.end())).rev().find_map(&mut find);
        let group = found.unwrap_or_else(|| {
            self.groups.push(Group { stage, space, members: Vec::new(), sinks: Vec::new() });
            self.by_key.insert(key, self.groups.len() - 1);
            self.groups.len() - 1
        });
        self.groups[group].sinks.push(sink);
        group
    }

    /// Puts an elementwise node in the earliest of the loops that want it, and stores it for the rest.
    fn place(
        &mut self,
        value: Value,
        stages: RangeInclusive<usize>,
        is_loaded: bool,
        mut wanted_by: SmallVec<[usize; 2]>,
    ) -> SmallVec<[usize; 2]> {
        if is_loaded {
            let needed = wanted_by.iter().map(|&group| self.groups[group].stage);
            let last = needed.fold(*stages.end(), usize::min);
            wanted_by.push(self.add(*stages.start()..=last, value, Sink::Store(value)));
        }
        wanted_by.sort_unstable();
        wanted_by.dedup();
        let (wanted, first) =
            (wanted_by.len(), wanted_by.iter().map(|&group| self.groups[group].stage).min());
        if is_loaded || !self.is_repeated[value] || wanted > MAX_PASSES {
            wanted_by.retain(|group| Some(self.groups[*group].stage) == first);
        }
        if !is_loaded && wanted_by.len() < wanted {
            self.groups[wanted_by[0]].sinks.push(Sink::Store(value));
        }
        wanted_by.iter().for_each(|&group| self.groups[group].members.push(value));
        wanted_by
    }
}
