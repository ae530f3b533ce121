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
    let mut joiner = Joiner {
        reads,
        done: Vec::new(),
        open: Vec::new(),
        dtype: DType::F64,
        waiting: Vec::new(),
    };
    body.into_iter().for_each(|instruction| joiner.push(instruction));
    joiner.close();
    joiner.done
}

struct Joiner {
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
        use ScalarOp::{Add, Divide, Multiply, Negative, Subtract};
        if let Instruction::Apply { to, arguments, stored_in, node, .. } = &instruction
            && let Op::Map(Map(op @ (Add | Subtract | Multiply | Divide | Negative))) = *node.op()
            && node.dtype().is_float()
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
                (_, false) => Link::Divide(chain.term(b)),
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
