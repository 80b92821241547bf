#include "backends/cpu/products/layer_workload.hpp"

#include "backends/cpu/products/batched_product.hpp"
#include "backends/cpu/products/dynamic_operands.hpp"
#include "backends/cpu/products/float16_chain.hpp"
#include "backends/cpu/products/head.hpp"
#include "backends/cpu/products/tail.hpp"
#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

/// Windows that reach this far beyond their input would stage mostly padding.
bool is_sparse(const Window& window, const Shape& input) {
  constexpr int64_t slack = 1024;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t padding = window.pad_before[axis] + window.pad_after[axis];
    if (padding > 4 * (input[axis + 1] + window.size[axis]) + slack) return true;
  }
  return false;
}

/// Pixels that are independent need no lines or images, and cut more evenly without them.
LayerSpec flattened(LayerSpec spec) {
  // The operands of a head may differ between images.
  if (!spec.pointwise() || (!spec.head.empty() && spec.images > 1)) return spec;
  const int64_t pixels = spec.images * spec.pixels();
  spec.images = 1;
  spec.rows = {};
  spec.columns = {pixels, pixels};
  return spec;
}

LayerSpec spec_of(const op::Conv& op, const NodeView& node) {
  const auto slide = [&](int axis) {
    const Window& window = op.window;
    const int64_t output = node.output_info().shape[axis + 1];
    // A step that is never taken may be huge, and would overflow the sizes that follow from it.
    return Slide{.input = node.input_info().shape[axis + 1],
                 .output = output,
                 .size = window.size[axis],
                 .stride = output > 1 ? window.stride[axis] : 1,
                 .dilation = window.size[axis] > 1 ? window.dilation[axis] : 1,
                 .padding = window.pad_before[axis]};
  };
  LayerSpec spec = base_spec(node, op.bounds, op.rounding);
  spec.images = node.input_info().shape[0];
  spec.rows = slide(0);
  spec.columns = slide(1);
  spec.groups = op.groups;
  if (node.input_count() > 3) {
    spec.rescales = node.input(3).lazy_constant();
    spec.rounding = Rounding::fixed_point;
  }
  return spec;
}

LayerSpec spec_of(const op::MatMul& op, const NodeView& node, int64_t rows) {
  LayerSpec spec = base_spec(node, op.bounds, op.rounding);
  spec.columns = {rows, rows};
  spec.filters_last = !op.transposed_b;
  spec.is_matrix_product = true;
  return spec;
}

class LayerWorkload final : public CpuWorkload {
 public:
  LayerWorkload(const LayerSpec& spec, const NodeView& node, const Target& target)
      : runner_(node.context(), spec, target), has_residual_(spec.has_residual()) {
    traits_.kernel = runner_.layer().name();
    traits_.strided_output = true;
    if (spec.takes_strided_input()) traits_.strided_inputs.push_back(0);
    if (has_residual_) traits_.strided_inputs.push_back(1);
    // Depthwise kernels compute some results twice, and must find the residual unchanged.
    if (spec.epilogue.residual_channels == spec.filters && !is_depthwise(spec) &&
        !is_in_fours(spec) && node.input(0) != node.input(1)) {
      traits_.in_place.push_back(1);
    }
    for (int i = has_residual_ ? 2 : 1; i < node.input_count(); ++i) {
      if (!spec.dynamic.contains(i) && spec.head.empty()) traits_.keeps.push_back(i);
    }
    if (!spec.head.empty()) head_operands_ = node.input_count() - (has_residual_ ? 2 : 1);
    reserve_scratch(runner_.scratch_bytes());
    if (spec.dynamic)
      dynamic_offset_ =
          reserve_scratch(dynamic_.emplace(runner_.layer(), node, target).scratch_bytes());
  }

 private:
  void compute(const Operands& operands) const override {
    std::byte* const scratch = data_of(operands.scratch);
    const auto dynamic =
        dynamic_ ? dynamic_->fill(operands, scratch + dynamic_offset_) : DynamicTables();
    runner_.run(operands.context, Batch::of(operands.inputs[0]),
                has_residual_ ? Batch::of(operands.inputs[1]) : Batch{},
                Batch::of(operands.outputs[0]), scratch, dynamic,
                operands.inputs.last(head_operands_));
  }

  LayerRunner runner_;
  bool has_residual_;
  size_t head_operands_ = 0;
  std::optional<DynamicLayout> dynamic_;
  size_t dynamic_offset_ = 0;
};

/// A product by one column would leave most of each vector of a panel idle.
bool suits_panels(const NodeView& node) {
  constexpr int64_t deepest_column = 32;
  return node.input_info().type != DataType::float32 || node.output_info().shape.back() > 1 ||
         node.input_info().shape.back() <= deepest_column;
}

bool has_one_constant_matrix(const NodeView& node) {
  return node.input(1).is_constant() && batch_of(node.input_info(1).shape).elements() == 1;
}

/// The types that only `make_unpacked_product` takes.
bool is_wide(DataType type) {
  return type != DataType::float32 && size_of(type) >= 4;
}

}  // namespace

LayerRunner::LayerRunner(const Context& context, LayerSpec spec, const Target& target)
    : scalar_epilogue_(ScalarEpilogue::take(context, spec)),
      layer_(with_head(
          context, with_tail(context, make_layer(context, flattened(std::move(spec)), target)))),
      schedule_(*layer_, target),
      sums_bytes_(scalar_epilogue_ ? whole_lines(layer_->spec().output.bytes()) : 0) {}

void LayerRunner::run(const Context& context, Batch input, Batch residual, Batch output,
                      std::byte* scratch, const DynamicTables& dynamic,
                      std::span<const TensorHandle* const> head) const {
  const LayerSpec& spec = layer_->spec();
  const Batch sums =
      scalar_epilogue_
          ? Batch{scratch, spec.filters * static_cast<int64_t>(size_of(spec.output.type))}
          : output;
  const auto operands_of = [&](int64_t image) {
    return LayerOperands{input.image(image, spec.rows.input, spec.columns.input),
                         sums.image(image, spec.rows.output, spec.columns.output),
                         residual.image(image, spec.rows.output, spec.columns.output),
                         dynamic,
                         head,
                         image};
  };
  schedule_.run(context, operands_of, scratch + sums_bytes_);
  if (scalar_epilogue_) {
    (*scalar_epilogue_)(scratch, spec.images* spec.pixels(), output.data, output.pixel_stride);
  }
}

Support check_product(const NodeView& node) {
  const TensorInfo& input = node.input_info();
  if (input.type == DataType::int16 && node.input_count() > 2 && !node.input(2).is_constant()) {
    return Support::no("takes 16-bit input only with a constant bias");
  }
  if (node.input_count() > 3 && !node.input(3).is_constant()) {
    return Support::no("takes only constant rescales");
  }
  if (input.type != DataType::int16) return if_floats_or_bytes(input);
  const auto is_zero = [](int32_t zero_point) { return zero_point == 0; };
  if (input.quantization.zero_point() != 0 ||
      !std::ranges::all_of(node.input_info(1).quantization.zero_points(), is_zero)) {
    return Support::no("takes 16-bit input only with zero points of 0");
  }
  return Support::yes();
}

LayerSpec base_spec(const NodeView& node, const Bounds& bounds, Rounding rounding) {
  return {.channels = node.input_info().shape.back(),
          .filters = node.output_info().shape.back(),
          .input = node.input_info(),
          .output = node.output_info(),
          .weights = Weights::of(node.input(1)),
          .bias = node.input_count() > 2 ? node.input(2).lazy_constant() : Constant{},
          .epilogue = {.bounds = bounds},
          .rounding = rounding,
          .dynamic = {.weights = node.input(1).is_constant() ? 0 : 1,
                      .bias = node.input_count() > 2 && !node.input(2).is_constant() ? 2 : 0}};
}

std::optional<LayerSpec> layer_of(const NodeView& node) {
  const auto* conv = node.as<op::Conv>();
  const auto* product = node.as<op::MatMul>();
  if (!conv && !(product && has_one_constant_matrix(node) && suits_panels(node)))
    return std::nullopt;
  if (is_wide(node.input_info().type)) return std::nullopt;
  if (node.input_info().shape.elements() == 0 || node.output_info().shape.elements() == 0)
    return std::nullopt;
  if (conv) return spec_of(*conv, node);
  return spec_of(*product, node,
                 node.input_info().shape.elements() / node.input_info().shape.back());
}

WorkloadPointer make_layer_workload(const LayerSpec& spec, const NodeView& node,
                                    const Target& target) {
  if (WorkloadPointer chain = make_float16_chain({&spec, 1}, node, target)) return chain;
  // Extents may have moved since the head was fused.
  for (size_t i = spec.has_residual() ? 2 : 1; !spec.head.empty() && i < node.input_count(); ++i) {
    if (!suits_head(spec, node.input_info(i).shape) || !spec.pointwise()) return nullptr;
  }
  return std::make_unique<LayerWorkload>(spec, node, target);
}

namespace {

Support check(const op::Conv& op, const NodeView& node) {
  if (op.window.rank() != 2) return Support::no("has no kernel for three spatial axes");
  if (is_sparse(op.window, node.input_info().shape))
    return Support::no("has no kernel for so much padding");
  return check_product(node);
}

WorkloadPointer make(const op::Conv& op, const NodeView& node, const Target& target) {
  return make_layer_workload(spec_of(op, node), node, target);
}

Support check(const op::MatMul& /*op*/, const NodeView& node) {
  return is_wide(node.input_info().type) ? Support::yes() : check_product(node);
}

WorkloadPointer make(const op::MatMul& op, const NodeView& node, const Target& target) {
  if (const std::optional<LayerSpec> spec = layer_of(node))
    return make_layer_workload(*spec, node, target);
  // Fewer rows than this would not repay packing the other matrix.
  constexpr int64_t fewest_packed_rows = 5;
  const MatrixBatch batch(node);
  const DataType type = node.input_info().type;
  const int64_t sharers = batch.count() / batch_of(node.input_info(1).shape).elements();
  const bool fills_vectors =
      op.transposed_b || node.output_info().shape.back() >= target.kernels->floats.lanes;
  const bool has_few_rows =
      batch.rows() == 1 || (batch.rows() * sharers < fewest_packed_rows && fills_vectors);
  const bool is_thin = has_few_rows || !suits_panels(node);
  if (is_wide(type) || (type == DataType::float32 && is_thin))
    return make_unpacked_product(op, node, target);
  return make_batched_product(spec_of(op, node, batch.rows()), node, target);
}

}  // namespace

Rules product_rules() {
  return {rule_for<op::Conv>(make, check), rule_for<op::MatMul>(make, check)};
}

}  // namespace ulna::cpu
