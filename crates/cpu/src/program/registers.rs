//! Passes that give a program fewer registers, and less to put in them.

use dimwise_graph::ops::Op;
use dimwise_kernels::{Link, Term};

use super::{Chain, Instruction, Program};

/// The first arguments of a sampler.
const KEY: usize = 0;
const POSITIONS: usize = 1;

impl Program {
    /// Marks the loads that only chains or only samplers read, which can take more than contiguous tiles.
    pub(super) fn skip_needless_copies(&mut self) {
        let (mut needs_tile, mut is_factor) =
            (vec![false; self.registers], vec![false; self.registers]);
        let mut needs_each = vec![false; self.registers];
        for instruction in &mut self.body {
            let samples_under_one_key = matches!(instruction, Instruction::Apply { node, arguments, .. }
                if matches!(node.op(), Op::Sample(_)) && arguments[KEY].is_uniform);
            for (at, read) in instruction.registers().0.iter().enumerate() {
                needs_each[read.number] |= !(samples_under_one_key && at == POSITIONS);
            }
            let Instruction::Chain(Chain { links, inputs, .. }) = instruction else {
                instruction.registers().0.iter().for_each(|read| needs_tile[read.number] = true);
                continue;
            };
            for link in links {
                if let Link::Choose { mask, .. } = *link {
                    needs_tile[inputs[usize::from(mask)].number] = true;
                }
                let Link::AddProduct(first, second) = *link else { continue };
                for term in [first, second] {
                    if let Term::Input(at) = term {
                        is_factor[inputs[usize::from(at)].number] = true;
                    }
                }
            }
        }
        for instruction in self.prologue.iter_mut().chain(&mut self.body) {
            if let Instruction::Load { to, takes, .. } = instruction {
                takes.first = !needs_each[to.number];
                takes.scalar = !needs_tile[to.number];
                takes.gaps = takes.scalar && !is_factor[to.number];
            }
        }
    }

    /// Has nothing written but by a store, which follows all that its value is made of. That can then
    /// go over one of the operands.
    pub(crate) fn compute_in_registers(&mut self) {
        for instruction in &mut self.body {
            match instruction {
                Instruction::Apply { stored_in, .. } | Instruction::Gather { stored_in, .. } => {
                    *stored_in = None
                }
                Instruction::Chain(chain) => {
                    chain.outputs.iter_mut().for_each(|(_, stored_in)| *stored_in = None)
                }
                _ => {}
            }
        }
    }

    pub(super) fn find_pure_indices(&mut self) {
        let mut is_data = vec![false; self.registers];
        for instruction in self.body.iter_mut().rev() {
            match instruction {
                Instruction::Load { to, operand, .. } if !is_data[to.number] => {
                    self.pure_indices.push(*operand)
                }
                Instruction::Gather { .. } => {}
                Instruction::Scatter { from, .. } => is_data[from.number] = true,
                other => other.registers().0.iter().for_each(|read| is_data[read.number] = true),
            }
        }
    }

    /// Renumbers the registers so that one is used again once its value is dead.
    pub(super) fn share_registers(&mut self) {
        let mut last_read = vec![0; self.registers];
        for (at, instruction) in self.body.iter_mut().enumerate() {
            let (read, written) = instruction.registers();
            read.into_iter().chain(written).for_each(|register| last_read[register.number] = at);
        }
        let mut numbers = vec![0; std::mem::take(&mut self.registers)];
        for pinned in self.prologue.iter_mut().flat_map(|instruction| instruction.registers().1) {
            (numbers[pinned.number], last_read[pinned.number]) = (self.registers, usize::MAX);
            pinned.number = self.registers;
            self.registers += 1;
        }
        let mut free = Vec::new();
        for (at, instruction) in self.body.iter_mut().enumerate() {
            let (read, written) = instruction.registers();
            // Results get their registers first, since a kernel may not write over an argument.
            for register in &written {
                numbers[register.number] = free.pop().unwrap_or(self.registers);
                self.registers = self.registers.max(numbers[register.number] + 1);
            }
            for register in read.into_iter().chain(written) {
                if last_read[register.number] == at {
                    last_read[register.number] = usize::MAX;
                    free.push(numbers[register.number]);
                }
                register.number = numbers[register.number];
            }
        }
    }
}
