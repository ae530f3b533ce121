//! Turns the nodes of a group into instructions, each of which writes a register of its own.

use std::sync::Arc;

use dimwise_graph::ops::{Map, MatVec, Op, Update};
use dimwise_graph::{Error, Result, Tensor};
use dimwise_kernels::{Kernel, Level, Logistic, MAX_PANEL_COLUMNS, Mover, PANEL, Reducer, Runs};
use dimwise_scalar::{DType, Reduction, ScalarOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Access, BoundedRuns, IndexRuns, IndexTile, IndexTiles, Instruction, Program, Register,
    TILE_BYTES,
};
use crate::fusion::{Group, Sink, Value, Values};
use crate::in_place::Takes;

/// About the most bytes in the rows of a matrix that one tile reads, and may read again.
const MATRIX_TILE_BYTES: usize = 1 << 17;
/// The most scalars that keep a register for the whole loop. Others are splatted for each tile.
const MAX_PINNED: usize = 64;
/// How far back a store looks for the instruction that can write in its stead. Checks may lie between.
const MAX_BEFORE_STORE: usize = 16;

pub(super) fn assemble(group: &Group, values: &Values, level: Level) -> Result<Program> {
    let program = Program {
        level,
        operands: Vec::new(),
        pure_indices: Vec::new(),
        prologue: Vec::new(),
        body: Vec::new(),
        registers: 0,
        slots: 0,
        tile: TILE_BYTES,
        cost: 0,
    };
    let mut assembler = Assembler {
        values,
        program,
        held: FxHashMap::default(),
        runs: FxHashMap::default(),
        logistic: FxHashMap::default(),
    };
    for argument in group.members.iter().filter_map(|&member| values.logistic_argument(member)) {
        assembler.logistic.entry(argument).or_default().users += 1;
    }
    // Each sink follows the last value that it needs, which frees that register early.
    let mut sinks_after: FxHashMap<Option<Value>, Vec<Sink>> = FxHashMap::default();
    for &sink in &group.sinks {
        let reads = assembler.tiles_read_by(sink);

        let computed = reads.into_iter().filter(|value| group.members.binary_search(value).is_ok());
        sinks_after.entry(computed.max()).or_default().push(sink);
    }

    for member in [None].into_iter().chain(group.members.iter().copied().map(Some)) {
        member.map(|member| assembler.compute(member)).transpose()?;
        sinks_after.remove(&member).into_iter().flatten().for_each(|sink| assembler.write(sink));
    }
    Ok(assembler.program)
}

/// The kernel of an elementwise node, and a guess at its time for one element.
pub(crate) fn kernel_of(node: &Tensor, level: Level) -> Option<(Kernel, usize)> {
    match node.op() {
        Op::Map(Map(op)) => {
            let cost = if op.domain().contains(DType::I64) { 1 } else { 8 };
            Some((Kernel::map(level, *op, node.inputs().last()?.dtype())?, cost))
        }
        Op::Sample(sample) => Some((Kernel::sample(level, sample.0), sample.0.cost())),
        _ => None,
    }
}

struct Assembler<'a> {
    values: &'a Values,
    program: Program,
    held: FxHashMap<Value, IndexTile>,
    runs: FxHashMap<Value, Option<Arc<BoundedRuns>>>,
    logistic: FxHashMap<Value, Shared>,
}

/// What `softplus` and `expit` of one value, or of its negative, have in common.
#[derive(Clone, Copy, Default)]
struct Shared {
    users: usize,
    decay: Option<Register>,
    excess: Option<Register>,
}

impl Assembler<'_> {
    fn tiles_read_by(&self, sink: Sink) -> SmallVec<[Value; 3]> {
        let inputs = &self.values.inputs[sink.target()];
        SmallVec::from_slice(match &sink {
            Sink::Store(value) => std::slice::from_ref(value),
            Sink::Piece(_, at) => &inputs[*at..=*at],
            Sink::Reduce(_) => &inputs[inputs.len() - 1..],
            Sink::Scatter(_) => &inputs[1..],
        })
    }

    fn new_register(&mut self, value: Value, operand: Option<usize>) -> Register {
        let width = self.values.nodes[value].dtype().bytes();
        let is_uniform =
            operand.is_some() && self.values.nodes[value].ty().sizes().all(|size| size.is(1));
        let register =
            Register { number: self.program.registers, width, is_uniform, is_sum: false };
        self.program.registers += 1;

        self.held.insert(value, IndexTile { register, operand });
        register
    }

    fn new_operand(&mut self, access: Access, value: Value) -> (usize, Mover) {
        self.program.operands.push(access);
        let width = self.values.nodes[value].dtype().bytes();
        (self.program.operands.len() - 1, Mover::new(self.program.level, width))
    }

    fn emit(&mut self, cost: usize, instruction: Instruction) {
        self.program.cost += cost;
        self.program.body.push(instruction);
    }

    /// The register that holds `value`, which is loaded if the loop has not computed it.
    fn fetch(&mut self, value: Value) -> IndexTile {
        if !self.held.contains_key(&value) {
            let (operand, mover) = self.new_operand(Access::Load(value), value);
            let to = self.new_register(value, Some(operand));
            let load = Instruction::Load { to, operand, mover, takes: Takes::default() };
            if to.is_uniform && self.program.prologue.len() < MAX_PINNED {
                self.program.prologue.push(load);
            } else {
                self.emit(1, load);
            }
        }
        self.held[&value]
    }

    fn fetch_all(&mut self, values: &[Value]) -> IndexTiles {
        values.iter().map(|&value| self.fetch(value)).collect()
    }

    fn runs_of(&mut self, indices: &[Value], dtype: DType) -> IndexRuns {
        let (&[index], true) = (indices, dtype.is_float()) else { return None };
        let find = || {
            let all: &[i64] = self.values.nodes[index].as_constant()?.elements().ok()?;
            Some(Arc::new((Runs::of(all)?, [*all.iter().min()?, *all.iter().max()?])))
        };
        Some((self.runs.entry(index).or_insert_with(find).clone()?, dtype))
    }

    fn compute(&mut self, value: Value) -> Result<()> {
        let (node, inputs) = (&self.values.nodes[value], &self.values.inputs[value]);
        let level = self.program.level;
        match node.op() {
            Op::Select(_) => {
                let indices = self.fetch_all(&inputs[1..]);
                let (operand, mover) = self.new_operand(Access::Gather(value), value);
                let to = self.new_register(value, None);
                let runs = self.runs_of(&inputs[1..], node.dtype());
                self.emit(
                    8,
                    Instruction::Gather { to, stored_in: None, operand, mover, indices, runs },
                );
                return Ok(());
            }
            Op::MatVec(_) => {
                let (matrix, columns) = self.new_panels(inputs[0], value);
                let (vector, _) = self.new_operand(Access::Whole(inputs[1]), value);
                let (to, dtype) = (self.new_register(value, None), node.dtype());
                self.emit(1, Instruction::Dots { to, matrix, vector, columns, dtype });
                return Ok(());
            }
            Op::Check(_) => {
                let (checked, holds) = (self.fetch(inputs[0]), self.fetch(inputs[1]).register);
                self.emit(1, Instruction::Check { holds, node: node.clone() });
                self.held.insert(value, checked);
                return Ok(());
            }
            _ => {}
        }
        if let Some(argument) =
            self.values.logistic_argument(value).filter(|x| self.logistic[x].users > 1)
        {
            self.compute_logistic(value, argument);
            return Ok(());
        }
        let (kernel, cost) = kernel_of(node, level)
            .ok_or_else(|| Error::dtype(format!("there is no kernel for {node:?}")))?;
        let arguments = self.fetch_all(inputs).iter().map(|tile| tile.register).collect();
        let to = self.new_register(value, None);
        self.emit(
            cost,
            Instruction::Apply { to, kernel, arguments, stored_in: None, node: node.clone() },
        );
        Ok(())
    }

    /// The operand for `panels`, which have a row for each element of `rows`, and their columns.
    fn new_panels(&mut self, panels: Value, rows: Value) -> (usize, usize) {
        const { assert!(MatVec::PANEL == PANEL && MatVec::MAX_COLUMNS == MAX_PANEL_COLUMNS) };
        let length = |value: Value, axis: usize| {
            self.values.nodes[value].axes()[axis].size().as_int().map_or(1, |n| n as usize)
        };
        let (rows, columns) = (length(rows, 0), length(panels, 1));
        let most = MATRIX_TILE_BYTES / (columns * self.values.nodes[panels].dtype().bytes());
        // A tile starts with a panel, even once it is halved twice.
        self.program.tile = self.program.tile.min(most.next_multiple_of(4 * PANEL));
        self.program.cost += columns;
        (self.new_operand(Access::Panels(panels, rows), panels).0, columns)
    }

    fn compute_logistic(&mut self, value: Value, argument: Value) {
        let (node, mut shared) = (&self.values.nodes[value], self.logistic[&argument]);
        let x = self.fetch(self.values.inputs[value][0]).register;
        // Each part stands for `value` until the next does.
        let mut apply = |part, arguments: &[Register]| {
            let kernel = Kernel::logistic(self.program.level, part, node.dtype());
            let (to, arguments, node) =
                (self.new_register(value, None), arguments.into(), node.clone());
            self.emit(4, Instruction::Apply { to, kernel, arguments, stored_in: None, node });
            to
        };
        let decay = *shared.decay.get_or_insert_with(|| apply(Logistic::Decay, &[x]));
        if *node.op() == Op::Map(Map(ScalarOp::Expit)) {
            apply(Logistic::Expit, &[x, decay]);
        } else {
            let excess = *shared.excess.get_or_insert_with(|| apply(Logistic::Excess, &[decay]));
            apply(Logistic::Softplus, &[x, excess]);
        }
        self.logistic.insert(argument, shared);
    }

    /// If `sink` sums all the booleans that the last instruction widens for it alone, has that count
    /// them instead. Gives the register of the count.
    fn counted(&mut self, sink: Sink) -> Option<Register> {
        let (values, total) = (self.values, sink.target());
        let is_total = matches!(values.nodes[total].op(), Op::Reduce(reduce) if reduce.reduction == Reduction::Sum)
            && values.nodes[total].rank() == 0;
        let Instruction::Apply { to, kernel, node, .. } = self.program.body.last_mut()? else {
            return None;
        };
        let counts = is_total
            && *node.op() == Op::Map(Map(ScalarOp::Cast(DType::I64)))
            && node.inputs()[0].dtype() == DType::Bool
            && values.number(node) == values.inputs[total][0]
            && values.users[values.inputs[total][0]] == 1;
        counts.then(|| {
            (*kernel, to.is_sum) = (Kernel::count(self.program.level), true);
            *to
        })
    }

    fn write(&mut self, sink: Sink) {
        let tiles = self.fetch_all(&self.tiles_read_by(sink));
        let from = self.counted(sink).unwrap_or(tiles[0].register);
        let target = &self.values.nodes[sink.target()];
        let (operand, mover) = self.new_operand(Access::Write(sink), sink.target());
        let accumulate = |reduction, starts_empty| {
            let reducer = Reducer::new(self.program.level, reduction, target.dtype());
            Instruction::Accumulate {
                from,
                operand,
                mover,
                reducer,
                adds: reduction == Reduction::Sum,
                may_chain: reduction == Reduction::Sum && starts_empty && !self.values.is_steady,
                starts_empty,
            }
        };
        let instruction = match (sink, target.op()) {
            (Sink::Reduce(_), Op::Reduce(reduce)) => accumulate(reduce.reduction, true),
            (Sink::Reduce(value), Op::MatVec(_)) => {
                let inputs = &self.values.inputs[value];
                let (matrix, columns) = self.new_panels(inputs[0], inputs[1]);
                let reducer = Reducer::new(self.program.level, Reduction::Sum, target.dtype());
                Instruction::Weigh {
                    from,
                    matrix,
                    operand,
                    columns,
                    reducer,
                    dtype: target.dtype(),
                }
            }
            (Sink::Scatter(_), Op::Scatter(scatter)) if tiles.len() > 1 => {
                let adds = (scatter.update == Update::Add).then_some(target.dtype());
                let runs = adds
                    .and_then(|dtype| self.runs_of(&self.values.inputs[sink.target()][2..], dtype));
                Instruction::Scatter { from, operand, indices: tiles[1..].into(), adds, runs }
            }
            (Sink::Scatter(_), Op::Scatter(scatter)) if scatter.update == Update::Add => {
                accumulate(Reduction::Sum, false)
            }
            _ => {
                for instruction in self.program.body.iter_mut().rev().take(MAX_BEFORE_STORE) {
                    if let Instruction::Apply { to, stored_in, .. }
                    | Instruction::Gather { to, stored_in, .. } = instruction
                        && to.number == from.number
                    {
                        stored_in.get_or_insert(operand);
                    }
                }
                Instruction::Store { from, operand, mover }
            }
        };
        self.emit(1, instruction);
    }
}
