#include "gpu/operators/product.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include <ulna/backend/formulas.hpp>

#include "gpu/operators/operators.hpp"

namespace ulna::gpu {
namespace {

constexpr int depthwise_pixels = 4;

/// The attributes of any product. Those of a convolution include all that they share.
op::Conv attributes_of(const NodeView& node) {
  if (const auto* op = node.as<op::MatMul>())
    return {.bounds = op->bounds, .rounding = op->rounding};
  if (const auto* op = node.as<op::TransposedConv>())
    return {op->window, op->groups, op->bounds, op->rounding};
  return *node.as<op::Conv>();
}

/// The flat index in `operand` of each matrix of a batch.
std::vector<int> matrix_indices(const Shape& operand, const Shape& batch) {
  const Shape strides = broadcast_strides(batch_of(operand), batch);
  std::vector<int> indices(batch.elements());
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    int64_t rest = i;
    for (int axis = batch.rank() - 1; axis >= 0; rest /= batch[axis--]) {
      indices[i] += to_int(rest % batch[axis] * strides[axis]);
    }
  }
  return indices;
}

std::string_view type_name(const Storage& storage) {
  if (storage.integer) return storage.byte_dots ? "i8 dots" : "i8";
  if (storage.float16_sums) return "f16 sums";
  return storage.float16_weights ? "f16" : "f32";
}

}  // namespace

DeviceProduct::DeviceProduct(FusedProduct fused) : fused_(std::move(fused)) {
  const NodeView& node = fused_.nodes[0];
  for (size_t i = 0; i < node.input_count(); ++i) inputs_.push_back(node.input(i));
  const TensorInfo& input = inputs_[0].info();
  const TensorInfo& output = node.output_info();
  const op::Conv op = attributes_of(node);
  check_floats_or_bytes(input);
  check_rounding(node, op.rounding);
  check_supported(inputs_.size() < 3 || inputs_[2].is_constant(),
                  "has no bias that a run computes");
  check_supported(inputs_[1].is_constant() || !inputs_[1].info().quantization.per_channel(),
                  "has no scale for each channel of weights that a run computes");
  node.as<op::MatMul>() ? describe_matrices(node) : describe_convolution(node, op);
  to_int(matrices_.packed_size(widest_panel) * std::ssize(matrices_.starts));
  to_int(problem_.pixels());

  Product& p = problem_.product;
  problem_.parts = std::ssize(parts_);
  problem_.storage.integer = is_8_bit(input.type);
  p.factors = table_length(filters_);
  const auto [min, max] = limits_of(fused_.epilogue.bounds, output.type);
  p.min = min;
  p.max = max;
  p.has_residual = fused_.residual.has_value();
  if (fused_.residual) inputs_.push_back(*fused_.residual);
  switch (fused_.epilogue.activation) {
    case Epilogue::Activation::none: break;
    case Epilogue::Activation::prelu: p.activation = sloped_activation; break;
    case Epilogue::Activation::hard_swish: p.activation = hard_swish_activation; break;
  }
  if (is_float()) return;
  const bool keeps_sums =
      output.type == DataType::int32 && !output.quantization && op.bounds.unbounded();
  check_supported(is_8_bit(inputs_[1].info().type) && (keeps_sums || is_8_bit(output.type)),
                  "has no such product into {}", to_string(output.type));
  p.flip = input.type == DataType::int8 ? 0x80 : 0;
  p.input_zero = input.quantization.zero_point() + p.flip;
  p.rescales = !keeps_sums;
  p.output_zero = static_cast<float>(output.quantization.zero_point());
}

void DeviceProduct::describe_convolution(const NodeView& node, const op::Conv& op) {
  const Shape& input = inputs_[0].info().shape;
  const int groups = to_int(op.groups);
  filters_ = to_int(node.output_info().shape.back());
  Product& p = problem_.product;
  p = {.rows = slide_of(node, op.window, 0),
       .columns = slide_of(node, op.window, 1),
       .images = to_int(input[0]),
       .channels = to_int(input.back()) / groups,
       .filters = filters_ / groups,
       .input_stride = to_int(input.back()),
       .output_stride = filters_};
  problem_.transposed = node.as<op::TransposedConv>() != nullptr;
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

void DeviceProduct::describe_matrices(const NodeView& node) {
  const Shape& a = inputs_[0].info().shape;
  const Shape& b = inputs_[1].info().shape;
  const Shape& result = node.output_info().shape;
  const int depth = to_int(a.back());
  filters_ = to_int(result.back());
  const bool transposed = node.as<op::MatMul>()->transposed_b;
  matrices_ = {{}, depth, filters_, transposed ? 1 : filters_, transposed ? depth : 1};
  for (int64_t start = 0; start < b.elements(); start += int64_t{depth} * filters_) {
    matrices_.starts.push_back(to_int(start));
  }
  // With one matrix of weights, a batch is only more rows.
  const bool is_single = matrices_.starts.size() == 1;
  const int rows = to_int(is_single ? a.elements() / depth : a[a.rank() - 2]);
  problem_.product = plain_product(rows, depth, filters_);
  if (is_single) return parts_.push_back({});

  const Shape batch = batch_of(result);
  const std::vector<int> firsts = matrix_indices(a, batch);
  const std::vector<int> seconds = matrix_indices(b, batch);
  for (int i = 0; i < std::ssize(firsts); ++i) {
    parts_.push_back({firsts[i] * rows * depth, seconds[i], i * rows * filters_});
  }
}

bool DeviceProduct::is_depthwise() const {
  const Product& p = problem_.product;
  return nodes()[0].as<op::Conv>() && p.channels == 1 && p.filters == 1 && filters_ > 1;
}

bool DeviceProduct::suits_byte_dots() const {
  const TensorInfo& weights = inputs_[1].info();
  const auto is_zero = [](int32_t zero_point) { return zero_point == 0; };
  // Biases must make up for the zero point, so padding can't be skipped nor a bias be shared.
  return weights.type == DataType::int8 && inputs_[1].is_constant() &&
         std::ranges::all_of(weights.quantization.zero_points(), is_zero) &&
         problem_.product.channels % 4 == 0 && !problem_.transposed &&
         std::ssize(matrices_.starts) * matrices_.filters == filters_;
}

Storage DeviceProduct::storage_on(const Target& target) const {
  const DeviceTraits& device = target.device.traits();
  Storage storage = problem_.storage;
  storage.float16_weights = target.fast_math && is_float() && inputs_[1].is_constant();
  if (device.is_cpu || is_depthwise()) return storage;
  storage.float16_sums =
      device.has_float16_arithmetic && storage.float16_weights && storage.float16_input;
  storage.byte_dots = device.has_byte_dots && suits_byte_dots();
  return storage;
}

void DeviceProduct::make_up_for_zero_point(std::span<uint32_t> biases) const {
  const Tensor tensor = inputs_[1].constant();
  const std::span<const int8_t> weights = tensor.values<int8_t>();
  const int zero_point = problem_.product.input_zero - 128;
  for (int filter = 0; filter < filters_; ++filter) {
    const int first = matrices_.starts[filter / matrices_.filters] +
                      filter % matrices_.filters * matrices_.filter_stride;
    for (int i = 0; i < matrices_.depth; ++i)
      biases[filter] -= zero_point * weights[first + i * matrices_.depth_stride];
  }
}

std::vector<uint32_t> DeviceProduct::channel_table(const Storage& storage) const {
  const NodeView& node = fused_.nodes[0];
  const int factors = problem_.product.factors;
  std::vector<uint32_t> table(size_t{2} * factors);
  if (node.input_count() > 2) {
    const Tensor bias = inputs_[2].constant();
    std::memcpy(table.data(), bias.bytes().data(), bias.bytes().size());
  }
  const Buffer slopes =
      fused_.epilogue.slopes ? fused_.epilogue.slopes.get(node.context()) : Buffer{};
  const size_t count = slopes.bytes.size() / sizeof(float);
  for (int i = 0; i < filters_; ++i) {
    const float factor = count > 0 ? slopes.as<float>()[i % count]
                                   : product_multiplier(node.input_info(0).quantization,
                                                        node.input_info(1).quantization,
                                                        node.output_info().quantization, i);
    table[factors + i] = std::bit_cast<uint32_t>(factor);
  }
  if (storage.byte_dots) make_up_for_zero_point(table);
  return table;
}

Recipe DeviceProduct::recipe(const Target& target) const {
  GemmProblem problem = problem_;
  Product& p = problem.product;
  const bool is_constant = inputs_[1].is_constant();
  problem.storage = storage_on(target);
  const DeviceTraits& device = target.device.traits();
  const Tile tile = is_depthwise()
                        ? Tile{depthwise_pixels, 1, device.is_cpu ? device.vector_width : 4}
                        : choose_tile(problem, target);

  const std::string_view name = is_depthwise() ? "depthwise" : "gemm";
  Recipe recipe{
      {.kernel = text("{} {} {}x{}", name, type_name(problem.storage), tile.rows, tile.columns())}};
  if (tile.team > 1) recipe.traits.kernel += text(" team {}", tile.team);
  if (is_constant) recipe.traits.keeps.push_back(1);
  if (nodes()[0].input_count() > 2) recipe.traits.keeps.push_back(2);
  const std::vector tensors{
      Argument::input(0),
      is_constant
          ? packed_constant(inputs_[1], matrices_, tile.columns(), problem.storage, target)
          : pack_in_each_run(inputs_[1].info(), 1, matrices_, tile.columns(), recipe, target),
      product_table(p, channel_table(problem.storage), parts_,
                    matrices_.packed_size(tile.columns()), target),
      Argument::output(), p.has_residual != 0 ? Argument::input(inputs_.size() - 1) : Argument{}};
  if (!is_depthwise()) {
    recipe.launches.push_back(gemm_launch(problem, tile, tensors, target));
    return recipe;
  }
  p.filters = filters_;
  const KernelSpec kernel{name, "sums",
                          problem.storage.macros({{"ROWS", tile.rows}, {"WIDTH", tile.width}}),
                          device.is_cpu ? Grid{1, 1, 1} : Grid{8, 4, 1}};
  const Grid grid{ceil_div(filters_, tile.width), ceil_div(p.columns.output, tile.rows),
                  int64_t{p.images} * p.rows.output};
  recipe.launches.push_back(target.launch(kernel, grid, p, tensors));
  return recipe;
}

void check_product(const NodeView& node) {
  const DeviceProduct trial({{node}, node.output()});
}

int64_t product_iterations(const NodeView& node, const DeviceTraits& /*device*/) {
  if (node.as<op::MatMul>()) return gemm_iterations(1, node.input_info().shape.back());
  const op::Conv op = attributes_of(node);
  return gemm_iterations(op.window.size.elements(), node.input_info().shape.back() / op.groups);
}

}  // namespace ulna::gpu
