#include <ulna/backend/formulas.hpp>

#include "gpu/operators/elementwise.hpp"
#include "gpu/operators/operators.hpp"

namespace ulna::gpu {
namespace {

/// Declines axes that have a longer one between them.
Lines lines_of(const Shape& shape, Axes axes) {
  int64_t length = 1;
  int64_t inner = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (axes.contains(axis)) {
      check_supported(inner == 1, "has no kernel for axes that aren't neighbours");
      length *= shape[axis];
    } else if (length > 1) {
      inner *= shape[axis];
    }
  }
  return {to_int(shape.elements() / length), to_int(length), to_int(inner)};
}

/// A long line is shared if neighbours then read neighbours, or if lines are too few to fill a GPU.
int64_t team_for(const Lines& lines, const DeviceTraits& device) {
  const bool gains = lines.length >= 128 && (lines.inner == 1 || lines.count < 256 * device.cores);
  return gains && !device.is_cpu ? std::min<int64_t>(device.largest_group, 32) : 1;
}

/// For a work item that goes over its share of a line so many times, in blocks.
int64_t iterations_of(int passes, int64_t share) {
  return passes * (share + share / 64 + 64) + 256;
}

template <class Parameters>
Launch launch_over_lines(std::string_view name, const Parameters& parameters,
                         std::vector<Argument> tensors, const Target& target) {
  const Lines& lines = parameters.lines;
  const DeviceTraits& device = target.device.traits();
  const int64_t team = team_for(lines, device);
  const Grid local{team > 1 ? team : std::min<int64_t>(device.largest_group, 16), 1, 1};
  return target.launch({name, "team", {}, local, to_int(team)}, {lines.count * team, 1, 1},
                       parameters, std::move(tensors));
}

Fold fold_of(const NodeView& node) {
  switch (node.as<op::Reduce>()->kind) {
    case ReduceKind::sum:
    case ReduceKind::mean: return by_sum;
    case ReduceKind::product: return by_product;
    case ReduceKind::minimum: return by_minimum;
    case ReduceKind::maximum: return by_maximum;
    default: throw Error(ErrorKind::unsupported, "has no kernel for " + node.name());
  }
}

Reduction reduction_of(const NodeView& node) {
  const op::Reduce& op = *node.as<op::Reduce>();
  const Lines lines = lines_of(node.input_info().shape, op.axes);
  const Fold fold = fold_of(node);
  if (fold == by_sum) return sum_of(node, lines, op.kind == ReduceKind::mean ? lines.length : 1);
  return {.lines = lines,
          .fold = fold,
          .input_type = element_of(node.input_info().type),
          .output_type = element_of(node.output_info().type),
          .multiplier = 1};
}

Recipe make_byte_softmax(const NodeView& node, const Lines& lines, const Target& target) {
  const TensorInfo& input = node.input_info();
  const TensorInfo& output = node.output_info();
  const ByteSoftmax softmax{lines, element_of(input.type), element_of(output.type),
                            output.quantization.scale(),
                            static_cast<float>(output.quantization.zero_point())};
  std::vector<int32_t> weights(256);
  for (int distance = 0; distance < std::ssize(weights); ++distance) {
    weights[distance] =
        softmax_weight(double{node.as<op::Softmax>()->beta} * input.quantization.scale(), distance);
  }
  return {
      {.kernel = "byte softmax"},
      {launch_over_lines("byte_softmax", softmax,
                         {Argument::input(0), target.table(weights), Argument::output()}, target)}};
}

/// Whether input `index` has an entry for each place in a line, and no others.
bool follows_line(const NodeView& node, size_t index) {
  const Shape& shape = node.input_info().shape;
  const Shape strides = broadcast_strides(node.input_info(index).shape, shape);
  const Axes axes = node.as<op::Normalize>()->axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && (strides[axis] != 0) != axes.contains(axis)) return false;
  }
  return true;
}

}  // namespace

Reduction sum_of(const NodeView& node, const Lines& lines, int divisor) {
  const TensorInfo& input = node.input_info();
  const TensorInfo& output = node.output_info();
  return {.lines = lines,
          .fold = by_sum,
          .input_type = element_of(input.type),
          .output_type = element_of(output.type),
          .input_zero = static_cast<float>(input.quantization.zero_point()),
          .multiplier = mean_multiplier(input.quantization, output.quantization, divisor),
          .output_zero = static_cast<float>(output.quantization.zero_point())};
}

void check_reduce(const NodeView& node) {
  const TensorInfo& input = node.input_info();
  check_floats_or_bytes(input);
  check_floats_or_bytes(node.output_info());
  const Reduction reduction = reduction_of(node);
  if (is_float(input.type) || reduction.fold == by_minimum || reduction.fold == by_maximum) return;
  check_supported(
      reduction.fold == by_sum && input.quantization && reduction.lines.length <= 1 << 16,
      "has no {} of these integers", node.word("kind"));
  check_rounding(node, node.as<op::Reduce>()->rounding);
}

Recipe make_reduce(const NodeView& node, const Target& target) {
  return {{.kernel = "reduce"}, {reduce_launch(reduction_of(node), target)}};
}

int64_t reduce_iterations(const Lines& lines, const DeviceTraits& device) {
  return iterations_of(1, ceil_div(lines.length, team_for(lines, device)));
}

Launch reduce_launch(const Reduction& reduction, const Target& target) {
  return launch_over_lines("reduce", reduction, {Argument::input(0), Argument::output()}, target);
}

void check_softmax(const NodeView& node) {
  check_floats_or_bytes(node.input_info());
  if (is_float(node.input_info().type)) return;
  const op::Softmax& op = *node.as<op::Softmax>();
  check_rounding(node, op.rounding);
  check_supported(!op.log, "has no quantised log softmax");
}

int64_t softmax_iterations(const Lines& lines, const DeviceTraits& device) {
  return iterations_of(6, ceil_div(lines.length, team_for(lines, device)));
}

int64_t line_iterations(const NodeView& node, const DeviceTraits& device) {
  const TensorInfo& input = node.input_info();
  if (const auto* softmax = node.as<op::Softmax>()) {
    return softmax_iterations(lines_of(input.shape, Axes::only(softmax->axis)), device);
  }
  if (const auto* reduce = node.as<op::Reduce>())
    return reduce_iterations(lines_of(input.shape, reduce->axes), device);
  const Lines lines = lines_of(input.shape, node.as<op::Normalize>()->axes);
  return iterations_of(3, ceil_div(lines.length, team_for(lines, device)));
}

Launch softmax_launch(const Softmax& softmax, Argument input, Argument mask, Argument output,
                      const Target& target) {
  return launch_over_lines("softmax", softmax,
                           {std::move(input), std::move(mask), std::move(output)}, target);
}

Recipe make_softmax(const NodeView& node, const Target& target) {
  const op::Softmax& op = *node.as<op::Softmax>();
  const Lines lines = lines_of(node.input_info().shape, Axes::only(op.axis));
  if (!is_float(node.input_info().type)) return make_byte_softmax(node, lines, target);
  const Softmax softmax{lines, op.beta, op.log};
  return {{.kernel = "softmax", .in_place = {0}},
          {softmax_launch(softmax, Argument::input(0), {}, Argument::output(), target)}};
}

void check_normalize(const NodeView& node) {
  check_floats(node.input_info());
  lines_of(node.input_info().shape, node.as<op::Normalize>()->axes);
}

Recipe make_normalize(const NodeView& node, const Target& target) {
  const TensorInfo& info = node.input_info();
  const op::Normalize& op = *node.as<op::Normalize>();
  size_t applied = 1;
  while (applied < node.input_count() && follows_line(node, applied)) ++applied;
  const Normalization normalization{lines_of(info.shape, op.axes), op.epsilon, op.centered,
                                    static_cast<int>(applied) - 1};
  const auto parameter = [&](size_t i) { return i < applied ? Argument::input(i) : Argument{}; };
  Recipe recipe{{.kernel = "normalize"}};
  recipe.launches.push_back(launch_over_lines(
      "normalize_lines", normalization,
      {Argument::input(0), parameter(1), parameter(2), Argument::output()}, target));
  if (applied == node.input_count()) return recipe;

  OperationList rest(Argument::output(), info);
  for (size_t i = applied; i < node.input_count(); ++i) {
    rest.add({i == 1 ? op_multiply : op_add, rest.operand(Argument::input(i), node.input_info(i)),
              0, 0, 1});
  }
  recipe.launches.push_back(rest.launch(info, target));
  return recipe;
}

}  // namespace ulna::gpu
