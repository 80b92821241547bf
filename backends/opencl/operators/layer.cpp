#include "operators/layer.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include <ulna/backend/formulas.hpp>

#include "operators/operators.hpp"

namespace ulna::opencl {
namespace {

constexpr int depthwise_pixels = 4;
constexpr int widest_panel = 64;

constexpr Slide unmoving(int extent) {
  return {extent, extent, 1, 1, 1, 0};
}

bool is_unbounded(const Product& product) {
  return product.min == -HUGE_VALF && product.max == HUGE_VALF;
}

/// The flat index in `operand` of each matrix of a batch.
std::vector<int> matrix_indices(const Shape& operand, const Shape& batch) {
  const Shape strides =
      Walk::broadcast(Shape(std::span(operand.begin(), operand.end() - 2)), batch).strides;
  std::vector<int> indices(batch.elements());
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    int64_t rest = i;
    for (int axis = batch.rank() - 1; axis >= 0; rest /= batch[axis--]) {
      indices[i] += to_int(rest % batch[axis] * strides[axis]);
    }
  }
  return indices;
}

}  // namespace

Product plain_product(int64_t rows, int64_t depth, int64_t filters) {
  return {.rows = unmoving(1),
          .columns = unmoving(to_int(rows)),
          .images = 1,
          .channels = to_int(depth),
          .filters = to_int(filters),
          .input_stride = to_int(depth),
          .output_stride = to_int(filters),
          .min = -HUGE_VALF,
          .max = HUGE_VALF};
}

Argument part_table(std::vector<Part> parts, int64_t packed_size, const Target& target) {
  for (Part& part : parts) part.weights = to_int(part.weights * packed_size);
  return target.table(parts);
}

bool Layer::suits(const NodeView& node) {
  return node.kind() == "conv" || node.kind() == "transposed_conv" || node.kind() == "mat_mul";
}

Layer::Layer(const NodeView& node) : nodes_{node} {
  for (size_t i = 0; i < node.input_count(); ++i) inputs_.push_back(node.input(i));
  const TensorInfo& input = inputs_[0].info();
  const TensorInfo& output = node.output().info();
  check_floats_or_bytes(input);
  check_rounding(node);
  check_supported(inputs_.size() < 3 || inputs_[2].is_constant(),
                  "has no bias that a run computes");
  check_supported(inputs_[1].is_constant() || !inputs_[1].info().quantization.per_channel(),
                  "has no scale for each channel of weights that a run computes");
  node.kind() == "mat_mul" ? describe_matrices(node) : describe_convolution(node);
  to_int(matrices_.packed_size(widest_panel) * std::ssize(matrices_.starts));
  to_int(problem_.pixels());

  Product& p = problem_.product;
  problem_.parts = std::ssize(parts_);
  problem_.storage.integer = is_8_bit(input.type);
  p.factors = table_length(filters_);
  const auto [min, max] = limits_of(node);
  p.min = min;
  p.max = max;
  if (is_float()) return;
  const bool keeps_sums = output.type == DataType::int32 && !output.quantization &&
                          node.real("min") == -HUGE_VAL && node.real("max") == HUGE_VAL;
  check_supported(is_8_bit(inputs_[1].info().type) && (keeps_sums || is_8_bit(output.type)),
                  "has no such product into {}", output.type);
  p.flip = input.type == DataType::int8 ? 0x80 : 0;
  p.input_zero = input.quantization.zero_point() + p.flip;
  p.rescales = !keeps_sums;
  p.output_zero = static_cast<float>(output.quantization.zero_point());
}

void Layer::describe_convolution(const NodeView& node) {
  const Shape& input = inputs_[0].info().shape;
  const int groups = to_int(node.integer("groups"));
  filters_ = to_int(node.output().info().shape.back());
  Product& p = problem_.product;
  p = {.rows = slide_of(node, 0),
       .columns = slide_of(node, 1),
       .images = to_int(input[0]),
       .channels = to_int(input.back()) / groups,
       .filters = filters_ / groups,
       .input_stride = to_int(input.back()),
       .output_stride = filters_};
  problem_.transposed = node.kind() == "transposed_conv";
  const int depth = to_int(problem_.depth());
  if (is_depthwise()) {
    // Its channels take the place of one matrix's filters.
    matrices_ = {{0}, depth, filters_, 1, depth};
    return;
  }
  matrices_ = {{}, depth, p.filters, 1, depth};
  for (int group = 0; group < groups; ++group) {
    matrices_.starts.push_back(group * p.filters * depth);
    parts_.push_back({group * p.channels, group, group * p.filters, group * p.filters});
  }
}

void Layer::describe_matrices(const NodeView& node) {
  const Shape& a = inputs_[0].info().shape;
  const Shape& b = inputs_[1].info().shape;
  const Shape& result = node.output().info().shape;
  const int depth = to_int(a.back());
  filters_ = to_int(result.back());
  const bool transposed = node.integer("transposed_b") != 0;
  matrices_ = {{}, depth, filters_, transposed ? 1 : filters_, transposed ? depth : 1};
  for (int64_t start = 0; start < b.elements(); start += int64_t{depth} * filters_) {
    matrices_.starts.push_back(to_int(start));
  }
  // With one matrix of weights, a batch is only more rows.
  const bool is_single = matrices_.starts.size() == 1;
  const int rows = to_int(is_single ? a.elements() / depth : a[a.rank() - 2]);
  problem_.product = plain_product(rows, depth, filters_);
  if (is_single) return parts_.push_back({});

  const Shape batch(std::span(result.begin(), result.end() - 2));
  const std::vector<int> firsts = matrix_indices(a, batch);
  const std::vector<int> seconds = matrix_indices(b, batch);
  for (int i = 0; i < std::ssize(firsts); ++i) {
    parts_.push_back({firsts[i] * rows * depth, seconds[i], i * rows * filters_});
  }
}

bool Layer::is_depthwise() const {
  const Product& p = problem_.product;
  return nodes_[0].kind() == "conv" && p.channels == 1 && p.filters == 1 && filters_ > 1;
}

bool Layer::extend(const NodeView& next) {
  Product& p = problem_.product;
  const TensorView result = nodes_.back().output();
  if (!is_float() || p.activation != no_activation || next.output().info() != result.info())
    return false;
  const std::string name = next.name();
  const bool adds = next.kind() == "binary" && name == "add" && p.has_residual == 0 &&
                    next.input(0).info() == next.input(1).info();
  if ((adds || next.kind() == "clamp") && is_unbounded(p)) {
    const auto [min, max] = limits_of(next);
    p.min = min;
    p.max = max;
    if (adds) {
      p.has_residual = 1;
      inputs_.push_back(next.input(next.input(0) == result ? 1 : 0));
    }
  } else if (next.kind() == "unary" && name == "hard_swish") {
    p.activation = hard_swish_activation;
  } else if (add_slopes(next)) {
    p.activation = sloped_activation;
  } else {
    return false;
  }
  nodes_.push_back(next);
  return true;
}

bool Layer::add_slopes(const NodeView& next) {
  if (next.kind() == "unary" && next.name() == "leaky_relu") {
    slopes_ = {static_cast<float>(next.real("alpha"))};
  } else if (next.kind() == "binary" && next.name() == "prelu" && next.input(1).is_constant() &&
             next.real("min") == -HUGE_VAL && next.real("max") == HUGE_VAL) {
    const Shape& shape = next.input(1).info().shape;
    if (shape.elements() == 1 || shape.elements() == shape.back())
      slopes_ = next.input(1).constant().to_floats();
  }
  return !slopes_.empty();
}

Argument Layer::channel_table(const Target& target) const {
  const int factors = problem_.product.factors;
  std::vector<uint32_t> table(size_t{2} * factors);
  if (nodes_[0].input_count() > 2) {
    const Tensor bias = inputs_[2].constant();
    std::memcpy(table.data(), bias.bytes().data(), bias.bytes().size());
  }
  const double scale = inputs_[0].info().quantization.scale();
  for (int i = 0; i < filters_; ++i) {
    const double unit = scale * inputs_[1].info().quantization.scale(i);
    const float factor = slopes_.empty()
                             ? multiplier_to(nodes_[0].output().info().quantization, unit)
                             : slopes_[i % slopes_.size()];
    table[factors + i] = std::bit_cast<uint32_t>(factor);
  }
  return target.table(table);
}

Recipe Layer::recipe(const Target& target) const {
  Problem problem = problem_;
  Product& p = problem.product;
  const bool is_constant = inputs_[1].is_constant();
  problem.storage.half_weights = target.fast_math && is_float() && is_constant;
  const DeviceTraits& device = target.device.traits();
  const Tile tile = is_depthwise()
                        ? Tile{depthwise_pixels, 1, device.is_cpu ? device.vector_width : 4}
                        : choose_tile(problem, target);

  const std::string_view type = !is_float() ? "i8" : problem.storage.half_weights ? "f16" : "f32";
  Recipe recipe{
      {.kernel = text("{} {} {}x{}", std::string_view(is_depthwise() ? "depthwise" : "product"),
                      type, tile.rows, tile.columns())}};
  if (is_constant) recipe.traits.keeps.push_back(1);
  if (nodes_[0].input_count() > 2) recipe.traits.keeps.push_back(2);
  std::vector tensors{
      Argument::input(0),
      is_constant
          ? packed_constant(inputs_[1], matrices_, tile.columns(), problem.storage, target)
          : pack_in_each_run(inputs_[1].info(), 1, matrices_, tile.columns(), recipe, target),
      channel_table(target), p.has_residual != 0 ? Argument::input(inputs_.size() - 1) : Argument{},
      Argument::output()};
  if (!is_depthwise()) {
    tensors.push_back(part_table(parts_, matrices_.packed_size(tile.columns()), target));
    recipe.launches.push_back(product_launch(problem, tile, tensors, target));
    return recipe;
  }
  p.filters = filters_;
  tensors.insert(tensors.begin(), target.parameters(p));
  const Program program{
      "depthwise", "sums",
      text("{} -DROWS={} -DWIDTH={}", problem.storage.macros(), tile.rows, tile.width),
      device.is_cpu ? Grid{1, 1, 1} : Grid{8, 4, 1}};
  const Grid grid{ceil_div(filters_, tile.width), ceil_div(p.columns.output, tile.rows),
                  int64_t{p.images} * p.rows.output};
  recipe.launches.push_back({target.kernel(program), grid, tensors});
  return recipe;
}

void check_product(const NodeView& node) {
  const Layer trial(node);
}

Recipe make_product(const NodeView& node, const Target& target) {
  return Layer(node).recipe(target);
}

}  // namespace ulna::opencl
