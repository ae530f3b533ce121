//! A step as a loop of machine code.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Mutex;

use cranelift_codegen::cursor::{Cursor as _, FuncCursor};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, InstBuilder, MemFlagsData, SigRef, Signature, StackSlot,
    StackSlotData, StackSlotKind, Type, Value, types,
};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use dimwise_kernels::Kernel;
use dimwise_scalar::{DType, Kind, ScalarOp};
use smallvec::SmallVec;

use super::tape::{Call, Id, Scalar, Tape};
use super::unroll::Step;
use super::{Interface, Role};

/// What a step costs at the least, and what a call of a kernel does, in additions.
const STEP_COST: usize = 8;
const CALL_COST: usize = 100;

/// The address of a parameter or a stack at the first step, and the bytes that it moves at each.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Cursor {
    pub start: usize,
    pub stride: isize,
}

/// Takes the cursors and the most steps to run. Gives the number that ran, or -1 for a fault.
type Entry = unsafe extern "C" fn(*const Cursor, i64) -> i64;

/// The machine code of a loop, which is freed on drop.
pub(crate) struct Code {
    entry: Entry,
    /// A guess at the time of one step, in units of one addition.
    pub work: usize,
    /// The code holds the address of each.
    _calls: Box<[Packed]>,
    _module: Executable,
}

/// The mutex is never locked. It is what lets threads share a module that none of them uses.
struct Executable(Mutex<Option<JITModule>>);

impl Drop for Executable {
    fn drop(&mut self) {
        if let Ok(Some(module)) = self.0.get_mut().map(Option::take) {
            // SAFETY: the only pointer into the module is that of the `Code` that is being dropped.
            unsafe { module.free_memory() };
        }
    }
}

/// A call whose arguments, and then its result, lie in one buffer.
struct Packed {
    kernel: Kernel,
    arguments: SmallVec<[Range<usize>; 5]>,
    result: Range<usize>,
}

impl Packed {
    fn new(call: &Call, tape: &Tape) -> Packed {
        let mut end = 0usize;
        let mut next = |dtype: DType| {
            let start = end.next_multiple_of(8);
            end = start + call.arguments[0].len() * dtype.bytes();
            start..end
        };
        let arguments = call.arguments.iter().map(|lanes| next(tape.dtype(lanes[0]))).collect();
        Packed { kernel: call.kernel, arguments, result: next(call.dtype) }
    }

    /// Runs the kernel, and tells whether it took its arguments.
    ///
    /// # Safety
    /// `buffer` must have room for the result, and hold the arguments.
    unsafe extern "C" fn run(&self, buffer: *mut u8) -> bool {
        // SAFETY: the ranges do not overlap, and the caller vouches for the rest.
        unsafe {
            let read = |range: &Range<usize>| {
                std::slice::from_raw_parts(buffer.add(range.start), range.len())
            };
            let out =
                std::slice::from_raw_parts_mut(buffer.add(self.result.start), self.result.len());
            self.kernel
                .run(&self.arguments.iter().map(read).collect::<SmallVec<[_; 5]>>(), out)
                .is_ok()
        }
    }
}

impl Code {
    /// Compiles the loop. `None` if the system gives no memory that may be run.
    pub(super) fn new(step: Step, interface: &Interface) -> Option<Code> {
        // The tape is simplified already, and Cranelift's own passes would double the wait.
        let flags = [
            ("opt_level", "none"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ];
        let module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).ok()?);
        let mut executable = Executable(Mutex::new(Some(module)));
        let module = executable
            .0
            .get_mut()
            .ok()?
            .as_mut()
            .filter(|module| module.target_config().pointer_type() == types::I64)?;
        let calls: Box<[Packed]> =
            step.tape.calls.iter().map(|call| Packed::new(call, &step.tape)).collect();

        let mut context = module.make_context();
        let signature = |result| Signature {
            params: vec![AbiParam::new(types::I64); 2],
            returns: vec![AbiParam::new(result)],
            call_conv: module.target_config().default_call_conv,
        };
        context.func.signature = signature(types::I64);
        let call_signature = context.func.import_signature(signature(types::I8));
        let bytes = calls.iter().map(|call| call.result.end).max().unwrap_or(0) as u32;
        let buffer = context.func.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            bytes,
            3,
        ));
        let mut at = FuncCursor::new(&mut context.func);
        let [entry, fault] = [(); 2].map(|_| at.func.dfg.make_block());
        at.insert_block(entry);
        let [cursors, limit] = [(); 2].map(|_| at.func.dfg.append_block_param(entry, types::I64));
        let values = vec![None; step.tape.scalars.len()];
        let addresses = vec![None; interface.parameters.len() + step.stacks.len()];
        let emitter = Emitter {
            at,
            step: &step,
            interface,
            calls: &calls,
            call_signature,
            buffer,
            fault,
            cursors,
            number: None,
            values,
            addresses,
        };
        emitter.emit(limit);

        let id = module.declare_anonymous_function(&context.func.signature).ok()?;
        module.define_function(id, &mut context).ok()?;
        module.finalize_definitions().ok()?;
        // SAFETY: the function was given this signature, in the platform's own calling convention.
        let entry =
            unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        let work = STEP_COST
            + step.needed.iter().filter(|is_needed| **is_needed).count()
            + CALL_COST * calls.len();
        Some(Code { entry, work, _calls: calls, _module: executable })
    }

    /// Runs `steps` steps, which is at least one, or fewer if a `while` loop ends. Gives how many ran.
    ///
    /// On a fault it gives `None`, and has not changed the carries.
    ///
    /// # Safety
    /// There must be a cursor for each parameter and then each stack that is stored. At each step it
    /// must point to memory with the layout of the interface, which nothing else is using.
    pub unsafe fn run(&self, cursors: &[Cursor], steps: usize) -> Option<usize> {
        // SAFETY: the code touches that memory alone, and checks each offset that it computes.
        usize::try_from(unsafe { (self.entry)(cursors.as_ptr(), steps as i64) }).ok()
    }
}

fn machine_type(dtype: DType) -> Type {
    match (dtype.is_float(), dtype.bytes()) {
        (true, 4) => types::F32,
        (true, _) => types::F64,
        (false, 1) => types::I8,
        (false, 2) => types::I16,
        (false, 4) => types::I32,
        (false, _) => types::I64,
    }
}

struct Emitter<'a> {
    at: FuncCursor<'a>,
    step: &'a Step,
    interface: &'a Interface,
    calls: &'a [Packed],
    call_signature: SigRef,
    buffer: StackSlot,
    fault: Block,
    cursors: Value,
    /// How many steps are done. `None` outside the loop.
    number: Option<Value>,
    values: Vec<Option<Value>>,
    /// Where each cursor is at the current step.
    addresses: Vec<Option<Value>>,
}

impl Emitter<'_> {
    fn emit(mut self, limit: Value) {
        let Step { tape, needed, carries, stacks, .. } = self.step;
        let [head, exit] = [(); 2].map(|_| self.at.func.dfg.make_block());
        let zero = self.at.ins().iconst(types::I64, 0);
        let initial = self.arguments(zero, carries.iter().map(|(before, _)| *before));
        self.at.ins().jump(head, &initial);

        self.at.insert_block(head);
        self.addresses.fill(None);
        let number = self.at.func.dfg.append_block_param(head, types::I64);
        self.number = Some(number);
        for &(before, _) in carries {
            self.values[before] =
                Some(self.at.func.dfg.append_block_param(head, machine_type(tape.dtype(before))));
        }
        // Each store and check follows its value at once, which frees that register.
        let mut stores = vec![Vec::new(); needed.len()];
        for (stack, elements) in stacks.iter().enumerate() {
            elements.iter().enumerate().for_each(|(at, &id)| stores[id].push((stack, at)));
        }
        let mut is_checked = vec![false; needed.len()];
        tape.checks.iter().for_each(|&id| is_checked[id] = true);
        for id in (0..needed.len()).filter(|&id| needed[id]) {
            self.define(id);
            for &(stack, at) in &stores[id] {
                self.store(id, self.interface.parameters.len() + stack, at as isize);
            }
            if is_checked[id] {
                let holds = self.value(id);
                self.require(holds);
            }
        }
        let one = self.at.ins().iconst(types::I64, 1);
        let done = self.at.ins().iadd(number, one);
        let mut continues = self.at.ins().icmp(IntCC::SignedLessThan, done, limit);
        if self.interface.is_while {
            let holds = self.value(carries[0].1);
            continues = self.at.ins().band(continues, holds);
        }
        let next = self.arguments(done, carries.iter().map(|(_, after)| *after));
        self.at.ins().brif(continues, head, &next, exit, &[]);

        self.at.insert_block(exit);
        for &(before, after) in carries {
            if let Scalar::Element(parameter, offset) = tape.scalars[before].0 {
                self.store(after, parameter, offset);
            }
        }
        self.at.ins().return_(&[done]);

        self.at.insert_block(self.fault);
        self.at.func.layout.set_cold(self.fault);
        let failed = self.at.ins().iconst(types::I64, -1);
        self.at.ins().return_(&[failed]);
    }

    fn arguments(&mut self, number: Value, carries: impl Iterator<Item = Id>) -> Vec<BlockArg> {
        [number].into_iter().chain(carries.map(|id| self.value(id))).map(BlockArg::Value).collect()
    }

    fn require(&mut self, holds: Value) {
        let rest = self.at.func.dfg.make_block();
        self.at.ins().brif(holds, rest, &[], self.fault, &[]);
        self.at.insert_block(rest);
    }

    fn address(&mut self, cursor: usize) -> Value {
        if let Some(address) = self.addresses[cursor] {
            return address;
        }
        let field = (cursor * size_of::<Cursor>()) as i32;
        let mut address =
            self.at.ins().load(types::I64, MemFlagsData::trusted(), self.cursors, field);
        let role = self.interface.parameters.get(cursor).map(|(role, ..)| *role);
        if let Some(number) =
            self.number.filter(|_| !matches!(role, Some(Role::Carry | Role::Invariant)))
        {
            let stride =
                self.at.ins().load(types::I64, MemFlagsData::trusted(), self.cursors, field + 8);
            let moved = self.at.ins().imul(stride, number);
            address = self.at.ins().iadd(address, moved);
        }
        *self.addresses[cursor].insert(address)
    }

    /// The address of an element, as a register and a displacement.
    fn locate(&mut self, cursor: usize, offset: isize, dtype: DType) -> (Value, i32) {
        let (address, bytes) = (self.address(cursor), (offset * dtype.bytes() as isize) as i64);
        i32::try_from(bytes).map(|near| (address, near)).unwrap_or_else(|_| {
            let far = self.at.ins().iconst(types::I64, bytes);
            (self.at.ins().iadd(address, far), 0)
        })
    }

    fn load(&mut self, dtype: DType, (address, displacement): (Value, i32)) -> Value {
        self.at.ins().load(machine_type(dtype), MemFlagsData::trusted(), address, displacement)
    }

    fn store(&mut self, id: Id, cursor: usize, offset: isize) {
        let (value, (address, displacement)) =
            (self.value(id), self.locate(cursor, offset, self.step.tape.dtype(id)));
        self.at.ins().store(MemFlagsData::trusted(), value, address, displacement);
    }

    /// A scalar in a register. Constants and elements are read anew at each use, so hold none for long.
    fn value(&mut self, id: Id) -> Value {
        let (scalar, dtype) = &self.step.tape.scalars[id];
        match (self.values[id], scalar) {
            (Some(value), _) => value,
            (_, Scalar::Constant(bytes)) => self.constant(bytes, *dtype),
            (_, &Scalar::Element(parameter, _))
                if self.interface.parameters[parameter].0 == Role::Number =>
            {
                self.address(parameter)
            }
            (_, &Scalar::Element(parameter, offset)) => {
                let location = self.locate(parameter, offset, *dtype);
                self.load(*dtype, location)
            }
            _ => unreachable!("a scalar is defined before its first use"),
        }
    }

    fn constant(&mut self, bytes: &[u8; 8], dtype: DType) -> Value {
        let bits = match dtype.bytes() {
            1 => bytes[0].into(),
            2 => bytemuck::pod_read_unaligned::<u16>(&bytes[..2]).into(),
            4 => bytemuck::pod_read_unaligned::<u32>(&bytes[..4]).into(),
            _ => u64::from_ne_bytes(*bytes),
        };
        match dtype {
            DType::F32 => self.at.ins().f32const(Ieee32::with_bits(bits as u32)),
            DType::F64 => self.at.ins().f64const(Ieee64::with_bits(bits)),
            _ => self.at.ins().iconst(machine_type(dtype), bits as i64),
        }
    }

    fn define(&mut self, id: Id) {
        let tape = &self.step.tape;
        let (scalar, dtype) = &tape.scalars[id];
        self.values[id] = Some(match scalar {
            _ if self.values[id].is_some() => return,
            Scalar::Constant(_) | Scalar::Element(..) => return,
            Scalar::Lane(call, lane) => return self.call(*call, id - lane),
            Scalar::Gathered(parameter, offset) => {
                let (start, offset) = (self.address(*parameter), self.value(*offset));
                let width = self.at.ins().iconst(types::I64, dtype.bytes() as i64);
                let bytes = self.at.ins().imul(offset, width);
                let address = self.at.ins().iadd(start, bytes);
                self.load(*dtype, (address, 0))
            }
            Scalar::Inline(op, operands) => {
                let values: SmallVec<[Value; 3]> =
                    operands.iter().map(|&id| self.value(id)).collect();
                self.inline(*op, &values, tape.dtype(operands[operands.len() - 1]))
            }
        });
    }

    /// Runs a kernel, and defines its lanes, which are on the tape from `first` on.
    fn call(&mut self, number: usize, first: Id) {
        let (tape, packed) = (&self.step.tape, &self.calls[number]);
        let Call { arguments, dtype, .. } = &tape.calls[number];
        let buffer = self.at.ins().stack_addr(types::I64, self.buffer, 0);
        for (lanes, range) in arguments.iter().zip(&packed.arguments) {
            for (&id, offset) in
                lanes.iter().zip(range.clone().step_by(tape.dtype(lanes[0]).bytes()))
            {
                let value = self.value(id);
                self.at.ins().store(MemFlagsData::trusted(), value, buffer, offset as i32);
            }
        }
        let addresses = [Packed::run as *const (), std::ptr::from_ref(packed).cast()];
        let [function, this] = addresses
            .map(|address| self.at.ins().iconst(types::I64, address.expose_provenance() as i64));
        let call = self.at.ins().call_indirect(self.call_signature, function, &[this, buffer]);
        self.require(self.at.func.dfg.first_result(call));
        for (id, offset) in (first..).zip(packed.result.clone().step_by(dtype.bytes())) {
            self.values[id] = Some(self.load(*dtype, (buffer, offset as i32)));
        }
    }

    /// `dtype` is that of the last operand.
    fn inline(&mut self, op: ScalarOp, operands: &[Value], dtype: DType) -> Value {
        use ScalarOp::*;
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match op {
            Cast(target) => return self.cast(a, dtype, target),
            Invert if dtype == DType::Bool => {
                let one = self.at.ins().iconst(types::I8, 1);
                return self.at.ins().bxor(a, one);
            }
            _ => {}
        }
        let (ins, is_signed) = (self.at.ins(), dtype.kind() == Kind::Signed);
        let ordered = |signed: IntCC| if is_signed { signed } else { signed.unsigned() };
        match (op, dtype.is_float()) {
            (Where, _) => ins.select(a, operands[1], b),
            (Add, true) => ins.fadd(a, b),
            (Subtract, true) => ins.fsub(a, b),
            (Multiply, true) => ins.fmul(a, b),
            (Divide, true) => ins.fdiv(a, b),
            (Negative, true) => ins.fneg(a),
            (Abs, true) => ins.fabs(a),
            (Sqrt, true) => ins.sqrt(a),
            (Floor, true) => ins.floor(a),
            (Ceil, true) => ins.ceil(a),
            (Trunc, true) => ins.trunc(a),
            (Rint, true) => ins.nearest(a),
            (CopySign, true) => ins.fcopysign(a, b),
            (Equal, true) => ins.fcmp(FloatCC::Equal, a, b),
            (NotEqual, true) => ins.fcmp(FloatCC::NotEqual, a, b),
            (Less, true) => ins.fcmp(FloatCC::LessThan, a, b),
            (LessEqual, true) => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            (Greater, true) => ins.fcmp(FloatCC::GreaterThan, a, b),
            (GreaterEqual, true) => ins.fcmp(FloatCC::GreaterThanOrEqual, a, b),
            (Add, false) => ins.iadd(a, b),
            (Subtract, false) => ins.isub(a, b),
            (Multiply, false) => ins.imul(a, b),
            (Negative, false) => ins.ineg(a),
            (BitwiseAnd, false) => ins.band(a, b),
            (BitwiseOr, false) => ins.bor(a, b),
            (BitwiseXor, false) => ins.bxor(a, b),
            (Invert, false) => ins.bnot(a),
            (LeftShift, false) => ins.ishl(a, b),
            (RightShift, false) if is_signed => ins.sshr(a, b),
            (RightShift, false) => ins.ushr(a, b),
            (Equal, false) => ins.icmp(IntCC::Equal, a, b),
            (NotEqual, false) => ins.icmp(IntCC::NotEqual, a, b),
            (Less, false) => ins.icmp(ordered(IntCC::SignedLessThan), a, b),
            (LessEqual, false) => ins.icmp(ordered(IntCC::SignedLessThanOrEqual), a, b),
            (Greater, false) => ins.icmp(ordered(IntCC::SignedGreaterThan), a, b),
            (GreaterEqual, false) => ins.icmp(ordered(IntCC::SignedGreaterThanOrEqual), a, b),
            _ => unreachable!("{} is not inline for {dtype}", op.name()),
        }
    }

    fn cast(&mut self, x: Value, source: DType, target: DType) -> Value {
        if target == DType::Bool {
            let zero = self.constant(&[0; 8], source);
            return self.inline(ScalarOp::NotEqual, &[x, zero], source);
        }
        let (ty, is_signed) = (machine_type(target), source.kind() == Kind::Signed);
        match (source.is_float(), target.is_float()) {
            (true, _) if target == DType::F32 => self.at.ins().fdemote(ty, x),
            (true, _) => self.at.ins().fpromote(ty, x),
            (false, true) if source == DType::U64 => self.at.ins().fcvt_from_uint(ty, x),
            (false, true) => {
                let wide = self.cast(x, source, DType::I64);
                self.at.ins().fcvt_from_sint(ty, wide)
            }
            _ if target.bytes() == source.bytes() => x,
            _ if target.bytes() < source.bytes() => self.at.ins().ireduce(ty, x),
            _ if is_signed => self.at.ins().sextend(ty, x),
            _ => self.at.ins().uextend(ty, x),
        }
    }
}
