//! The instruction sets that kernels are compiled for, and the choice among them.

use std::sync::LazyLock;

/// The instruction set that every processor of this architecture has.
#[cfg(target_arch = "x86_64")]
type Base = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
type Base = fearless_simd::Neon;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Base = fearless_simd::Fallback;

/// An instruction set, with the token that proves that this processor has it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    Base(Base),
}

/// A SIMD instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Level(pub(crate) Token);

impl Level {
    /// The widest level, unless `DIMWISE_SIMD` (`avx512`, `avx2`, `neon` or `baseline`) caps it.
    pub fn best() -> Level {
        static BEST: LazyLock<Level> =
            LazyLock::new(|| Level::capped(&std::env::var("DIMWISE_SIMD").unwrap_or_default()));
        *BEST
    }

    fn capped(cap: &str) -> Level {
        let levels = Level::available();
        let named = levels.iter().find(|level| level.name() == cap);
        let chosen = if cap == "baseline" { levels.last() } else { named };
        *chosen.unwrap_or(&levels[0])
    }

    /// Every level of this processor, widest first.
    pub fn available() -> Vec<Level> {
        #[cfg(target_arch = "x86_64")]
        let tokens = {
            let found = fearless_simd::Level::new();
            [
                found.as_avx512().map(Token::Avx512),
                found.as_avx2().map(Token::Avx2),
                found.as_sse2().map(Token::Base),
            ]
        };
        #[cfg(target_arch = "aarch64")]
        let tokens = [fearless_simd::Level::new().as_neon().map(Token::Base)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let tokens = [Some(Token::Base(Base::new()))];
        tokens.into_iter().flatten().map(Level).collect()
    }

    /// `avx512`, `avx2`, `neon` or `baseline`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            Token::Base(_) if cfg!(target_arch = "aarch64") => "neon",
            Token::Base(_) => "baseline",
        }
    }

    /// The elements in a loop from which it pays to ask for memory ahead. Narrower loads are slow
    /// enough for the processor's own guesses, as long as the operands are in some cache.
    pub fn reads_ahead_from(self) -> usize {
        if self.register_bytes() == 64 { 1 << 15 } else { 1 << 19 }
    }

    /// Whether any arrangement of a register's bytes takes few instructions.
    pub(crate) fn shuffles_bytes(self) -> bool {
        self.name() != "baseline"
    }

    pub(crate) fn register_bytes(self) -> usize {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => 64,
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => 32,
            Token::Base(_) => 16,
        }
    }
}

impl PartialEq for Level {
    fn eq(&self, other: &Level) -> bool {
        std::mem::discriminant(&self.0) == std::mem::discriminant(&other.0)
    }
}

/// Compiles `$body` once for each level and runs the copy for `$level`, with `$simd` bound to its
/// token. Whatever the body calls must be `#[inline(always)]` to be compiled for that level.
///
/// With `else $plain`, that expression stands in at the baseline, which has neither fused
/// multiply-add nor byte shuffles.
macro_rules! dispatch {
    (@run $token:ident, $simd:pat => $body:expr) => {
        fearless_simd::Simd::vectorize($token, #[inline(always)] || {
            let $simd = $token;
            $body
        })
    };
    (@match $level:expr, $simd:pat => $body:expr, $token:ident => $base:expr) => {
        match $level.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::level::Token::Avx512(token) => dispatch!(@run token, $simd => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::level::Token::Avx2(token) => dispatch!(@run token, $simd => $body),
            $crate::level::Token::Base($token) => $base,
        }
    };
    ($level:expr, $simd:pat => $body:expr) => {
        dispatch!(@match $level, $simd => $body, token => dispatch!(@run token, $simd => $body))
    };
    ($level:expr, $simd:pat => $body:expr, else $plain:expr) => {
        dispatch!(@match $level, $simd => $body, _token => {
            if cfg!(target_arch = "aarch64") {
                dispatch!(@run _token, $simd => $body)
            } else {
                $plain
            }
        })
    };
}
pub(crate) use dispatch;

#[cfg(test)]
mod tests {
    use super::Level;

    #[test]
    fn a_cap_picks_its_level_or_the_nearest() {
        let levels = Level::available();
        for &level in &levels {
            assert_eq!(Level::capped(level.name()), level);
        }
        assert_eq!(Level::capped(""), levels[0]);
        assert_eq!(Level::capped("baseline"), levels[levels.len() - 1]);
    }
}
