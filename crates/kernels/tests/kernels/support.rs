//! Arrays of any dtype whose elements tests can read and write as plain numbers.

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};
use dimwise_kernels::{Fault, Kernel};
use dimwise_scalar::{DType, Kind};
use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;

/// Property tests that repeat exactly.
pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Seeded test data.
pub struct Source(pub u64);

impl Source {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(1);
        dimwise_kernels::stream_key(self.0, "", 0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.bits() as f64 / u64::MAX as f64)
    }

    /// Whole numbers below `limit`, which add and multiply exactly in any order.
    pub fn small(&mut self, dtype: DType, len: usize, limit: usize) -> Array {
        Array::of_integers(dtype, (0..len).map(|_| self.below(limit) as i128))
    }

    /// Elements of every size, with many repeats and every edge case.
    pub fn any(&mut self, dtype: DType, len: usize) -> Array {
        let Some((least, greatest)) = dtype.integer_range() else {
            let values = (0..len).map(|_| match self.below(4) {
                0 => EDGES[self.below(EDGES.len())],
                1 => self.between(-9.0, 9.0).round(),
                _ => self.between(-300.0, 300.0),
            });
            return Array::of_floats(dtype, values);
        };
        let values = (0..len).map(|_| match self.below(4) {
            0 => [least, greatest, 0, -1][self.below(4)],
            1 => self.below(80) as i128 - 10,
            _ => self.bits().into(),
        });
        Array::of_integers(dtype, values)
    }
}

#[rustfmt::skip]
pub const EDGES: [f64; 28] = [
    0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 3.0, -3.0, 2.5, 1e-310, -1e-310, 1e-40, 1e-20,
    1e30, -1e30, 3e38, 1e300, -1e300, f64::MAX, f64::MIN, 709.5, -745.0, 88.5,
    f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
];

#[derive(Clone)]
pub struct Array {
    pub dtype: DType,
    pub len: usize,
    words: Vec<u64>,
}

impl Array {
    /// An output, filled with what no kernel should leave there.
    pub fn blank(dtype: DType, len: usize) -> Array {
        Array { dtype, len, words: vec![0xa5a5_a5a5_a5a5_a5a5; (len * dtype.bytes()).div_ceil(8)] }
    }

    fn of_bits(dtype: DType, bits: impl Iterator<Item = u64>) -> Array {
        let bits: Vec<u64> = bits.collect();
        let mut array = Array::blank(dtype, bits.len());
        for (element, bits) in array.bytes_mut().chunks_mut(dtype.bytes()).zip(bits) {
            element.copy_from_slice(&bits.to_le_bytes()[..dtype.bytes()]);
        }
        array
    }

    /// Integers wrap, and booleans take the lowest bit.
    pub fn of_integers(dtype: DType, values: impl Iterator<Item = i128>) -> Array {
        match dtype.kind() {
            Kind::Float => Array::of_floats(dtype, values.map(|x| x as f64)),
            Kind::Bool => Array::of_bits(dtype, values.map(|x| x as u64 & 1)),
            _ => Array::of_bits(dtype, values.map(|x| x as u64)),
        }
    }

    pub fn of_floats(dtype: DType, values: impl Iterator<Item = f64>) -> Array {
        match dtype {
            DType::F32 => Array::of_bits(dtype, values.map(|x| (x as f32).to_bits().into())),
            DType::F64 => Array::of_bits(dtype, values.map(f64::to_bits)),
            DType::Bool => Array::of_bits(dtype, values.map(|x| x as u64 & 1)),
            _ => Array::of_bits(dtype, values.map(|x| x as i64 as u64)),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &cast_slice(&self.words)[..self.len * self.dtype.bytes()]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut cast_slice_mut(&mut self.words)[..self.len * self.dtype.bytes()]
    }

    pub fn part(&self, start: usize, len: usize) -> Array {
        let mut part = Array::blank(self.dtype, len);
        let width = self.dtype.bytes();
        part.bytes_mut().copy_from_slice(&self.bytes()[start * width..][..len * width]);
        part
    }

    pub fn integers(&self) -> Vec<i128> {
        if self.dtype.is_float() {
            return self.floats().into_iter().map(|x| x as i128).collect();
        }
        let unused = 128 - 8 * self.dtype.bytes();
        let value = |element: &[u8]| {
            let bits = element.iter().rev().fold(0, |bits, &byte| bits << 8 | i128::from(byte));
            if self.dtype.kind() == Kind::Signed { bits << unused >> unused } else { bits }
        };
        self.bytes().chunks(self.dtype.bytes()).map(value).collect()
    }

    pub fn floats(&self) -> Vec<f64> {
        let elements = self.bytes().chunks(self.dtype.bytes());
        match self.dtype {
            DType::F32 => elements.map(|x| pod_read_unaligned::<f32>(x).into()).collect(),
            DType::F64 => elements.map(pod_read_unaligned).collect(),
            _ => self.integers().into_iter().map(|x| x as f64).collect(),
        }
    }

    /// The elements' exact values, with all NaNs alike.
    pub fn exact(&self) -> Vec<i128> {
        if !self.dtype.is_float() {
            return self.integers();
        }
        self.floats().iter().map(|x| if x.is_nan() { -1 } else { x.to_bits().into() }).collect()
    }
}

pub fn run(kernel: Kernel, args: &[Array], result: DType) -> Result<Array, Fault> {
    let mut out = Array::blank(result, args[0].len);
    kernel.run(&args.iter().map(Array::bytes).collect::<Vec<_>>(), out.bytes_mut())?;
    Ok(out)
}
