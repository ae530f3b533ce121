//! The JSON of the format.
//!
//! The names of these types' variants and fields are the format, so none may change or go. That is
//! why they repeat some types of the graph, which are free to. A new op is a new variant, and a new
//! parameter is a field with a default that is left out when it has that value.

use dimwise_scalar::DType;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The position of an earlier entry.
pub(super) type Ref = usize;

macro_rules! records {
    ($($item:item)*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "snake_case", deny_unknown_fields)]
        $item
    )*};
}

records! {
    pub(super) struct Document {
        pub release: String,
        pub arrays: Vec<Layout>,
        pub entries: Vec<Entry>,
        pub content: Content,
    }

    pub(super) struct Layout {
        pub dtype: String,
        pub shape: Vec<usize>,
    }

    pub(super) enum Content {
        Function { inputs: Vec<Ref>, outputs: Vec<Ref>, structure: Structure, optimize: Optimize },
        Tensor { node: Ref, by_name: bool },
        Type(Ref),
        Dim(Ref),
        Size(Ref),
        Generator {
            streams: Ref,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            key: Option<Ref>,
        },
    }

    pub(super) enum Structure { Single, List, Tuple, Keyed(Vec<Label>) }

    pub(super) enum Optimize { None, SameDraws, Full }

    pub(super) enum Entry {
        Int(i64),
        Symbol(String),
        Measured { name: String, node: Ref },
        Sum(Vec<Ref>),
        Product(Vec<Ref>),
        Quotient([Ref; 2]),
        Min(Vec<Ref>),
        Max(Vec<Ref>),
        Dim { name: String, length: Ref },
        LabelledDim { name: String, labels: Vec<Label> },
        RenamedDim { name: String, dim: Ref },
        Axis { dim: Ref, part: Part, length: Ref },
        Type {
            dtype: String,
            axes: Vec<Ref>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            indexes: Option<Ref>,
        },
        Site { operation: String, file: String, line: u32 },
        Generator { name: String, streams: u64 },
        Body { parameters: Vec<Ref>, outputs: Vec<Ref>, requires: Vec<Requirement> },
        Node {
            op: Op,
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            inputs: Vec<Ref>,
            r#type: Ref,
            site: Ref,
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            requires: Vec<Requirement>,
        },
    }

    pub(super) enum Label {
        Bool(bool),
        Int(i64),
        /// In decimal, since JSON has no NaN or infinity.
        Real(String),
        Text(String),
        Time(i128),
        Span(i128),
    }

    pub(super) enum Part { Whole, Stepped { start: Ref, step: Ref }, Listed(Vec<i64>), Unknown }

    pub(super) struct Requirement {
        pub condition: Condition,
        pub error: ErrorKind,
        pub message: String,
        pub site: Ref,
    }

    pub(super) enum Condition { Equal([Ref; 2]), AtMost([Ref; 2]), Divisible([Ref; 2]) }

    pub(super) enum ErrorKind { Shape, Index, Label, Type, Value, Overflow, Memory }

    pub(super) enum Op {
        Input(String),
        Constant(usize),
        Size(Ref),
        Positions,
        Key { generator: Ref, stream: u64 },
        Map(String),
        Cast(String),
        Check(String),
        StopGradient,
        Select(Vec<Coordinate>),
        ScatterSet(Vec<Coordinate>),
        ScatterAdd(Vec<Coordinate>),
        Reshape,
        Concatenate { axis: usize },
        Reduce { by: Reduction, axes: Vec<usize> },
        Cumulate { by: Reduction, axis: usize },
        Recurrence,
        ArgExtreme { greatest: bool },
        Sort { gives_positions: bool },
        SearchSorted { right: bool },
        Nonzero,
        Matmul,
        Cholesky { semidefinite: bool },
        Solve,
        SolveTriangular { lower: bool, unit: bool },
        Determinant(Determinant),
        Cofactors,
        Decompose { kind: Decomposition, basis: Basis },
        Draw(String),
        Sample(String),
        Scan { body: Ref, axis: Ref, reverse: bool, carries: usize, sequences: usize },
        While { body: Ref },
        Cond([Ref; 2]),
        Output(usize),
    }

    pub(super) struct Coordinate {
        pub start: Ref,
        pub steps: Vec<(Variable, Ref)>,
    }

    pub(super) enum Variable { Axis(usize), Index(usize) }

    pub(super) enum Reduction { Sum, Product, Max, Min }

    pub(super) enum Determinant { Value, Sign, LogAbs }

    pub(super) enum Decomposition { Qr, Eigen, Singular }

    pub(super) enum Basis { None, Reduced, Full }
}

/// Converts both ways between a record and the enum with the same variants.
macro_rules! mirror {
    ($($record:ident = $own:ty: $($variant:ident),*;)*) => {$(
        impl From<$own> for $record {
            fn from(own: $own) -> $record {
                type Own = $own;
                match own { $(Own::$variant => $record::$variant,)* }
            }
        }

        impl From<$record> for $own {
            fn from(record: $record) -> $own {
                match record { $($record::$variant => Self::$variant,)* }
            }
        }
    )*};
}

mirror! {
    Optimize = crate::rewrite::Optimize: None, SameDraws, Full;
    ErrorKind = dimwise_shape::ErrorKind: Shape, Index, Label, Type, Value, Overflow, Memory;
    Reduction = dimwise_scalar::Reduction: Sum, Product, Max, Min;
    Determinant = crate::ops::Determinant: Value, Sign, LogAbs;
    Decomposition = crate::ops::Decomposition: Qr, Eigen, Singular;
    Basis = crate::ops::Basis: None, Reduced, Full;
}

impl From<&dimwise_shape::Label> for Label {
    fn from(label: &dimwise_shape::Label) -> Label {
        use dimwise_shape::Label as Own;
        match label {
            Own::Bool(value) => Label::Bool(*value),
            Own::Int(value) => Label::Int(*value),
            Own::Real(value) => Label::Real(format!("{value:?}")),
            Own::Text(text) => Label::Text(text.to_string()),
            Own::Time(value) => Label::Time(*value),
            Own::Span(value) => Label::Span(*value),
        }
    }
}

pub(super) fn labels(records: Vec<Label>) -> Result<Vec<dimwise_shape::Label>> {
    use dimwise_shape::Label as Own;
    let label = |record| {
        Ok(match record {
            Label::Bool(value) => Own::Bool(value),
            Label::Int(value) => Own::Int(value),
            Label::Real(text) => {
                Own::Real(text.parse().map_err(|_| Error::value(format!("{text:?} is no number")))?)
            }
            Label::Text(text) => Own::Text(text.into()),
            Label::Time(value) => Own::Time(value),
            Label::Span(value) => Own::Span(value),
        })
    };
    records.into_iter().map(label).collect()
}

pub(super) fn dtype(name: &str) -> Result<DType> {
    known("dtype", name, DType::ALL.iter().copied().find(|dtype| dtype.name() == name))
}

/// What was `found` under a name from the file.
pub(super) fn known<T>(sort: &str, name: &str, found: Option<T>) -> Result<T> {
    found.ok_or_else(|| {
        Error::value(format!("dimwise {RELEASE} has no {sort} {name:?}; a later release may"))
    })
}

impl Document {
    pub fn parse(text: &[u8]) -> Result<Document> {
        #[derive(Deserialize)]
        struct Writer {
            release: String,
        }
        serde_json::from_slice(text).map_err(|cause| {
            let cause = cause.to_string();
            // The list of all that is known would bury the one name that is not.
            let cause = cause.split(", expected one of").next().unwrap_or_default();
            Error::value(match serde_json::from_slice(text) {
                Ok(Writer { release }) if release != RELEASE => format!(
                    "it was saved by dimwise {release}, and this is {RELEASE}, which cannot read \
                     all of it ({cause}); upgrade dimwise"
                ),
                _ => format!("it is malformed: {cause}"),
            })
        })
    }
}
