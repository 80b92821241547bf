#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/builder.hpp"

namespace ulna::onnx {

/// A value together with its builder, so that a lowering reads as the formula that it implements.
/// Axes are checked, and may be negative. An empty term stands for an omitted operand.
class Term {
 public:
  Term() = default;
  Term(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  operator ValueId() const { return id_; }  // NOLINT(google-explicit-constructor)
  Builder& builder() const { return *builder_; }
  /// Another value of the same builder.
  Term with(ValueId id) const { return {*builder_, id}; }

  const TensorInfo& info() const { return builder_->info(id_); }
  const Shape& shape() const { return info().shape; }
  int rank() const { return shape().rank(); }
  int64_t elements() const { return shape().elements(); }
  DataType type() const { return info().type; }
  const Quantization& quantization() const { return info().quantization; }
  Encoding encoding() const { return Encoding::of(info()); }
  bool is_constant() const { return builder_->is_constant(id_); }
  /// The only element of a constant.
  double number() const;
  /// The same axis, counted from 0.
  int axis(int64_t axis) const;
  int64_t extent(int64_t axis) const { return shape()[this->axis(axis)]; }

  // Constants of this term's type.
  Term scalar(double value) const;
  Term filled(const Shape& shape, double value) const;
  Term constant(const Shape& shape, std::span<const double> values) const;

  /// Adds a node that reads this term, and then those of `others` that aren't empty.
  Term apply(Op op, std::initializer_list<Term> others = {},
             const std::optional<Encoding>& encoding = {}) const;
  Term apply(UnaryKind kind) const;
  Term apply(BinaryKind kind, Term other) const;
  Term apply(BinaryKind kind, double other) const { return apply(kind, scalar(other)); }
  Term clamp(const Bounds& bounds) const;
  Term select(Term if_true, Term if_false) const;
  /// These keep the reduced axes.
  Term reduce(ReduceKind kind, Axes axes) const;
  Term sum(int64_t axis) const { return reduce(ReduceKind::sum, Axes::only(this->axis(axis))); }

  Term cast(DataType type) const;
  /// 16-bit floats as float32, for a formula that must round only once.
  Term widen() const;
  Term relabel(const Quantization& quantization) const;

  /// One extent may be -1.
  Term reshape(const Shape& shape) const;
  Term flatten() const { return reshape({elements()}); }
  /// All the elements along `axis` of a tensor of `rank` axes.
  Term along(int axis, int rank) const;
  Term unsqueeze(int64_t axis) const;
  Term squeeze(int64_t axis) const;
  Term broadcast(const Shape& shape) const;
  /// Per-channel quantisation follows its axis.
  Term transpose(const Shape& axes) const;
  Term move_axis(int64_t from, int64_t to) const;
  Term slice(int64_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  /// One index along `axis`, without that axis.
  Term at(int64_t axis, int64_t index) const { return slice(axis, index, 1).squeeze(axis); }
  Term gather(int64_t axis, Term indices) const;
  /// `gather(0, rows)`, for which a negative row is out of range too.
  Term look_up(Term rows) const;
  /// Negative amounts crop.
  Term pad(int64_t axis, int64_t before, int64_t after, double fill = 0) const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_{};
};

/// There must be at least one part.
Term concat(const std::vector<Term>& parts, int64_t axis);

// Adding an empty term, or multiplying by one, changes nothing.
Term operator+(Term a, Term b);
Term operator*(Term a, Term b);
Term operator-(Term a, Term b);
Term operator/(Term a, Term b);
Term operator<(Term a, Term b);
Term operator<=(Term a, Term b);
Term operator&(Term a, Term b);

Term operator+(Term a, double b);
Term operator*(Term a, double b);
Term operator-(Term a, double b);
Term operator-(double a, Term b);
Term operator/(Term a, double b);
Term operator<(Term a, double b);
Term operator>(Term a, double b);
Term operator>=(Term a, double b);

}  // namespace ulna::onnx
