use crate::{DType, Kind};

/// The dtypes that a [`ScalarOp`] computes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Every dtype.
    Any,
    /// Integers and floats. Booleans are refused.
    Number,
    /// Integers and floats. Booleans count as `int8`.
    Arithmetic,
    /// Booleans and integers.
    Bits,
    /// Integers. Booleans count as `int8`.
    Integer,
    /// Floats. Other operands become the narrowest float that holds them.
    Float,
    /// Floats. Operands that promote to an integer or a boolean become `float64`.
    Real,
    /// `int64` alone.
    Index,
}

impl Domain {
    /// Whether a kernel of this domain takes operands of `dtype` as they are.
    pub fn contains(self, dtype: DType) -> bool {
        match self {
            Domain::Any => true,
            Domain::Number | Domain::Arithmetic => dtype.kind() != Kind::Bool,
            Domain::Bits => !dtype.is_float(),
            Domain::Integer => dtype.is_integer(),
            Domain::Float | Domain::Real => dtype.is_float(),
            Domain::Index => dtype == DType::I64,
        }
    }
}

macro_rules! scalar_ops {
    (@result same $operand:ident) => { $operand };
    (@result bool $operand:ident) => { DType::Bool };
    ($($(#[$doc:meta])* $variant:ident $name:literal $arity:literal $domain:ident $result:ident,)*) => {
        /// A function of single elements. Unless its row says otherwise, its operands share one
        /// dtype and it behaves as the NumPy or SciPy function of the same name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ScalarOp {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $variant,)*
            /// Conversion to another dtype, as `astype`.
            Cast(DType),
        }

        impl ScalarOp {
            /// Every op but the casts.
            pub const ALL: &[ScalarOp] = &[$(ScalarOp::$variant),*];

            /// The name that users know this op by.
            pub const fn name(self) -> &'static str {
                match self { $(ScalarOp::$variant => $name,)* ScalarOp::Cast(_) => "astype" }
            }

            /// The op of this name.
            pub fn named(name: &str) -> Option<ScalarOp> {
                match name { $($name => Some(ScalarOp::$variant),)* _ => None }
            }

            /// The number of operands.
            pub const fn arity(self) -> usize {
                match self { $(ScalarOp::$variant => $arity,)* ScalarOp::Cast(_) => 1 }
            }

            /// The dtypes that this op computes in.
            pub const fn domain(self) -> Domain {
                match self {
                    $(ScalarOp::$variant => Domain::$domain,)*
                    ScalarOp::Cast(_) => Domain::Any,
                }
            }

            /// The dtype of the result, given that of the last operand.
            pub const fn result(self, operand: DType) -> DType {
                match self {
                    $(ScalarOp::$variant => scalar_ops!(@result $result operand),)*
                    ScalarOp::Cast(target) => target,
                }
            }
        }
    };
}

scalar_ops! {
    Add "add" 2 Any same,
    Subtract "subtract" 2 Number same,
    Multiply "multiply" 2 Any same,
    Divide "divide" 2 Real same,
    FloorDivide "floor_divide" 2 Arithmetic same,
    Remainder "remainder" 2 Arithmetic same,
    Fmod "fmod" 2 Arithmetic same,
    /// Faults on a negative integer exponent.
    Power "power" 2 Arithmetic same,
    Negative "negative" 1 Number same,
    Abs "abs" 1 Any same,
    Sign "sign" 1 Number same,
    Reciprocal "reciprocal" 1 Arithmetic same,
    Maximum "maximum" 2 Any same,
    Minimum "minimum" 2 Any same,

    Equal "equal" 2 Any bool,
    NotEqual "not_equal" 2 Any bool,
    Less "less" 2 Any bool,
    LessEqual "less_equal" 2 Any bool,
    Greater "greater" 2 Any bool,
    GreaterEqual "greater_equal" 2 Any bool,
    IsNan "isnan" 1 Float bool,
    IsInf "isinf" 1 Float bool,
    IsFinite "isfinite" 1 Float bool,
    SignBit "signbit" 1 Float bool,
    /// Its first operand is a boolean.
    Where "where" 3 Any same,

    BitwiseAnd "bitwise_and" 2 Bits same,
    BitwiseOr "bitwise_or" 2 Bits same,
    BitwiseXor "bitwise_xor" 2 Bits same,
    Invert "invert" 1 Bits same,
    LeftShift "left_shift" 2 Integer same,
    RightShift "right_shift" 2 Integer same,

    Floor "floor" 1 Float same,
    Ceil "ceil" 1 Float same,
    Trunc "trunc" 1 Float same,
    Rint "rint" 1 Float same,
    CopySign "copysign" 2 Float same,
    NextAfter "nextafter" 2 Float same,

    Sqrt "sqrt" 1 Float same,
    Cbrt "cbrt" 1 Float same,
    Hypot "hypot" 2 Float same,
    Exp "exp" 1 Float same,
    Exp2 "exp2" 1 Float same,
    Expm1 "expm1" 1 Float same,
    Log "log" 1 Float same,
    Log2 "log2" 1 Float same,
    Log10 "log10" 1 Float same,
    Log1p "log1p" 1 Float same,
    LogAddExp "logaddexp" 2 Float same,
    Sin "sin" 1 Float same,
    Cos "cos" 1 Float same,
    Tan "tan" 1 Float same,
    Arcsin "arcsin" 1 Float same,
    Arccos "arccos" 1 Float same,
    Arctan "arctan" 1 Float same,
    Arctan2 "arctan2" 2 Float same,
    Sinh "sinh" 1 Float same,
    Cosh "cosh" 1 Float same,
    Tanh "tanh" 1 Float same,
    Arcsinh "arcsinh" 1 Float same,
    Arccosh "arccosh" 1 Float same,
    Arctanh "arctanh" 1 Float same,

    Erf "erf" 1 Real same,
    Erfc "erfc" 1 Real same,
    Erfcx "erfcx" 1 Real same,
    Ndtr "ndtr" 1 Real same,
    LogNdtr "log_ndtr" 1 Real same,
    Ndtri "ndtri" 1 Real same,
    NdtriExp "ndtri_exp" 1 Real same,
    GammaLn "gammaln" 1 Real same,
    Digamma "digamma" 1 Real same,
    BetaLn "betaln" 2 Real same,
    Expit "expit" 1 Real same,
    Logit "logit" 1 Real same,
    Softplus "softplus" 1 Real same,
    XLogY "xlogy" 2 Real same,
    XLog1pY "xlog1py" 2 Real same,
    /// `log(1 - exp(x))`.
    Log1mExp "log1mexp" 1 Real same,
    ErfInv "erfinv" 1 Real same,
    ErfcInv "erfcinv" 1 Real same,
    /// The inverse of `erfcx`.
    ErfcxInv "erfcxinv" 1 Real same,
    OwensT "owens_t" 2 Real same,
    Gamma "gamma" 1 Real same,
    /// The derivative of `digamma`.
    Trigamma "trigamma" 1 Real same,
    /// The order is a float too, and gives NaN unless it is whole.
    Polygamma "polygamma" 2 Real same,

    GammaInc "gammainc" 2 Real same,
    GammaIncC "gammaincc" 2 Real same,
    GammaIncInv "gammaincinv" 2 Real same,
    GammaIncCInv "gammainccinv" 2 Real same,
    LogGammaInc "log_gammainc" 2 Real same,
    LogGammaIncC "log_gammaincc" 2 Real same,
    /// The logarithm of the derivative of `gammainc(a, x)` in `x`.
    GammaLogDensity "gamma_log_density" 2 Real same,
    /// The derivative of `log_gammainc(a, x)` in `a`.
    LogGammaIncDa "log_gammainc_da" 2 Real same,
    /// The derivative of `log_gammaincc(a, x)` in `a`.
    LogGammaIncCDa "log_gammaincc_da" 2 Real same,

    BetaInc "betainc" 3 Real same,
    BetaIncC "betaincc" 3 Real same,
    BetaIncInv "betaincinv" 3 Real same,
    /// The logarithm of `betainc`.
    LogBetaInc "log_betainc" 3 Real same,
    /// The logarithm of `betaincc`.
    LogBetaIncC "log_betaincc" 3 Real same,
    /// The logarithm of the derivative of `betainc(a, b, x)` in `x`.
    BetaLogDensity "beta_log_density" 3 Real same,
    /// The derivative of `log_betainc(a, b, x)` in `a`.
    LogBetaIncDa "log_betainc_da" 3 Real same,
    /// The derivative of `log_betainc(a, b, x)` in `b`.
    LogBetaIncDb "log_betainc_db" 3 Real same,
    /// The derivative of `log_betaincc(a, b, x)` in `a`.
    LogBetaIncCDa "log_betaincc_da" 3 Real same,
    /// The derivative of `log_betaincc(a, b, x)` in `b`.
    LogBetaIncCDb "log_betaincc_db" 3 Real same,

    Jv "jv" 2 Real same,
    I0 "i0" 1 Real same,
    I1 "i1" 1 Real same,
    I0e "i0e" 1 Real same,
    I1e "i1e" 1 Real same,
    Iv "iv" 2 Real same,
    Ive "ive" 2 Real same,
    Kv "kv" 2 Real same,
    Kve "kve" 2 Real same,
    /// The logarithm of `ive`.
    LogIve "log_ive" 2 Real same,
    /// The logarithm of `kve`.
    LogKve "log_kve" 2 Real same,
    /// The derivative of `log(abs(iv(v, x)))` in `v`.
    LogIvDv "log_iv_dv" 2 Real same,
    /// The derivative of `log(kv(v, x))` in `v`.
    LogKvDv "log_kv_dv" 2 Real same,

    /// Takes an index and a length. Counts a negative index from the end, and faults on one that
    /// is out of range.
    WrapIndex "wrap_index" 2 Index same,
}

/// A way to fold many elements of one dtype into one of the same dtype.
///
/// On booleans, `Sum` and `Max` are "any", and `Product` and `Min` are "all".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// Addition.
    Sum,
    /// Multiplication.
    Product,
    /// The greatest element, or NaN if there is one.
    Max,
    /// The least element, or NaN if there is one.
    Min,
}

impl Reduction {
    /// NumPy's name for this reduction.
    pub const fn name(self) -> &'static str {
        match self {
            Reduction::Sum => "sum",
            Reduction::Product => "prod",
            Reduction::Max => "max",
            Reduction::Min => "min",
        }
    }
}
