//! Which rule each operator has.

use super::scalar::{Binary, Unary};
use super::*;
use ElementType as E;

const FIRST: Of = Of::Input(0);
const RULE: Of = Of::Rule;
const BOOL: Of = Of::Fixed(E::Bool);
const FLOAT: Of = Of::Fixed(E::Float32);
const INT32: Of = Of::Fixed(E::Int32);
const INT64: Of = Of::Fixed(E::Int64);
const UINT8: Of = Of::Fixed(E::UInt8);
const STRING: Of = Of::Fixed(E::String);
const STASH: Of = Of::AttributeOr("stash_type", &FLOAT);

macro_rules! table {
    ($($domain:literal { $($($op:literal)|+ => [$($of:expr),+] $shapes:expr,)* })*) => {
        /// The rule of an operator that has no subgraph to run.
        pub fn find(domain: &str, op: &str) -> Option<Rule> {
            Some(match domain {
                $($domain => match op {
                    $($($op)|+ => Rule { types: &[$($of),+], shapes: $shapes },)*
                    _ => return None,
                },)*
                _ => return None,
            })
        }
    };
}

table! {
    "" {
        "Constant" => [RULE] create::constant,
        "ConstantOfShape" => [RULE] create::constant_of_shape,
        "Shape" => [INT64] create::shape,
        "Size" => [INT64] create::size,
        "Range" => [FIRST] create::range,
        "OneHot" => [Of::Input(2)] create::one_hot,
        "EyeLike" => [Of::AttributeOr("dtype", &FIRST)] create::eye_like,
        "RandomNormal" | "RandomUniform" => [Of::AttributeOr("dtype", &FLOAT)] create::shape_attribute,
        "RandomNormalLike" | "RandomUniformLike" | "Bernoulli"
            => [Of::AttributeOr("dtype", &FIRST)] elementwise::same_shape,
        "Multinomial" => [Of::AttributeOr("dtype", &INT32)] create::multinomial,

        "Identity" | "MemcpyFromHost" | "MemcpyToHost" => [RULE] elementwise::identity,
        "Cast" => [Of::AttributeOr("to", &RULE)] elementwise::cast,
        "CastLike" => [Of::Input(1)] elementwise::cast,
        "BitCast" => [Of::AttributeOr("to", &RULE)] elementwise::same_shape,
        "Add" => [FIRST] |cx| elementwise::binary(cx, Binary::Add),
        "Sub" => [FIRST] |cx| elementwise::binary(cx, Binary::Sub),
        "Mul" => [FIRST] |cx| elementwise::binary(cx, Binary::Mul),
        "Div" => [FIRST] |cx| elementwise::binary(cx, Binary::Div),
        "Pow" => [FIRST] |cx| elementwise::binary(cx, Binary::Pow),
        "Mod" => [FIRST] |cx| elementwise::binary(cx, if cx.flag("fmod") { Binary::Rem } else { Binary::Mod }),
        "Sum" => [FIRST] |cx| elementwise::variadic(cx, Some(Binary::Add)),
        "Min" => [FIRST] |cx| elementwise::variadic(cx, Some(Binary::Min)),
        "Max" => [FIRST] |cx| elementwise::variadic(cx, Some(Binary::Max)),
        "And" => [BOOL] |cx| elementwise::binary(cx, Binary::Min),
        "Or" => [BOOL] |cx| elementwise::binary(cx, Binary::Max),
        "Xor" => [BOOL] |cx| elementwise::binary(cx, Binary::Differ),
        "Equal" => [BOOL] |cx| elementwise::binary(cx, Binary::Equal),
        "Less" => [BOOL] |cx| elementwise::binary(cx, Binary::Less),
        "LessOrEqual" => [BOOL] |cx| elementwise::binary(cx, Binary::AtMost),
        "Greater" => [BOOL] |cx| elementwise::binary(cx, Binary::Greater),
        "GreaterOrEqual" => [BOOL] |cx| elementwise::binary(cx, Binary::AtLeast),
        "Mean" | "BitShift" | "BitwiseAnd" | "BitwiseOr" | "BitwiseXor" | "PRelu" | "StringConcat"
            => [FIRST] |cx| elementwise::variadic(cx, None),
        "GeGLU" | "SwiGLU" => [FIRST] elementwise::equal_shapes,
        "Where" => [Of::Input(1)] elementwise::select,
        "Clip" => [FIRST] elementwise::clip,
        "Neg" => [FIRST] |cx| elementwise::unary(cx, Unary::Neg),
        "Abs" => [FIRST] |cx| elementwise::unary(cx, Unary::Abs),
        "Sign" => [FIRST] |cx| elementwise::unary(cx, Unary::Sign),
        "Relu" => [FIRST] |cx| elementwise::unary(cx, Unary::Relu),
        "Not" => [BOOL] |cx| elementwise::unary(cx, Unary::Not),
        "Floor" => [FIRST] |cx| elementwise::unary(cx, Unary::Floor),
        "Ceil" => [FIRST] |cx| elementwise::unary(cx, Unary::Ceil),
        "Round" => [FIRST] |cx| elementwise::unary(cx, Unary::Round),
        "Sqrt" => [FIRST] |cx| elementwise::unary(cx, Unary::Sqrt),
        "Reciprocal" => [FIRST] |cx| elementwise::unary(cx, Unary::Reciprocal),
        "Acos" | "Acosh" | "Asin" | "Asinh" | "Atan" | "Atanh" | "BitwiseNot" | "Celu" | "Cos"
            | "Cosh" | "CumProd" | "Elu" | "Erf" | "Exp" | "Expm1" | "Gelu" | "GroupNormalization"
            | "HardSigmoid" | "HardSwish" | "InstanceNormalization" | "LRN" | "LeakyRelu" | "Log"
            | "Log1p" | "MeanVarianceNormalization" | "Mish" | "ReverseSequence" | "RotaryEmbedding"
            | "Scatter" | "ScatterElements" | "Selu" | "Shrink" | "Sigmoid" | "Sin" | "Sinh"
            | "Softplus" | "Softsign" | "Swish" | "Tan" | "Tanh" | "TensorScatter"
            | "ThresholdedRelu"
            => [FIRST] elementwise::same_shape,
        // Dropped from the standard before opset 10, but old vision models still carry them.
        "Affine" | "ImageScaler" | "ParametricSoftplus" | "Scale" | "ScaledTanh"
            => [FIRST] elementwise::same_shape,
        "Softmax" | "LogSoftmax" | "Hardmax" | "LpNormalization" | "LogCumSumExp"
            => [FIRST] elementwise::along_axis,
        "IsInf" | "IsNaN" | "RegexFullMatch" => [BOOL] elementwise::same_shape,
        "Dropout" => [FIRST, RULE] network::dropout,

        "Reshape" => [FIRST] reshape::reshape,
        "Flatten" => [FIRST] reshape::flatten,
        "Squeeze" => [FIRST] reshape::squeeze,
        "Unsqueeze" => [FIRST] reshape::unsqueeze,
        "Transpose" => [FIRST] layout::transpose,
        "Concat" => [FIRST] layout::concat,
        "Expand" => [FIRST] layout::expand,
        "Tile" => [FIRST] layout::tile,
        "Pad" => [FIRST] layout::pad,
        "Trilu" => [FIRST] layout::triangle,
        "CenterCropPad" => [FIRST] layout::center_crop_pad,
        "DepthToSpace" => [FIRST] layout::depth_to_space,
        "SpaceToDepth" => [FIRST] layout::space_to_depth,
        "Slice" => [FIRST] slice::slice,
        "Split" => [FIRST] slice::split,
        "Gather" => [FIRST] gather::gather,
        "GatherElements" => [FIRST] gather::gather_elements,
        "GatherND" => [FIRST] gather::gather_nd,
        "ScatterND" => [FIRST] gather::scatter_nd,
        "NonZero" => [INT64] gather::non_zero,
        "Compress" => [FIRST] gather::compress,
        "Unique" => [FIRST, INT64] gather::unique,
        "TopK" => [FIRST, INT64] gather::top_k,
        "NonMaxSuppression" => [INT64] gather::non_max_suppression,

        "ReduceSum" => [FIRST] |cx| reduce::reduce(cx, Some(Binary::Add)),
        "ReduceProd" => [FIRST] |cx| reduce::reduce(cx, Some(Binary::Mul)),
        "ReduceMin" => [FIRST] |cx| reduce::reduce(cx, Some(Binary::Min)),
        "ReduceMax" => [FIRST] |cx| reduce::reduce(cx, Some(Binary::Max)),
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMean"
            | "ReduceSumSquare" => [FIRST] |cx| reduce::reduce(cx, None),
        "ArgMax" | "ArgMin" => [INT64] reduce::arg_extreme,
        "CumSum" => [FIRST] reduce::cumulative_sum,

        "MatMul" => [FIRST] |cx| common_dtype(cx, 0).and_then(|_| linear::matmul(cx, 1)),
        "MatMulInteger" => [INT32] |cx| linear::matmul(cx, 1),
        "QLinearMatMul" => [Of::Input(7)] |cx| linear::matmul(cx, 3),
        "Gemm" => [FIRST] |cx| linear::gemm(cx, 1, 2),
        "GroupedMatMul" => [FIRST] linear::grouped_matmul,
        "Einsum" => [FIRST] linear::einsum,
        "Det" => [FIRST] linear::determinant,

        "Conv" | "DeformConv" => [FIRST] |cx| convolution::conv(cx, 1),
        "ConvInteger" => [INT32] |cx| convolution::conv(cx, 1),
        "QLinearConv" => [Of::Input(7)] |cx| convolution::conv(cx, 3),
        "ConvTranspose" => [FIRST] convolution::conv_transpose,
        "CausalConvWithState" => [FIRST] convolution::causal_conv,
        "AveragePool" | "LpPool" | "MaxPool" => [FIRST, INT64] convolution::pool,
        "GlobalAveragePool" | "GlobalLpPool" | "GlobalMaxPool" => [FIRST] convolution::global_pool,
        "MaxUnpool" => [FIRST] convolution::max_unpool,
        "Col2Im" => [FIRST] convolution::columns_to_image,
        "Resize" | "Upsample" => [FIRST] resize::resize,
        "GridSample" => [FIRST] resize::grid_sample,
        "AffineGrid" => [FIRST] resize::affine_grid,
        "RoiAlign" | "MaxRoiPool" => [FIRST] resize::regions,

        "BatchNormalization" => [FIRST, Of::Input(3)] network::batch_norm,
        "LayerNormalization" => [FIRST, STASH] network::layer_norm,
        "RMSNormalization" | "SimplifiedLayerNormalization" => [Of::Input(1), STASH] network::layer_norm,
        "RNN" | "GRU" | "LSTM" => [FIRST] network::recurrent,
        "NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss" => [FIRST] network::loss,
        "Attention" => [FIRST, FIRST, Of::Input(2), FIRST] attention::standard,
        "LinearAttention" => [FIRST, Of::InputOr(3, &FIRST)] attention::linear,

        "QuantizeLinear" => [Of::InputOr(2, &Of::AttributeOr("output_dtype", &UINT8))] elementwise::same_shape,
        "DequantizeLinear" => [Of::AttributeOr("output_dtype", &Of::Input(1))] elementwise::same_shape,
        "DynamicQuantizeLinear" => [UINT8, FLOAT, UINT8] quantized::dynamic_quantize,
        "DequantizePacked" => [Of::AttributeOr("output_dtype", &FLOAT)] create::shape_attribute,
        "Pack" => [Of::AttributeOr("output_type", &UINT8)] quantized::pack,
        "Unpack" => [UINT8] quantized::unpack,

        "DFT" => [FIRST] signal::dft,
        "STFT" => [FIRST] signal::stft,
        "BlackmanWindow" | "HammingWindow" | "HannWindow"
            => [Of::AttributeOr("output_datatype", &FLOAT)] signal::window,
        "MelWeightMatrix" => [Of::AttributeOr("output_datatype", &FLOAT)] signal::mel_weights,
        "ImageDecoder" => [UINT8] signal::decode_image,
        "StringNormalizer" => [STRING] ml::normalize_strings,
        "StringSplit" => [STRING, INT64] ml::split_strings,
        "TfIdfVectorizer" => [FLOAT] ml::tf_idf,

        "SequenceEmpty" => [RULE] sequence::empty,
        "SequenceConstruct" => [RULE] sequence::construct,
        "SequenceInsert" => [RULE] sequence::insert,
        "SequenceErase" => [RULE] sequence::erase,
        "SequenceAt" => [FIRST] sequence::at,
        "SequenceLength" => [INT64] sequence::length,
        "SplitToSequence" => [RULE] sequence::split,
        "ConcatFromSequence" => [FIRST] sequence::concat,
        "Optional" => [RULE] sequence::optional,
        "OptionalHasElement" => [BOOL] sequence::has_element,
        "OptionalGetElement" => [RULE] sequence::get_element,
    }
    "ai.onnx.ml" {
        "ArrayFeatureExtractor" => [FIRST] ml::extract_features,
        "Binarizer" | "Imputer" => [FIRST] elementwise::same_shape,
        "Normalizer" | "Scaler" => [FLOAT] elementwise::same_shape,
        "CategoryMapper" | "LabelEncoder" => [RULE] ml::encode_labels,
        "OneHotEncoder" => [FLOAT] ml::one_hot_encode,
        "CastMap" => [RULE] ml::cast_map,
        "DictVectorizer" => [FIRST] ml::vectorize_dict,
        "FeatureVectorizer" => [FLOAT] ml::vectorize_features,
        "LinearClassifier" | "SVMClassifier" | "TreeEnsembleClassifier" => [RULE, FLOAT] ml::classify,
        "LinearRegressor" | "SVMRegressor" | "TreeEnsembleRegressor" => [FLOAT] ml::regress,
        "TreeEnsemble" => [FIRST] ml::regress,
        "ZipMap" => [RULE] ml::zip_map,
    }
    "ai.onnx.preview" {
        "FlexAttention" => [FIRST] attention::standard,
    }
    "ai.onnx.preview.training" {
        "Adagrad" | "Adam" | "Momentum" => [RULE] network::optimizer,
        "Gradient" => [RULE] network::gradient,
    }
    "com.microsoft.nchwc" {
        "ReorderInput" | "ReorderOutput" => [FIRST] convolution::reorder_channels,
        "Conv" => [FIRST] |cx| convolution::conv(cx, 1),
        "AveragePool" | "MaxPool" => [FIRST] convolution::pool,
        "GlobalAveragePool" | "GlobalMaxPool" => [FIRST] convolution::global_pool,
        "Upsample" => [FIRST] resize::resize,
    }
    "com.microsoft" {
        "BiasAdd" | "BiasGelu" | "BiasSoftmax" | "BranchwiseRMSNorm" | "FastGelu" | "GatedAdd"
            | "GatedRMSNorm" | "Gelu" | "GroupNorm" | "Inverse" | "MoE" | "MRotaryEmbedding"
            | "QLinearLeakyRelu" | "QLinearSigmoid" | "QLinearSoftmax" | "QMoE" | "QOrderedGelu"
            | "QOrderedLayerNormalization" | "QuickGelu" | "RotaryEmbedding" | "ScaledSiLU"
            | "SkipGroupNorm"
            => [FIRST] elementwise::same_shape,
        "BiasDropout" => [FIRST, BOOL] elementwise::same_shape,
        "BiasSplitGelu" => [FIRST] network::split_gelu,
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization"
            => [FIRST, FLOAT, FLOAT, FIRST] network::skip_layer_norm,
        "EmbedLayerNormalization" => [Of::Input(2), INT32, Of::Input(2)] network::embed_layer_norm,
        "QEmbedLayerNormalization" => [FLOAT, INT32] network::embed_layer_norm,
        "DynamicQuantizeLSTM" => [FIRST] network::recurrent,

        "Attention" | "DecoderMaskedSelfAttention" => [FIRST] |cx| attention::projected(cx, 4),
        "QAttention" => [Of::Input(2)] |cx| attention::projected(cx, 8),
        "MultiHeadAttention" => [FIRST] |cx| attention::multi_head(cx, 6),
        "DecoderMaskedMultiHeadAttention" => [FIRST] |cx| attention::multi_head(cx, 5),
        "GroupQueryAttention" => [FIRST, Of::InputOr(3, &FIRST), Of::InputOr(4, &FIRST), FIRST] attention::grouped,
        "SparseAttention" => [FIRST] attention::sparse,
        "LinearAttention" => [FIRST, Of::InputOr(3, &FIRST)] attention::linear_with_window,
        "PackedAttention" => [FIRST] attention::packed_projected,
        "PackedMultiHeadAttention" => [FIRST] attention::packed_multi_head,
        "RemovePadding" => [FIRST, INT32] attention::remove_padding,
        "RestorePadding" => [FIRST] attention::restore_padding,
        "LongformerAttention" => [FIRST] elementwise::same_shape,
        "RelativePositionBias" => [FIRST] attention::relative_position_bias,

        "FusedMatMul" | "FusedMatMulActivation" | "TransposeMatMul" | "GemmFastGelu"
            => [FIRST] |cx| linear::matmul(cx, 1),
        "DynamicQuantizeMatMul" => [FIRST] |cx| linear::matmul(cx, 1),
        "MatMulIntegerToFloat" => [Of::Input(2)] |cx| linear::matmul(cx, 1),
        "MatMulNBits" | "MatMulBnb4" => [FIRST] quantized::packed_matmul,
        "FusedGemm" => [FIRST] |cx| linear::gemm(cx, 1, 2),
        "QGemm" => [Of::InputOr(8, &FLOAT)] |cx| linear::gemm(cx, 3, 6),
        "CDist" => [FIRST] linear::distances,

        "FusedConv" | "NhwcConv" | "NhwcFusedConv" => [FIRST] |cx| convolution::conv(cx, 1),
        "QLinearConv" => [Of::Input(7)] |cx| convolution::conv(cx, 3),
        "CausalConvWithState" => [FIRST] convolution::causal_conv,
        "MaxpoolWithMask" | "NhwcMaxPool" | "QLinearAveragePool" => [FIRST] convolution::pool,
        "QLinearGlobalAveragePool" => [FIRST] convolution::global_pool,
        "GridSample" => [FIRST] resize::grid_sample,

        "QuantizeLinear" => [Of::InputOr(2, &UINT8)] elementwise::same_shape,
        "DequantizeLinear" => [Of::Input(1)] elementwise::same_shape,
        "QLinearAdd" | "QLinearMul" => [FIRST] |cx| quantized::broadcast(cx, &[0, 3]),
        "QLinearWhere" => [Of::Input(1)] |cx| quantized::broadcast(cx, &[0, 1, 4]),
        "QLinearConcat" => [Of::Input(1)] quantized::concat,
        "QLinearReduceMean" => [FIRST] reduce::by_attribute,
        "GatherBlockQuantized" => [Of::Input(2)] quantized::gather_blocks,
        "GatherND" => [FIRST] gather::gather_nd,
        "ExpandDims" => [FIRST] reshape::unsqueeze,
        "Range" => [FIRST] create::range,
        "Trilu" => [FIRST] layout::triangle,
    }
}
