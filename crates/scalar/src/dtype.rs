use std::fmt;

/// The family of a [`DType`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Truth values.
    Bool,
    /// Two's complement integers.
    Signed,
    /// Integers from zero up.
    Unsigned,
    /// IEEE 754 numbers.
    Float,
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $kind:ident $bytes:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType {
            $(#[doc = concat!("NumPy's `", $name, "`.")] $variant,)*
        }

        impl DType {
            /// Every dtype, narrowest first within each kind.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// NumPy's name for this dtype.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            /// The family that this dtype belongs to.
            pub const fn kind(self) -> Kind {
                match self { $(DType::$variant => Kind::$kind,)* }
            }

            /// The width of one element in bytes.
            #[inline]
            pub const fn bytes(self) -> usize {
                match self { $(DType::$variant => $bytes,)* }
            }
        }
    };
}

dtypes! {
    Bool "bool" Bool 1,
    I8 "int8" Signed 1,
    I16 "int16" Signed 2,
    I32 "int32" Signed 4,
    I64 "int64" Signed 8,
    U8 "uint8" Unsigned 1,
    U16 "uint16" Unsigned 2,
    U32 "uint32" Unsigned 4,
    U64 "uint64" Unsigned 8,
    F32 "float32" Float 4,
    F64 "float64" Float 8,
}

impl DType {
    /// The dtype of this kind and width, if there is one.
    pub fn of(kind: Kind, bytes: usize) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| dtype.kind() == kind && dtype.bytes() == bytes)
    }

    /// Whether this is `float32` or `float64`.
    pub fn is_float(self) -> bool {
        self.kind() == Kind::Float
    }

    /// Whether this is a signed or unsigned integer.
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// The least and greatest value of an integer or boolean dtype.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.bytes();
        match self.kind() {
            Kind::Bool => Some((0, 1)),
            Kind::Signed => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            Kind::Unsigned => Some((0, (1 << bits) - 1)),
            Kind::Float => None,
        }
    }

    /// The float that functions such as `exp` compute in. NumPy's `float16` becomes `float32`.
    pub fn to_float(self) -> DType {
        if self == DType::F32 || self.bytes() <= 2 { DType::F32 } else { DType::F64 }
    }

    /// The dtype that holds values of both, as `numpy.promote_types` gives it.
    pub fn promote(self, other: DType) -> DType {
        let wider = |a: DType, b: DType| if a.bytes() >= b.bytes() { a } else { b };
        let mixed = |signed: DType, unsigned: DType| {
            DType::of(Kind::Signed, signed.bytes().max(2 * unsigned.bytes())).unwrap_or(DType::F64)
        };
        match (self.kind(), other.kind()) {
            (Kind::Bool, _) => other,
            (_, Kind::Bool) => self,
            (Kind::Float, _) | (_, Kind::Float) => wider(self.to_float(), other.to_float()),
            (Kind::Signed, Kind::Unsigned) => mixed(self, other),
            (Kind::Unsigned, Kind::Signed) => mixed(other, self),
            (Kind::Signed, Kind::Signed) | (Kind::Unsigned, Kind::Unsigned) => wider(self, other),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
