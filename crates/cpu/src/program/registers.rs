//! Passes that give a program fewer registers, and less to put in them.

use super::{Instruction, Program};

impl Program {
    /// A chain reads one element of a scalar, so a scalar that only chains read is not splatted.
    pub(super) fn skip_needless_splats(&mut self) {
        let mut needs_tile = vec![false; self.registers];
        for instruction in
            self.body.iter_mut().filter(|instruction| !matches!(instruction, Instruction::Chain(_)))
        {
            instruction
                .registers()
                .0
                .into_iter()
                .for_each(|register| needs_tile[register.number] = true);
        }
        for instruction in self.prologue.iter_mut().chain(&mut self.body) {
            if let Instruction::Load { to, operand, .. } = *instruction
                && to.is_uniform
                && !needs_tile[to.number]
            {
                *instruction = Instruction::Point { to, operand };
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
