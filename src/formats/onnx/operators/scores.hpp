#pragma once

#include <initializer_list>
#include <string_view>

#include "formats/onnx/node_reader.hpp"

// What the models of `ai.onnx.ml` share: from features to scores, and from scores to labels.

namespace ulna::onnx {

/// A row for each example. A list is one example.
Term as_matrix(Term features);

inline Term term_of(const OnnxNode& node, const Value& value) {
  return node.term(node.builder().constant(value.info, value.constant));
}

template <class Number>
Value list_of(const std::vector<Number>& numbers) {
  return {{data_type_of<Number>(), {std::ssize(numbers)}},
          Constant::copy_of(std::as_bytes(std::span(numbers)))};
}

/// The one of these attributes that the node has, as a list.
Elements read_list(NodeReader& reader, std::initializer_list<std::string_view> names);
Elements read_labels(NodeReader& reader);
/// A list of floats, which is empty by default. It may be given as `name`_as_tensor.
Value read_floats(NodeReader& reader, std::string_view name);

/// By the codes that `TreeEnsemble` has for them.
enum class Transform : uint8_t { none, softmax, logistic, softmax_zero, probit };

Transform read_transform(NodeReader& reader);
Term transformed(Term scores, Transform transform);

/// A classifier's two outputs.
class Classes {
 public:
  explicit Classes(NodeReader& reader);

  int64_t count() const { return labels_.info.shape[0]; }
  Transform transform() const { return transform_; }
  /// For two classes that have one score between them.
  void require_transform_of_one_score() const;

  /// Sets the scores, and gives the label with the most `votes`, or else with the best score.
  Term finish(const OnnxNode& node, Term scores, Term votes = {}) const;
  /// The same for one column, which is the second class's. That wins above `threshold`.
  Term finish_binary(const OnnxNode& node, Term score, bool is_chance, double threshold) const;

 private:
  Value labels_;
  Transform transform_;
};

}  // namespace ulna::onnx
