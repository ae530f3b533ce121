//! First-order linear recurrences.

use dimwise_scalar::DType;

use crate::element::{Element, cast, cast_mut};

/// Writes `s[i] = factors[i]*s[i - 1] + terms[i]`, from `s[0] = terms[0]`, for a float `dtype`.
pub fn recur(dtype: DType, factors: &[u8], terms: &[u8], out: &mut [u8]) {
    fn run<T: Element>(factors: &[T], terms: &[T], out: &mut [T]) {
        let mut state = None;
        for ((out, &factor), &term) in out.iter_mut().zip(factors).zip(terms) {
            *out = state.map_or(term, |state| factor.times(state).plus(term));
            state = Some(*out);
        }
    }
    match dtype {
        DType::F32 => run::<f32>(cast(factors), cast(terms), cast_mut(out)),
        _ => run::<f64>(cast(factors), cast(terms), cast_mut(out)),
    }
}
