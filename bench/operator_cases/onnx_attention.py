"""ONNX's attention and rotary operators."""

from typing import Any

import numpy as np

from operator_cases.builders import Case, onnx_case
from operator_cases.operands import fixed, flags, floats, given, values

ENCODERS = [(128, 12, 32), (384, 12, 64)]
"""Tokens, heads, and the depth of each."""


def attention(new: int, past: int, heads: int, groups: int, depth: int, **attributes: Any) -> Case:
    query, shared = floats(1, heads, new, depth), floats(1, groups, new, depth)
    cache = [None, *[floats(1, groups, past, depth)] * 2] if past else []
    outputs = 3 if past else 1
    return onnx_case(
        "Attention", query, shared, shared, *cache, opset=23, outputs=outputs, **attributes
    )


def group_query(new: int, past: int, heads: int, groups: int, depth: int) -> Case:
    return onnx_case(
        "com.microsoft:GroupQueryAttention",
        floats(1, new, heads * depth),
        *[floats(1, new, groups * depth)] * 2,
        *[floats(1, groups, past, depth)] * 2,
        given([past + new - 1], "int32"),
        np.int32(past + new),
        num_heads=heads,
        kv_num_heads=groups,
        outputs=3,
    )


def linear(tokens: int, heads: int, depth: int, rule: str) -> Case:
    rows = floats(1, tokens, heads * depth, low=-0.1, high=0.1)
    return onnx_case(
        "LinearAttention",
        *[rows] * 3,
        floats(1, heads, depth, depth),
        floats(1, tokens, heads, high=0) if "gated" in rule else None,
        floats(1, tokens, heads, low=0) if "delta" in rule else None,
        q_num_heads=heads,
        kv_num_heads=heads,
        update_rule=rule,
        opset=27,
        outputs=2,
    )


def padding(tokens: int) -> Any:
    return given([np.arange(tokens) < tokens * 0.8], "int32")


CASES = [
    attention(197, 0, 6, 6, 64),
    attention(256, 0, 9, 3, 64, is_causal=1),
    attention(1, 512, 9, 3, 64),
    attention(128, 0, 8, 4, 128, is_causal=1, softcap=50.0),
    onnx_case("Attention", *[floats(16, 3, 49, 32)] * 3, floats(1, 3, 49, 49), opset=23),
    onnx_case("Attention", *[floats(1, 12, 128, 64)] * 3, flags(128, 128, share=0.9), opset=23),
    group_query(128, 0, 9, 3, 64),
    group_query(1, 1024, 32, 8, 64),
    linear(128, 8, 64, "gated_delta"),
    linear(1, 16, 128, "gated_delta"),
    linear(512, 4, 32, "linear"),
    *(
        onnx_case(
            "com.microsoft:MultiHeadAttention",
            *[floats(1, tokens, heads * depth)] * 3,
            fixed(floats(3 * heads * depth)),
            padding(tokens),
            num_heads=heads,
        )
        for tokens, heads, depth in ENCODERS
    ),
    onnx_case(
        "com.microsoft:MultiHeadAttention",
        floats(1, 1, 384),
        *[floats(1, 6, 1500, 64)] * 2,
        num_heads=6,
    ),
    *(
        onnx_case(
            "com.microsoft:Attention",
            floats(1, tokens, heads * depth),
            fixed(floats(heads * depth, 3 * heads * depth, low=-0.1, high=0.1)),
            fixed(floats(3 * heads * depth)),
            padding(tokens),
            num_heads=heads,
        )
        for tokens, heads, depth in ENCODERS
    ),
    *(
        onnx_case(
            "com.microsoft:QAttention",
            values("uint8", 1, tokens, heads * depth),
            fixed(values("uint8", heads * depth, 3 * heads * depth)),
            fixed(floats(3 * heads * depth)),
            *(0.01, 0.001, padding(tokens), np.uint8(128), np.uint8(128)),
            num_heads=heads,
        )
        for tokens, heads, depth in ENCODERS
    ),
    *(
        case
        for tokens, interleaved in ((1, 0), (256, 0), (256, 1))
        for x in [floats(1, 16, tokens, 64)]
        for tables in [[fixed(floats(2048, 32))] * 2]
        for places in [given([np.arange(tokens)], "int64")]
        for case in (
            onnx_case("RotaryEmbedding", x, *tables, places, interleaved=interleaved, opset=23),
            onnx_case("com.microsoft:RotaryEmbedding", x, places, *tables, interleaved=interleaved),
        )
    ),
]
