#include <map>

#include <ulna/backend/formulas.hpp>

#include "operators/chain.hpp"
#include "operators/operators.hpp"

namespace ulna::opencl {
namespace {

/// Declines axes that have a longer one between them.
Lines lines_of(const Shape& shape, const Shape& axes) {
  int64_t length = 1;
  int64_t inner = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (std::ranges::count(axes, axis) > 0) {
      check_supported(inner == 1, "has no kernel for axes that aren't neighbours");
      length *= shape[axis];
    } else if (length > 1) {
      inner *= shape[axis];
    }
  }
  return {to_int(shape.elements() / length), to_int(length), to_int(inner)};
}

/// A long line that lies together is read fastest by neighbouring work items.
Launch launch_over(const Lines& lines, std::string_view name, std::vector<Argument> arguments,
                   const Target& target) {
  const DeviceTraits& device = target.device.traits();
  const bool is_long = lines.inner == 1 && lines.length >= 128 && name != "byte_softmax";
  const int64_t team = is_long && !device.is_cpu ? std::min<int64_t>(device.largest_group, 32) : 1;
  const Grid local{team > 1 ? team : std::min<int64_t>(device.largest_group, 16), 1, 1};
  return {target.kernel({name, "team", text("-DTEAM={}", team), local}),
          {lines.count * team, 1, 1},
          std::move(arguments)};
}

Reduction reduction_of(const NodeView& node) {
  static const std::map<std::string, Fold> folds{{"sum", by_sum},
                                                 {"mean", by_sum},
                                                 {"product", by_product},
                                                 {"minimum", by_minimum},
                                                 {"maximum", by_maximum}};
  const TensorInfo& input = node.input(0).info();
  const TensorInfo& output = node.output().info();
  const std::string kind = node.word("kind");
  check_supported(folds.contains(kind), "has no kernel for {}", node.name());
  Reduction reduction{.lines = lines_of(input.shape, node.list("axes")),
                      .fold = folds.at(kind),
                      .input_type = element_of(input.type),
                      .output_type = element_of(output.type),
                      .multiplier = 1};
  if (reduction.fold != by_sum) return reduction;
  reduction.input_zero = static_cast<float>(input.quantization.zero_point());
  reduction.output_zero = static_cast<float>(output.quantization.zero_point());
  reduction.multiplier = mean_multiplier(input.quantization, output.quantization,
                                         kind == "mean" ? reduction.lines.length : 1);
  return reduction;
}

Recipe make_byte_softmax(const NodeView& node, const Lines& lines, const Target& target) {
  const TensorInfo& input = node.input(0).info();
  const TensorInfo& output = node.output().info();
  const ByteSoftmax softmax{lines, element_of(input.type), element_of(output.type),
                            output.quantization.scale(),
                            static_cast<float>(output.quantization.zero_point())};
  std::vector<int32_t> weights(256);
  for (int distance = 0; distance < std::ssize(weights); ++distance) {
    weights[distance] = softmax_weight(node.real("beta") * input.quantization.scale(), distance);
  }
  return {{.kernel = "byte softmax"},
          {launch_over(lines, "byte_softmax",
                       {target.parameters(softmax), Argument::input(0), target.table(weights),
                        Argument::output()},
                       target)}};
}

/// Whether input `index` has an entry for each place in a line, and no others.
bool follows_line(const NodeView& node, size_t index) {
  const Shape& shape = node.input(0).info().shape;
  const Shape strides = Walk::broadcast(node.input(index).info().shape, shape).strides;
  const Shape axes = node.list("axes");
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && (strides[axis] != 0) != (std::ranges::count(axes, axis) > 0))
      return false;
  }
  return true;
}

}  // namespace

void check_reduce(const NodeView& node) {
  const TensorInfo& input = node.input(0).info();
  check_floats_or_bytes(input);
  check_floats_or_bytes(node.output().info());
  const Reduction reduction = reduction_of(node);
  if (is_float(input.type) || reduction.fold == by_minimum || reduction.fold == by_maximum) return;
  check_supported(
      reduction.fold == by_sum && input.quantization && reduction.lines.length <= 1 << 16,
      "has no {} of these integers", node.word("kind"));
  check_rounding(node);
}

Recipe make_reduce(const NodeView& node, const Target& target) {
  const Reduction reduction = reduction_of(node);
  return {{.kernel = "reduce"},
          {launch_over(reduction.lines, "reduce",
                       {target.parameters(reduction), Argument::input(0), Argument::output()},
                       target)}};
}

void check_softmax(const NodeView& node) {
  check_floats_or_bytes(node.input(0).info());
  if (is_float(node.input(0).info().type)) return;
  check_rounding(node);
  check_supported(node.integer("log") == 0, "has no quantised log softmax");
}

Launch softmax_launch(const Softmax& softmax, Argument input, Argument mask, Argument output,
                      const Target& target) {
  return launch_over(
      softmax.lines, "softmax",
      {target.parameters(softmax), std::move(input), std::move(mask), std::move(output)}, target);
}

Recipe make_softmax(const NodeView& node, const Target& target) {
  const Lines lines = lines_of(node.input(0).info().shape, {node.integer("axis")});
  if (!is_float(node.input(0).info().type)) return make_byte_softmax(node, lines, target);
  const Softmax softmax{lines, static_cast<float>(node.real("beta")), to_int(node.integer("log"))};
  return {{.kernel = "softmax", .in_place = {0}},
          {softmax_launch(softmax, Argument::input(0), {}, Argument::output(), target)}};
}

void check_normalize(const NodeView& node) {
  check_floats(node.input(0).info());
  lines_of(node.input(0).info().shape, node.list("axes"));
}

Recipe make_normalize(const NodeView& node, const Target& target) {
  const TensorInfo& info = node.input(0).info();
  size_t applied = 1;
  while (applied < node.input_count() && follows_line(node, applied)) ++applied;
  const Normalization normalization{
      lines_of(info.shape, node.list("axes")), static_cast<float>(node.real("epsilon")),
      to_int(node.integer("centered")), static_cast<int>(applied) - 1};
  const auto parameter = [&](size_t i) { return i < applied ? Argument::input(i) : Argument{}; };
  Recipe recipe{{.kernel = "normalize"}};
  recipe.launches.push_back(launch_over(normalization.lines, "normalize_lines",
                                        {target.parameters(normalization), Argument::input(0),
                                         parameter(1), parameter(2), Argument::output()},
                                        target));
  if (applied == node.input_count()) return recipe;

  Chain rest;
  rest.add({op_load, rest.operand(Argument::output(), info), 0, 0, 1});
  for (size_t i = applied; i < node.input_count(); ++i) {
    rest.add({i == 1 ? op_multiply : op_add, rest.operand(Argument::input(i), node.input(i).info()),
              0, 0, 1});
  }
  recipe.launches.push_back(rest.launch(info, target));
  return recipe;
}

}  // namespace ulna::opencl
