#pragma once

#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "graph/axes.hpp"
#include "graph/builder.hpp"

namespace ulna {

/// A value together with its builder, so that a lowering reads as the formula that it implements.
/// Axes are checked, and may be negative. An empty term stands for an omitted operand.
class Term {
 public:
  /// A number of any type, which stands for a constant of the other operand's encoding.
  struct Number {
    template <class Type>
      requires std::is_arithmetic_v<Type>
    Number(Type number)  // NOLINT(google-explicit-constructor)
        : value(static_cast<double>(number)) {}

    double value;
  };

  Term() = default;
  Term(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  operator ValueId() const { return id_; }  // NOLINT(google-explicit-constructor)
  Builder& builder() const { return *builder_; }
  const Context& context() const { return builder_->context(); }
  /// Another value of the same builder.
  Term with(ValueId id) const { return {*builder_, id}; }

  const ValueInfo& info() const { return builder_->info(id_); }
  const Extents& shape() const { return info().shape; }
  int rank() const { return shape().rank(); }
  Extent elements() const { return shape().elements(); }
  DataType type() const { return info().type; }
  const Quantization& quantization() const { return info().quantization; }
  Encoding encoding() const { return info().encoding(); }
  /// The same axis, counted from 0.
  int axis(int64_t axis) const { return lower::checked_axis(axis, rank()); }
  Extent extent(int64_t axis) const { return shape()[this->axis(axis)]; }
  /// Null for an input or a constant.
  const Node* producer() const { return builder_->producer(id_); }

  bool is_constant() const { return builder_->is_constant(id_); }
  /// The stored elements of a constant.
  std::vector<int64_t> read_integers() const { return builder_->read_integers(id_); }
  std::vector<double> read_reals() const { return builder_->read_reals(id_); }
  /// Also true of a list that is computed from extents, whose elements may move.
  bool is_known() const { return builder_->is_known(id_); }
  ExtentList read_extents() const { return builder_->read_extents(id_); }
  /// The only element of a constant.
  double number() const;

  // Constants of this term's type.
  Term scalar(Number number) const { return with(builder_->scalar_like(id_, number.value)); }
  /// For an integer type. It is no constant if `number` moves.
  Term scalar_of(Extent number) const;
  Term filled(const Extents& shape, double value) const { return scalar(value).broadcast(shape); }
  Term constant(const Shape& shape, std::span<const double> values) const;
  // Constants of any type, in this term's builder.
  Term constant(const TensorInfo& info, const Constant& elements) const;
  Term constant(const Tensor& tensor) const { return with(builder_->constant(tensor)); }
  Term integers(const TensorInfo& info, std::span<const int64_t> values) const;

  /// Adds a node that reads this term, and then those of `others` that aren't empty.
  Term apply(Op op, std::initializer_list<Term> others = {},
             const std::optional<Encoding>& encoding = {}) const;
  /// The same, giving every output.
  std::vector<Term> apply_all(Op op, std::initializer_list<Term> others = {},
                              const std::optional<Encoding>& encoding = {}) const;
  Term apply(UnaryKind kind) const { return with(builder_->unary(kind, id_)); }
  Term apply(BinaryKind kind, Term other) const { return with(builder_->binary(kind, id_, other)); }
  Term apply(BinaryKind kind, Number other) const { return apply(kind, scalar(other)); }
  Term equals(Term other) const { return apply(BinaryKind::equal, other); }
  Term equals(Number other) const { return equals(scalar(other)); }
  Term clamp(const Bounds& bounds) const { return with(builder_->clamp(id_, bounds)); }
  Term select(Term yes, Term no) const { return apply(op::Select{}, {yes, no}); }
  /// These keep the reduced axes.
  Term reduce(ReduceKind kind, Axes axes) const { return apply(op::Reduce{kind, axes}); }
  Term sum(int64_t axis) const { return reduce(ReduceKind::sum, Axes::only(this->axis(axis))); }

  Term cast(DataType type) const { return with(builder_->cast(id_, type)); }
  /// 16-bit floats as float32, for a formula that must round only once.
  Term widen() const;
  /// The same stored values under another quantisation, or none.
  Term relabel(const Quantization& quantization) const;
  /// The same bits in another encoding of the same width.
  Term reinterpret(const Encoding& encoding) const;

  /// One extent may be -1.
  Term reshape(const Extents& shape) const;
  Term flatten() const { return reshape({elements()}); }
  /// All the elements along `axis` of a tensor of `rank` axes.
  Term along(int axis, int rank) const;
  Term unsqueeze(int64_t axis) const;
  Term squeeze(int64_t axis) const { return reshape(lower::squeezed(shape(), {&axis, 1})); }
  Term broadcast(const Extents& shape) const { return with(builder_->broadcast(id_, shape)); }
  /// Per-channel quantisation follows its axis.
  Term transpose(const Shape& axes) const;
  Term move_axis(int64_t from, int64_t to) const;
  Term reverse(int64_t axis) const;
  Term slice(int64_t axis, Extent start, Extent count, int64_t step = 1) const;
  /// One stretch for each axis.
  Term slice(std::span<const lower::Stretch> stretches) const;
  /// One index along `axis`, without that axis.
  Term at(int64_t axis, Extent index) const { return slice(axis, index, 1).squeeze(axis); }
  Term gather(int64_t axis, Term indices) const;
  /// `gather(0, rows)`, for which a negative row is out of range too.
  Term look_up(Term rows) const;
  /// Applies only the negative amounts of some padding.
  Term crop(const Extents& before, const Extents& after) const;
  /// Negative amounts crop, which happens first. `fill` has one element.
  Term pad(Extents before, Extents after, Term fill) const;
  Term pad(int64_t axis, Extent before, Extent after, double fill = 0) const;

  // Adding an empty term, or multiplying or masking by one, changes nothing.
  friend Term operator+(Term a, Term b) { return a.join(BinaryKind::add, b); }
  friend Term operator*(Term a, Term b) { return a.join(BinaryKind::multiply, b); }
  friend Term operator&(Term a, Term b) { return a.join(BinaryKind::bitwise_and, b); }
  friend Term operator-(Term a, Term b) { return a.apply(BinaryKind::subtract, b); }
  friend Term operator/(Term a, Term b) { return a.apply(BinaryKind::divide, b); }
  friend Term operator>>(Term a, Term b) { return a.apply(BinaryKind::shift_right, b); }
  friend Term operator<(Term a, Term b) { return a.apply(BinaryKind::less, b); }
  friend Term operator<=(Term a, Term b) { return a.apply(BinaryKind::less_equal, b); }

  friend Term operator+(Term a, Number b) { return b.value == 0 ? a : a + a.scalar(b); }
  friend Term operator*(Term a, Number b) { return b.value == 1 ? a : a * a.scalar(b); }
  friend Term operator-(Term a, Number b) { return b.value == 0 ? a : a - a.scalar(b); }
  friend Term operator-(Number a, Term b) { return b.scalar(a) - b; }
  friend Term operator/(Term a, Number b) { return b.value == 1 ? a : a / a.scalar(b); }
  friend Term operator<(Term a, Number b) { return a < a.scalar(b); }
  friend Term operator>(Term a, Number b) { return a.scalar(b) < a; }
  friend Term operator>=(Term a, Number b) { return a.scalar(b) <= a; }

 private:
  Term join(BinaryKind kind, Term other) const;

  Builder* builder_ = nullptr;
  ValueId id_{};
};

/// There must be at least one part.
Term concat(const std::vector<Term>& parts, int64_t axis);

}  // namespace ulna
