use std::fmt;

macro_rules! element_types {
    ($($code:literal $variant:ident $name:literal $bits:literal,)*) => {
        /// The type of an ONNX tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ElementType {
            $(#[doc = concat!("`", $name, "`")] $variant = $code,)*
        }

        impl ElementType {
            /// The type with this number in `TensorProto.DataType`.
            pub fn from_code(code: i64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name in NumPy or `ml_dtypes`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The width of a stored element; 0 for strings.
            pub(crate) fn bits(self) -> u32 {
                match self { $(Self::$variant => $bits,)* }
            }
        }
    };
}

element_types! {
    1 Float32 "float32" 32,
    2 UInt8 "uint8" 8,
    3 Int8 "int8" 8,
    4 UInt16 "uint16" 16,
    5 Int16 "int16" 16,
    6 Int32 "int32" 32,
    7 Int64 "int64" 64,
    8 String "string" 0,
    9 Bool "bool" 8,
    10 Float16 "float16" 16,
    11 Float64 "float64" 64,
    12 UInt32 "uint32" 32,
    13 UInt64 "uint64" 64,
    14 Complex64 "complex64" 64,
    15 Complex128 "complex128" 128,
    16 BFloat16 "bfloat16" 16,
    17 Float8E4M3Fn "float8_e4m3fn" 8,
    18 Float8E4M3FnUz "float8_e4m3fnuz" 8,
    19 Float8E5M2 "float8_e5m2" 8,
    20 Float8E5M2FnUz "float8_e5m2fnuz" 8,
    21 UInt4 "uint4" 4,
    22 Int4 "int4" 4,
    23 Float4E2M1 "float4_e2m1fn" 4,
    24 Float8E8M0 "float8_e8m0fnu" 8,
    25 UInt2 "uint2" 2,
    26 Int2 "int2" 2,
    27 Float6E2M3 "float6_e2m3fn" 6,
    28 Float6E3M2 "float6_e3m2fn" 6,
}

impl ElementType {
    /// The least and greatest value of an integer or boolean type, as far as `i64` reaches.
    pub(crate) fn integer_range(self) -> Option<(i64, i64)> {
        let unused = 64 - self.bits().min(64);
        match self {
            Self::Bool => Some((0, 1)),
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64 => {
                Some((i64::MIN >> unused, i64::MAX >> unused))
            }
            Self::UInt8 | Self::UInt16 | Self::UInt32 => Some((0, i64::MAX >> (unused - 1))),
            Self::UInt64 => Some((0, i64::MAX)),
            _ => None,
        }
    }

    /// The precision, in bits, of a float type whose contents are followed.
    pub(crate) fn precision(self) -> Option<u32> {
        match self {
            Self::BFloat16 => Some(8),
            Self::Float16 => Some(11),
            Self::Float32 => Some(f32::MANTISSA_DIGITS),
            Self::Float64 => Some(f64::MANTISSA_DIGITS),
            _ => None,
        }
    }

    /// The number that `bits` stand for in a float type that has a [`precision`](Self::precision).
    pub(crate) fn float_from_bits(self, bits: u64) -> f64 {
        match self {
            Self::Float64 => f64::from_bits(bits),
            Self::BFloat16 => f32::from_bits((bits as u32) << 16).into(),
            Self::Float16 => {
                let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64);
                let magnitude = match exponent {
                    0 => fraction * 2f64.powi(-24),
                    31 if fraction == 0.0 => f64::INFINITY,
                    31 => f64::NAN,
                    _ => (1024.0 + fraction) * 2f64.powi(exponent - 25),
                };
                if bits & 0x8000 == 0 { magnitude } else { -magnitude }
            }
            _ => f32::from_bits(bits as u32).into(),
        }
    }

    /// The bits of `number` if this type holds it exactly, and of some other number if not.
    pub(crate) fn float_to_bits(self, number: f64) -> u64 {
        let single = u64::from((number as f32).to_bits());
        match self {
            Self::Float64 => number.to_bits(),
            Self::BFloat16 => single >> 16,
            Self::Float16 => {
                let magnitude = match number.abs() {
                    tiny if tiny < 2f64.powi(-14) => (tiny * 2f64.powi(24)) as u64,
                    normal if normal < 65536.0 => (single >> 13 & 0x3_ffff) - ((127 - 15) << 10),
                    nan if nan.is_nan() => 0x7e00,
                    _ => 0x7c00,
                };
                single >> 16 & 0x8000 | magnitude
            }
            _ => single,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::ElementType::{BFloat16, Float16};

    #[test]
    fn every_half_float_survives_a_round_trip() {
        assert_eq!(Float16.float_from_bits(0xc100), -2.5);
        assert_eq!(Float16.float_from_bits(0x7bff), 65504.0);
        for dtype in [Float16, BFloat16] {
            for bits in (0..=0xffff).filter(|&bits| !dtype.float_from_bits(bits).is_nan()) {
                assert_eq!(dtype.float_to_bits(dtype.float_from_bits(bits)), bits);
            }
        }
    }
}
