"""Operators that the `onnx` package has few or no cases for, held to onnxruntime."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
from oracle import check, infer, model, session, shape

X = "float[n,m,8] x"
Q = "float s = {0.5}, uint8 z = {1}, int32 one = {1}"
IMAGE = "uint8[n,2,m,7] x"
CACHE = "float[n,2,p,8] pk, float[n,2,p,8] pv"
TREE = """nodes_treeids=[0], nodes_nodeids=[0], nodes_featureids=[0], nodes_values=[0.0],
    nodes_modes=["LEAF"], nodes_truenodeids=[0], nodes_falsenodeids=[0]"""

# Inputs, and a node. Float scales `s` and zero points `z` are stored.
MICROSOFT = [
    (f"{X}, float[8,24] w, float[24] b", "y = Attention<num_heads=2>(x, w, b)"),
    (
        f"{X}, float[8,24] w, float[24] b, float[2,n,2,p,4] past",
        "y, now = Attention<num_heads=2, unidirectional=1>(x, w, b, , past)",
    ),
    (
        f"{X}, float[8,20] w, float[20] b",
        "y = Attention<num_heads=2, qkv_hidden_sizes=[4,4,12]>(x, w, b)",
    ),
    (
        "uint8[n,m,8] x, uint8[8,24] w, float[24] b",
        "y = QAttention<num_heads=2>(x, w, b, s, s, , z, z)",
    ),
    (f"{X}, float[n,p,8] k, float[n,p,6] v", "y = MultiHeadAttention<num_heads=2>(x, k, v)"),
    (f"{X}, float[n,2,p,4] k", "y = MultiHeadAttention<num_heads=2>(x, k, k)"),
    (
        f"float[n,m,16] x, {CACHE}",
        "y, k, v = MultiHeadAttention<num_heads=2>(x, x, x, , , , pk, pv)",
    ),
    (f"{X}, float[8] g", "y, , , t = SkipLayerNormalization(x, x, g, g)"),
    (f"{X}, float[8] g", "y, , , t = SkipSimplifiedLayerNormalization(x, x, g)"),
    (
        "int32[n,m] x, float[9,8] w, float[3,8] at, float[8] g",
        "y, mask, t = EmbedLayerNormalization(x, , w, at, , g, g, x)",
    ),
    (f"{X}, float[8] b", "y = BiasGelu(x, b)"),
    (X, "y = FastGelu(x)"),
    (X, "y = QuickGelu(x)"),
    (X, "y = Gelu(x)"),
    (
        f"{X}, int64[n,m] at, float[9,4] c",
        "y = RotaryEmbedding(x, at, c, c)",
    ),
    (f"{X}, float[n,p,8] w", "y = FusedMatMul<transB=1>(x, w)"),
    ("float[m,n,8] x, float[n,m,p] w", "y = FusedMatMul<transA=1, transBatchA=1>(x, w)"),
    (f"{X}, uint8[8,5] w", "y = DynamicQuantizeMatMul(x, w, s)"),
    ("uint8[n,m,8] x, uint8[8,5] w", "y = MatMulIntegerToFloat(x, w, s, s)"),
    (
        "float[n,m,32] x, uint8[5,1,16] w, float[5,1] scales",
        "y = MatMulNBits<K=32, N=5, bits=4, block_size=32>(x, w, scales)",
    ),
    (
        "uint8[9,16] w, int64[n,m] x, float[9,1] scales",
        "y = GatherBlockQuantized<bits=4, block_size=32, quantize_axis=1>(w, x, scales)",
    ),
    ("uint8[n,m] x, uint8[5,m] w", "y = QGemm<transB=1>(x, s, z, w, s, z)"),
    ("uint8[n,m] x, uint8[m,5] w", "y = QGemm(x, s, z, w, s, z, , s, z)"),
    ("float[n,m] x, float[m,5] w", 'y = FusedGemm<activation="Relu">(x, w)'),
    ("float[n,2,m] x, float[4,2,3] w", 'y = FusedConv<activation="Relu", strides=[2]>(x, w)'),
    (
        "uint8[n,m,7,2] x, uint8[4,2,3,3] w",
        "y = QLinearConv<channels_last=1>(x, s, z, w, s, z, s, z)",
    ),
    (IMAGE, "y = NhwcMaxPool<kernel_shape=[2,2]>(x)"),
    (IMAGE, "y = QLinearAveragePool<kernel_shape=[2,3], strides=[2,2]>(x, s, z, s, z)"),
    (IMAGE, "y = QLinearGlobalAveragePool<channels_last=1>(x, s, z, s, z)"),
    (f"{IMAGE}, uint8[p,1] b", "y = QLinearAdd(x, s, z, b, s, z, s, z)"),
    (f"{IMAGE}, uint8[7] b", "y = QLinearMul(b, s, z, x, s, z, s, z)"),
    (IMAGE, "y = QLinearConcat<axis=2>(s, z, x, s, z, x, s, z)"),
    (f"{IMAGE}, bool[m,1] c", "y = QLinearWhere(c, x, s, z, x, s, z, s, z)"),
    (IMAGE, "y = QLinearSigmoid(x, s, z, s, z)"),
    (IMAGE, "y = QLinearLeakyRelu(x, s, z, s, z)"),
    (IMAGE, "y = QLinearSoftmax<opset=13>(x, s, z, s, z)"),
    (X, "y = QuantizeLinear(x, s, z)"),
    (IMAGE, "y = DequantizeLinear(x, s, z)"),
    ("float[n,3] x, float[m,3] w", 'y = CDist<metric="euclidean">(x, w)'),
    (
        "float[n,1,8] x, float[n,2,p,4] k",
        "y = DecoderMaskedMultiHeadAttention<num_heads=2>(x, k, k)",
    ),
    (
        "float[n,1,8] x, float[n,2,6,4] past, int32[1] used",
        "y, k, v = MultiHeadAttention<num_heads=2>(x, x, x, , , , past, past, used)",
    ),
    (
        "float[n,m,4] x, float[n,m,8] k, float[n,m,12] v",
        'y, state = LinearAttention<q_num_heads=2, kv_num_heads=4, update_rule="linear">(x, k, v)',
    ),
    (
        f"{X}, float[n,m,4] k, float[n,m,6] v",
        'y, state = LinearAttention<q_num_heads=4, kv_num_heads=2, update_rule="linear">(x, k, v)',
    ),
    ("float[n,4,m] x, float[4,1,3] w", "y, state = CausalConvWithState<dilation=2>(x, w)"),
    (
        "int32[n,m] x, uint8[9,8] w, uint8[3,8] at, uint8[8] g",
        "y, t = QEmbedLayerNormalization(x, , w, at, , g, g, x, s, s, , s, s, z, z, , z, z)",
    ),
    (
        "float[n,m,3] x, uint8[1,3,8] w, uint8[1,2,8] r, float[1] a, uint8[1] b",
        "y, h, c = DynamicQuantizeLSTM<hidden_size=2>(x, w, r, , , , , , a, b, a, b)",
    ),
    (
        "float[n,m,12] x, int64[3,n,m] at, float[9,3] c",
        "y = MRotaryEmbedding<num_heads=2, mrope_section=[1,1,1]>(x, at, c, c)",
    ),
    (
        "float[n,m,5] x, uint8[80] w, float[5] a",
        "y = MatMulBnb4<K=32, N=5, block_size=32, quant_type=0, transB=0>(x, w, a)",
    ),
    (
        "float[n,8] x, float[n,2] r, float[2,8,8] w, float[2,8,4] v",
        'y = MoE<k=1, activation_type="swiglu", swiglu_fusion=1>(x, r, w, , v)',
    ),
    (f"{X}, float[4] g", "y = GatedRMSNorm(x, g, x)"),
    (f"{X}, float[8] g", "y = BranchwiseRMSNorm<num_branches=2>(x, g)"),
    (f"{X}, float[n,m,1] g", "y = GatedAdd(x, x, g)"),
    (X, "y = ScaledSiLU(x)"),
    (X, "y = ExpandDims(x, one)"),
    ("float[n,2,m,5] x, int32[1,1,m,5] k", "y = MaxpoolWithMask<kernel_shape=[2,2]>(x, k)"),
    (f"{X}, int64[p,2] at", "y = GatherND(x, at)"),
    ("float[n,2,m,3] x, float[n,p,5,2] g", "y = GridSample(x, g)"),
]
ML = [
    ("float[n,4] x, int64[m] at", "y = ArrayFeatureExtractor(x, at)"),
    ("float[n,m] x", "y = Binarizer(x)"),
    ("float[n,2] x", "y = Imputer<imputed_value_floats=[0.0, 1.0]>(x)"),
    ("int64[n,m] x", 'y = Normalizer<norm="L1">(x)'),
    ("int64[n,2] x", "y = Scaler<offset=[0.0, 1.0], scale=[1.0, 2.0]>(x)"),
    ("string[n] x", 'y = CategoryMapper<cats_strings=["a"], cats_int64s=[1]>(x)'),
    ("int64[n] x", 'y = CategoryMapper<cats_strings=["a"], cats_int64s=[1]>(x)'),
    ("string[n,m] x", 'y = LabelEncoder<keys_strings=["a"], values_floats=[1.0]>(x)'),
    ("int64[n,m] x", "y = OneHotEncoder<cats_int64s=[0,1,2]>(x)"),
    ("float[n,2] x, float[n,3] w", "y = FeatureVectorizer<inputdimensions=[2,3]>(x, w)"),
    ("float[n,1] x", "y = LinearRegressor<coefficients=[1.0, 2.0], targets=2>(x)"),
    (
        "float[n,1] x",
        "y, p = LinearClassifier<coefficients=[1.0], intercepts=[0.0], classlabels_ints=[0,1]>(x)",
    ),
    (
        "float[1] x",
        """y, p = LinearClassifier<coefficients=[1.0, 2.0, 3.0], intercepts=[0.0, 0.0, 0.0],
            classlabels_strings=["a", "b", "c"]>(x)""",
    ),
    (
        "float[n,1] x",
        "y = SVMRegressor<coefficients=[1.0], rho=[0.0], kernel_params=[1.0, 0.0, 1.0]>(x)",
    ),
    (
        "float[n,1] x",
        f"""y, p = SVMClassifier<coefficients={[1.0] * 12}, rho={[0.0] * 6},
            support_vectors={[1.0] * 4}, vectors_per_class=[1,1,1,1],
            kernel_params=[1.0, 0.0, 1.0], classlabels_ints=[0,1,2,3]>(x)""",
    ),
    (
        "float[n,1] x",
        f"""y = TreeEnsembleRegressor<{TREE}, n_targets=3, target_treeids=[0],
            target_nodeids=[0], target_ids=[0], target_weights=[1.0]>(x)""",
    ),
    (
        "float[n,1] x",
        f"""y, p = TreeEnsembleClassifier<{TREE}, classlabels_int64s=[0,1,2], class_treeids=[0],
            class_nodeids=[0], class_ids=[0], class_weights=[1.0]>(x)""",
    ),
]
# With the opset, for forms that later ones replaced and for corners of windows.
STANDARD = [
    (7, "float[n,1,m] x", "y = Squeeze<axes=[1]>(x)"),
    (7, "float[n,m] x", "y = Unsqueeze<axes=[0,3]>(x)"),
    (7, "float[n,m] x", "y = Slice<starts=[1], ends=[-1], axes=[1]>(x)"),
    (7, "float[n,m] x", "y = Pad<pads=[1,0,2,-1]>(x)"),
    (7, "float[n,5] x", "y, t = Split<axis=1, split=[2,3]>(x)"),
    (7, "float[n,m] x", "y, t = Split<axis=1>(x)"),
    (7, "float[n,m] x", "y, t = TopK<k=2>(x)"),
    (7, "float[n,m] x", "y = ReduceSum<axes=[1], keepdims=0>(x)"),
    (7, "float[1,1,n,m] x", "y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x)"),
    (7, "float[n,m,3] x, float[1,8,3] w, float[1,8,2] r", "y, h, c = LSTM<hidden_size=2>(x, w, r)"),
    (7, "float[n,2,m,3] x", "y = ImageScaler<scale=2.0, bias=[0.0, 1.0]>(x)"),
    (7, "float[n,m] x", "y = ScaledTanh<alpha=1.0, beta=2.0>(x)"),
    (7, "float[n,m] x", "y = Multinomial<sample_size=4>(x)"),
    (7, "float[1,2,4,4] x, float[n,5] r", "y = MaxRoiPool<pooled_shape=[2,3]>(x, r)"),
    (18, "float[n,m] x", "y, a, b = Split<num_outputs=3>(x)"),
    (20, "float[n,m] x, float[p,1] w", 'y = Einsum<equation="...j,kj">(x, w)'),
    (20, "float[n,4,m] x, float[4,3,3] w", "y = ConvTranspose<group=2, strides=[2]>(x, w)"),
    (20, "float[1,1,n] x, float[1,1,p] w", "y = Conv<dilations=[2], pads=[1,2]>(x, w)"),
    (20, "float[1,1,n] x, float[1,1,3] w", 'y = Conv<auto_pad="SAME_LOWER", strides=[2]>(x, w)'),
    (
        20,
        "float[1,1,n] x, float[1,1,2] w",
        'y = ConvTranspose<auto_pad="SAME_UPPER", strides=[3]>(x, w)',
    ),
    (20, "float[1,1,n] x", "y = MaxPool<kernel_shape=[3], strides=[3]>(x)"),
    (20, "float[1,1,n] x", "y = LpPool<kernel_shape=[2], strides=[3], pads=[1,1], ceil_mode=1>(x)"),
    (20, "float[n,m,2,2] x", "y = DepthToSpace<blocksize=1>(x)"),
    (20, "float[1,1,n,m] x", "y = SpaceToDepth<blocksize=2>(x)"),
    (20, f"{X}, float[8] g", "y, t = SimplifiedLayerNormalization(x, g)"),
]


def in_domain(domain, cases):
    return [(20, inputs, node.replace(" = ", f" = {domain}.", 1)) for inputs, node in cases]


@pytest.mark.parametrize(
    ("opset", "inputs", "node"),
    [*in_domain("com.microsoft", MICROSOFT), *in_domain("ai.onnx.ml", ML), *STANDARD],
    ids=lambda part: str(part).split(" = ")[-1].split("(")[0].split("<")[0],
)
def test_every_output_is_resolved_and_right(opset, inputs, node):
    assert check(model(inputs, node, stored=Q, opset=opset), (1, 2, 3, 6)).resolved == 1


@pytest.mark.parametrize("query", ["float[1,m,48] x, float[1,m,16] k", "float[1,m,80] x"])
def test_grouped_query_attention_grows_its_cache(query):
    body = f"""
        s = Shape(mask)  n = Squeeze(s)  total = Cast<to=6>(n)
        last = Sub(s, one)  used = Cast<to=6>(last)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads=6, kv_num_heads=2>(
            x, {"k, k" if " k" in query else ","}, past, past, used, total)
    """
    proto = model(f"{query}, float[1,2,p,8] past, float[t] mask", body, stored="int64 one = {1}")
    bindings = [{"m": m, "p": p, "t": t} for m, p, t in [(3, 0, 3), (1, 4, 5), (1, 9, 5)]]
    assert check(proto, bindings=bindings).resolved == 1


def test_sparse_attention_keeps_its_cache():
    stored = "int32[1,2] rows = {0, 1}, int32[1,1] columns = {0}, int32 all = {3}, int32[1] k = {3}"
    body = """y, keys, values = com.microsoft.SparseAttention
        <num_heads=4, kv_num_heads=2, sparse_block_size=16>
        (x, , , past, past, rows, columns, all, k)"""
    proto = model("float[1,3,64] x, float[1,2,16,8] past", body, stored=stored)
    # The kernel runs only on a cache that is updated in place.
    cache = np.zeros((1, 2, 16, 8), np.float32)
    runtime, held = session(proto, every_value=True), ort.OrtValue.ortvalue_from_numpy(cache)
    binding = runtime.io_binding()
    binding.bind_cpu_input("x", np.ones((1, 3, 64), np.float32))
    binding.bind_ortvalue_input("past", held)
    binding.bind_output("y")
    binding.bind_ortvalue_output("keys", held)
    binding.bind_ortvalue_output("values", held)
    runtime.run_with_iobinding(binding)
    result = infer(proto)
    claimed = [shape(result, name) for name in ("y", "keys", "values")]
    assert claimed == [output.shape() for output in binding.get_outputs()]


def test_packed_attention_agrees_with_the_inference_of_onnxruntime():
    """These operators have no kernel for the CPU."""
    body = """
        t, offsets, starts, longest = com.microsoft.RemovePadding(x, counts)
        a = com.microsoft.PackedAttention<num_heads=2>(t, w, b, offsets, starts)
        v = com.microsoft.PackedMultiHeadAttention<num_heads=2>(t, t, a, , offsets, starts)
        y = com.microsoft.RestorePadding(v, offsets)
    """
    proto = model(f"{X}, int32[n] counts, float[8,12] w, float[12] b", body)
    result, theirs = infer(proto), SymbolicShapeInference.infer_shapes(proto).graph
    assert len(theirs.value_info) == 7
    for value in theirs.value_info:
        lengths = [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        known = {"token_count": "tokens", "batch_size + 1": "n + 1"}
        assert shape(result, value.name) == [known.get(it, it) for it in lengths]


def test_maps():
    body = """
        x = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(words)
        y = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 4]>(x)
    """
    result = infer(model("map(string, float) words", body))
    assert result.values["x"].type == "float32[1, 2]"
    assert result.values["y"].type == "sequence<map<int64, float32[]>>"


def test_no_standard_operator_is_unknown():
    domains = ("", "ai.onnx.ml")
    unknown = []
    for schema in (it for it in onnx.defs.get_all_schemas() if it.domain in domains):
        proto = model("float[2,2] x", "y = Identity(x)")
        proto.graph.node[0].op_type, proto.graph.node[0].domain = schema.name, schema.domain
        try:
            unknown += [it for it in infer(proto).diagnostics if "unknown operator" in it.message]
        except ValueError as error:
            assert schema.name in str(error)  # noqa: PT017 (most operators refuse this input)
    assert not unknown
