"""The models and encoders of `ai.onnx.ml`, and the operators on strings.

Every input and output is a tensor of numbers, so a cast stands on each side of a string.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

import onnx_nodes
from operator_cases.builders import Built, Case, onnx_case, onnx_graph_case
from operator_cases.operands import floats, integers

FEATURES = 32
ROWS = floats(1000, FEATURES)
IDS = integers(1000, 4)
RNG = np.random.default_rng(0)


def ml_case(name: str, *operands: Any, **attributes: Any) -> Case:
    return onnx_case(f"ai.onnx.ml:{name}", *operands, **attributes)


def numbers(count: int) -> list[float]:
    return list(RNG.uniform(-1, 1, count))


def forest(name: str, trees: int, depth: int, rows: int, classes: int = 0) -> Case:
    """Full trees, in which node `i` has the children `2i + 1` and `2i + 2`."""
    x = floats(rows, FEATURES)

    def build(rng: np.random.Generator) -> Built:
        size, branches = 2 ** (depth + 1) - 1, 2**depth - 1
        tree, node = np.divmod(np.arange(trees * size), size)
        is_leaf = node >= branches
        prefix = "class" if classes else "target"
        votes = max(classes, 1)
        attributes = {
            "nodes_treeids": tree,
            "nodes_nodeids": node,
            "nodes_featureids": rng.integers(0, FEATURES, node.size),
            "nodes_values": rng.uniform(-0.5, 0.5, node.size),
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
            "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
            "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
            f"{prefix}_treeids": tree[is_leaf].repeat(votes),
            f"{prefix}_nodeids": node[is_leaf].repeat(votes),
            f"{prefix}_ids": np.tile(np.arange(votes), is_leaf.sum()),
            f"{prefix}_weights": rng.uniform(0, 1, is_leaf.sum() * votes),
        }
        own = {"classlabels_int64s": range(classes), "outputs": 2} if classes else {"n_targets": 1}
        lists = {key: value.tolist() for key, value in attributes.items()}
        made = onnx_nodes.Node(f"ai.onnx.ml:{name}", x.array(rng), **lists, **own)
        if classes:
            made.model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
        return made.model.SerializeToString(), list(made.feed.values())

    return Case("onnx", f"ai.onnx.ml:{name}", f"{trees} trees of depth {depth}, {x}", build)


def stumps(count: int) -> Case:
    tensors: dict[str, Any] = {
        "nodes_modes": np.zeros(count, np.uint8),
        "nodes_splits": np.array(numbers(count), np.float32),
        "leaf_weights": np.array(numbers(2 * count), np.float32),
    }
    return ml_case(
        "TreeEnsemble",
        ROWS,
        ml_opset=5,
        n_targets=1,
        tree_roots=range(count),
        nodes_featureids=[i % FEATURES for i in range(count)],
        nodes_truenodeids=range(count),
        nodes_falsenodeids=range(count, 2 * count),
        nodes_trueleafs=[1] * count,
        nodes_falseleafs=[1] * count,
        leaf_targetids=[0] * 2 * count,
        **{name: numpy_helper.from_array(array) for name, array in tensors.items()},
    )


def with_strings(name: str, body: str) -> Case:
    """`body` makes the strings `t` of the strings `s`."""
    text = f"g (int64[4000] x) => (int64[4000] y) {{ s = Cast<to=8>(x) {body} y = Cast<to=7>(t) }}"
    return onnx_graph_case(name, "between casts", text, integers(4000, low=1))


KERNEL = {
    "kernel_type": "RBF",
    "kernel_params": [0.1, 0.0, 0.0],
    "support_vectors": numbers(300 * FEATURES),
}

CASES = [
    *(
        case
        for rows in (1, 1000)
        for case in (
            forest("TreeEnsembleRegressor", 500, 6, rows),
            forest("TreeEnsembleClassifier", 500, 8, rows, classes=3),
        )
    ),
    stumps(200),
    ml_case("LinearRegressor", ROWS, coefficients=numbers(FEATURES), intercepts=[1.0]),
    ml_case(
        "LinearClassifier",
        ROWS,
        outputs=2,
        classlabels_ints=range(10),
        coefficients=numbers(10 * FEATURES),
        intercepts=numbers(10),
        post_transform="SOFTMAX",
    ),
    ml_case("SVMRegressor", ROWS, n_supports=300, coefficients=numbers(300), rho=[0.5], **KERNEL),
    ml_case(
        "SVMClassifier",
        ROWS,
        outputs=2,
        classlabels_ints=range(3),
        vectors_per_class=[100] * 3,
        coefficients=numbers(600),
        rho=numbers(3),
        **KERNEL,
    ),
    ml_case("ArrayFeatureExtractor", ROWS, [3, 1, 20]),
    ml_case("Binarizer", ROWS),
    ml_case("FeatureVectorizer", ROWS, ROWS, inputdimensions=[FEATURES] * 2),
    ml_case("Imputer", ROWS, imputed_value_floats=numbers(FEATURES), replaced_value_float=np.nan),
    ml_case("LabelEncoder", IDS, keys_int64s=range(80), values_floats=numbers(80)),
    ml_case("Normalizer", ROWS, norm="L1"),
    ml_case("OneHotEncoder", IDS, cats_int64s=range(20)),
    ml_case("Scaler", ROWS, offset=numbers(FEATURES), scale=numbers(FEATURES)),
    onnx_case(
        "TfIdfVectorizer",
        integers(100, 100, high=10),
        mode="TF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
        pool_int64s=[*range(10), *range(10)],
        ngram_counts=[0, 10],
        ngram_indexes=range(15),
    ),
    with_strings(
        "ai.onnx.ml:CategoryMapper",
        't = ai.onnx.ml.CategoryMapper<cats_int64s=[1], cats_strings=["5"], default_string="7">(x)',
    ),
    with_strings("StringConcat", "t = StringConcat(s, s)"),
    with_strings(
        "StringNormalizer", 't = StringNormalizer<case_change_action="LOWER", locale="C.UTF-8">(s)'
    ),
    with_strings("StringSplit", 'p, n = StringSplit<delimiter=",">(s) t = Squeeze(p)'),
]
