//! Joins neighbouring float arithmetic into chains that stay in vector registers.

use dimwise_graph::ops::{Map, Op};
use dimwise_kernels::{Link, Term};
use dimwise_scalar::{DType, ScalarOp};
use smallvec::{SmallVec, smallvec};

use super::{Chain, Instruction, Register};

/// All that a chain reads and writes is live at once, so a longer one would crowd the cache.
const MAX_OPS: usize = 48;

/// An op. An addition with three arguments adds the product of the last two to the first, a test
/// for equality gives a float, and a `where` has its mask last.
struct Step {
    op: ScalarOp,
    to: Register,
    arguments: SmallVec<[Register; 3]>,
    stored_in: Option<usize>,
    /// The register for the sum of the result, if that is wanted, and the operand that it is bound for.
    sum: Option<(Register, usize)>,
}

impl Step {
    /// Which arguments come from the accumulator, if that holds the register `held`.
    fn taken(&self, held: Option<usize>) -> std::ops::Range<usize> {
        let is_held =
            |at: usize| self.arguments.get(at).map(|x| x.number) == held && held.is_some();
        let may_swap = self.arguments.len() == 2 || self.op == ScalarOp::Where;
        match (is_held(0), is_held(1) && may_swap) {
            (true, true) if self.op == ScalarOp::Multiply => 0..2,
            (true, _) => 0..1,
            (false, true) => 1..2,
            (false, false) => 0..0,
        }
    }
}

/// `body` with its arithmetic in chains. Each of its `registers` is written once, and sums add more.
pub(crate) fn join(mut body: Vec<Instruction>, registers: &mut usize) -> Vec<Instruction> {
    let mut reads = vec![0; *registers];
    body.iter_mut()
        .flat_map(|instruction| instruction.registers().0)
        .for_each(|register| reads[register.number] += 1);
    let is_loose = find_standardised(&mut body, *registers);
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
    *registers = joiner.reads.len();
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
                Instruction::Accumulate { adds: true, .. }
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
        let op = arithmetic(&instruction)
            .or_else(|| self.with_choice(&mut instruction))
            .or_else(|| self.with_test(&mut instruction));
        if let (Some(op), Instruction::Apply { to, arguments, stored_in, node, .. }) =
            (op, &instruction)
        {
            if self.open.len() == MAX_OPS || self.dtype != node.dtype() {
                self.close();
            }
            self.dtype = node.dtype();
            let (to, arguments, stored_in) = (*to, arguments.clone(), *stored_in);
            let step = self.with_product(Step { op, to, arguments, stored_in, sum: None });
            return self.open.push(step);
        }
        if let Instruction::Accumulate { from, operand, may_chain: true, .. } = &mut instruction
            && let Some(step) = self
                .open
                .iter_mut()
                .find(|step| step.to.number == from.number && step.sum.is_none())
        {
            self.reads[from.number] -= 1;
            *from = Register { number: self.reads.len(), is_sum: true, ..*from };
            self.reads.push(1);
            step.sum = Some((*from, *operand));
        }
        let (read, written) = instruction.registers();
        let needs_chain = read.iter().any(|register| self.computes(register));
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

    /// If `instruction` chooses by a tile of booleans, and would else end the chain, moves that tile last.
    /// On its own, it is quicker as a kernel.
    fn with_choice(&self, instruction: &mut Instruction) -> Option<ScalarOp> {
        let Instruction::Apply { node, arguments, .. } = instruction else { return None };
        let joins = *node.op() == Op::Map(Map(ScalarOp::Where))
            && !arguments[0].is_uniform
            && arguments.iter().any(|argument| self.computes(argument));
        joins.then(|| arguments.rotate_left(1))?;
        Some(ScalarOp::Where)
    }

    /// Whether `register` comes from the chain so far.
    fn computes(&self, register: &Register) -> bool {
        self.open.iter().any(|step| step.to.number == register.number)
    }

    /// If `instruction` only turns the last test for equality back into floats, gives it that test's
    /// arguments, and takes the test out.
    fn with_test(&mut self, instruction: &mut Instruction) -> Option<ScalarOp> {
        let Instruction::Apply { arguments, node, .. } = instruction else { return None };
        let Some(Instruction::Apply { to, arguments: compared, node: test, .. }) = self.done.last()
        else {
            return None;
        };
        let joins = node.dtype().is_float()
            && *node.op() == Op::Map(Map(ScalarOp::Cast(node.dtype())))
            && *test.op() == Op::Map(Map(ScalarOp::Equal))
            && test.inputs()[0].dtype() == node.dtype()
            && arguments[0].number == to.number
            && self.reads[to.number] == 1;
        joins.then(|| arguments.clone_from(compared))?;
        self.done.pop();
        Some(ScalarOp::Equal)
    }

    /// `step`, which takes in the last one if it adds that product to the one before.
    fn with_product(&mut self, step: Step) -> Step {
        let ([.., sum, product], ScalarOp::Add) = (&self.open[..], step.op) else { return step };
        let is_read = |other: &Step| step.arguments.iter().any(|x| x.number == other.to.number);
        if product.op != ScalarOp::Multiply
            || !is_read(sum)
            || !is_read(product)
            || self.reads[product.to.number] > 1
            || product.sum.is_some()
            || product.arguments.iter().all(|x| x.is_uniform)
        {
            return step;
        }
        let arguments = smallvec![sum.to, product.arguments[0], product.arguments[1]];
        self.open.pop();
        Step { arguments, ..step }
    }

    fn close(&mut self) {
        let steps = std::mem::take(&mut self.open);
        let chain = Chain {
            dtype: self.dtype,
            links: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            slots: 0,
            is_final: steps.iter().all(|step| step.sum.is_none()),
        };
        let mut linker = Linker { chain, slots: Vec::new() };
        let held_at = |at: usize| at.checked_sub(1).map(|before| steps[before].to.number);
        for (at, step) in steps.iter().enumerate() {
            linker.compute(step, held_at(at), self.is_loose[step.to.number]);
            let (mut inside, mut from_memory) = (0, 0);
            for (later, user) in steps.iter().enumerate().skip(at + 1) {
                let count = user.arguments.iter().filter(|x| x.number == step.to.number).count();
                inside += count;
                from_memory +=
                    count - if later == at + 1 { user.taken(held_at(later)).len() } else { 0 };
            }
            if from_memory > 0 {
                linker.keep(step.to, from_memory);
            }
            if self.reads[step.to.number] > inside {
                linker.chain.is_final &=
                    step.stored_in.is_some() && self.reads[step.to.number] == inside + 1;
                let output = linker.output(step.to, step.stored_in);
                linker.chain.links.push(Link::Store(output));
            }
            if let Some((sum, operand)) = step.sum {
                let (output, slot) = (linker.output(sum, Some(operand)), linker.slots.len() as u8);
                linker.slots.push((sum.number, usize::MAX));
                linker.chain.links.push(Link::Sum { output, slot });
            }
        }
        let chain = Chain { slots: linker.slots.len(), ..linker.chain };
        self.done.extend((!steps.is_empty()).then_some(Instruction::Chain(chain)));
        self.done.append(&mut self.waiting);
    }
}

/// Writes the links of one chain.
struct Linker {
    chain: Chain,
    /// The register that each slot stands for, and how often it is still to be read.
    slots: Vec<(usize, usize)>,
}

impl Linker {
    /// Adds the links that leave the result of `step` in the accumulator, which holds `held`.
    fn compute(&mut self, step: &Step, held: Option<usize>, is_loose: bool) {
        let (arguments, taken) = (&step.arguments[..], step.taken(held));
        let (a, b, is_swapped) = (arguments[0], arguments[arguments.len() - 1], taken.start == 1);
        let is_square = step.op == ScalarOp::Multiply && a.number == b.number;
        if taken.is_empty() {
            let term = self.term(a);
            self.chain.links.push(Link::Load(term));
            if is_square {
                self.term(b);
            }
        }
        let other = if is_swapped { a } else { b };
        let link = match (step.op, is_swapped) {
            (ScalarOp::Negative, _) => Link::Negate,
            (ScalarOp::Where, _) => Link::Choose {
                other: self.term(arguments[usize::from(!is_swapped)]),
                mask: self.input(arguments[2]),
                keeps: !is_swapped,
            },
            _ if is_square => Link::Square,
            (ScalarOp::Add, _) if arguments.len() == 3 => {
                Link::AddProduct(self.term(arguments[1]), self.term(b))
            }
            (ScalarOp::Add, _) => Link::Add(self.term(other)),
            (ScalarOp::Equal, _) => Link::Match(self.term(other)),
            (ScalarOp::Multiply, _) => Link::Multiply(self.term(other)),
            (ScalarOp::Subtract, false) => Link::Subtract(self.term(other)),
            (ScalarOp::Subtract, true) => Link::SubtractFrom(self.term(other)),
            (_, false) => match self.term(other) {
                Term::Input(number) if is_loose && other.is_uniform => Link::Shrink(number),
                term => Link::Divide(term),
            },
            (_, true) => Link::DivideInto(self.term(other)),
        };
        self.chain.links.push(link);
    }

    fn keep(&mut self, register: Register, reads: usize) {
        let slot = self.slots.iter().position(|&(_, left)| left == 0).unwrap_or(self.slots.len());
        self.slots.resize(self.slots.len().max(slot + 1), (0, 0));
        self.slots[slot] = (register.number, reads);
        self.chain.links.push(Link::Keep(slot as u8));
    }

    fn output(&mut self, register: Register, stored_in: Option<usize>) -> u8 {
        self.chain.outputs.push((register, stored_in));
        self.chain.outputs.len() as u8 - 1
    }

    /// How a link reads `register`, which becomes an input if the chain did not keep it.
    fn term(&mut self, register: Register) -> Term {
        if let Some(at) =
            self.slots.iter().position(|&(kept, left)| kept == register.number && left > 0)
        {
            self.slots[at].1 -= 1;
            return Term::Kept(at as u8);
        }
        Term::Input(self.input(register))
    }

    fn input(&mut self, register: Register) -> u8 {
        let inputs = &mut self.chain.inputs;
        let at =
            inputs.iter().position(|input| input.number == register.number).unwrap_or_else(|| {
                inputs.push(register);
                inputs.len() - 1
            });
        at as u8
    }
}
