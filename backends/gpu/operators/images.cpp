#include <optional>

#include <ulna/backend/formulas.hpp>

#include "gpu/operators/operators.hpp"

namespace ulna::gpu {
namespace {

/// Floats hold the sum of this many bytes exactly.
constexpr int64_t largest_window = 1 << 16;

/// One work item for each four channels of each pixel.
Grid grid_over(const Shape& image) {
  return {image.elements(0, 3) * ceil_div(image[3], 4), 1, 1};
}

void add_samples(const Sampling& sampling, int extent, bool blends, std::vector<Sample>& samples) {
  const auto [size, step, offset, denominator] = sampling;
  const int last = extent - 1;
  for (int64_t i = 0; i < size; ++i) {
    const int64_t position = std::max<int64_t>(i * step + offset, 0);
    const auto low = static_cast<int>(std::min<int64_t>(position / denominator, last));
    const double fraction =
        static_cast<double>(position % denominator) / static_cast<double>(denominator);
    samples.push_back({low, low + 1, blends && low < last ? static_cast<float>(fraction) : 0});
  }
}

/// An average over each whole picture has too few results to fill a GPU, but a team can share each
/// line of a reduction.
std::optional<Reduction> as_reduction(const NodeView& node) {
  const op::Pool& op = *node.as<op::Pool>();
  for (int axis = 0; axis < 2; ++axis) {
    const Slide s = slide_of(node, op.window, axis);
    if (s.size != s.input || s.output != 1 || s.padding != 0 || s.dilation != 1) return {};
  }
  if (op.kind != PoolKind::average || !op.bounds.unbounded()) return {};
  const Shape& shape = node.output_info().shape;
  const int taps = to_int(op.window.size.elements());
  return sum_of(node, {to_int(shape.elements()), taps, to_int(shape[3])}, taps);
}

}  // namespace

void check_pool(const NodeView& node) {
  const op::Pool& op = *node.as<op::Pool>();
  check_floats_or_bytes(node.input_info());
  check_floats_or_bytes(node.output_info());
  if (op.kind != PoolKind::maximum) {
    check_supported(op.kind == PoolKind::average, "has no kernel for {}", node.name());
    check_supported(is_float(node.input_info().type) || bool(node.input_info().quantization),
                    "has no average of plain integers");
    check_rounding(node, op.rounding);
  }
  const int64_t taps =
      int64_t{slide_of(node, op.window, 0).size} * slide_of(node, op.window, 1).size;
  check_supported(taps <= largest_window, "has no window of {} taps", taps);
}

int64_t pool_iterations(const NodeView& node, const DeviceTraits& device) {
  if (const auto mean = as_reduction(node)) return reduce_iterations(mean->lines, device);
  const Shape& size = node.as<op::Pool>()->window.size;
  return size.elements() + 3 * size[0] + size[1] + 64;
}

Recipe make_pool(const NodeView& node, const Target& target) {
  if (const auto mean = as_reduction(node))
    return {{.kernel = "reduce"}, {reduce_launch(*mean, target)}};
  const op::Pool& op = *node.as<op::Pool>();
  const TensorInfo& input = node.input_info();
  const TensorInfo& output = node.output_info();
  const auto [min, max] = limits_of(op.bounds, output.type);
  Pooling pooling{.rows = slide_of(node, op.window, 0),
                  .columns = slide_of(node, op.window, 1),
                  .images = to_int(input.shape[0]),
                  .channels = to_int(input.shape[3]),
                  .input_type = element_of(input.type),
                  .output_type = element_of(output.type),
                  .averages = op.kind == PoolKind::average,
                  .input_zero = static_cast<float>(input.quantization.zero_point()),
                  .output_zero = static_cast<float>(output.quantization.zero_point()),
                  .min = min,
                  .max = max};
  for (int axis = 0; axis < 2; ++axis) {
    const auto counted = [&](const Shape& padding) {
      return padding.rank() > 0 ? std::min(padding[axis], most_elements) : 0;
    };
    pooling.counted[2 * axis] = static_cast<int>(-counted(op.counted_before));
    pooling.counted[2 * axis + 1] =
        static_cast<int>(input.shape[axis + 1] + counted(op.counted_after));
  }
  std::vector<float> multipliers(1 + pooling.rows.size * pooling.columns.size);
  for (int count = 0; count < std::ssize(multipliers); ++count) {
    multipliers[count] = mean_multiplier(input.quantization, output.quantization, count);
  }
  const std::vector tensors{Argument::input(0), target.table(multipliers), Argument::output()};
  return {{.kernel = "pool"}, {target.launch({"pool"}, grid_over(output.shape), pooling, tensors)}};
}

void check_resize(const NodeView& node) {
  check_floats_or_bytes(node.input_info());
  const op::Resize& op = *node.as<op::Resize>();
  const bool rounds = op.kind != ResizeKind::nearest && !is_float(node.input_info().type);
  check_supported(!rounds || op.rounding == Rounding::nearest_even, "has no {} rounding",
                  node.word("rounding"));
}

Recipe make_resize(const NodeView& node, const Target& target) {
  const op::Resize& op = *node.as<op::Resize>();
  const TensorInfo& input = node.input_info();
  const Shape& shape = node.output_info().shape;
  const Resizing resizing{.rows = {to_int(input.shape[1]), to_int(shape[1])},
                          .columns = {to_int(input.shape[2]), to_int(shape[2])},
                          .images = to_int(shape[0]),
                          .channels = to_int(shape[3]),
                          .type = element_of(input.type)};
  std::vector<Sample> samples;
  add_samples(op.rows, resizing.rows.input, op.kind == ResizeKind::linear, samples);
  add_samples(op.columns, resizing.columns.input, op.kind == ResizeKind::linear, samples);
  const std::vector tensors{Argument::input(0), target.table(samples), Argument::output()};
  return {{.kernel = "resize"}, {target.launch({"resize"}, grid_over(shape), resizing, tensors)}};
}

}  // namespace ulna::gpu
