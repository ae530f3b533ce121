use crate::DType;

macro_rules! samplers {
    ($($(#[$doc:meta])* $variant:ident $name:literal ($($parameter:ident),*) $result:ident $cost:literal,)*) => {
        /// A primitive random variate: a pure function of a `uint64` key, an `int64` position and
        /// its parameters. It gives some number for any parameters, but checks none.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Sampler {
            $($(#[$doc])* $variant,)*
        }

        impl Sampler {
            /// Every sampler.
            pub const ALL: &[Sampler] = &[$(Sampler::$variant),*];

            /// The name in printed graphs.
            pub const fn name(self) -> &'static str {
                match self { $(Sampler::$variant => $name,)* }
            }

            /// The dtypes of the operands that follow the key and the position.
            pub const fn parameters(self) -> &'static [DType] {
                match self { $(Sampler::$variant => &[$(DType::$parameter),*],)* }
            }

            /// The dtype of the variate.
            pub const fn result(self) -> DType {
                match self { $(Sampler::$variant => DType::$result,)* }
            }

            /// A guess at the time for one variate, in units of one addition.
            pub const fn cost(self) -> usize {
                match self { $(Sampler::$variant => $cost,)* }
            }
        }
    };
}

samplers! {
    /// Uniform on the integers from 0 to its parameter, both included.
    UpTo "random_up_to" (U64) U64 16,
    /// Uniform between 0 and 1, and never either.
    Uniform "standard_uniform" () F64 8,
    /// Normal, with mean 0 and variance 1.
    Normal "standard_normal" () F64 16,
    /// The quantile, at the [`Uniform`](Sampler::Uniform) of the same key and position, of a
    /// standard normal between two bounds.
    TruncatedNormal "standard_truncnorm" (F64, F64) F64 64,
    /// Gamma, of a shape and scale 1.
    Gamma "standard_gamma" (F64) F64 64,
    /// The logarithm of [`Gamma`](Sampler::Gamma), also where that underflows.
    LogGamma "log_standard_gamma" (F64) F64 64,
    /// Von Mises around 0, of a concentration.
    VonMises "standard_vonmises" (F64) F64 96,
    /// Poisson, of a mean.
    Poisson "poisson_count" (F64) I64 96,
    /// Binomial, of a number of trials and a probability.
    Binomial "binomial_count" (I64, F64) I64 128,
    /// Hypergeometric, of the numbers of good, bad and sampled items.
    Hypergeometric "hypergeometric_count" (I64, I64, I64) I64 256,
    /// Geometric from 1 up, of a chance of success. It stops at the greatest `int64`.
    Geometric "geometric_count" (F64) I64 48,
    /// Logarithmic, of the ratio that its chances tend to.
    LogSeries "logseries_count" (F64) I64 64,
    /// Zipf, of an exponent, given that it fits in `int64`.
    Zipf "zipf_count" (F64) I64 96,
}
