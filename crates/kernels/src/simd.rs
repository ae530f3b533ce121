//! The few instructions that the portable SIMD layer lacks.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::marker::PhantomData;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use crate::element::{Element, Float};

/// The bytes in the widest register of any level, which is also a cache line.
pub(crate) const LINE: usize = 64;

/// How many bytes ahead of its loads a kernel asks for memory.
pub(crate) const AHEAD: usize = 4096;

/// The bytes in a register of `S`.
#[inline(always)]
pub(crate) const fn register_bytes<S: Simd>() -> usize {
    <S::u8s as SimdBase<S>>::LEN
}

/// Whether `S` has an instruction that multiplies and adds with one rounding.
#[inline(always)]
pub(crate) const fn has_fma<S: Simd>() -> bool {
    register_bytes::<S>() > 16 || cfg!(target_arch = "aarch64")
}

/// The first register's worth of `from`, with zeros for what `from` lacks.
#[inline(always)]
pub(crate) fn load<S: Simd, V>(simd: S, from: &[V::Element]) -> V
where
    V: SimdBase<S, Element: Pod, ByteVector = S::u8s>,
{
    match from.get(..V::LEN) {
        Some(whole) => V::from_slice(simd, whole),
        None => V::from_bytes(load_short(simd, cast_slice(from))),
    }
}

/// The first register's worth of `from`, with lanes of `padding` for what `from` lacks.
#[inline(always)]
pub(crate) fn load_or<S: Simd, V>(simd: S, from: &[V::Element], padding: V) -> V
where
    V: SimdBase<S, Element: Pod, ByteVector = S::u8s>,
{
    if let Some(whole) = from.get(..V::LEN) {
        return V::from_slice(simd, whole);
    }
    let present = byte_numbers(simd).simd_lt(size_of_val(from) as u8);
    V::from_bytes(present.select(load_short(simd, cast_slice(from)), padding.to_bytes()))
}

/// The elements at even places of the first two registers' worth of `from`, with zeros for what it lacks.
#[inline(always)]
pub(crate) fn load_even<S: Simd, T: Element>(simd: S, from: &[u8]) -> T::Register<S> {
    let (low, high) = from.split_at(register_bytes::<S>().min(from.len()));
    let low = T::Register::<S>::from_bytes(load::<S, S::u8s>(simd, low));
    low.unzip_low(T::Register::<S>::from_bytes(load::<S, S::u8s>(simd, high)))
}

/// The `len` bytes of `bytes` from `at` on, or a copy in `spare` if it ends sooner. For readers
/// that throw the surplus away. `len` is not zero.
#[inline(always)]
pub(crate) fn padded<'a>(
    bytes: &'a [u8],
    at: usize,
    len: usize,
    spare: &'a mut [u8; LINE],
) -> &'a [u8] {
    #[cold]
    #[inline(never)]
    fn copy_rest(rest: &[u8], spare: &mut [u8; LINE]) {
        spare[..rest.len()].copy_from_slice(rest);
    }
    if at < bytes.len().saturating_sub(len - 1) {
        // SAFETY: `at + len` is at most the length, by the test above.
        return unsafe { bytes.get_unchecked(at..at + len) };
    }
    copy_rest(&bytes[at..], spare);
    &spare[..len]
}

/// The register that starts at byte `at` of `src`. Lanes beyond the end hold anything.
#[inline(always)]
pub(crate) fn register_at<S: Simd, T: Element>(
    simd: S,
    src: &[u8],
    at: usize,
    spare: &mut [u8; LINE],
) -> T::Register<S> {
    Bytes::from_bytes(load::<S, S::u8s>(simd, padded(src, at, register_bytes::<S>(), spare)))
}

/// A bit for each byte that is not zero in the first register's worth of `mask`.
#[inline(always)]
pub(crate) fn true_lanes<S: Simd>(simd: S, mask: &[u8]) -> u64 {
    load::<S, S::u8s>(simd, mask).simd_ne(0).to_bitmask()
}

/// 0, 1, 2 and so on.
#[inline(always)]
pub(crate) fn byte_numbers<S: Simd>(simd: S) -> S::u8s {
    const NUMBERS: [u8; LINE] = {
        let (mut numbers, mut i) = ([0; LINE], 0);
        while i < LINE {
            numbers[i] = i as u8;
            i += 1;
        }
        numbers
    };
    S::u8s::from_slice(simd, &NUMBERS[..register_bytes::<S>()])
}

/// Writes as many of the first lanes of `value` as `to` has room for.
#[inline(always)]
pub(crate) fn store<S: Simd, V>(value: V, to: &mut [V::Element])
where
    V: SimdBase<S, Element: Pod, ByteVector = S::u8s>,
{
    match to.get_mut(..V::LEN) {
        Some(whole) => value.store_slice(whole),
        None => store_short::<S>(value.to_bytes(), cast_slice_mut(to)),
    }
}

/// A value just `loaded`, some lanes of which are to be stored back. The compiler would store only the
/// others, under a mask, which takes AMD's processors before Zen 4 some fifteen cycles.
#[inline(always)]
pub(crate) fn as_if_changed<V>(loaded: V) -> V {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    loaded
}

/// All ones in the first `bytes / 4` lanes of 32 bits.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn word_mask(avx2: fearless_simd::Avx2, bytes: usize) -> __m256i {
    let lanes = fearless_simd::i32x8::from_slice(avx2, &[0, 4, 8, 12, 16, 20, 24, 28]);
    ((lanes - bytes as i32) >> 31).into()
}

/// `from` is shorter than a register.
#[inline(always)]
fn load_short<S: Simd>(simd: S, from: &[u8]) -> S::u8s {
    let mut bytes = [0; LINE];
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() {
        // SAFETY: the token proves AVX-512, and the mask covers only bytes of `from`.
        let loaded =
            unsafe { _mm512_maskz_loadu_epi8((1 << from.len()) - 1, from.as_ptr().cast()) };
        return S::u8s::from_slice(simd, bytemuck::bytes_of(&loaded));
    } else if let (Some(avx2), 0) = (simd.level().as_avx2(), from.len() % 4) {
        let mask = word_mask(avx2, from.len());
        // SAFETY: the token proves AVX2, and the mask covers only bytes of `from`.
        let loaded = unsafe { _mm256_maskload_epi32(from.as_ptr().cast(), mask) };
        return S::u8s::from_slice(simd, bytemuck::bytes_of(&loaded));
    }
    copy_short(from, &mut bytes[..from.len()]);
    S::u8s::from_slice(simd, &bytes[..register_bytes::<S>()])
}

/// `to` is shorter than a register.
#[inline(always)]
fn store_short<S: Simd>(value: S::u8s, to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if value.token().level().as_avx512().is_some() {
        let value = bytemuck::pod_read_unaligned(value.as_slice());
        // SAFETY: the token proves AVX-512, and the mask covers only bytes of `to`.
        return unsafe {
            _mm512_mask_storeu_epi8(to.as_mut_ptr().cast(), (1 << to.len()) - 1, value)
        };
    }
    copy_short(&value.as_slice()[..to.len()], to);
}

/// Copies at most 32 bytes as two overlapping moves, which beats a call to `memcpy`.
#[inline(always)]
fn copy_short(from: &[u8], to: &mut [u8]) {
    match to.len() {
        16.. => copy_ends::<16>(from, to),
        8.. => copy_ends::<8>(from, to),
        4.. => copy_ends::<4>(from, to),
        2.. => copy_ends::<2>(from, to),
        1 => to[0] = from[0],
        0 => {}
    }
}

/// Copies from `N` to `2 * N` bytes between slices of one length.
#[inline(always)]
pub(crate) fn copy_ends<const N: usize>(from: &[u8], to: &mut [u8]) {
    let last = to.len() - N;
    to[..N].copy_from_slice(&from[..N]);
    to[last..].copy_from_slice(&from[last..last + N]);
}

/// `x` times two to the power `n`, if the level has an instruction for it.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn scale<S: Simd, T: Float>(x: T::Floats<S>, n: T::Floats<S>) -> Option<T::Floats<S>> {
    #[cfg(target_arch = "x86_64")]
    if x.token().level().as_avx512().is_some() {
        use bytemuck::{cast, pod_read_unaligned as read};
        let (a, b) = (cast_slice(x.as_slice()), cast_slice(n.as_slice()));
        // SAFETY: the token proves AVX-512.
        let scaled: __m512 = unsafe {
            if T::DOUBLE {
                cast(_mm512_scalef_pd(read(a), read(b)))
            } else {
                _mm512_scalef_ps(read(a), read(b))
            }
        };
        let bytes = S::u8s::from_slice(x.token(), bytemuck::bytes_of(&scaled));
        return Some(Bytes::from_bytes(bytes));
    }
    None
}

/// In each lane of 32 bits, the entry of `table` that the low four bits of `places` name.
#[inline(always)]
pub(crate) fn look_up<S: Simd>(table: &[f32; 16], places: S::u8s) -> S::u8s {
    let simd = places.token();
    #[cfg(target_arch = "x86_64")]
    {
        use bytemuck::{bytes_of, cast, pod_read_unaligned as read};
        if simd.level().as_avx512().is_some() {
            // SAFETY: the token proves AVX-512.
            let found = unsafe { _mm512_permutexvar_ps(read(places.as_slice()), cast(*table)) };
            return S::u8s::from_slice(simd, bytes_of(&found));
        } else if simd.level().as_avx2().is_some() {
            let (places, [low, high]): (__m256i, [__m256; 2]) =
                (read(places.as_slice()), cast(*table));
            // SAFETY: the token proves AVX2.
            let found = unsafe {
                let (low, high) =
                    (_mm256_permutevar8x32_ps(low, places), _mm256_permutevar8x32_ps(high, places));
                _mm256_blendv_ps(low, high, cast(_mm256_slli_epi32::<28>(places)))
            };
            return S::u8s::from_slice(simd, bytes_of(&found));
        }
    }
    let places = S::u32s::from_bytes(places);
    S::f32s::from_fn(simd, |lane| table[places[lane] as usize % 16]).to_bytes()
}

/// As [`look_up`], in lanes of 64 bits.
#[inline(always)]
pub(crate) fn look_up_doubles<S: Simd>(table: &[f64; 16], places: S::u8s) -> S::u8s {
    let (simd, places) = (places.token(), S::u64s::from_bytes(places));
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() {
        let [low, high]: [__m512d; 2] = bytemuck::cast(*table);
        let places = bytemuck::pod_read_unaligned(cast_slice(places.as_slice()));
        // SAFETY: the token proves AVX-512.
        let found = unsafe { _mm512_permutex2var_pd(low, places, high) };
        return S::u8s::from_slice(simd, bytemuck::bytes_of(&found));
    }
    S::f64s::from_fn(simd, |lane| table[places[lane] as usize % 16]).to_bytes()
}

/// `words` with the middle two lanes of each four swapped.
#[inline(always)]
pub(crate) fn crossed<S: Simd>(words: S::u32s) -> S::u32s {
    let numbers = byte_numbers(words.token());
    words.swizzle_dyn((numbers & !12) | (numbers & 4) << 1 | (numbers & 8) >> 1)
}

/// The high halves of the products of `words` and `factor`, [`crossed`].
#[inline(always)]
pub(crate) fn high_products<S: Simd>(words: S::u32s, factor: u32) -> S::u32s {
    let simd = words.token();
    #[cfg(target_arch = "x86_64")]
    {
        use bytemuck::{bytes_of, cast, pod_read_unaligned as read};
        macro_rules! products {
            ($times:ident, $shuffle:ident, $join:ident) => {{
                let (even, factor) = (words.to_bytes(), S::u32s::splat(simd, factor).to_bytes());
                let (even, factor) = (read(even.as_slice()), read(factor.as_slice()));
                // SAFETY: the token proves the level of these instructions.
                let high = unsafe {
                    let odd = $shuffle::<0xf5>(even);
                    $join::<0xdd>(cast($times(even, factor)), cast($times(odd, factor)))
                };
                return Bytes::from_bytes(S::u8s::from_slice(simd, bytes_of(&high)));
            }};
        }
        if simd.level().as_avx512().is_some() {
            products!(_mm512_mul_epu32, _mm512_shuffle_epi32, _mm512_shuffle_ps);
        } else if simd.level().as_avx2().is_some() {
            products!(_mm256_mul_epu32, _mm256_shuffle_epi32, _mm256_shuffle_ps);
        }
    }
    crossed::<S>(S::u32s::from_fn(simd, |lane| {
        ((u64::from(words[lane]) * u64::from(factor)) >> 32) as u32
    }))
}

/// The lanes of `values` that are `chosen`, and then the others in reverse.
#[inline(always)]
pub(crate) fn partition_lanes<S: Simd, T: Element>(
    values: T::Register<S>,
    chosen: <T::Register<S> as SimdBase<S>>::Mask,
) -> T::Register<S> {
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() >= 4 && T::Register::<S>::LEN <= 8 && register_bytes::<S>() >= 32 {
        use bytemuck::{bytes_of, cast, pod_read_unaligned as read};
        let (simd, bytes) = (values.token(), values.to_bytes());
        let orders: &[_] = match T::Register::<S>::LEN {
            8 => const { &partitions::<256>() },
            _ => const { &partitions::<16>() },
        };
        let order = cast([orders[chosen.to_bitmask() as usize % orders.len()], [0; 8]]);
        // SAFETY: registers of these sizes prove AVX-512 and AVX2.
        return Bytes::from_bytes(unsafe {
            if register_bytes::<S>() == LINE {
                let moved =
                    _mm512_permutexvar_epi64(_mm512_cvtepu8_epi64(order), read(bytes.as_slice()));
                S::u8s::from_slice(simd, bytes_of(&moved))
            } else {
                let moved = _mm256_permutevar8x32_epi32(
                    read(bytes.as_slice()),
                    _mm256_cvtepu8_epi32(order),
                );
                S::u8s::from_slice(simd, bytes_of(&moved))
            }
        });
    }
    values.compress_merge(chosen, values.compress(!chosen).reverse())
}

/// For each mask of lanes, where [`partition_lanes`] takes each eighth of a register from.
#[cfg(target_arch = "x86_64")]
const fn partitions<const MASKS: usize>() -> [[u8; 8]; MASKS] {
    let (mut orders, mut mask, eighths) = ([[0; 8]; MASKS], 0, 8 / MASKS.ilog2() as usize);
    while mask < MASKS {
        let (mut from, mut low, mut high) = (0, 0, 8);
        while from < 8 {
            let is_chosen = mask >> (from / eighths) & 1 == 1;
            let to = if is_chosen { low } else { high - eighths };
            orders[mask][to + from % eighths] = from as u8;
            from += 1;
            if from % eighths == 0 {
                (low, high) = if is_chosen { (low + eighths, high) } else { (low, to) };
            }
        }
        mask += 1;
    }
    orders
}

/// Asks for the cache line of `bytes[at]`. Any `at` is harmless.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn prefetch(bytes: &[u8], at: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither reads nor faults.
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(bytes.as_ptr().wrapping_add(at).cast());
    }
}

/// As [`prefetch`], for an element that is about to be used, and so belongs in the nearest cache.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn prefetch_near<T>(elements: &[T], at: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither reads nor faults.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(elements.as_ptr().wrapping_add(at).cast());
    }
}

/// Asks for the cache line some way past `elements[at]`, for a loop that will get there.
///
/// The processor's own guesses lapse between one tile and the next. This costs little even where
/// the line is at hand, as long as it is spread among the loads.
#[inline(always)]
pub(crate) fn read_ahead<T>(elements: &[T], at: usize) {
    prefetch_near(elements, at.wrapping_add(AHEAD / size_of::<T>()));
}

/// As [`read_ahead`], for a loop that does little but read. Processors from before AVX-512 keep few
/// misses in flight, and their own guesses make better use of those.
#[inline(always)]
pub(crate) fn read_stream<S: Simd, T>(elements: &[T], at: usize) {
    if register_bytes::<S>() == LINE {
        read_ahead(elements, at);
    }
}

/// Permits stores that pass the caches by, and so need not first read what they overwrite. They are
/// weakly ordered until it is dropped.
pub struct Fence(PhantomData<*const ()>);

impl Fence {
    /// # Safety
    /// Until it is dropped, nothing may read or write again what is stored under it.
    #[inline]
    pub unsafe fn new() -> Fence {
        Fence(PhantomData)
    }

    /// Whether `to` is `count` aligned registers.
    #[inline(always)]
    pub(crate) fn suits<S: Simd>(to: &[u8], count: usize) -> bool {
        let size = register_bytes::<S>();
        to.len() == count * size && to.as_ptr().addr().is_multiple_of(size)
    }

    /// Writes as much of `value` as `to` has room for, past the caches if that is one aligned register.
    #[inline(always)]
    pub(crate) fn stream<S: Simd>(&self, value: S::u8s, to: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if Fence::suits::<S>(to, 1) {
            use bytemuck::pod_read_unaligned as read;
            let (from, to) = (value.as_slice(), to.as_mut_ptr());
            // SAFETY: `to` is one aligned register of the level that `value` proves, and whoever made
            // the fence vouches for the rest.
            return unsafe {
                match from.len() {
                    64 => _mm512_stream_si512(to.cast(), read(from)),
                    32 => _mm256_stream_si256(to.cast(), read(from)),
                    _ => _mm_stream_si128(to.cast(), read(from)),
                }
            };
        }
        store(value, to);
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for Fence {
    fn drop(&mut self) {
        // SAFETY: every x86-64 processor has SSE.
        unsafe { _mm_sfence() }
    }
}

/// An output that can be streamed to. It keeps the buffer to itself until its [`Fence`] is dropped.
pub(crate) struct Streamed<'a>(&'a mut [u8], Fence);

impl<'a> Streamed<'a> {
    pub(crate) fn new(out: &'a mut [u8]) -> Self {
        // SAFETY: it offers no way to read, and `write` asks for the rest.
        Streamed(out, unsafe { Fence::new() })
    }

    /// Writes the first `len` bytes of `value` at `at`, or as many as fit. With `stream`, a whole aligned register
    /// goes past the caches, and its place must not be written again.
    #[inline(always)]
    pub(crate) fn write<S: Simd>(&mut self, value: S::u8s, at: usize, len: usize, stream: bool) {
        match self.0.get_mut(at..at + len) {
            Some(to) if stream => self.1.stream::<S>(value, to),
            Some(to) => store(value, to),
            None => store(value, &mut self.0[at..]),
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, at: usize) {
        prefetch(self.0, at);
    }
}
