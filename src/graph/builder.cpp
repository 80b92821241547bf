#include "graph/builder.hpp"

#include <algorithm>
#include <numeric>

#include <ulna/backend/context.hpp>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/symbols.hpp"
#include "base/tensor_info.hpp"
#include "graph/constant_cache.hpp"
#include "graph/fold.hpp"
#include "memory/allocation.hpp"
#include "ops/op.hpp"
#include "ops/shapes.hpp"

namespace ulna {
namespace {

/// Results up to this size are mostly shapes and indices, which the importer is about to read.
constexpr size_t eager_fold_bytes = 128;
/// Bounds the recursion, and the repeated work, behind a constant that is folded on demand.
constexpr int32_t max_pending_folds = 64;
/// About what a value costs by the time that it is planned, with its node, its step and its handle.
constexpr size_t bytes_per_value = 2048;

template <class Number>
Tensor make_tensor(const Context& context, const TensorInfo& info, std::span<const Number> values) {
  check_model(info.shape.elements() == std::ssize(values), "{} can't hold {} values", info,
              values.size());
  Tensor tensor = uninitialised_tensor(context, info);
  store_elements(info.type, values, tensor.mutable_bytes().data());
  return tensor;
}

template <class Number>
std::vector<Number> read_constant(const Context& context, const Value& value) {
  if (!value.constant) fail(ErrorKind::internal, "read a value that is not constant");
  std::vector<Number> numbers = context.workspace<Number>(value.info.shape.elements());
  load_elements(value.info.type, value.constant.get(context).bytes.data(), numbers);
  return numbers;
}

MovingView whole_view(const Extents& shape) {
  Shape axes = Shape::filled(shape.rank(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  return transposition(shape, axes);
}

/// Guards that each extent stays too large to be empty or broadcast, or else stays as it is.
void fix_small_extents(Extents& shape) {
  for (Extent& extent : shape) {
    if (extent.moves() && extent < Symbols::least_value && extent == extent.sample())
      extent = extent.sample();
  }
}

}  // namespace

Builder::Builder(const Context& context, std::shared_ptr<const SourceNames> names)
    : names_(std::move(names)), context_(context) {}

Builder::Builder(const Context& context, Graph& graph)
    : values_(std::move(graph.values)),
      histories_(values_.size(), {-1, 0}),
      nodes_(std::move(graph.nodes)),
      inputs_(std::move(graph.inputs)),
      names_(std::move(graph.names)),
      context_(context) {
  for (size_t index = 0; index < values_.size(); ++index) {
    const Value& value = values_[index];
    infos_.push_back(value.moving ? ValueInfo(value.info).with(*value.moving)
                                  : ValueInfo(value.info));
  }
  for (int32_t index = 0; index < std::ssize(nodes_); ++index) {
    for (const ValueId id : nodes_[index].outputs) histories_[index_of(id)].producer = index;
  }
}

ValueId Builder::add_value(ValueInfo info, Constant constant, int32_t producer, int32_t folds) {
  context_.check_cancelled();
  footprint_ += bytes_per_value + 2 * info.quantization.scales().size_bytes();
  context_.require_room(footprint_);
  check_tensor(info);
  Value value{info.sample(), std::move(constant)};
  if (info.shape.moves()) value.moving = std::make_shared<const Extents>(info.shape);
  if (value.constant) {
    const size_t bytes = value.info.bytes();
    check_model(value.constant.size() == bytes, "a constant {} takes {} bytes, but has {}", info,
                bytes, value.constant.size());
  }
  values_.push_back(std::move(value));
  infos_.push_back(std::move(info));
  histories_.push_back({producer, folds});
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Builder::input(const ValueInfo& info) {
  inputs_.push_back(add_value(info));
  return inputs_.back();
}

ValueId Builder::constant(const TensorInfo& info, Constant constant) {
  return add_value(info, std::move(constant));
}

ValueId Builder::constant(const Tensor& tensor) {
  context_.require_room(tensor.bytes().size());
  return constant(tensor.info(), Constant::copy_of(tensor.bytes()));
}

ValueId Builder::reals(const TensorInfo& info, std::span<const double> values) {
  return constant(make_tensor(context_, info, values));
}

ValueId Builder::integers(const TensorInfo& info, std::span<const int64_t> values) {
  return constant(make_tensor(context_, info, values));
}

ValueId Builder::scalar(const Encoding& encoding, double value) {
  return reals({encoding.type, {}, encoding.quantization}, {&value, 1});
}

ValueId Builder::list(std::span<const Extent> elements) {
  if (std::ranges::none_of(elements, &Extent::moves))
    return integers({DataType::int64, {std::ssize(elements)}},
                    std::vector<int64_t>(elements.begin(), elements.end()));
  ValueIds parts;
  for (const Extent element : elements) parts.push_back(range(element, 1));
  return concat(std::move(parts), 0);
}

ValueId Builder::range(Extent start, Extent count) {
  return add(Op(op::Range{}).with_extent("start", start).with_extent("count", count), {});
}

ValueId Builder::add(Op op, ValueIds inputs, const std::optional<Encoding>& encoding) {
  return add_all(std::move(op), std::move(inputs), encoding).front();
}

ValueIds Builder::add_all(Op op, ValueIds inputs, const std::optional<Encoding>& encoding) {
  SmallVector<const ValueInfo*, 4> operands(inputs.size());
  std::ranges::transform(inputs, operands.begin(), [&](ValueId id) { return &info(id); });
  std::vector<ValueInfo> results = op.infer(operands, encoding);
  for (ValueInfo& result : results) fix_small_extents(result.shape);

  const bool known = std::ranges::all_of(inputs, [&](ValueId id) { return is_constant(id); });
  if (known && op.is_pure() && !op.moves())
    return fold(std::move(op), inputs, {results.begin(), results.end()});

  ValueIds outputs;
  // An empty result that moves keeps its node, which then has no work.
  const auto is_empty = [](const ValueInfo& info) {
    return !info.shape.moves() && info.bytes() == 0;
  };
  if (std::ranges::all_of(results, is_empty)) {
    for (const ValueInfo& result : results)
      outputs.push_back(constant(result, Constant::copy_of({})));
    return outputs;
  }

  std::optional<ExtentList> elements =
      results.size() == 1 ? follow_extents(op, inputs, results[0]) : std::nullopt;
  if (elements && std::ranges::none_of(*elements, &Extent::moves))
    return {constant(tensor_of(results[0], *elements))};

  for (ValueInfo& result : results)
    outputs.push_back(add_value(std::move(result), {}, static_cast<int32_t>(nodes_.size())));
  if (elements) moving_elements_[outputs[0]] = std::move(*elements);
  nodes_.push_back({std::move(op), std::move(inputs), outputs, sources_});
  return outputs;
}

std::optional<ExtentList> Builder::follow_extents(const Op& op, std::span<const ValueId> inputs,
                                                  const ValueInfo& result) const {
  const auto is_list = [&](ValueId id) {
    return (is_constant(id) || moving_elements_.contains(id)) && could_hold_extents(info(id));
  };
  if (!std::ranges::all_of(inputs, is_list) || !op.is_pure() || !could_hold_extents(result))
    return std::nullopt;
  std::vector<ListOperand> operands;
  operands.reserve(inputs.size());
  for (const ValueId id : inputs) {
    operands.push_back(
        {type(id), shape(id), is_constant(id) ? elements_of(read(id)) : moving_elements_.at(id)});
  }
  return evaluate_on_extents(context_, op, operands, result);
}

ValueIds Builder::fold(Op op, std::span<const ValueId> inputs, std::vector<TensorInfo> outputs) {
  int32_t folds = 1;
  for (const ValueId id : inputs) folds += histories_[index_of(id)].folds;
  if (op.is<op::View>() ? keeps_order(MovingView::of(op), shape(inputs[0]))
                        : op.is<op::Reshape>()) {
    return {add_value(outputs[0], (*this)[inputs[0]].constant, -1, folds - 1)};
  }

  std::vector<Value> operands;
  operands.reserve(inputs.size());
  for (const ValueId id : inputs) operands.push_back((*this)[id]);
  const auto fold =
      std::make_shared<const Fold>(Fold{std::move(op), std::move(operands), std::move(outputs)});
  const Fold& node = *fold;
  ValueIds ids;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const TensorInfo& output = node.outputs[i];
    const size_t size = output.bytes();
    if (size <= eager_fold_bytes) {
      // Keyed by content, so that what is derived from it is shared wherever it turns out equal.
      alignas(int64_t) std::array<std::byte, eager_fold_bytes> memory{};
      if (size > 0) node.run(context_, i, std::span(memory).first(size));
      ids.push_back(constant(output, Constant::copy_of(std::span(memory).first(size))));
      continue;
    }
    const Key key = node.key().with(i, output);
    const auto derive = [&] {
      const Constant result = Constant::derived(
          key, size,
          [fold, i](const Context& context, auto memory) { fold->run(context, i, memory); });
      return node.outputs.size() == 1 ? result.folded_from(fold) : result;
    };
    ConstantCache* cache = context_.constant_cache();
    const Constant result = cache != nullptr ? cache->recall_result(key, derive) : derive();
    ids.push_back(folds > max_pending_folds ? constant(output, result.pinned(context_))
                                            : add_value(output, result, -1, folds));
  }
  return ids;
}

ValueId Builder::clamp(ValueId x, const Bounds& bounds) {
  const bool idle = bounds.min <= lowest_value(type(x)) && bounds.max >= highest_value(type(x));
  return idle ? x : add(op::Clamp{bounds}, {x});
}

ValueId Builder::cast(ValueId x, DataType type) {
  return type == this->type(x) ? relabel(x, {}) : add(op::Cast{}, {x}, Encoding{type});
}

ValueId Builder::relabel(ValueId x, const Quantization& quantization) {
  if (info(x).quantization == quantization) return x;
  return add(reshape_to(shape(x)), {x}, Encoding{type(x), quantization});
}

ValueId Builder::reshape(ValueId x, const Extents& shape) {
  return shape == this->shape(x) ? x : add(reshape_to(shape), {x});
}

ValueId Builder::transpose(ValueId x, const Shape& axes) {
  const MovingView view = transposition(shape(x), axes);
  return std::ranges::is_sorted(axes) ? x : add(view, {x});
}

ValueId Builder::slice(ValueId x, int axis, Extent start, Extent count, int64_t step) {
  check_model(axis >= 0 && axis < rank(x), "{} has no axis {}", shape(x), axis);
  if (step == 1 && start == 0 && count == shape(x)[axis]) return x;
  MovingView view = whole_view(shape(x));
  view.shape[axis] = count;
  view.starts[axis] = start;
  view.steps[axis] = step;
  return add(view, {x});
}

ValueId Builder::broadcast(ValueId x, const Extents& shape) {
  check_model(broadcast_shapes(this->shape(x), shape) == shape, "{} can't be broadcast to {}",
              this->shape(x), shape);
  Extents aligned = this->shape(x);
  while (aligned.rank() < shape.rank()) aligned.insert(0, 1);
  x = reshape(x, aligned);
  if (aligned == shape) return x;

  MovingView view = whole_view(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (aligned[axis] != shape[axis]) view.steps[axis] = 0;
  }
  return add(view, {x});
}

ValueId Builder::concat(ValueIds parts, int axis) {
  return parts.size() == 1 ? parts.front() : add(op::Concat{axis}, std::move(parts));
}

const Value& Builder::operator[](ValueId id) const {
  const Value& value = values_[index_of(id)];
  if (value.moving) throw MustBeFixed{};
  return value;
}

const Node* Builder::producer(ValueId id) const {
  const int32_t index = histories_[index_of(id)].producer;
  // An empty value has a node only if its other extents move, and no pattern expects one.
  const bool is_empty = std::ranges::count(values_[index_of(id)].info.shape, 0) > 0;
  return index < 0 || is_empty ? nullptr : &nodes_[index];
}

std::vector<double> Builder::read_reals(ValueId id) const {
  return read_constant<double>(context_, (*this)[id]);
}

std::vector<int64_t> Builder::read_integers(ValueId id) const {
  return read_constant<int64_t>(context_, (*this)[id]);
}

ExtentList Builder::read_extents(ValueId id) const {
  if (!is_constant(id) && is_known(id)) return moving_elements_.at(id);
  const std::vector<int64_t> numbers = read_integers(id);
  return {numbers.begin(), numbers.end()};
}

void Builder::name(ValueId id, int32_t source) {
  int32_t& current = values_[index_of(id)].source;
  if (current < 0) current = source;
}

Graph Builder::finish(ValueIds outputs) && {
  return {std::move(values_).flatten(), std::move(nodes_).flatten(), std::move(inputs_),
          std::move(outputs), std::move(names_)};
}

}  // namespace ulna
