//! Moving elements between tiles and arrays.

use bytemuck::Pod;
use dimwise_scalar::DType;

use crate::copy::shuffle::{load_strided, store_strided};
use crate::element::{Element, cast, cast_mut, step, typed};
use crate::level::dispatch;
use crate::{Fault, Level};

/// Loads and stores of elements of one width.
#[derive(Clone, Copy, Debug)]
pub struct Mover {
    level: Level,
    width: usize,
}

impl Mover {
    /// A mover of elements of `width` bytes: 1, 2, 4 or 8.
    pub fn new(level: Level, width: usize) -> Mover {
        assert!(matches!(width, 1 | 2 | 4 | 8), "no mover for elements of {width} bytes");
        Mover { level, width }
    }

    /// Fills `out` with the first element of `element`, which need not be aligned.
    pub fn fill(&self, element: &[u8], out: &mut [u8]) {
        typed!(width self.width, T => {
            let value: T = bytemuck::pod_read_unaligned(&element[..size_of::<T>()]);
            dispatch!(self.level, _ => for out in cast_mut::<T>(out) {
                *out = value;
            })
        });
    }

    /// Fills `out` with the elements of `src` at `offset`, `offset + stride` and so on.
    pub fn load(&self, src: &[u8], offset: usize, stride: isize, out: &mut [u8]) {
        match stride {
            _ if out.is_empty() => {}
            0 => self.fill(&src[offset * self.width..], out),
            1 => out.copy_from_slice(&src[offset * self.width..][..out.len()]),
            _ if self.load_by_shuffles((src, offset, stride), out) => {}
            _ => typed!(width self.width, T => {
                let src = cast::<T>(src);
                for (i, out) in cast_mut::<T>(out).iter_mut().enumerate() {
                    *out = src[step(offset, i, stride)];
                }
            }),
        }
    }

    fn load_by_shuffles(&self, line: (&[u8], usize, isize), out: &mut [u8]) -> bool {
        dispatch!(self.level, simd => load_strided(simd, self.width, line, out), else false)
    }

    /// Writes `tile` to the elements of `dst` at `offset`, `offset + stride` and so on.
    pub fn store(&self, tile: &[u8], dst: &mut [u8], offset: usize, stride: isize) {
        match stride {
            _ if tile.is_empty() => {}
            1 => dst[offset * self.width..][..tile.len()].copy_from_slice(tile),
            -1 => {
                let reversed = &mut dst[(offset + 1) * self.width - tile.len()..][..tile.len()];
                self.load(tile, tile.len() / self.width - 1, -1, reversed);
            }
            _ => typed!(width self.width, T => {
                let done = self.store_by_shuffles(tile, &mut dst[offset * self.width..], stride);
                let dst = cast_mut::<T>(dst);
                for (i, &x) in cast::<T>(tile).iter().enumerate().skip(done) {
                    dst[step(offset, i, stride)] = x;
                }
            }),
        }
    }

    fn store_by_shuffles(&self, tile: &[u8], dst: &mut [u8], stride: isize) -> usize {
        let Ok(gap @ 1..) = usize::try_from(stride) else { return 0 };
        dispatch!(self.level, simd => store_strided(simd, self.width, tile, gap, dst), else 0)
    }

    /// Fills `out` with the elements of `src` at `offsets`.
    ///
    /// # Errors
    /// At the first offset outside `src`.
    pub fn gather(&self, src: &[u8], offsets: &[i64], out: &mut [u8]) -> Result<(), Fault> {
        typed!(width self.width, T => {
            let (src, out) = (cast::<T>(src), cast_mut::<T>(out));
            let offsets = &offsets[..out.len()];
            for (lane, (out, &offset)) in out.iter_mut().zip(offsets).enumerate() {
                *out = *src.get(position(offset)).ok_or(Fault { lane })?;
            }
            Ok(())
        })
    }

    /// Writes `tile` to the elements of `dst` at `offsets`. The last write to a place wins.
    ///
    /// # Errors
    /// At the first offset outside `dst`.
    pub fn scatter(&self, tile: &[u8], offsets: &[i64], dst: &mut [u8]) -> Result<(), Fault> {
        typed!(width self.width, T => update::<T>(tile, offsets, dst, |_, new| new))
    }
}

/// An offset as an index. A negative one is beyond any buffer.
#[inline(always)]
fn position(offset: i64) -> usize {
    usize::try_from(offset as u64).unwrap_or(usize::MAX)
}

fn update<T: Pod>(
    tile: &[u8],
    offsets: &[i64],
    dst: &mut [u8],
    combine: impl Fn(T, T) -> T,
) -> Result<(), Fault> {
    let (tile, dst) = (cast::<T>(tile), cast_mut::<T>(dst));
    for (lane, (&x, &offset)) in tile.iter().zip(&offsets[..tile.len()]).enumerate() {
        let place = dst.get_mut(position(offset)).ok_or(Fault { lane })?;
        *place = combine(*place, x);
    }
    Ok(())
}

/// Adds `tile`, in order, to the elements of `dst` at `offsets`.
///
/// # Errors
/// At the first offset outside `dst`.
pub fn scatter_add(
    dtype: DType,
    tile: &[u8],
    offsets: &[i64],
    dst: &mut [u8],
) -> Result<(), Fault> {
    match dtype {
        DType::Bool => update::<u8>(tile, offsets, dst, |a, b| a | b),
        _ => typed!(wrapping dtype, T => update::<T>(tile, offsets, dst, T::plus)),
    }
}

/// Fills `out` with `start`, `start + step` and so on, wrapping.
pub fn ramp(level: Level, start: i64, step: i64, out: &mut [i64]) {
    dispatch!(level, _ => {
        let mut value = start;
        for out in out {
            *out = value;
            value = value.wrapping_add(step);
        }
    });
}

/// Adds `scale` times each of `terms` to the element beside it in `acc`, wrapping.
pub fn add_scaled(level: Level, acc: &mut [i64], terms: &[i64], scale: i64) {
    let terms = &terms[..acc.len()];
    dispatch!(level, _ => for (acc, &term) in acc.iter_mut().zip(terms) {
        *acc = acc.plus(term.times(scale));
    });
}
