#include "graph/term.hpp"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "ops/shapes.hpp"

namespace ulna {
namespace {

Extent amount_cropped(Extent padding) {
  return padding < 0 ? padding : Extent(0);
}

}  // namespace

double Term::number() const {
  check_model(elements() == 1, "{} should hold one number", info());
  return read_reals().front();
}

Term Term::scalar_of(Extent number) const {
  if (!number.moves()) return scalar(number.sample());
  return with(builder_->range(number, 1)).reshape({}).cast(type()).relabel(quantization());
}

Term Term::constant(const Shape& shape, std::span<const double> values) const {
  return with(builder_->reals({type(), shape}, values));
}

Term Term::constant(const TensorInfo& info, const Constant& elements) const {
  return with(builder_->constant(info, elements));
}

Term Term::integers(const TensorInfo& info, std::span<const int64_t> values) const {
  return with(builder_->integers(info, values));
}

Term Term::apply(Op op, std::initializer_list<Term> others,
                 const std::optional<Encoding>& encoding) const {
  return apply_all(std::move(op), others, encoding).front();
}

std::vector<Term> Term::apply_all(Op op, std::initializer_list<Term> others,
                                  const std::optional<Encoding>& encoding) const {
  ValueIds inputs{id_};
  for (const Term& other : others) {
    if (other) inputs.push_back(other);
  }
  std::vector<Term> outputs;
  for (const ValueId id : builder_->add_all(std::move(op), std::move(inputs), encoding))
    outputs.push_back(with(id));
  return outputs;
}

Term Term::join(BinaryKind kind, Term other) const {
  if (!*this || !other) return other ? other : *this;
  return apply(kind, other);
}

Term Term::widen() const {
  const bool narrow = type() == DataType::float16 || type() == DataType::bfloat16;
  return narrow ? cast(DataType::float32) : *this;
}

Term Term::relabel(const Quantization& quantization) const {
  // Between two integer operators, a label comes off and goes back on. Leave no node for that.
  const Node* const source = producer();
  if (source != nullptr && source->is<op::Reshape>()) {
    const Term before = with(source->inputs.front());
    if (before.info() == ValueInfo{type(), shape(), quantization}) return before;
  }
  return with(builder_->relabel(id_, quantization));
}

Term Term::reinterpret(const Encoding& encoding) const {
  return encoding == this->encoding() ? *this : apply(reshape_to(shape()), {}, encoding);
}

Term Term::reshape(const Extents& shape) const {
  return with(builder_->reshape(id_, lower::complete_shape(shape, elements())));
}

Term Term::along(int axis, int rank) const {
  return reshape(lower::along_axis(rank, axis, elements()));
}

Term Term::unsqueeze(int64_t axis) const {
  Extents wider = shape();
  wider.insert(lower::checked_axis(axis, rank() + 1), 1);
  return reshape(wider);
}

Term Term::transpose(const Shape& axes) const {
  const Quantization& channels = quantization();
  if (!channels.per_channel() || std::ranges::is_sorted(axes))
    return with(builder_->transpose(id_, axes));
  const auto place = std::ranges::find(axes, channels.axis()) - axes.begin();
  return relabel({}).transpose(axes).relabel(channels.on_axis(static_cast<int>(place)));
}

Term Term::move_axis(int64_t from, int64_t to) const {
  Shape axes = Shape::filled(rank(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axis(from));
  axes.insert(axis(to), axis(from));
  return transpose(axes);
}

Term Term::reverse(int64_t axis) const {
  const Extent count = extent(axis);
  return count <= 1 ? *this : slice(axis, count - 1, count, -1);
}

Term Term::slice(int64_t axis, Extent start, Extent count, int64_t step) const {
  return with(builder_->slice(id_, this->axis(axis), start, count, step));
}

Term Term::slice(std::span<const lower::Stretch> stretches) const {
  check_model(std::ssize(stretches) == rank(), "a slice of {} can't have {} axes", shape(),
              stretches.size());
  MovingView view;
  bool whole = true;
  for (const auto& [start, count, step] : stretches) {
    view.axes.push_back(view.shape.rank());
    view.shape.push_back(count);
    view.starts.push_back(start);
    view.steps.push_back(step);
    whole = whole && start == 0 && step == 1;
  }
  return whole && view.shape == shape() ? *this : apply(view);
}

Term Term::gather(int64_t axis, Term indices) const {
  return apply(op::Gather{this->axis(axis)}, {indices});
}

Term Term::look_up(Term rows) const {
  return gather(0, (rows < 0).select(rows - rows.scalar_of(extent(0)), rows));
}

Term Term::crop(const Extents& before, const Extents& after) const {
  check_model(before.rank() == rank() && after.rank() == rank(),
              "padding {} and {} doesn't have one amount for each axis of {}", before, after,
              shape());
  std::vector<lower::Stretch> kept;
  for (int axis = 0; axis < rank(); ++axis) {
    const Extent head = amount_cropped(before[axis]);
    const Extent count = extent(axis) + head + amount_cropped(after[axis]);
    check_model(count >= 0, "padding {} and {} removes more than all of {}", before, after,
                shape());
    kept.push_back({-head, count});
  }
  return slice(kept);
}

Term Term::pad(Extents before, Extents after, Term fill) const {
  const Term kept = crop(before, after);
  for (Extent& amount : before) amount -= amount_cropped(amount);
  for (Extent& amount : after) amount -= amount_cropped(amount);
  const Shape none = Shape::filled(rank(), 0);
  return before == none && after == none ? kept : kept.apply(pad_by(before, after), {fill});
}

Term Term::pad(int64_t axis, Extent before, Extent after, double fill) const {
  Extents head = Extents::filled(rank(), 0);
  Extents tail = head;
  head[this->axis(axis)] = before;
  tail[this->axis(axis)] = after;
  return pad(head, tail, scalar(fill));
}

Term concat(const std::vector<Term>& parts, int64_t axis) {
  const Term& first = parts.front();
  ValueIds ids(parts.size());
  std::copy(parts.begin(), parts.end(), ids.begin());
  return first.with(first.builder().concat(std::move(ids), first.axis(axis)));
}

}  // namespace ulna
