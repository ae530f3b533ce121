//! Applies one float kernel to standard input, for `tools/accuracy.py`.
//!
//! Usage: `evaluate OP DTYPE`. The input is the operands, end to end, as raw numbers.

use std::io::{Read, Write};

use dimwise_kernels::{Kernel, Level};
use dimwise_scalar::{DType, ScalarOp};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let names: Vec<String> = std::env::args().collect();
    let named = |position: usize, name: &str| names.get(position).is_some_and(|arg| arg == name);
    let op = *ScalarOp::ALL.iter().find(|op| named(1, op.name())).ok_or("unknown op")?;
    let dtype = *DType::ALL.iter().find(|dtype| named(2, dtype.name())).ok_or("unknown dtype")?;
    let kernel = Kernel::map(Level::best(), op, dtype).ok_or("the op does not take this dtype")?;

    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    let size = input.len() / op.arity();
    let mut words = vec![0u64; (input.len() + size).div_ceil(8)];
    let (operands, out) = bytemuck::cast_slice_mut(&mut words).split_at_mut(input.len());
    operands.copy_from_slice(&input);
    let args: Vec<&[u8]> = operands.chunks(size.max(1)).collect();
    kernel.run(&args, &mut out[..size]).map_err(|fault| format!("{fault:?}"))?;
    Ok(std::io::stdout().write_all(&out[..size])?)
}
