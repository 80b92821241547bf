#include "formats/onnx/operators/scores.hpp"

#include <cmath>
#include <numbers>

#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "formats/common/indices.hpp"

namespace ulna::onnx {
namespace {

/// The inverse of the normal distribution: Winitzki's estimate, and then two of Newton's steps.
Term probit(Term chances) {
  using std::numbers::pi;
  constexpr double fit = 0.147;
  const Term y = chances.cast(DataType::float64) * 2 - 1;
  const Term log = (1 - y * y).apply(UnaryKind::log);
  const Term middle = log / 2 + 2 / (pi * fit);
  const Term square = (middle * middle - log / fit).apply(UnaryKind::sqrt) - middle;
  const Term estimate = square.apply(UnaryKind::sqrt) * y.apply(UnaryKind::sign);
  Term x = estimate;
  for (int step = 0; step < 2; ++step)
    x = x - (x.apply(UnaryKind::erf) - y) * (x * x).apply(UnaryKind::exp) * (std::sqrt(pi) / 2);
  return (log.equals(-HUGE_VAL).select(estimate, x) * std::numbers::sqrt2).cast(chances.type());
}

}  // namespace

Term as_matrix(Term features) {
  if (features.rank() <= 1) return features.reshape({1, features.elements()});
  return features.reshape({features.extent(0), features.shape().elements(1, features.rank())});
}

Elements read_list(NodeReader& reader, std::initializer_list<std::string_view> names) {
  std::optional<Elements> found;
  for (const std::string_view name : names) {
    if (!reader.has(name)) continue;
    const Elements list = reader.elements(name);
    check_model(list.stored.info.shape.rank() == 1, "its attribute {:?} should be a list", name);
    // Some converters write the others too, with nothing in them.
    const auto is_empty = [](const Elements& any) { return any.stored.info.shape[0] == 0; };
    check_model(!found || is_empty(*found) || is_empty(list), "it has more than one of {}",
                join(names));
    if (!found || !is_empty(list)) found = list;
  }
  check_model(found.has_value(), "it needs one of the attributes {}", join(names));
  return found.value_or(Elements{});
}

Elements read_labels(NodeReader& reader) {
  return read_list(reader, {"classlabels_ints", "classlabels_int64s", "classlabels_strings"});
}

Value read_floats(NodeReader& reader, std::string_view name) {
  const std::string wide = text("{}_as_tensor", name);
  if (!reader.has(name) && !reader.has(wide))
    return {{DataType::float32, {0}}, Constant::copy_of({})};
  const Value list = read_list(reader, {name, wide}).stored;
  check_model(is_float(list.info.type), "its attribute {:?} should hold floats", name);
  return list;
}

Transform read_transform(NodeReader& reader) {
  using enum Transform;
  return reader.choice<Transform>("post_transform", {{"NONE", none},
                                                     {"SOFTMAX", softmax},
                                                     {"LOGISTIC", logistic},
                                                     {"SOFTMAX_ZERO", softmax_zero},
                                                     {"PROBIT", probit}});
}

Term transformed(Term scores, Transform transform) {
  switch (transform) {
    case Transform::none: break;
    case Transform::softmax: return scores.apply(op::Softmax{1});
    case Transform::logistic: return scores.apply(UnaryKind::sigmoid);
    case Transform::probit: return probit(scores);
    case Transform::softmax_zero: {
      const Term counts = scores.apply(UnaryKind::abs) > 1e-7;
      return counts.select(scores, scores.scalar(-HUGE_VAL)).apply(op::Softmax{1});
    }
  }
  return scores;
}

Classes::Classes(NodeReader& reader) : transform_(read_transform(reader)) {
  const Elements labels = read_labels(reader);
  labels_ = labels.stored;
  check_model(count() > 0, "it has no classes");
  reader.gives(0, labels.carried);
}

void Classes::require_transform_of_one_score() const {
  check_supported(transform_ == Transform::none || transform_ == Transform::logistic,
                  "the post_transform {} of one score for two classes", name_of(transform_));
}

Term Classes::finish(const OnnxNode& node, Term scores, Term votes) const {
  node.set_output(1, transformed(scores, transform_).cast(DataType::float32));
  return term_of(node, labels_).gather(0, lower::arg_extremum(votes ? votes : scores, 1, {}));
}

Term Classes::finish_binary(const OnnxNode& node, Term score, bool is_chance,
                            double threshold) const {
  const Term other = is_chance ? 1 - score : score.apply(UnaryKind::negate);
  node.set_output(1, transformed(concat({other, score}, 1), transform_).cast(DataType::float32));
  return term_of(node, labels_).gather(0, (score.squeeze(1) > threshold).cast(DataType::int32));
}

}  // namespace ulna::onnx
