//! Field numbers of the ONNX messages, as the format's specification gives them.

macro_rules! messages {
    ($($message:ident { $($name:ident = $number:literal),* })*) => {
        $(pub mod $message { $(pub const $name: u32 = $number;)* })*
    };
}

messages! {
    model { IR_VERSION = 1, GRAPH = 7, OPSET = 8, TRAINING = 20, FUNCTION = 25 }
    opset { DOMAIN = 1, VERSION = 2 }
    training { INITIALIZATION = 1, ALGORITHM = 2 }
    function {
        NAME = 1, INPUT = 4, OUTPUT = 5, NODE = 7, OPSET = 9, DOMAIN = 10, DEFAULT = 11,
        VALUE_INFO = 12, OVERLOAD = 13
    }
    graph {
        NODE = 1, INITIALIZER = 5, INPUT = 11, OUTPUT = 12, VALUE_INFO = 13, QUANTIZATION = 14,
        SPARSE_INITIALIZER = 15
    }
    quantization { TENSOR = 1, PARAMETER = 2 }
    node { INPUT = 1, OUTPUT = 2, NAME = 3, OP_TYPE = 4, ATTRIBUTE = 5, DOMAIN = 7, OVERLOAD = 8 }
    attribute {
        NAME = 1, FLOAT = 2, INT = 3, STRING = 4, TENSOR = 5, GRAPH = 6, FLOATS = 7, INTS = 8,
        STRINGS = 9, TENSORS = 10, GRAPHS = 11, TYPE = 14, KIND = 20, REFERENCE = 21, SPARSE = 22,
        SPARSES = 23
    }
    attribute_kind { FLOAT = 1, INT = 2, STRING = 3, FLOATS = 6, INTS = 7, STRINGS = 8 }
    tensor {
        DIMS = 1, DATA_TYPE = 2, FLOATS = 4, INT32S = 5, INT64S = 7, NAME = 8, RAW = 9,
        DOUBLES = 10, UINT64S = 11, EXTERNAL = 13, LOCATION = 14
    }
    sparse { VALUES = 1, INDICES = 2, DIMS = 3 }
    entry { KEY = 1, VALUE = 2 }
    value_info { NAME = 1, TYPE = 2 }
    type_kind { TENSOR = 1, SEQUENCE = 4, MAP = 5, OPAQUE = 7, SPARSE = 8, OPTIONAL = 9 }
    tensor_type { ELEMENT = 1, SHAPE = 2 }
    container_type { ELEMENT = 1 }
    map_type { KEY = 1, VALUE = 2 }
    shape { DIM = 1 }
    dim { VALUE = 1, PARAM = 2 }
}

/// The messages that a tensor can lie within.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Model,
    Training,
    Function,
    Graph,
    Node,
    Attribute,
    Sparse,
    Tensor,
}

impl Kind {
    /// The kind of the field with this number, if a tensor can lie within it.
    pub fn child(self, number: u32) -> Option<Kind> {
        Some(match (self, number) {
            (Kind::Model, model::TRAINING) => Kind::Training,
            (Kind::Model, model::FUNCTION) => Kind::Function,
            (Kind::Model, model::GRAPH)
            | (Kind::Training, training::INITIALIZATION | training::ALGORITHM)
            | (Kind::Attribute, attribute::GRAPH | attribute::GRAPHS) => Kind::Graph,
            (Kind::Function, function::NODE) | (Kind::Graph, graph::NODE) => Kind::Node,
            (Kind::Function, function::DEFAULT) | (Kind::Node, node::ATTRIBUTE) => Kind::Attribute,
            (Kind::Graph, graph::SPARSE_INITIALIZER)
            | (Kind::Attribute, attribute::SPARSE | attribute::SPARSES) => Kind::Sparse,
            (Kind::Graph, graph::INITIALIZER)
            | (Kind::Attribute, attribute::TENSOR | attribute::TENSORS)
            | (Kind::Sparse, sparse::VALUES | sparse::INDICES) => Kind::Tensor,
            _ => return None,
        })
    }
}
