//! Transposes of square blocks, as many elements on a side as a register has lanes.

use fearless_simd::prelude::*;

use crate::element::Element;
use crate::simd::{LINE, Streamed, load, prefetch, register_bytes};

/// The most words in a register, and so the most registers that are transposed together.
pub(super) const MOST: usize = 16;

/// Some rows and columns of one matrix.
pub(super) struct Panel<'a> {
    pub(super) src: &'a [u8],
    pub(super) width: usize,
    /// The bytes from row to row in the source. Only elements that are words may have gaps.
    pub(super) pitch: usize,
    /// Where each row starts in the output, `shift` bytes before these columns.
    pub(super) row_places: &'a [usize],
    pub(super) shift: usize,
    /// Where each column's first row is in the source, padded to a multiple of [`LINE`] columns.
    pub(super) column_places: &'a [usize],
    pub(super) columns: usize,
    /// Whether these are whole rows that lie end to end, so that a store may run past its row.
    pub(super) dense: bool,
    pub(super) stream: bool,
}

impl Panel<'_> {
    /// A block of narrow elements would not fit in the registers. So words `W` of `PACK` elements
    /// `T` are transposed first, and then taken apart.
    ///
    /// With `ODD`, elements are narrower than `T`, and are spread out to its width on the way.
    #[inline(always)]
    pub(super) fn copy<S: Simd, T: Element, W: Element, const PACK: usize, const ODD: bool>(
        &self,
        simd: S,
        out: &mut Streamed,
    ) {
        let Panel { src, shift, columns, dense, stream, .. } = *self;
        // With few columns a band is soon done, so their source is asked for from further off.
        let ahead = if columns <= 16 { 8 * LINE } else { 2 * LINE };
        let (size, lanes, words) =
            (register_bytes::<S>(), T::Register::<S>::LEN, W::Register::<S>::LEN);
        let width = if ODD { self.width } else { size_of::<T>() };
        let (spread, squeeze) = if ODD { spacing::<T>(width) } else { ([0; LINE], [0; LINE]) };
        let (spread, squeeze): (S::u8s, S::u8s) = (load(simd, &spread), load(simd, &squeeze));
        let zero = S::u8s::splat(simd, 0);
        let mut packed = [[zero; PACK]; MOST];
        let furthest = self.column_places[..columns].iter().fold(0, |a, &b| a.max(b));
        for (band, row_places) in self.row_places.chunks(lanes).enumerate() {
            let later = self.row_places.get((band + 1) * lanes..).unwrap_or(&[]);
            let (down, mut next) = (band * lanes * self.pitch, 0);
            while next < columns {
                // Right to left, what runs past a row is overwritten afterwards.
                let column = if dense { (columns - 1 - next) / lanes * lanes } else { next };
                let (at, count) = (shift + column * width, lanes.min(columns - column));
                next += lanes;
                for group in 0..count.div_ceil(words).clamp(1, PACK) {
                    let places = &self.column_places[column + group * words..][..words];
                    let mut registers = load_each(simd, &src[down..], places, furthest, ahead);
                    if PACK == 1 && !ODD && self.pitch > width {
                        let rest = src.get(down + size..).unwrap_or_default();
                        let later = load_each(simd, rest, places, furthest, ahead);
                        for i in 0..words {
                            registers[i] = unzip::<S, W, 2>([registers[i], later[i]], 2)[0];
                        }
                    }
                    for register in &mut registers[..if ODD { words } else { 0 }] {
                        *register = register.swizzle_dyn(spread);
                    }
                    let registers = unzip::<S, W, MOST>(registers, words);
                    for (packed, &register) in packed.iter_mut().zip(&registers[..words]) {
                        packed[group] = register;
                    }
                }
                if dense {
                    let start = row_places[0] + column * lanes * width + 64 * LINE;
                    (0..count * lanes * width)
                        .step_by(LINE)
                        .for_each(|at| out.prefetch(start + at));
                } else if ODD {
                    later.iter().take(lanes).for_each(|place| out.prefetch(place + at));
                }
                let len = if dense && column + count == columns { size } else { count * width };
                let squeeze = if ODD { Some(squeeze) } else { None };
                // The usual case gets a loop of its own, with no choice left in it.
                if len == size && row_places.len() == lanes && !stream {
                    write::<S, T, PACK>(
                        &packed,
                        &row_places[..lanes],
                        squeeze,
                        (at, size, false),
                        out,
                    );
                } else {
                    write::<S, T, PACK>(&packed, row_places, squeeze, (at, len, stream), out);
                }
            }
        }
    }
}

/// Takes the words of a block apart, and writes `len` bytes of each row from its byte `at` on.
#[inline(always)]
fn write<S: Simd, T: Element, const PACK: usize>(
    packed: &[[S::u8s; PACK]; MOST],
    row_places: &[usize],
    squeeze: Option<S::u8s>,
    (at, len, stream): (usize, usize, bool),
    out: &mut Streamed,
) {
    for (word, &packed) in packed[..row_places.len().div_ceil(PACK)].iter().enumerate() {
        let rows = unzip::<S, T, PACK>(packed, PACK);
        for (i, &row) in rows.iter().enumerate() {
            if let Some(place) = row_places.get(word * PACK + i) {
                let row = if let Some(squeeze) = squeeze { row.swizzle_dyn(squeeze) } else { row };
                out.write::<S>(row, place + at, len, stream);
            }
        }
    }
}

/// A register from each of `places`, none beyond `furthest`. Prefetches `ahead` bytes past each.
#[inline(always)]
pub(super) fn load_each<S: Simd>(
    simd: S,
    src: &[u8],
    places: &[usize],
    furthest: usize,
    ahead: usize,
) -> [S::u8s; MOST] {
    let size = register_bytes::<S>();
    let mut registers = [S::u8s::splat(simd, 0); MOST];
    if src.len() < size || furthest > src.len() - size {
        let mut short = registers;
        for (register, &place) in short.iter_mut().zip(places) {
            *register = load(simd, src.get(place..).unwrap_or_default());
        }
        return short;
    }
    for i in 0..places.len() {
        // The clamp changes nothing, but it stands in for a bounds check and its branch.
        let place = places[i].min(src.len() - size);
        prefetch(src, place + ahead);
        registers[i] = load(simd, &src[place..place + size]);
    }
    registers
}

/// The shuffles that spread elements of `width` bytes out to lanes of `T`, and back.
fn spacing<T>(width: usize) -> ([u8; LINE], [u8; LINE]) {
    let (mut spread, mut squeeze) = ([0; LINE], [0; LINE]);
    for lane in 0..LINE / size_of::<T>() {
        for byte in 0..width {
            let (tight, loose) = (lane * width + byte, lane * size_of::<T>() + byte);
            (spread[loose], squeeze[tight]) = (tight as u8, loose as u8);
        }
    }
    (spread, squeeze)
}

/// Deals the lanes of the first `count` registers out to them in turn.
#[inline(always)]
pub(super) fn unzip<S: Simd, T: Element, const N: usize>(
    mut registers: [S::u8s; N],
    count: usize,
) -> [S::u8s; N] {
    for _ in 0..count.ilog2() {
        let before = registers;
        for i in 0..count / 2 {
            let first = T::Register::<S>::from_bytes(before[2 * i]);
            let (even, odd) = first.deinterleave(T::Register::<S>::from_bytes(before[2 * i + 1]));
            (registers[i], registers[i + count / 2]) = (even.to_bytes(), odd.to_bytes());
        }
    }
    registers
}
