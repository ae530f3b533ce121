//! The counter-based generator behind every draw.

/// The Philox4x32-10 block of `counter` under `key` (Salmon, Moraes, Dror and Shaw, 2011).
///
/// Words sit in the low halves of `u64`s, so that a vectorised product needs no shuffle. The high
/// halves are ignored on the way in and mean nothing on the way out.
#[inline(always)]
fn philox(mut counter: [u64; 4], mut key: [u64; 2]) -> [u64; 4] {
    for _ in 0..10 {
        let first = (counter[0] & 0xffff_ffff) * 0xd251_1f53;
        let second = (counter[2] & 0xffff_ffff) * 0xcd9e_8d57;
        counter = [
            (second >> 32) ^ counter[1] ^ key[0],
            second,
            (first >> 32) ^ counter[3] ^ key[1],
            first,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

/// The 128 bits of Philox for a counter and key of 64-bit words, low words first.
#[inline(always)]
pub(super) fn block(key: u64, [low, high]: [u64; 2]) -> [u64; 2] {
    let words = philox([low, low >> 32, high, high >> 32], [key, key >> 32]);
    [(words[0] & 0xffff_ffff) | words[1] << 32, (words[2] & 0xffff_ffff) | words[3] << 32]
}

/// The key of stream number `stream` of the generator named `generator`, under `seed`.
///
/// The value is the same on every platform.
pub fn stream_key(seed: u64, generator: &str, stream: u64) -> u64 {
    let start = block(seed, [stream, generator.len() as u64])[0];
    generator.as_bytes().chunks(8).fold(start, |key, chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        // Draws never use a counter whose high half is all ones.
        block(key, [u64::from_le_bytes(word), u64::MAX])[0]
    })
}

#[cfg(test)]
mod tests {
    use super::philox;

    /// The known answers that Random123 publishes.
    #[test]
    fn philox_gives_the_published_blocks() {
        let low_halves = |counter, key| philox(counter, key).map(|word| word as u32);
        assert_eq!(low_halves([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(
            low_halves([0xffffffff; 4], [0xffffffff; 2]),
            [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]
        );
        assert_eq!(
            low_halves([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}
