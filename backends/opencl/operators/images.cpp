#include <ulna/backend/formulas.hpp>

#include "operators/operators.hpp"

namespace ulna::opencl {
namespace {

/// Floats hold the sum of this many bytes exactly.
constexpr int64_t largest_window = 1 << 16;

/// One work item for each four channels of each pixel.
Grid grid_over(const Shape& image) {
  return {image.elements(0, 3) * ceil_div(image[3], 4), 1, 1};
}

void add_samples(const NodeView& node, int axis, std::vector<Sample>& samples) {
  const int last = to_int(node.input(0).info().shape[axis + 1] - 1);
  const int64_t step = node.list("step")[axis];
  const int64_t offset = node.list("offset")[axis];
  const int64_t denominator = node.list("denominator")[axis];
  const bool blends = node.word("kind") == "linear";
  for (int64_t i = 0; i < node.output().info().shape[axis + 1]; ++i) {
    const int64_t position = std::max<int64_t>(i * step + offset, 0);
    const auto low = static_cast<int>(std::min<int64_t>(position / denominator, last));
    const double fraction =
        static_cast<double>(position % denominator) / static_cast<double>(denominator);
    samples.push_back({low, low + 1, blends && low < last ? static_cast<float>(fraction) : 0});
  }
}

}  // namespace

void check_pool(const NodeView& node) {
  check_floats_or_bytes(node.input(0).info());
  check_floats_or_bytes(node.output().info());
  if (node.word("kind") != "maximum") {
    check_supported(node.word("kind") == "average", "has no kernel for {}", node.name());
    check_supported(is_float(node.input(0).info().type) || bool(node.input(0).info().quantization),
                    "has no average of plain integers");
    check_rounding(node);
  }
  const int64_t taps = int64_t{slide_of(node, 0).size} * slide_of(node, 1).size;
  check_supported(taps <= largest_window, "has no window of {} taps", taps);
}

Recipe make_pool(const NodeView& node, const Target& target) {
  const TensorInfo& input = node.input(0).info();
  const TensorInfo& output = node.output().info();
  const auto [min, max] = limits_of(node);
  Pooling pooling{.rows = slide_of(node, 0),
                  .columns = slide_of(node, 1),
                  .images = to_int(input.shape[0]),
                  .channels = to_int(input.shape[3]),
                  .input_type = element_of(input.type),
                  .output_type = element_of(output.type),
                  .averages = node.word("kind") == "average",
                  .input_zero = static_cast<float>(input.quantization.zero_point()),
                  .output_zero = static_cast<float>(output.quantization.zero_point()),
                  .min = min,
                  .max = max};
  for (int axis = 0; axis < 2; ++axis) {
    const auto counted = [&](const char* name) {
      return node.list(name).rank() > 0 ? std::min(node.list(name)[axis], most_elements) : 0;
    };
    pooling.counted[2 * axis] = static_cast<int>(-counted("counted_before"));
    pooling.counted[2 * axis + 1] =
        static_cast<int>(input.shape[axis + 1] + counted("counted_after"));
  }
  std::vector<float> multipliers(1 + pooling.rows.size * pooling.columns.size);
  for (int count = 0; count < std::ssize(multipliers); ++count) {
    multipliers[count] = mean_multiplier(input.quantization, output.quantization, count);
  }
  const Launch launch{target.kernel({"pool"}),
                      grid_over(output.shape),
                      {target.parameters(pooling), Argument::input(0), target.table(multipliers),
                       Argument::output()}};
  return {{.kernel = "pool"}, {launch}};
}

void check_resize(const NodeView& node) {
  check_floats_or_bytes(node.input(0).info());
  const bool rounds = node.word("kind") != "nearest" && !is_float(node.input(0).info().type);
  check_supported(!rounds || node.word("rounding") == "nearest_even", "has no {} rounding",
                  node.word("rounding"));
}

Recipe make_resize(const NodeView& node, const Target& target) {
  const TensorInfo& input = node.input(0).info();
  const Shape& shape = node.output().info().shape;
  const Resizing resizing{.rows = {to_int(input.shape[1]), to_int(shape[1])},
                          .columns = {to_int(input.shape[2]), to_int(shape[2])},
                          .images = to_int(shape[0]),
                          .channels = to_int(shape[3]),
                          .type = element_of(input.type)};
  std::vector<Sample> samples;
  add_samples(node, 0, samples);
  add_samples(node, 1, samples);
  const Launch launch{
      target.kernel({"resize"}),
      grid_over(shape),
      {target.parameters(resizing), Argument::input(0), target.table(samples), Argument::output()}};
  return {{.kernel = "resize"}, {launch}};
}

}  // namespace ulna::opencl
