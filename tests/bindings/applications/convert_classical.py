"""Trains small models, and writes each as its library's converter does, with an input."""

import lightgbm
import numpy as np
import onnxmltools
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import (
    calibration,
    cluster,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline

rng = np.random.default_rng(0)
x = rng.normal(size=(400, 8)).astype(np.float32)
amounts = x[:, 0] * x[:, 1] + x[:, 2]
two = (amounts > 0).astype(np.int64)
three = np.array(["low", "middle", "high"])[np.digitize(amounts, [-0.5, 0.5])]
holed = np.where(rng.random(x.shape) < 0.1, np.nan, x).astype(np.float32)
kinds = rng.integers(0, 4, (400, 3))


def keep(name, model, rows):
    with open(f"{name}.onnx", "wb") as file:
        file.write(model.SerializeToString())
    np.save(name, rows[300:])


def scikit(name, estimator, targets=None, rows=x):
    estimator.fit(rows[:300], None if targets is None else targets[:300])
    keep(name, to_onnx(estimator, rows[:1], target_opset={"": 21, "ai.onnx.ml": 3}), rows)


def boosted(name, convert, estimator, targets):
    estimator.fit(holed[:300], targets[:300])
    keep(name, convert(estimator, initial_types=[("x", FloatTensorType([None, 8]))]), holed)


for label, targets in (("two", two), ("three", three)):
    for estimator in (
        ensemble.RandomForestClassifier(20, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
        ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
        tree.DecisionTreeClassifier(random_state=0),
        linear_model.LogisticRegression(),
        linear_model.SGDClassifier(loss="log_loss", random_state=0),
        svm.SVC(),
        svm.LinearSVC(),
        calibration.CalibratedClassifierCV(svm.LinearSVC()),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        neural_network.MLPClassifier(max_iter=20, random_state=0),
    ):
        scikit(f"{type(estimator).__name__}_{label}", estimator, targets)
    numbers = np.unique(targets, return_inverse=True)[1]
    light = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1)
    boosted(f"lightgbm_{label}", onnxmltools.convert_lightgbm, light, numbers)
    extreme = xgboost.XGBClassifier(n_estimators=20)
    boosted(f"xgboost_{label}", onnxmltools.convert_xgboost, extreme, numbers)

for estimator in (
    ensemble.ExtraTreesRegressor(20, random_state=0),
    linear_model.Ridge(),
    svm.SVR(),
    svm.OneClassSVM(),
    cluster.KMeans(3, random_state=0),
    decomposition.PCA(3),
    preprocessing.Normalizer(),
    preprocessing.Binarizer(),
    preprocessing.KBinsDiscretizer(encode="onehot-dense"),
    preprocessing.PolynomialFeatures(),
):
    scikit(type(estimator).__name__, estimator, amounts)
scikit("IsolationForest", ensemble.IsolationForest(n_estimators=5, random_state=0))
cleaned = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), svm.SVC())
scikit("pipeline", cleaned, three, holed)
scikit("one_hot", preprocessing.OneHotEncoder(sparse_output=False), rows=kinds)
scikit("ordinal", preprocessing.OrdinalEncoder(), rows=three[:, None])
scikit("tf_idf", TfidfTransformer(), rows=kinds.astype(np.float32))
light = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1)
boosted("lightgbm_amounts", onnxmltools.convert_lightgbm, light, amounts)
boosted("xgboost_amounts", onnxmltools.convert_xgboost, xgboost.XGBRegressor(), amounts)
