//! Transposes of matrices with one short side: a few channels to or from interleaved pixels.
//!
//! One byte shuffle turns a register of pixels into one word for each channel, so a single
//! transpose of words does for a whole register of each channel.

use fearless_simd::prelude::*;

use super::block::{MOST, load_each, unzip};
use crate::element::Element;
use crate::simd::{LINE, load, prefetch, register_bytes, store};

/// The bytes in a word, for elements of `width` bytes.
pub(super) fn word_bytes(width: usize) -> usize {
    width.max(4)
}

/// A matrix of at most a register's words of channels, and at least a register's lanes of pixels.
pub(super) struct Channels {
    width: usize,
    pub(super) channels: usize,
    pixels: usize,
    /// Whether the pixels are interleaved in the output, and not in the source.
    pub(super) interleaving: bool,
    shuffle: [u8; LINE],
}

impl Channels {
    pub(super) fn new(
        width: usize,
        channels: usize,
        pixels: usize,
        interleaving: bool,
    ) -> Channels {
        let (word, mut shuffle) = (word_bytes(width), [0; LINE]);
        for planar in 0..channels * word {
            let (channel, pixel, byte) = (planar / word, planar % word / width, planar % width);
            let mixed = (pixel * channels + channel) * width + byte;
            let (from, to) = if interleaving { (planar, mixed) } else { (mixed, planar) };
            shuffle[to] = from as u8;
        }
        Channels { width, channels, pixels, interleaving, shuffle }
    }

    /// Copies one matrix, whose channels start at `planes` and whose pixels start at `mixed`.
    /// Interleaving may spoil what follows the matrix in `out`.
    #[inline(always)]
    pub(super) fn copy<S: Simd, W: Element>(
        &self,
        simd: S,
        planes: &[usize; MOST],
        mixed: usize,
        src: &[u8],
        out: &mut [u8],
    ) {
        let (size, words) = (register_bytes::<S>(), W::Register::<S>::LEN);
        let (plane, channels) = (self.pixels * self.width, self.channels);
        let shuffle: S::u8s = load(simd, &self.shuffle);
        let pitch = channels * size_of::<W>();
        let pixels: [usize; MOST] = std::array::from_fn(|word| word * pitch);
        let furthest = planes.iter().fold(0, |a, &b| a.max(b));
        for next in (0..plane).step_by(size) {
            // The last register of each channel steps back to be whole.
            let along = next.min(plane - size);
            let mixed = mixed + along * channels;
            if self.interleaving {
                let registers =
                    load_each(simd, &src[along..], &planes[..words], furthest, 8 * LINE);
                let out = &mut out[mixed..];
                for (register, &to) in
                    unzip::<S, W, MOST>(registers, words)[..words].iter().zip(&pixels)
                {
                    prefetch(out, to + 64 * LINE);
                    store(register.swizzle_dyn(shuffle), &mut out[to..]);
                }
            } else {
                let mut registers =
                    load_each(simd, &src[mixed..], &pixels[..words], pixels[words - 1], 64 * LINE);
                for register in &mut registers[..words] {
                    *register = register.swizzle_dyn(shuffle);
                }
                for (register, to) in
                    unzip::<S, W, MOST>(registers, words)[..channels].iter().zip(planes)
                {
                    prefetch(out, to + along + 8 * LINE);
                    register.store_slice(&mut out[to + along..][..size]);
                }
            }
        }
    }
}
