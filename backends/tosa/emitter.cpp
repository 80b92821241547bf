#include "backends/tosa/emitter.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/fail.hpp"
#include "formats/tosa/rules.hpp"
#include "formats/tosa/writer.hpp"
#include "ops/shapes.hpp"

namespace ulna::tosa {
namespace {

// Level 8K.
constexpr int max_rank = 6;
constexpr size_t max_bytes = INT32_MAX;
constexpr size_t max_parts = 64;
constexpr int64_t max_measure = 8192;

Operand operand_of(Type type, const Value& value) {
  return {.type = type, .shape = value.info.shape, .data = value.constant};
}

Operand folded(const Context& context, const Operand& x, const Op& view) {
  Builder b(context);
  return operand_of(x.type, b[b.add(view, {b.constant({storage_of(x.type), x.shape}, x.data)})]);
}

void check_measures(const Attributes& attributes) {
  for (const Shape* list : {&attributes.kernel, &attributes.stride, &attributes.pad}) {
    check_supported(std::ranges::all_of(*list, [](int64_t entry) { return entry <= max_measure; }),
                    "takes windows, strides and padding of at most {}", max_measure);
  }
}

}  // namespace

Operand Emitter::input(const std::string& name, Type type, const Shape& shape) {
  const int index = block_.inputs.emplace_back(declare(type, shape));
  block_.tensors[index].name = name;
  named_[index] = true;
  return {type, shape, index};
}

void Emitter::output(const std::string& name, Operand x) {
  if (x.data || named_[x.index]) x = unary(Code::identity, x);
  block_.outputs.push_back(x.index);
  block_.tensors[x.index].name = name;
  named_[x.index] = true;
}

std::vector<std::byte> Emitter::serialize() && {
  // Edges are names in a file, and only there. Inputs have first choice, then outputs.
  std::unordered_set<std::string> taken;
  const auto settle = [&](int index) {
    std::string& name = block_.tensors[index].name;
    if (name.empty()) name = text("t{}", index);
    while (!taken.insert(name).second) name += '_';
  };
  std::ranges::for_each(block_.inputs, settle);
  std::ranges::for_each(block_.outputs, settle);
  for (int index = 0; index < std::ssize(named_); ++index) {
    if (!named_[index]) settle(index);
  }
  return write_block(context_, block_);
}

Operand Emitter::integers(Type type, const Shape& shape, std::span<const int64_t> values) {
  Builder b{Context()};
  return operand_of(type, b[b.integers({storage_of(type), shape}, values)]);
}

Operand Emitter::reals(Type type, const Shape& shape, std::span<const double> values) {
  Builder b{Context()};
  return operand_of(type, b[b.reals({storage_of(type), shape}, values)]);
}

Operand Emitter::list(std::span<const int64_t> values) {
  return integers(Type::shape, {std::ssize(values)}, values);
}

int Emitter::declare(Type type, const Shape& shape, Constant data) {
  const Declaration tensor{.type = type, .shape = shape, .data = std::move(data)};
  check_supported(shape.rank() <= max_rank, "takes at most {} axes", max_rank);
  check_supported(type == Type::shape || shape.elements() > 0, "has no empty tensors");
  check_supported(tensor.info().bytes() <= max_bytes, "takes no tensor of 2 GB");
  block_.tensors.push_back(tensor);
  named_.push_back(false);
  return static_cast<int>(named_.size()) - 1;
}

int Emitter::index_of(const Operand& x) {
  if (!x.data) return x.index;
  const Key key = x.data.key().with(x.type, x.shape);
  if (const auto found = constants_.find(key); found != constants_.end()) return found->second;
  const int index = declare(x.type, x.shape, x.data);
  block_.operators.push_back(
      {x.type == Type::shape ? Code::const_shape : Code::constant, {}, {index}});
  return constants_[key] = index;
}

Operand Emitter::add(Code code, const std::vector<Operand>& inputs, Type type, const Shape& shape,
                     Attributes attributes) {
  check_measures(attributes);
  Operator op{.code = code, .attributes = std::move(attributes)};
  for (const Operand& input : inputs) op.inputs.push_back(index_of(input));
  op.outputs = {declare(type, shape)};
  const std::string objection = objection_to(block_, op);
  check_supported(objection.empty(), "would use {}, which {}", name_of(code), objection);
  try {
    verify(block_, op);
  } catch (const Error& error) {
    if (!is_about_the_model(error)) throw;
    fail(ErrorKind::unsupported, "can't use {}: {}", name_of(code), error.what());
  }
  return {type, shape, block_.operators.emplace_back(std::move(op)).outputs[0]};
}

Operand Emitter::with_rank(const Operand& x, int rank) {
  Shape shape = x.shape;
  while (shape.rank() < rank) shape.insert(0, 1);
  return reshape(x, shape);
}

Operand Emitter::add_broadcasting(Code code, std::vector<Operand> operands, Type type,
                                  Attributes attributes) {
  const std::span data = std::span(operands).first(code == Code::mul ? 2 : operands.size());
  Shape shape;
  for (const Operand& operand : data) shape = broadcast_shapes(shape, operand.shape);
  for (Operand& operand : data) operand = with_rank(operand, shape.rank());
  return add(code, operands, type, shape, std::move(attributes));
}

Operand Emitter::binary(Code code, const Operand& x, const Operand& y) {
  if (code == Code::mul) return multiply(x, y, 0);
  const bool compares = code >= Code::equal && code <= Code::greater_equal;
  return add_broadcasting(code, {x, y}, compares ? Type::boolean : x.type,
                          {.nan_mode = NanMode::propagate});
}

Operand Emitter::multiply(const Operand& x, const Operand& y, int shift) {
  const Type type = is_float(storage_of(x.type)) ? x.type : Type::int32;
  return add_broadcasting(Code::mul, {x, y, number(Type::int8, shift)}, type);
}

Operand Emitter::select(const Operand& condition, const Operand& x, const Operand& y) {
  return add_broadcasting(Code::select, {condition, x, y}, x.type);
}

Operand Emitter::cast(const Operand& x, Type type) {
  return type == x.type ? x : add(Code::cast, {x}, type, x.shape);
}

Operand Emitter::clamp(Operand x, const Bounds& bounds) {
  const DataType type = storage_of(x.type);
  const bool below = bounds.min > lowest_value(type);
  const bool above = bounds.max < highest_value(type);
  if (x.type == Type::int32) {
    if (below) x = binary(Code::maximum, x, bounds.min);
    return above ? binary(Code::minimum, x, bounds.max) : x;
  }
  if (!below && !above) return x;
  return add(Code::clamp, {x}, x.type, x.shape, {.nan_mode = NanMode::propagate, .bounds = bounds});
}

Operand Emitter::reduce(Code code, Operand x, Axes axes) {
  const bool chooses = code == Code::reduce_max || code == Code::reduce_min;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!axes.contains(axis) || x.shape[axis] == 1) continue;
    x = add(code, {x}, x.type, reduced_shape(x.shape, Axes::only(axis)),
            {.axis = axis, .nan_mode = chooses ? NanMode::propagate : NanMode::unset});
  }
  return x;
}

Operand Emitter::reshape(const Operand& x, const Shape& shape) {
  if (x.data || shape == x.shape) return {x.type, shape, x.index, x.data};
  return add(Code::reshape, {x, list(shape)}, x.type, shape);
}

Operand Emitter::transpose(const Operand& x, const Shape& order) {
  const MovingView view = transposition(x.shape, order);
  if (keeps_order(view, x.shape)) return reshape(x, view.shape);
  return x.data ? folded(context_, x, view)
                : add(Code::transpose, {x}, x.type, view.shape, {.order = order});
}

Operand Emitter::slice(const Operand& x, const Shape& starts, const Shape& sizes) {
  if (sizes == x.shape) return x;
  if (!x.data) return add(Code::slice, {x, list(starts), list(sizes)}, x.type, sizes);
  op::View view{.shape = sizes, .starts = starts, .steps = Shape::filled(x.rank(), 1)};
  for (int axis = 0; axis < x.rank(); ++axis) view.axes.push_back(axis);
  return folded(context_, x, view);
}

Operand Emitter::slice(const Operand& x, int axis, int64_t start, int64_t size) {
  Shape starts = Shape::filled(x.rank(), 0);
  Shape sizes = x.shape;
  starts[axis] = start;
  sizes[axis] = size;
  return slice(x, starts, sizes);
}

Operand Emitter::pad(const Operand& x, const Shape& before, const Shape& after,
                     const Operand& fill) {
  Shape shape = x.shape;
  std::vector<int64_t> amounts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape[axis] += before[axis] + after[axis];
    amounts.insert(amounts.end(), {before[axis], after[axis]});
  }
  return shape == x.shape ? x
                          : add(Code::pad, {x, list(amounts), reshape(fill, {1})}, x.type, shape);
}

Operand Emitter::broadcast(const Operand& x, const Shape& shape) {
  const Operand aligned = with_rank(x, shape.rank());
  Shape repeats = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) repeats[axis] /= aligned.shape[axis];
  return aligned.shape == shape ? aligned
                                : add(Code::tile, {aligned, list(repeats)}, x.type, shape);
}

Operand Emitter::concat(std::vector<Operand> parts, int axis) {
  while (parts.size() > 1) {
    std::vector<Operand> joined;
    for (std::span rest(parts); !rest.empty();) {
      const std::span group = rest.first(std::min(rest.size(), max_parts));
      rest = rest.subspan(group.size());
      Shape shape = group[0].shape;
      for (const Operand& part : group.subspan(1)) shape[axis] += part.shape[axis];
      joined.push_back(
          add(Code::concat, {group.begin(), group.end()}, group[0].type, shape, {.axis = axis}));
    }
    parts = std::move(joined);
  }
  return parts.front();
}

}  // namespace ulna::tosa
