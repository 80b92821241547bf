#include "formats/onnx/term.hpp"

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"
#include "formats/common/movement.hpp"

namespace ulna::onnx {

int Term::axis(int64_t axis) const {
  return lower::checked_axis(axis, rank());
}

double Term::number() const {
  check_model(elements() == 1, "{} should hold one number", info());
  return builder_->read_reals(id_).front();
}

Term Term::scalar(double value) const {
  return with(builder_->scalar_like(id_, value));
}

Term Term::filled(const Shape& shape, double value) const {
  return scalar(value).broadcast(shape);
}

Term Term::constant(const Shape& shape, std::span<const double> values) const {
  return with(builder_->reals({type(), shape}, values));
}

Term Term::apply(Op op, std::initializer_list<Term> others,
                 const std::optional<Encoding>& encoding) const {
  ValueIds inputs{id_};
  for (const Term& other : others) {
    if (other) inputs.push_back(other);
  }
  return with(builder_->add(std::move(op), std::move(inputs), encoding));
}

Term Term::apply(UnaryKind kind) const {
  return with(builder_->unary(kind, id_));
}

Term Term::apply(BinaryKind kind, Term other) const {
  return with(builder_->binary(kind, id_, other.id_));
}

Term Term::clamp(const Bounds& bounds) const {
  return with(builder_->clamp(id_, bounds));
}

Term Term::select(Term if_true, Term if_false) const {
  return with(builder_->select(id_, if_true, if_false));
}

Term Term::reduce(ReduceKind kind, Axes axes) const {
  return apply(op::Reduce{kind, axes});
}

Term Term::cast(DataType type) const {
  return with(builder_->cast(id_, type));
}

Term Term::widen() const {
  const bool narrow = type() == DataType::float16 || type() == DataType::bfloat16;
  return narrow ? cast(DataType::float32) : *this;
}

Term Term::relabel(const Quantization& quantization) const {
  // Between two integer operators, a label comes off and goes back on. Leave no node for that.
  const Node* const source = builder_->producer(id_);
  if (source != nullptr && source->as<op::Reshape>() != nullptr) {
    const Term before = with(source->inputs.front());
    if (before.info() == TensorInfo{type(), shape(), quantization}) return before;
  }
  return with(builder_->relabel(id_, quantization));
}

Term Term::reshape(const Shape& shape) const {
  return with(builder_->reshape(id_, lower::complete_shape(shape, elements())));
}

Term Term::along(int axis, int rank) const {
  return reshape(lower::along_axis(rank, axis, elements()));
}

Term Term::unsqueeze(int64_t axis) const {
  return with(lower::unsqueeze(*builder_, id_, axis));
}

Term Term::squeeze(int64_t axis) const {
  return with(lower::squeeze(*builder_, id_, axis));
}

Term Term::broadcast(const Shape& shape) const {
  return with(builder_->broadcast(id_, shape));
}

Term Term::transpose(const Shape& axes) const {
  const Quantization& channels = quantization();
  if (!channels.per_channel()) return with(builder_->transpose(id_, axes));
  const auto place = std::ranges::find(axes, channels.axis()) - axes.begin();
  return relabel({}).transpose(axes).relabel(channels.on_axis(static_cast<int>(place)));
}

Term Term::move_axis(int64_t from, int64_t to) const {
  Shape axes = shape();
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axis(from));
  axes.insert(axis(to), axis(from));
  return transpose(axes);
}

Term Term::slice(int64_t axis, int64_t start, int64_t count, int64_t step) const {
  return with(builder_->slice(id_, this->axis(axis), start, count, step));
}

Term Term::gather(int64_t axis, Term indices) const {
  return apply(op::Gather{this->axis(axis)}, {indices});
}

Term Term::look_up(Term rows) const {
  return gather(0, (rows < 0).select(rows - static_cast<double>(extent(0)), rows));
}

Term Term::pad(int64_t axis, int64_t before, int64_t after, double fill) const {
  Shape head = Shape::filled(rank(), 0);
  Shape tail = head;
  head[this->axis(axis)] = before;
  tail[this->axis(axis)] = after;
  return with(lower::pad(*builder_, id_, head, tail, scalar(fill)));
}

Term concat(const std::vector<Term>& parts, int64_t axis) {
  const Term& first = parts.front();
  ValueIds ids(parts.size());
  std::copy(parts.begin(), parts.end(), ids.begin());
  return first.with(first.builder().concat(std::move(ids), first.axis(axis)));
}

Term operator+(Term a, Term b) {
  if (!a || !b) return a ? a : b;
  return a.apply(BinaryKind::add, b);
}

Term operator*(Term a, Term b) {
  if (!a || !b) return a ? a : b;
  return a.apply(BinaryKind::multiply, b);
}

Term operator-(Term a, Term b) {
  return a.apply(BinaryKind::subtract, b);
}

Term operator/(Term a, Term b) {
  return a.apply(BinaryKind::divide, b);
}

Term operator<(Term a, Term b) {
  return a.apply(BinaryKind::less, b);
}

Term operator<=(Term a, Term b) {
  return a.apply(BinaryKind::less_equal, b);
}

Term operator&(Term a, Term b) {
  if (!a || !b) return a ? a : b;
  return a.apply(BinaryKind::bitwise_and, b);
}

Term operator+(Term a, double b) {
  return b == 0 ? a : a + a.scalar(b);
}

Term operator*(Term a, double b) {
  return b == 1 ? a : a * a.scalar(b);
}

Term operator-(Term a, double b) {
  return b == 0 ? a : a - a.scalar(b);
}

Term operator-(double a, Term b) {
  return b.scalar(a) - b;
}

Term operator/(Term a, double b) {
  return b == 1 ? a : a / a.scalar(b);
}

Term operator<(Term a, double b) {
  return a < a.scalar(b);
}

Term operator>(Term a, double b) {
  return a.scalar(b) < a;
}

Term operator>=(Term a, double b) {
  return a.scalar(b) <= a;
}

}  // namespace ulna::onnx
