//! Straight-line scalar code, which folds constants and merges equal operations as it is written.

use dimwise_kernels::{Kernel, Level};
use dimwise_scalar::{DType, Kind, ScalarOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A position on the tape.
pub(super) type Id = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Scalar {
    /// The bytes of the value, and then zeros.
    Constant([u8; 8]),
    /// The element of a parameter at this offset.
    Element(usize, isize),
    /// The element of a parameter at an offset that is computed, and known to be in range.
    Gathered(usize, Id),
    /// An op for which [`is_inline`] holds.
    Inline(ScalarOp, SmallVec<[Id; 3]>),
    /// This element of the result of a call.
    Lane(usize, usize),
}

/// A kernel, run on as many lanes as each of its arguments has.
pub(super) struct Call {
    pub kernel: Kernel,
    pub arguments: Vec<Vec<Id>>,
    pub dtype: DType,
}

pub(super) struct Tape {
    pub level: Level,
    pub scalars: Vec<(Scalar, DType)>,
    pub calls: Vec<Call>,
    /// Booleans that must be true.
    pub checks: Vec<Id>,
    known: FxHashMap<(Scalar, DType), Id>,
}

/// Whether `op` on `dtype` is an instruction or two that give exactly what its kernel does.
fn is_inline(op: ScalarOp, dtype: DType) -> bool {
    use ScalarOp::*;
    match op {
        Add | Subtract | Multiply | Divide | Negative | Sqrt | Where => true,
        Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual => true,
        BitwiseAnd | BitwiseOr | BitwiseXor | Invert | Floor | Ceil | Trunc | Rint | CopySign => {
            true
        }
        Abs => dtype.is_float(),
        Cast(target) => !dtype.is_float() || !target.is_integer(),
        _ => false,
    }
}

impl Tape {
    pub fn new(level: Level) -> Tape {
        Tape {
            level,
            scalars: Vec::new(),
            calls: Vec::new(),
            checks: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    pub fn push(&mut self, scalar: Scalar, dtype: DType) -> Id {
        *self.known.entry((scalar, dtype)).or_insert_with_key(|entry| {
            self.scalars.push(entry.clone());
            self.scalars.len() - 1
        })
    }

    pub fn dtype(&self, id: Id) -> DType {
        self.scalars[id].1
    }

    pub fn constant(&mut self, bytes: &[u8], dtype: DType) -> Id {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        self.push(Scalar::Constant(padded), dtype)
    }

    pub fn integer(&mut self, value: i64) -> Id {
        self.constant(&value.to_ne_bytes(), DType::I64)
    }

    /// `value` as a constant of any dtype.
    pub fn number(&mut self, value: f64, dtype: DType) -> Id {
        let wide = self.constant(&value.to_ne_bytes(), DType::F64);
        self.apply(ScalarOp::Cast(dtype), &[wide])
    }

    fn bytes(&self, id: Id) -> Option<&[u8]> {
        match &self.scalars[id] {
            (Scalar::Constant(bytes), dtype) => Some(&bytes[..dtype.bytes()]),
            _ => None,
        }
    }

    /// The value of a constant of 64 bits.
    pub fn as_integer(&self, id: Id) -> Option<i64> {
        Some(i64::from_ne_bytes(self.bytes(id)?.try_into().ok()?))
    }

    fn as_truth(&self, id: Id) -> Option<bool> {
        self.bytes(id).filter(|_| self.dtype(id) == DType::Bool).map(|bytes| bytes[0] != 0)
    }

    /// Makes the step fail unless `holds` does, or `guard` says that this work is not wanted.
    pub fn check(&mut self, holds: Id, guard: Id) {
        let unwanted = self.apply(ScalarOp::Invert, &[guard]);
        let passes = self.apply(ScalarOp::BitwiseOr, &[holds, unwanted]);
        if self.as_truth(passes) != Some(true) {
            self.checks.push(passes);
        }
    }

    /// `op` on each lane of `arguments`.
    pub fn map(&mut self, op: ScalarOp, arguments: &[Vec<Id>]) -> Vec<Id> {
        let lane = |at: usize| {
            arguments.iter().map(|argument| argument[at]).collect::<SmallVec<[Id; 3]>>()
        };
        let direct: Option<Vec<Id>> =
            (0..arguments[0].len()).map(|at| self.without_call(op, &lane(at))).collect();
        direct.unwrap_or_else(|| {
            let dtype = self.dtype(arguments[arguments.len() - 1][0]);
            self.call(self.kernel(op, dtype), arguments, op.result(dtype))
        })
    }

    /// `op` on scalars.
    pub fn apply(&mut self, op: ScalarOp, operands: &[Id]) -> Id {
        self.without_call(op, operands).unwrap_or_else(|| {
            self.map(op, &operands.iter().map(|&id| vec![id]).collect::<Vec<_>>())[0]
        })
    }

    /// The results of a kernel, one for each lane of `arguments`.
    pub fn call(&mut self, kernel: Kernel, arguments: &[Vec<Id>], dtype: DType) -> Vec<Id> {
        self.calls.push(Call { kernel, arguments: arguments.to_vec(), dtype });
        (0..arguments[0].len())
            .map(|lane| self.push(Scalar::Lane(self.calls.len() - 1, lane), dtype))
            .collect()
    }

    /// `items` combined by `op` in a balanced tree, which has the shortest chain of waits.
    pub fn fold(&mut self, op: ScalarOp, items: &[Id]) -> Option<Id> {
        if items.len() < 2 {
            return items.first().copied();
        }
        let (low, high) = items.split_at(items.len().div_ceil(2));
        let halves = [self.fold(op, low)?, self.fold(op, high)?];
        Some(self.apply(op, &halves))
    }

    fn kernel(&self, op: ScalarOp, dtype: DType) -> Kernel {
        Kernel::map(self.level, op, dtype).expect("a typed graph keeps each op within its domain")
    }

    fn without_call(&mut self, op: ScalarOp, operands: &[Id]) -> Option<Id> {
        let dtype = self.dtype(operands[operands.len() - 1]);
        if let Some(known) =
            self.evaluate(op, operands, dtype).or_else(|| self.simplify(op, operands, dtype))
        {
            return Some(known);
        }
        let is_short_shift = matches!(op, ScalarOp::LeftShift | ScalarOp::RightShift)
            && self.as_integer(operands[1]).is_some_and(|count| (0..64).contains(&count));
        (is_inline(op, dtype) || is_short_shift)
            .then(|| self.push(Scalar::Inline(op, operands.into()), op.result(dtype)))
    }

    /// The result of the op's kernel, if the operands are constants that it takes.
    fn evaluate(&mut self, op: ScalarOp, operands: &[Id], dtype: DType) -> Option<Id> {
        let mut cells = [0u64; 3];
        for (cell, &id) in cells.iter_mut().zip(operands) {
            let bytes = self.bytes(id)?;
            bytemuck::bytes_of_mut(cell)[..bytes.len()].copy_from_slice(bytes);
        }
        let arguments = cells
            .iter()
            .zip(operands)
            .map(|(cell, &id)| &bytemuck::bytes_of(cell)[..self.dtype(id).bytes()]);
        let mut result = 0u64;
        let out = &mut bytemuck::bytes_of_mut(&mut result)[..op.result(dtype).bytes()];
        self.kernel(op, dtype).run(&arguments.collect::<SmallVec<[_; 3]>>(), out).ok()?;
        Some(self.constant(out, op.result(dtype)))
    }

    /// The op in terms of simpler ones, or of none, with exactly the same result.
    fn simplify(&mut self, op: ScalarOp, operands: &[Id], dtype: DType) -> Option<Id> {
        use ScalarOp::*;
        let (a, b, is_float) = (operands[0], operands[operands.len() - 1], dtype.is_float());
        Some(match op {
            Cast(target) if target == dtype => a,
            Add | Maximum if dtype == DType::Bool => self.apply(BitwiseOr, operands),
            Multiply | Minimum if dtype == DType::Bool => self.apply(BitwiseAnd, operands),
            BitwiseAnd | BitwiseOr if a == b => a,
            BitwiseAnd | BitwiseOr => {
                let (constant, other) = if self.bytes(a).is_some() { (a, b) } else { (b, a) };
                if self.as_truth(constant)? == (op == BitwiseOr) { constant } else { other }
            }
            Where if operands[1] == b => b,
            Where => operands[if self.as_truth(a)? { 1 } else { 2 }],
            Add | Multiply if self.bytes(a).or(self.bytes(b)).is_some() => {
                // For floats it is -0 that changes nothing.
                let neutral = self.number(if op == Add { -0.0 } else { 1.0 }, dtype);
                [(a, b), (b, a)].into_iter().find(|(x, _)| *x == neutral)?.1
            }
            Maximum | Minimum => {
                let wins = self.apply(if op == Maximum { Greater } else { Less }, operands);
                let is_nan = if is_float { self.apply(IsNan, &[a]) } else { wins };
                let wins = self.apply(BitwiseOr, &[wins, is_nan]);
                self.apply(Where, &[wins, a, b])
            }
            Abs if dtype.kind() == Kind::Signed => {
                let negated = self.apply(Negative, operands);
                self.apply(Maximum, &[a, negated])
            }
            Sign if is_float => {
                let [zero, one] = [0.0, 1.0].map(|value| self.number(value, dtype));
                let (is_zero, is_nan) = (self.apply(Equal, &[a, zero]), self.apply(IsNan, &[a]));
                let unit = self.apply(CopySign, &[one, a]);
                let sign = self.apply(Where, &[is_zero, zero, unit]);
                self.apply(Where, &[is_nan, a, sign])
            }
            Reciprocal if is_float => {
                let one = self.number(1.0, dtype);
                self.apply(Divide, &[one, a])
            }
            IsNan => self.apply(NotEqual, &[a, a]),
            IsInf | IsFinite => {
                let compared = [self.apply(Abs, operands), self.number(f64::INFINITY, dtype)];
                self.apply(if op == IsInf { Equal } else { Less }, &compared)
            }
            _ => return None,
        })
    }

    /// What the scalar at `id` is computed from.
    pub fn operands(&self, id: Id) -> SmallVec<[Id; 3]> {
        match &self.scalars[id].0 {
            Scalar::Constant(_) | Scalar::Element(..) => SmallVec::new(),
            Scalar::Gathered(_, offset) => [*offset].into_iter().collect(),
            Scalar::Inline(_, operands) => operands.clone(),
            Scalar::Lane(call, _) => {
                self.calls[*call].arguments.iter().flatten().copied().collect()
            }
        }
    }

    /// Which scalars the checks and `roots` need.
    pub fn needed_by(&self, roots: impl Iterator<Item = Id>) -> Vec<bool> {
        let mut needed = vec![false; self.scalars.len()];
        roots.chain(self.checks.iter().copied()).for_each(|root| needed[root] = true);
        for id in (0..needed.len()).rev() {
            if needed[id] {
                self.operands(id).into_iter().for_each(|operand| needed[operand] = true);
            }
        }
        needed
    }
}
