"""The operators of `ai.onnx.ml`, against ONNX Runtime and ONNX's own evaluator."""

from statistics import NormalDist

import numpy as np
import pytest
from onnx import numpy_helper

import ulna
from onnx_nodes import ML, Fixed, Node, check, floats, parse

TESTS = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
WORDS = ["ant", "bée", "", "dog"]
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [1, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [0.25, 0.75],
    "n_targets": 1,
}


def ml(name, *operands, **attributes):
    return Node(f"{ML}:{name}", *operands, **attributes)


def strings(*words):
    return np.array(words, object)


def on_thresholds(rng, *shape):
    """Few different values, so that many equal a threshold."""
    return rng.choice(np.float32([-1, -0.5, -0.0, 0, 1e-40, 0.5, 1, np.inf, np.nan]), shape)


def grow(rng, prefix, targets, trees=11, lowest_weight=-1):
    nodes, votes = [], []

    def add(tree, depth):
        place = len(nodes)
        number = sum(node[0] == tree for node in nodes)
        nodes.append((tree, number, 0, 0.0, "LEAF", 0, 0, 0))
        if depth == 0 or rng.random() < 0.15:
            votes.extend(
                (tree, number, target, rng.uniform(lowest_weight, 1)) for target in targets
            )
        else:
            test = (int(rng.integers(4)), float(rng.integers(-2, 3) / 2), str(rng.choice(TESTS)))
            children = add(tree, depth - 1), add(tree, depth - 1)
            nodes[place] = (tree, number, *test, *children, int(rng.integers(2)))
        return number

    for tree in range(trees):
        add(tree, 4)
    fields = (
        "treeids nodeids featureids values modes truenodeids falsenodeids missing_value_tracks_true"
    )
    names = [f"nodes_{field}" for field in fields.split()]
    names += [f"{prefix}_{field}" for field in ("treeids", "nodeids", "ids", "weights")]
    return dict(
        zip(names, map(list, [*zip(*nodes, strict=True), *zip(*votes, strict=True)]), strict=True)
    )


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("rows", "dtype"), [(1, "f4"), (7, "f4"), (150, "f4"), (70, "f8")])
def test_tree_regressors(aggregate, rows, dtype):
    rng = np.random.default_rng(rows)
    x = on_thresholds(rng, rows, 4).astype(dtype)
    settings = {"n_targets": 2, "base_values": [0.5, -2.0], "aggregate_function": aggregate}
    ml("TreeEnsembleRegressor", x, **settings, **grow(rng, "target", [0, 1])).check()


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_tree_classifiers(transform):
    rng = np.random.default_rng(1)
    settings = {"classlabels_strings": WORDS[:3], "post_transform": transform, "outputs": 2}
    ml(
        "TreeEnsembleClassifier",
        on_thresholds(rng, 40, 4),
        **settings,
        **grow(rng, "class", range(3)),
    ).check()


@pytest.mark.parametrize(
    ("transform", "lowest", "trees"), [("NONE", 0, 1), ("NONE", -1, 5), ("LOGISTIC", -1, 5)]
)
def test_two_classes_with_one_score(transform, lowest, trees):
    rng = np.random.default_rng(2)
    settings = {"classlabels_int64s": [5, 7], "post_transform": transform, "base_values": [0.1]}
    forest = grow(rng, "class", [0], trees, lowest)
    ml("TreeEnsembleClassifier", on_thresholds(rng, 60, 4), outputs=2, **settings, **forest).check()


def test_a_forest_gives_the_same_bits_for_any_batch_and_threads():
    rng = np.random.default_rng(3)
    x = on_thresholds(rng, 3000, 4)
    node = ml("TreeEnsembleRegressor", x, n_targets=1, **grow(rng, "target", [0], 40))
    node.model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    whole = node.load(backends="reference")(x)
    session = node.load(threads=3)
    for rows in (0, 1, 9, 65, 3000):
        np.testing.assert_array_equal(session(x[:rows]), whole[:rows], strict=True)


@pytest.mark.parametrize("missing", [0, 1])
def test_set_membership(missing):
    members = [3, -1, 8, 2.5, 40]
    x = np.float32([*range(-2, 10), 2.5, 40, np.nan])[:, None]
    tensors = {
        "nodes_modes": np.uint8([6]),
        "nodes_splits": np.float32([0]),
        "membership_values": np.float32([*members, np.nan]),
        "leaf_weights": np.float32([1, 0]),
    }
    lists = dict.fromkeys(["tree_roots", "nodes_featureids", "nodes_truenodeids"], (0,))
    lists |= dict.fromkeys(["nodes_falsenodeids", "nodes_trueleafs", "nodes_falseleafs"], (1,))
    lists |= {"leaf_targetids": [0, 0], "nodes_missing_value_tracks_true": [missing]}
    lists |= {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    expected = np.isin(x, members) | (np.isnan(x) & bool(missing))
    ml("TreeEnsemble", x, ml_opset=5, n_targets=1, **lists).check(expected.astype("f4"))


def test_a_tree_may_be_one_long_chain():
    count = 50_000
    nodes = {
        "nodes_treeids": [0] * (count + 2),
        "nodes_nodeids": range(count + 2),
        "nodes_featureids": [0] * (count + 2),
        "nodes_values": np.arange(count + 2.0),
        "nodes_modes": ["BRANCH_EQ"] * count + ["LEAF"] * 2,
        "nodes_truenodeids": [count + 1] * (count + 2),
        "nodes_falsenodeids": range(1, count + 3),
        "target_nodeids": [count, count + 1],
    }
    x = np.float32([[0], [count - 1], [0.5]])
    ml("TreeEnsembleRegressor", x, **STUMP | nodes).check(np.float32([[0.75], [0.75], [0.25]]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [9, 0, 0]}, "has no node 9"),
        ({"nodes_featureids": [2, 0, 0]}, "feature 2, but a row has only 2"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"target_ids": [0, 1]}, "votes for 1"),
        ({"nodes_values": [0.5]}, "1 entries instead of 3"),
        ({"base_values": [1.0, 2.0]}, "2 base values"),
    ],
)
@pytest.mark.parametrize("backends", ["cpu", "reference"])
def test_damaged_trees_are_refused(damage, message, backends):
    node = ml("TreeEnsembleRegressor", np.zeros((1, 2), "f4"), **STUMP | damage)
    with pytest.raises(ulna.InvalidModelError, match=message):
        node.load(backends=backends).run(node.feed)


def test_probit_inverts_the_normal_distribution():
    chances = np.float32([1e-6, 0.01, 0.3, 0.5, 0.9, 0.9999])
    expected = np.float32([NormalDist().inv_cdf(float(p)) for p in chances])
    node = ml("LinearRegressor", chances[:, None], coefficients=[1.0], post_transform="PROBIT")
    node.check(expected[:, None])


@pytest.mark.parametrize(
    ("classes", "rows", "transform"),
    [(3, 3, "SOFTMAX"), (2, 2, "LOGISTIC"), (2, 1, "LOGISTIC"), (2, 1, "NONE")],
)
def test_linear_classifiers(classes, rows, transform):
    rng = np.random.default_rng(4)
    weights = {"coefficients": floats(rng, rows * 5), "intercepts": floats(rng, rows)}
    settings = {"classlabels_ints": range(3, 3 + classes), "post_transform": transform}
    ml("LinearClassifier", floats(rng, 20, 5), outputs=2, **weights, **settings).check()


def test_linear_regressors():
    rng = np.random.default_rng(5)
    weights = {"coefficients": floats(rng, 10), "intercepts": floats(rng, 2)}
    ml("LinearRegressor", floats(rng, 6, 5), targets=2, **weights).check()
    ml("LinearRegressor", floats(rng, 5), targets=2, **weights).check()


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("counts", [[2, 3], [2, 1, 3, 2]])
@pytest.mark.parametrize("calibrated", [False, True])
def test_support_vector_machines(kernel, counts, calibrated):
    rng = np.random.default_rng(6)
    x, vectors, pairs = floats(rng, 30, 4), sum(counts), len(counts) * (len(counts) - 1) // 2
    shared = {
        "kernel_type": kernel,
        "kernel_params": [0.7, 0.2, 3.0],
        "support_vectors": floats(rng, vectors * 4),
    }
    own = {
        "classlabels_strings": WORDS[: len(counts)],
        "vectors_per_class": counts,
        "coefficients": floats(rng, (len(counts) - 1) * vectors),
        "rho": floats(rng, pairs),
    }
    if calibrated:
        own |= {"prob_a": floats(rng, pairs) - 2, "prob_b": floats(rng, pairs)}
    ml("SVMClassifier", x, outputs=2, **shared, **own).check()
    own = {"n_supports": vectors, "coefficients": floats(rng, vectors), "rho": [0.1]}
    ml("SVMRegressor", x, one_class=int(calibrated), **shared, **own).check()


X = np.float32([[-4, 2, np.nan], [1, 0.5, 3], [0, 0, 0]])
FINITE = np.nan_to_num(X)


@pytest.mark.parametrize(
    "node",
    [
        ml("ArrayFeatureExtractor", X, np.int64([[2], [0]])),
        ml("ArrayFeatureExtractor", Fixed(strings(*WORDS)), np.int64([3, 1, 1])),
        ml("Binarizer", FINITE, threshold=0.5),
        ml(
            "CategoryMapper",
            strings("dog", "eel", ""),
            cats_strings=WORDS,
            cats_int64s=[9, 8, 7, 6],
            default_int64=4,
        ),
        ml(
            "CategoryMapper",
            np.int64([6, 0, 8]),
            cats_strings=WORDS,
            cats_int64s=[9, 8, 7, 6],
            default_string="?",
        ),
        ml("FeatureVectorizer", FINITE, FINITE[:, :1], inputdimensions=[2, 3]),
        ml("Imputer", X, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan),
        ml("Imputer", np.int64([[1, -1]]), imputed_value_int64s=[5], replaced_value_int64=-1),
        ml("LabelEncoder", FINITE, keys_floats=[0.5, -0.0, 3.0], values_strings=WORDS[:3]),
        ml("LabelEncoder", X, ml_opset=4, keys_floats=[np.nan, 2.0], values_int64s=[1, 2]),
        ml(
            "LabelEncoder", strings("dog", "x"), ml_opset=1, classes_strings=WORDS, default_int64=-7
        ),
        *(ml("Normalizer", FINITE, norm=norm) for norm in ("MAX", "L1", "L2")),
        ml("OneHotEncoder", strings("dog", "eel", "")[:, None], cats_strings=WORDS),
        ml("OneHotEncoder", FINITE, cats_int64s=[3, 0, -4]),
        ml("Scaler", X, offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0]),
        ml("Scaler", np.int64([[3, 4]]), offset=[1.0], scale=[0.5]),
    ],
    ids=lambda node: node.model.graph.node[0].op_type,
)
def test_encoders(node):
    node.check()


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 8, 9, 1000])
def test_every_key_of_a_dictionary_is_found(count):
    keys = np.random.default_rng(count).permutation(count) * 3 - count
    x = np.arange(-count - 2, 2 * count + 2)
    ml("LabelEncoder", x, keys_int64s=keys, values_int64s=range(count)).check()


def test_an_unknown_category_is_an_error_if_the_model_says_so():
    node = ml("OneHotEncoder", np.int64([1, 5]), cats_int64s=[1, 2], zeros=0)
    with pytest.raises(ulna.Error, match="OneHotEncoder"):
        node.run()


@pytest.mark.parametrize(
    ("ports", "node", "value"),
    [
        (
            "(float[N,2] x) => (seq(map(int64, float)) y)",
            "ZipMap<classlabels_int64s=[7,3]>",
            X[:, :2],
        ),
        (
            "(float[2] x) => (seq(map(string, float)) y)",
            'ZipMap<classlabels_strings=["b","a"]>',
            X[0, :2],
        ),
        (
            "(map(string, float) x) => (float[1,3] y)",
            'DictVectorizer<string_vocabulary=["a","c","b"]>',
            {"b": 2.0, "z": 9.0, "a": 4.0},
        ),
        ("(map(int64, float) x) => (float[1,3] y)", "CastMap", {5: 2.0, 1: 9.0, 3: 4.0}),
    ],
)
def test_maps(ports, node, value):
    check(parse(f"g {ports} {{ y = {ML}.{node}(x) }}"), {"x": value})


def test_a_map_of_strings_which_onnx_runtime_cant_be_given():
    node = 'CastMap<cast_to="TO_INT64", map_form="SPARSE", max_map=4>'
    model = parse(f"g (map(int64, string) x) => (int64[1,4] y) {{ y = {ML}.{node}(x) }}")
    check(model, {"x": {2: "17", 0: "-3"}}, [np.int64([[-3, 0, 17, 0]])])


def test_a_newer_opset_is_refused():
    with pytest.raises(ulna.UnsupportedError, match="opset 6, which is after 5"):
        ml("Binarizer", X, ml_opset=6).load()
