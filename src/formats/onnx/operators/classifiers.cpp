#include "base/fail.hpp"
#include "formats/common/indices.hpp"
#include "formats/onnx/operators/scores.hpp"
#include "formats/onnx/rules.hpp"

// Linear models and support vector machines.

namespace ulna::onnx {
namespace {

int64_t length_of(const Value& list) {
  return list.info.shape[0];
}

/// Of the node's features. Doubles stay so.
Term features_of(const OnnxNode& node) {
  const Term x = as_matrix(node.input(0));
  return x.type() == DataType::float64 ? x : x.cast(DataType::float32);
}

Term rows_for(const OnnxNode& node, Term x, const Value& list, int64_t rows) {
  check_model(length_of(list) == rows * x.extent(1),
              "its {} numbers aren't {} for each of {} features", length_of(list), rows,
              x.extent(1));
  return term_of(node, list).cast(x.type()).reshape({rows, x.extent(1)});
}

/// `intercepts` has none, one, or one for each row.
Term linear_scores(const OnnxNode& node, const Value& weights, const Value& intercepts,
                   int64_t rows) {
  const Term x = features_of(node);
  const Term bias = length_of(intercepts) > 0
                        ? term_of(node, intercepts).cast(x.type()).broadcast({rows})
                        : Term();
  return x.apply(op::MatMul{.transposed_b = true}, {rows_for(node, x, weights, rows), bias});
}

Lower linear_regressor(NodeReader& reader) {
  const Value weights = read_floats(reader, "coefficients");
  const Value intercepts = read_floats(reader, "intercepts");
  const int64_t targets = reader.positive("targets", 1);
  return [=, transform = read_transform(reader)](const OnnxNode& node) {
    return transformed(linear_scores(node, weights, intercepts, targets), transform)
        .cast(DataType::float32);
  };
}

Lower linear_classifier(NodeReader& reader) {
  // It says how the model was trained. The transform says what to compute.
  reader.ignore("multi_class");
  const Value weights = read_floats(reader, "coefficients");
  const Value intercepts = read_floats(reader, "intercepts");
  return [=, classes = Classes(reader)](const OnnxNode& node) {
    if (classes.count() != 2 || length_of(weights) != features_of(node).extent(1))
      return classes.finish(node, linear_scores(node, weights, intercepts, classes.count()));
    classes.require_transform_of_one_score();
    return classes.finish_binary(node, linear_scores(node, weights, intercepts, 1),
                                 classes.transform() == Transform::none, 0);
  };
}

/// How alike each example is to each support vector.
class Kernel {
 public:
  explicit Kernel(NodeReader& reader)
      : kind_(reader.choice<Kind>("kernel_type", {{"LINEAR", Kind::linear},
                                                  {"POLY", Kind::polynomial},
                                                  {"RBF", Kind::radial},
                                                  {"SIGMOID", Kind::sigmoid}})),
        parameters_(reader.reals("kernel_params")),
        vectors_(read_floats(reader, "support_vectors")) {
    check_model(parameters_.size() == 3 || parameters_.empty(), "it needs 3 kernel_params");
    parameters_.resize(3);
  }

  Term operator()(const OnnxNode& node, int64_t count) const {
    const double gamma = parameters_[0];
    // A distance is then a small difference of large numbers, which needs the digits.
    const Term x =
        features_of(node).cast(kind_ == Kind::radial ? DataType::float64 : DataType::float32);
    const Term vectors = rows_for(node, x, vectors_, count);
    const Term dots = x.apply(op::MatMul{.transposed_b = true}, {vectors});
    switch (kind_) {
      case Kind::linear: break;
      case Kind::polynomial:
        return (dots * gamma + parameters_[1]).apply(BinaryKind::power, parameters_[2]);
      case Kind::sigmoid: return (dots * gamma + parameters_[1]).apply(UnaryKind::tanh);
      case Kind::radial: {
        const Term squares = (x * x).sum(1) + (vectors * vectors).sum(1).flatten() - dots * 2;
        return (squares.cast(DataType::float32) * -gamma).apply(UnaryKind::exp);
      }
    }
    return dots;
  }

 private:
  enum class Kind : uint8_t { linear, polynomial, radial, sigmoid };

  Kind kind_;
  std::vector<double> parameters_;
  Value vectors_;
};

Lower svm_regressor(NodeReader& reader) {
  const Value weights = read_floats(reader, "coefficients");
  const Value rho = read_floats(reader, "rho");
  const int64_t count = reader.integer("n_supports", 0);
  check_model(length_of(rho) == 1 && (count == 0 || count == length_of(weights)),
              "it needs one rho, and a coefficient for each support vector");
  const bool finds_outliers = reader.flag("one_class");
  return [=, kernel = Kernel(reader), transform = read_transform(reader)](const OnnxNode& node) {
    const Term y = count == 0 ? linear_scores(node, weights, rho, 1)
                              : linear_scores(node.inner({kernel(node, count)}), weights, rho, 1);
    return (finds_outliers ? (y > 0).select(y.scalar(1), y.scalar(-1)) : transformed(y, transform))
        .cast(DataType::float32);
  };
}

/// Each pair of classes has a contest, in the order (0, 1), (0, 2), ... (1, 2) and so on.
class SvmClassifier {
 public:
  explicit SvmClassifier(NodeReader& reader)
      : classes_(reader),
        kernel_(reader),
        weights_(read_floats(reader, "coefficients")),
        rho_(read_floats(reader, "rho")),
        slopes_(read_floats(reader, "prob_a")),
        offsets_(read_floats(reader, "prob_b")),
        counts_(reader.integers("vectors_per_class")) {
    for (const int64_t count : counts_) {
      check_model(count >= 0, "a class can't have {} vectors", count);
      vectors_ = checked_add(vectors_, count);
    }
    if (vectors_ == 0) return;
    const int64_t classes = classes_.count();
    const int64_t pairs = classes * (classes - 1) / 2;
    check_model(classes > 1 && std::ssize(counts_) == classes && length_of(rho_) == pairs &&
                    length_of(weights_) == checked_mul(classes - 1, vectors_) &&
                    length_of(slopes_) == length_of(offsets_) &&
                    (length_of(slopes_) == 0 || length_of(slopes_) == pairs),
                "the lengths of its attributes don't suit {} classes", classes);
    if (classes == 2 && length_of(slopes_) == 0) classes_.require_transform_of_one_score();
  }

  Term operator()(const OnnxNode& node) const {
    const int64_t classes = classes_.count();
    if (vectors_ == 0) return classes_.finish(node, linear_scores(node, weights_, rho_, classes));

    // The places of each pair's two sums, and of each class's contest against each other one.
    const int64_t pairs = length_of(rho_);
    std::vector<int64_t> firsts;
    std::vector<int64_t> seconds;
    std::vector<int64_t> contests(classes * classes, 2 * pairs);
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        contests[i * classes + j] = std::ssize(firsts);
        contests[j * classes + i] = pairs + std::ssize(firsts);
        firsts.push_back(i * (classes - 1) + j - 1);
        seconds.push_back(j * (classes - 1) + i);
      }
    }
    const auto as_table = [&](Term wins) {
      return concat({wins, 1 - wins}, 1)
          .pad(1, 0, 1)
          .gather(1, node.integers(contests).reshape({classes, classes}));
    };

    const Term sums = sums_by_class(node);
    const Term scores = sums.gather(1, node.integers(firsts)) +
                        sums.gather(1, node.integers(seconds)) + term_of(node, rho_);
    const Term votes = as_table((scores > 0).cast(DataType::float32)).sum(2).squeeze(2);
    if (length_of(slopes_) == 0) {
      return classes_.finish(
          node, classes == 2 ? concat({scores.apply(UnaryKind::negate), scores}, 1) : scores,
          votes);
    }
    const Term odds = scores * term_of(node, slopes_) + term_of(node, offsets_);
    const Term chances =
        odds.apply(UnaryKind::negate).apply(UnaryKind::sigmoid).clamp({1e-7F, 1 - 1e-7F});
    return classes_.finish(node, as_table(chances).apply(op::CouplePairs{}), votes);
  }

 private:
  /// What the vectors of each class add to its contest with each of the others.
  Term sums_by_class(const OnnxNode& node) const {
    const Term likeness = kernel_(node, vectors_);
    const Term weights = term_of(node, weights_).reshape({classes_.count() - 1, vectors_});
    std::vector<Term> sums;
    int64_t first = 0;
    for (const int64_t count : counts_) {
      sums.push_back(
          likeness.slice(1, first, count)
              .apply(op::MatMul{.transposed_b = true}, {weights.slice(1, first, count)}));
      first += count;
    }
    return concat(sums, 1);
  }

  Classes classes_;
  Kernel kernel_;
  Value weights_;
  Value rho_;
  Value slopes_;
  Value offsets_;
  std::vector<int64_t> counts_;
  int64_t vectors_ = 0;
};

}  // namespace

std::vector<Rule> classifier_rules() {
  return {
      {"ai.onnx.ml:LinearClassifier", 1, takes(1).gives(2), linear_classifier},
      {"ai.onnx.ml:LinearRegressor", 1, takes(1), linear_regressor},
      {"ai.onnx.ml:SVMClassifier", 1, takes(1).gives(2), construct<SvmClassifier>},
      {"ai.onnx.ml:SVMRegressor", 1, takes(1), svm_regressor},
  };
}

}  // namespace ulna::onnx
