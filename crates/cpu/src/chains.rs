//! Joins neighbouring float arithmetic into chains that stay in vector registers.

use dimwise_graph::ops::{Map, Op};
use dimwise_kernels::{Link, Term};
use dimwise_scalar::{DType, ScalarOp};
use smallvec::SmallVec;

use crate::program::{Chain, Instruction, Register};

/// All that a chain reads and writes is live at once, so a longer one would crowd the cache.
const MAX_OPS: usize = 16;

struct Step {
    op: ScalarOp,
    to: Register,
    arguments: SmallVec<[Register; 3]>,
    stored_in: Option<usize>,
}

/// `body` with its arithmetic in chains. Each of its `registers` is written once.
pub(crate) fn join(mut body: Vec<Instruction>, registers: usize) -> Vec<Instruction> {
    let mut reads = vec![0; registers];
    body.iter_mut()
        .flat_map(|instruction| instruction.registers().0)
        .for_each(|register| reads[register.number] += 1);
    let is_loose = find_standardised(&mut body, registers);
    let mut joiner = Joiner {
        reads,
        is_loose,
        done: Vec::new(),
        open: Vec::new(),
        dtype: DType::F64,
        waiting: Vec::new(),
    };
    body.into_iter().for_each(|instruction| joiner.push(instruction));
    joiner.close();
    joiner.done
}

/// The op of an instruction that a chain can take.
fn arithmetic(instruction: &Instruction) -> Option<ScalarOp> {
    use ScalarOp::{Add, Divide, Multiply, Negative, Subtract};
    let Instruction::Apply { node, .. } = instruction else { return None };
    match *node.op() {
        Op::Map(Map(op @ (Add | Subtract | Multiply | Divide | Negative)))
            if node.dtype().is_float() =>
        {
            Some(op)
        }
        _ => None,
    }
}

/// Which registers are squared and end only in sums, as the `(x - mean)/scale` of a log-density does.
/// One more rounding in those is lost among the sum's own.
fn find_standardised(body: &mut [Instruction], registers: usize) -> Vec<bool> {
    let (mut is_exact, mut is_squared) = (vec![false; registers], vec![false; registers]);
    for instruction in body.iter_mut().rev() {
        match (arithmetic(instruction), instruction) {
            (Some(op), Instruction::Apply { to, arguments, .. }) => {
                for (at, argument) in arguments.iter().enumerate() {
                    is_exact[argument.number] |=
                        is_exact[to.number] || (op, at) == (ScalarOp::Divide, 1);
                }
                is_squared[arguments[0].number] |=
                    op == ScalarOp::Multiply && arguments[0].number == arguments[1].number;
            }
            (
                _,
                Instruction::Accumulate { is_sum: true, .. }
                | Instruction::Scatter { adds: Some(_), .. },
            ) => {}
            (_, other) => {
                other.registers().0.into_iter().for_each(|read| is_exact[read.number] = true)
            }
        }
    }
    is_squared
        .into_iter()
        .zip(is_exact)
        .map(|(is_squared, is_exact)| is_squared && !is_exact)
        .collect()
}

struct Joiner {
    /// Whether each register may take one more rounding.
    is_loose: Vec<bool>,
    /// How often each register is read.
    reads: Vec<usize>,
    done: Vec<Instruction>,
    /// The chain so far, and its dtype.
    open: Vec<Step>,
    dtype: DType,
    /// Instructions that write no register, and so can follow the chain without holding it up.
    waiting: Vec<Instruction>,
}

impl Joiner {
    fn push(&mut self, mut instruction: Instruction) {
        if let (Some(op), Instruction::Apply { to, arguments, stored_in, node, .. }) =
            (arithmetic(&instruction), &instruction)
        {
            if self.open.len() == MAX_OPS || self.dtype != node.dtype() {
                self.close();
            }
            self.dtype = node.dtype();
            return self.open.push(Step {
                op,
                to: *to,
                arguments: arguments.clone(),
                stored_in: *stored_in,
            });
        }
        let (read, written) = instruction.registers();
        let needs_chain = read
            .iter()
            .any(|register| self.open.iter().any(|step| step.to.number == register.number));
        let is_sink = written.is_empty();
        drop((read, written));
        if is_sink && !self.open.is_empty() {
            return self.waiting.push(instruction);
        }
        if needs_chain {
            self.close();
        }
        self.done.push(instruction);
    }

    fn close(&mut self) {
        let steps = std::mem::take(&mut self.open);
        let mut chain = Chain {
            dtype: self.dtype,
            links: Vec::new(),
            inputs: SmallVec::new(),
            outputs: SmallVec::new(),
        };
        let mut held = None;
        for (at, step) in steps.iter().enumerate() {
            let (a, b) = (step.arguments[0], step.arguments[step.arguments.len() - 1]);
            let is_swapped = held != Some(a.number) && held == Some(b.number);
            if held != Some(a.number) && !is_swapped {
                let term = chain.term(a);
                chain.links.push(Link::Load(term));
            }
            let link = match (step.op, is_swapped) {
                (ScalarOp::Negative, _) => Link::Negate,
                (ScalarOp::Multiply, _) if a.number == b.number => Link::Square,
                (ScalarOp::Add, _) => Link::Add(chain.term(if is_swapped { a } else { b })),
                (ScalarOp::Multiply, _) => {
                    Link::Multiply(chain.term(if is_swapped { a } else { b }))
                }
                (ScalarOp::Subtract, false) => Link::Subtract(chain.term(b)),
                (ScalarOp::Subtract, true) => Link::SubtractFrom(chain.term(a)),
                (_, false) => match chain.term(b) {
                    Term::Scalar(number) if self.is_loose[step.to.number] => Link::Shrink(number),
                    term => Link::Divide(term),
                },
                (_, true) => Link::DivideInto(chain.term(a)),
            };
            chain.links.push(link);
            held = Some(step.to.number);

            let from_accumulator = steps.get(at + 1).map_or(0, |next| {
                let count = next
                    .arguments
                    .iter()
                    .filter(|argument| argument.number == step.to.number)
                    .count();
                if next.op == ScalarOp::Multiply { count } else { count.min(1) }
            });
            if self.reads[step.to.number] > from_accumulator || at + 1 == steps.len() {
                chain.links.push(Link::Store(chain.outputs.len() as u8));
                chain.outputs.push((step.to, step.stored_in));
            }
        }
        self.done.extend((!steps.is_empty()).then_some(Instruction::Chain(chain)));
        self.done.append(&mut self.waiting);
    }
}

impl Chain {
    /// How a link reads `register`, which becomes an input if the chain did not store it.
    fn term(&mut self, register: Register) -> Term {
        if let Some(at) =
            self.outputs.iter().position(|(stored, _)| stored.number == register.number)
        {
            return Term::Stored(at as u8);
        }
        let at =
            self.inputs.iter().position(|input| input.number == register.number).unwrap_or_else(
                || {
                    self.inputs.push(register);
                    self.inputs.len() - 1
                },
            );
        if register.is_uniform { Term::Scalar(at as u8) } else { Term::Tile(at as u8) }
    }
}
