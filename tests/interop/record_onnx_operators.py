"""Writes onnx_operator_cases.jsonl: what onnxruntime gives for the forms of operators that ONNX's own cases lack.

    pip install onnx onnxruntime
    python tests/interop/record_onnx_operators.py > tests/interop/onnx_operator_cases.jsonl

Element i of input number n is s = sin(n + i·i) for floats, ⌊128·s⌋ for signed integers, 128 more for unsigned ones, and
s > -0.5 for bool. Opsets that onnxruntime lacks, and the cases marked so, take the result of ONNX's reference code.
"""

import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from onnx import helper, parser
from onnx.reference import ReferenceEvaluator

Array = np.ndarray[Any, Any]
NEWEST_RUNTIME_OPSET = 25
TYPES = {"float32": "float", "float64": "double"}


class Case(NamedTuple):
    """`inputs` holds initializers too, which have values. `nodes` gives y, and perhaps y1, y2 and y3."""

    inputs: str
    nodes: str
    opset: int = 23
    functions: str = ""
    by_reference: bool = False


def arithmetic() -> Iterator[Case]:
    values = "{0,1e-30,-1e-6,0.3,-0.5,0.9999,1,-1,1.0001,3,-20,89,1e30}"
    for op in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh", "Expm1", "Log1p"):
        yield Case(f"float[13] x={values},float[1] z", f"w=Add(x,z) y={op}(w)", 29)
    yield Case("double[5] x", "y=Atan(x) y1=Asin(x) y2=Sinh(x) y3=Tan(x)", 29)
    for fmod in (0, 1):
        yield Case("float[2,1] a,float[4] b={1e-9,-0.3,7,0}", f"y=Mod<fmod={fmod}>(a,b)", 29)
    for direction in ("LEFT", "RIGHT"):
        yield Case("int8[3,1] x,int8[5] n={0,3,7,8,-1}", f'y=BitShift<direction="{direction}">(x,n)', 29)
    yield Case("int16[2,1] a,int16[3] b", "y=BitwiseAnd(a,b) y1=BitwiseOr(a,b) y2=BitwiseXor(a,b) y3=BitwiseNot(b)")
    yield Case("float[4] x", "y=BitCast<to=6>(x) y1=Shrink<lambd=0.8,bias=0.5>(x)", 29)
    yield Case("float[2,3] a,float[2,3] b", 'y=SwiGLU<alpha=0.5>(a,b) y1=GeGLU<approximate="tanh">(a,b)', 29)
    yield Case("float[2,3,2] a,float[4,3] b,float[4] c", "y=Gemm<transA=2,transB=-1,beta=0.5>(a,b,c)", 29)
    yield Case("float[3] a,float[3,2] b", "y=Gemm<transA=1>(a,b)", 29)
    yield Case(
        "float[2,3] x,float[3,2,3] w,int64[2,2] g={2,0,1,1},float[3,2] b", "y=GroupedMatMul<transB=2>(x,w,g,b)", 29
    )


def reductions() -> Iterator[Case]:
    for op in ("ReduceL1", "ReduceSumSquare", "ReduceLogSumExp"):
        yield Case("float[2,3,2] x", f"y={op}<axes=[-1,0],keepdims=0>(x) y1={op}(x)", 13)
        yield Case("float[2,0] x,float[3] z,int64[1] a={1}", f"y={op}(x,a) y1={op}<noop_with_empty_axes=1>(z)", 29)
    yield Case("int32[2,3] x,int64[1] a={-1}", "y=ReduceL1(x,a) y1=ReduceSumSquare(x,a) y2=ReduceL2(x,a)")
    yield Case(
        "float[2,3] x,float s={1000},int64[1] a={0}", "w=Mul(x,s) y=ReduceLogSumExp(w,a) e=Exp(x) y1=ReduceLogSum(e)"
    )
    yield Case("float[2,3] x,int64 a={-1}", "y=CumProd<exclusive=1,reverse=1>(x,a) y1=LogCumSumExp<axis=-1>(x)", 29)
    yield Case("float[4,2] x,int64[1] k={3}", "r=Round(x) y,y1=TopK<axis=0>(r,k) y2,y3=TopK<axis=-2,largest=0>(r,k)")
    yield Case("float[2,4] x", "y,y1=TopK<k=4>(x)", 9)
    yield Case("int64[2,4] x,int64[1] k={0}", "y,y1=TopK(x,k)")
    for opset in (11, 13):
        yield Case("float[2,2,3] x", "r=Round(x) y=Hardmax<axis=1>(r) y1=LogSoftmax<axis=1>(r)", opset)
    for reduction in ("none", "sum", "mean"):
        attributes = f'<reduction="{reduction}",ignore_index=-100>'
        nodes = f"y=NegativeLogLikelihoodLoss{attributes}(x,t,w) y1,y2=SoftmaxCrossEntropyLoss{attributes}(x,t)"
        yield Case("float[2,3,2] x,int64[2,2] t={2,-100,0,1},float[3] w={1,2,4}", nodes)
    yield Case(
        "float[1,2,5] x", "y=LpPool<kernel_shape=[2],strides=[2],ceil_mode=1,p=3>(x) y1=GlobalLpPool<p=1>(x)", 18
    )
    yield Case("float[1,1,3,4] x", 'y=LpPool<kernel_shape=[2,3],auto_pad="SAME_LOWER">(x)', 18)


def normalizations() -> Iterator[Case]:
    yield Case("float[2,4,2] x,float[4] s,float[4] b", "y=GroupNormalization<num_groups=2,epsilon=0.1>(x,s,b)")
    yield Case("float[2,4] x,float[2] s,float[2] b", "y=GroupNormalization<num_groups=2,epsilon=0.1>(x,s,b)", 18)
    yield Case("float[2,2,3] x,float[3] s", "y=RMSNormalization<axis=-2,epsilon=0.1>(x,s) y1=RMSNormalization(x,s)")
    yield Case("float16[2,4] x,float16[4] s", "y=RMSNormalization(x,s)")
    yield Case("float[3,2] x", "r=Relu(x) y=LpNormalization<axis=0,p=1>(r) y1=LpNormalization(r)")
    yield Case(
        "float[2,2,1,2] x",
        "y=MeanVarianceNormalization(x) y1=MeanVarianceNormalization<axes=[-1,0],epsilon=0.5>(x)",
        29,
    )
    yield Case("float[2,3] x,float[3] s", "y=SimplifiedLayerNormalization<epsilon=0.1>(x,s)", 18)
    operands = "float[2,2,3] x,float[1,2,3] k,float[3] s,float[3] b,float[3] c"
    yield Case(operands, "y,,,y1=com.microsoft.SkipLayerNormalization(x,k,s,b,c)")
    yield Case(operands, "y,,,y1=com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.1>(x,k,s,c)")
    gelus = "y=com.microsoft.Gelu(x) y1=com.microsoft.BiasGelu(x,b) y2=com.microsoft.FastGelu(x,b)"
    yield Case("float[2,3] x,float[3] b", gelus + " y3=com.microsoft.QuickGelu(x)")


def indexing() -> Iterator[Case]:
    yield Case("float[3,3] x,int32[2,2] at={-1,0,1,-3}", "y=GatherElements<axis=-1>(x,at) y1=GatherElements(x,at)")
    yield Case("float[2] v,int64[4] at={-1,3,-4,1},float d={3}", "y=OneHot<axis=0>(at,d,v)")
    yield Case("float[2,3] x", "y=EyeLike<k=-1,dtype=7>(x) y1=EyeLike<k=1>(x)", 18)
    yield Case("float[2,3,2] x,int64[2] n={3,2}", "y=ReverseSequence<batch_axis=0,time_axis=1>(x,n)")
    yield Case("float[2,2,5] x,int64[2] s={2,5}", "y=CenterCropPad<axes=[-1,0]>(x,s)")
    for mode in ("linear", "circular"):
        at = "{1,0}" if mode == "linear" else "{2,4}"
        yield Case(f"float[2,3,1] c,float[2,2,1] u,int64[2] at={at}", f'y=TensorScatter<mode="{mode}">(c,u,at)', 29)
    yield Case("float[2,3] x,int64[4] p={0,-4,0,3},int64[4] q={3,0,-4,0}", "y=Pad(x,p) y1=Pad(x,q)")
    yield Case("float[1,2,2,2] x", 'y=SpaceToDepth<blocksize=2,mode="CRD">(x)', 29)


def attention() -> Iterator[Case]:
    heads = "float[1,4,2,2] q,float[1,2,2,2] k,float[1,2,2,1] v"
    cache = heads + ",float[1,2,1,2] pk,float[1,2,1,1] pv"
    for mode in range(4):
        node = f"y,y1,y2,y3=Attention<is_causal=1,softcap=0.5,qk_matmul_output_mode={mode}>(q,k,v,m,pk,pv)"
        # The reference caps the scores of mode 0 too, against the definition.
        yield Case(cache + ",float[2,3] m", node, 24 if mode == 0 else 29)
    yield Case(cache + ",bool[4,1,2] m", "y,y1,y2=Attention<scale=2.0>(q,k,v,m,pk,pv)", 29)
    yield Case(heads + ",float[2,2] m", "y=Attention(q,k,v,m)")
    flat = "float[2,2,4] q,float[2,4,2] k,float[2,4,3] v,int64[2] n={4,1}"
    for window in ("is_causal=1", "is_causal=1,left_window_size=1", "left_window_size=0,right_window_size=1"):
        yield Case(flat, f"y=Attention<q_num_heads=2,kv_num_heads=1,{window}>(q,k,v,,,,n)", 29)
    for interleaved in (0, 1):
        angles = "float[3,2] c,float[3,2] s"
        given = f"float[1,2,12] x,{angles},int64[1,2] at={{2,0}}"
        attributes = f"<interleaved={interleaved},num_heads=2,rotary_embedding_dim=4>"
        yield Case(
            given, f"y=RotaryEmbedding{attributes}(x,c,s,at) y1=com.microsoft.RotaryEmbedding{attributes}(x,at,c,s)"
        )
        yield Case(
            "float[1,2,2,4] x,float[1,2,2] c,float[1,2,2] s", f"y=RotaryEmbedding<interleaved={interleaved}>(x,c,s)"
        )
    yield Case(f"float[1,2,8] x,{angles},int64[1] at={{1}}", "y=com.microsoft.RotaryEmbedding(x,at,c,s)")

    # A padded first prompt, a later one, a step with a window, and a step in a cache that has room.
    for batch, tokens, past, last, total, attributes in (
        (2, 2, 0, "1,0", 2, "scale=0.5"),
        (1, 2, 1, "2", 3, "do_rotary=1,rotary_interleaved=1,softcap=0.5"),
        (1, 1, 2, "2", 3, "local_window_size=2"),
        (2, 1, 2, "1,2", 3, "do_rotary=1"),
    ):
        size = 16 if "rotary" in attributes else 8
        rest = f"float[{batch},1,{past},{size}] pk,float[{batch},1,{past},{size}] pv,float[3,8] c,float[3,8] s"
        rest += f",int32[{batch}] last={{{last}}},int32 total={{{total}}}"
        op = f"com.microsoft.GroupQueryAttention<num_heads=2,kv_num_heads=1,{attributes}>"
        more = "pk,pv,last,total" + ",c,s" * ("rotary" in attributes)
        q, k, v, packed = (f"float[{batch},{tokens},{count * size}]" for count in (2, 1, 1, 4))
        if past == 2:
            yield Case(f"{packed} q,{rest}", f"y,y1,unread={op}(q,,,{more})")
        else:
            yield Case(f"{q} q,{k} k,{v} v,{rest}", f"y,unread,y1={op}(q,k,v,{more})")
    operands = "float[1,2,32] q,float[1,2,16] k,float[1,1,1,16] p,float[3,8] c,float[1,2,2,3] m"
    op = "com.microsoft.GroupQueryAttention<num_heads=2,kv_num_heads=1,do_rotary=1>"
    stored = ",int32[1] last={2},int32 total={3},int64[1,2] at={0,1}"
    yield Case(operands + stored, f"y,keys,values={op}(q,k,k,p,p,last,total,c,c,at,m)")


def sampling() -> Iterator[Case]:
    wide = "float s={1.7}", "g=Mul(grid,s) "
    for mode, padding in itertools.product(("linear", "nearest", "cubic"), ("zeros", "border", "reflection")):
        op = f'GridSample<mode="{mode}",padding_mode="{padding}",align_corners'
        yield Case(f"float[1,1,3,4] x,float[1,3,3,2] grid,{wide[0]}", f"{wide[1]}y={op}=0>(x,g) y1={op}=1>(x,g)", 20)
    yield Case(
        "float[2,2,1,3] x,float[2,1,2,2] g",
        'y=GridSample<mode="bilinear",padding_mode="reflection",align_corners=1>(x,g)',
        16,
    )
    yield Case("float[1,2,2,3,2] x,float[1,2,1,2,3] g", "y=GridSample(x,g)", 20)
    yield Case("float[2,2,3] t,int64[4] s={2,1,2,3}", "y=AffineGrid(t,s) y1=AffineGrid<align_corners=1>(t,s)", 20)
    yield Case("float[1,3,4] t,int64[5] s={1,1,2,1,2}", "y=AffineGrid(t,s)", 20)
    operands = "float[1,4,4,4] x,float[2,2,2,2] w,float[1,16,2,3] o,float[2] b,float[1,8,2,3] m"
    geometry = "group=2,offset_group=2,strides=[2,1],dilations=[1,2],pads=[1,0,0,1]"
    yield Case(operands, f"y=DeformConv<{geometry}>(x,w,o,b,m) y1=DeformConv<{geometry}>(x,w,o)", 22)
    regions = "float[2,1,4,5] x,float[3,4] r={0.6,1,7,5,-30,-4,40,9,3,3,3,3},int64[3] at={1,0,1}"
    for mode, ratio in itertools.product(("avg", "max"), (0, 2)):
        op = f'RoiAlign<mode="{mode}",sampling_ratio={ratio},output_height=2,output_width=2,spatial_scale=0.5>'
        yield Case(regions, f"y={op}(x,r,at)", 10 if (mode == "max") == (ratio == 0) else 16)
    for attributes in (
        "cubic_coeff_a=-0.5",
        "exclude_outside=1",
        "antialias=1",
        'coordinate_transformation_mode="asymmetric"',
    ):
        op = f'Resize<mode="cubic",{attributes}>'
        yield Case(
            "float[1,1,3,5] x,int64[4] up={1,1,4,7},float[4] down={1,1,0.7,0.6}", f"y={op}(x,,,up) y1={op}(x,,down)", 19
        )


def signals() -> Iterator[Case]:
    yield Case("float[1,6,2,2] x,int64 n={4}", "y=DFT(x,n) y1=DFT<inverse=1,axis=-2>(x)", 17, by_reference=True)
    yield Case("float[1,5,1] x,int64 n={37},int64 m={66}", "y=DFT<onesided=1>(x,n) y1=DFT<onesided=1>(x,m)", 29)
    yield Case("float[3,2,2] x,int64 n={5},int64 a={0}", "y=DFT<onesided=1,inverse=1>(x,n,a)", 29)
    yield Case("float[2,9,1] x,int64 step={3},float[4] w", "y=STFT(x,step,w)")
    yield Case("float[1,7,2] x,int64 step={2},int64 n={3}", "y=STFT<onesided=0>(x,step,,n)", 29)
    for opset in (17, 29):
        yield Case("int64 n={5}", "y=HannWindow(n) y1=HammingWindow<periodic=0>(n) y2=BlackmanWindow(n)", opset)
    yield Case(
        "int64 b={3},int64 n={16},int64 r={8000},float lo={100},float hi={4000}", "y=MelWeightMatrix(b,n,r,lo,hi)"
    )
    operands = "float[1,2,3] x,float[2,1,3] w,float[2] b,float[1,2,4] s"
    yield Case(operands, 'y,y1=CausalConvWithState<dilation=2,activation="silu">(x,w,b,s)', 29)


def unsigned(inputs: str) -> str:
    """With weights of uint8, since onnxruntime's products of uint8 and int8 saturate on AVX2."""
    return re.sub(r"\bint8", "uint8", inputs).replace("zw={0,0}", "zw={128,128}")


def quantization() -> Iterator[Case]:
    blocks = "float[2,2] s={0.01,0.002,0.3,0.04},int8[2,2] z={-3,0,5,100}"
    yield Case(
        f"float[2,3] x,{blocks}", "y=QuantizeLinear<block_size=2>(x,s,z) y1=DequantizeLinear<block_size=2>(y,s,z)"
    )
    yield Case("float[2,3] x,float[2] s={0.001,0.00001},uint16[2] z={9,30000}", "y=QuantizeLinear<axis=-2>(x,s,z)")
    for number in (21, 22, 25, 26):
        yield Case(
            "float[7] x,float s={0.1}", f"q=QuantizeLinear<output_dtype={number}>(x,s) y=DequantizeLinear(q,s)", 29
        )
    for nodes in ("r=Identity(x)", "r=Abs(x)", "r=Sub(x,x)"):
        yield Case("float[2,3] x", f"{nodes} y,y1,y2=DynamicQuantizeLinear(r)")
    yield Case("uint8[2,2,5] a,int8[5,3] b,uint8 za={255},int8[3] zb={-128,0,127}", "y=MatMulInteger(a,b,za,zb)", 29)

    scales = "float sx={0.02},uint8 zx={100},float[2] sw={0.01,0.03},int8[2] zw={0,0},float sy={0.1},uint8 zy={120}"
    bias = "int32[2] b={900,-4000},float[2] sb={0.0002,0.0006}"
    pairs = "xf=DequantizeLinear(x,sx,zx) wf=DequantizeLinear<axis={}>(w,sw,zw) bf=DequantizeLinear<axis=0>(b,sb) "
    image = f"uint8[1,2,3,3] x,int8[2,2,2,2] w,{scales},{bias}"
    window = "<pads=[1,0,0,1],strides=[1,2]>"
    yield Case(image, pairs.format(0) + f"y=Conv{window}(xf,wf,bf) r=Relu(y) y1=QuantizeLinear(r,sy,zy)", 29)
    yield Case(image, pairs.format(1) + f"y=Conv{window}(xf,wf,bf) y1=ConvTranspose(xf,wf)", 29)
    yield Case(unsigned(image), f"y=QLinearConv{window}(x,sx,zx,w,sw,zw,sy,zy,b)")
    moves = "p=MaxPool<kernel_shape=[2,2],pads=[1,0,0,1]>(xf) t=Transpose(p) y=Flatten(t) y1=QuantizeLinear(y,sx,zx)"
    yield Case(image, f"xf=DequantizeLinear(x,sx,zx) {moves} y2=QuantizeLinear(y,sy,zy)")
    matrices = f"uint8[3,4] x,int8[2,4] w,{scales},{bias},float[3,1] c"
    yield Case(
        matrices, pairs.format(0) + "y=Gemm<transB=1>(xf,wf,bf) y1=Gemm<transB=2,alpha=0.5,beta=2.0>(xf,wf,c)", 29
    )
    yield Case(matrices, pairs.format(0) + "t=Transpose(wf) y=MatMul(xf,t)", 29)
    yield Case(f"uint8[2,1,4] x,int8[2,4] w,{scales},{bias}", pairs.format(0) + "y=Gemm<transB=1>(xf,wf,bf)", 29)
    yield Case(unsigned(f"uint8[2,2,4] x,int8[4,2] w,{scales}"), "y=QLinearMatMul(x,sx,zx,w,sw,zw,sy,zy)")
    op = "com.microsoft.QGemm<transB=1,alpha=0.5>(x,sx,zx,w,sw,zw,b"
    yield Case(unsigned(matrices), f"y={op}) y1={op},sy,zy)")

    two = "uint8[1,2,2,2] a,uint8[1,2,2,2] b,float s={0.0213},uint8 z={100},float t={0.0371},uint8 u={7}"
    for op, operands in {
        "Add": "a,s,z,b,t,u,t,z",
        "Mul": "a,s,z,b,s,z,t,z",
        "Concat<axis=-1>": "t,z,a,s,z,b,t,u",
        "AveragePool<kernel_shape=[2,1]>": "a,s,z,t,z",
        "GlobalAveragePool<channels_last=0>": "a,s,z,t,z",
        "LeakyRelu<alpha=0.3>": "a,s,z,t,z",
        "Sigmoid": "a,s,z,s,u",
    }.items():
        yield Case(two, f"y=com.microsoft.QLinear{op}({operands})")
    softmax = "y=com.microsoft.QLinearSoftmax<axis=1,opset=11>(a,s,z,t,u)"
    yield Case("uint8[1,2,2] a,float s={0.02},uint8 z={100},float t={0.00390625},uint8 u={0}", softmax)

    for bits, zeros in ((4, ""), (4, "uint8[2,2] z"), (4, "float[2,3] z"), (8, "uint8[2,3] z"), (2, "uint8[2,1] z")):
        operands = f"float[2,40] x,uint8[2,3,{2 * bits}] w,float[2,3] s,float[2] b,{zeros}"
        op = f"com.microsoft.MatMulNBits<K=40,N=2,bits={bits},block_size=16>"
        yield Case(operands, f"y={op}(x,w,s,{'z' * bool(zeros)},,b)")
    for bits, zeros in ((4, ""), (4, ",z"), (8, ",z")):
        operands = f"uint8[3,{3 * bits}] w,int64[1] at={{-1}},float[3,2] s,uint8[3,{bits // 4}] z"
        yield Case(operands, f"y=com.microsoft.GatherBlockQuantized<bits={bits},block_size=16>(w,at,s{zeros})")


def control() -> Iterator[Case]:
    def function(text: str) -> str:
        return f'<domain:"local",opset_import:["":18,"local":1]>{text}'

    leaky = function("Leaky<slope>(x)=>(y){y=LeakyRelu<alpha:float=@slope>(x)}")
    twice = function("Twice<a>(x,low)=>(y,t){t=local.Leaky<slope:float=@a>(x) u=local.Leaky(t) y=Clip(u,low)}")
    calls = "t=Neg(x) y,y1=local.Twice<a=0.5>(t,low) y2,unread=local.Twice<a=3.0>(x) y3=Add(t,x)"
    yield Case("float[2,3] x,float low={-0.003}", calls, 18, leaky + twice)
    weights = function("Shift(x)=>(y){w=Constant<value=float[3]{1,2,3}>() y=Add(x,w)}")
    yield Case("float[2,3] x", "t=local.Shift(x) y=local.Shift(t)", 18, weights)

    def choice(condition: str, first: str, second: str, name: str = "r") -> str:
        branches = (f"g()=>(float[?,?] {name}){{{nodes}}}" for nodes in (first, second))
        return "If<then_branch={},else_branch={}>({})".format(*branches, condition)

    wide = "s=Shape<start=1>(x) c=Greater(s,two) "
    inner = "r=" + choice("c", "i=Neg(t)", "i=Exp(t)", "i")
    for width in (2, 3):
        outer = choice("c", f"t=Abs(x) {inner}", "t=Transpose(x) r=Concat<axis=0>(t,t)")
        yield Case(f"float[2,{width}] x,int64[1] two={{2}}", f"{wide}y={outer}", 18)
    pick = function(f"Pick<a>(x,c)=>(y){{y={choice('c', 'r=Elu<alpha:float=@a>(x)', 'r=Identity(x)')}}}")
    yield Case(
        "float[1,3] x,int64[1] two={2}", wide + "d=Not(c) y=local.Pick<a=2.0>(x,c) y1=local.Pick<a=2.0>(x,d)", 18, pick
    )


def sample(number: int, dtype: np.dtype[Any], shape: list[int]) -> Array:
    values = np.sin(number + np.arange(math.prod(shape)) ** 2).reshape(shape)
    if dtype.kind in "iu":
        values = np.floor(128 * values) + 128 * (dtype.kind == "u")
    return np.asarray(values > -0.5 if dtype.kind == "b" else values, dtype)


def results_of(case: Case, text: str, names: list[str]) -> list[Array]:
    domains = f'"":{case.opset},"com.microsoft":1,"local":1'
    model = parser.parse_model(f"<ir_version:10,opset_import:[{domains}]>g{text}")
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    feeds = {}
    for number, declared in enumerate(model.graph.input):
        tensor = declared.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[declared.name] = sample(number, dtype, [extent.dim_value for extent in tensor.shape.dim])
    if case.by_reference or case.opset > NEWEST_RUNTIME_OPSET:
        return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, feeds)]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds))


def line_of(case: Case) -> str:
    declarations = re.findall(r"\w+(?:\[[\d,]*\])? \w+(?:=\{.*?\})?", case.inputs)
    inputs, stored = (",".join(item for item in declarations if ("=" in item) == known) for known in (False, True))
    body = f"<{stored}>" * bool(stored) + f"{{{case.nodes}}}{case.functions}"
    names = sorted(set(re.findall(r"\by\d?\b", case.nodes)))
    results = results_of(case, f"({inputs})=>(){body}", names)
    outputs = ",".join(
        f"{TYPES.get(y.dtype.name, y.dtype.name)}{str(list(y.shape)).replace(' ', '') * bool(y.shape)} {name}"
        for name, y in zip(names, results, strict=True)
    )
    digits = {"float16": ".4g", "float32": ".7g"}
    values = [" ".join(format(value, digits.get(y.dtype.name, "")) for value in (y + 0).flat) for y in results]
    return json.dumps(
        {"opset": case.opset, "graph": f"({inputs})=>({outputs}){body}", "outputs": values}, separators=(",", ":")
    )


def main() -> None:
    onnxruntime.set_default_logger_severity(3)
    np.seterr(all="ignore")
    for family in (
        arithmetic,
        reductions,
        normalizations,
        indexing,
        attention,
        sampling,
        signals,
        quantization,
        control,
    ):
        for case in family():
            print(line_of(case))


if __name__ == "__main__":
    main()
