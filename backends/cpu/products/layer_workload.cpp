#include "backends/cpu/products/layer_workload.hpp"

#include "backends/cpu/products/dynamic_operands.hpp"
#include "backends/cpu/products/gemm_layer.hpp"
#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

/// Sums of more 16-bit by 8-bit products could overflow the kernels' 32 bits.
constexpr int64_t deepest_wide_sum = 511;

/// Windows that reach this far beyond their input would stage mostly padding.
bool is_sparse(const Window& window, const Shape& input) {
  constexpr int64_t slack = 1024;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t padding = window.pad_before[axis] + window.pad_after[axis];
    if (padding > 4 * (input[axis + 1] + window.size[axis]) + slack) return true;
  }
  return false;
}

std::optional<ScalarEpilogue> take_scalar_epilogue(const Context& context, LayerSpec& spec) {
  if (!ScalarEpilogue::is_needed(context, spec)) return std::nullopt;
  return ScalarEpilogue(context, spec);
}

/// Pixels that are independent need no lines or images, and cut more evenly without them.
LayerSpec flattened(LayerSpec spec) {
  if (!spec.pointwise()) return spec;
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
      : runner_(node.context(), spec, target), has_residual_(spec.epilogue.residual_channels > 0) {
    traits_.kernel = runner_.layer().name();
    traits_.strided_output = true;
    if (!is_depthwise(spec)) traits_.strided_inputs.push_back(0);
    if (has_residual_) traits_.strided_inputs.push_back(1);
    // Depthwise kernels compute some channels twice, and must find the residual unchanged.
    if (spec.epilogue.residual_channels == spec.filters && !is_depthwise(spec) &&
        node.input(0) != node.input(1)) {
      traits_.in_place.push_back(1);
    }
    for (int i = has_residual_ ? 2 : 1; i < node.input_count(); ++i) {
      if (!spec.dynamic.contains(i)) traits_.keeps.push_back(i);
    }
    reserve_scratch(runner_.scratch_bytes());
    if (spec.dynamic)
      dynamic_offset_ = reserve_scratch(dynamic_.emplace(runner_.layer(), node).scratch_bytes());
  }

 private:
  void compute(const Operands& operands) const override {
    std::byte* const scratch = data_of(operands.scratch);
    const auto dynamic =
        dynamic_ ? dynamic_->fill(operands, scratch + dynamic_offset_) : DynamicTables();
    runner_.run(operands.context, Batch::of(operands.inputs[0]),
                has_residual_ ? Batch::of(operands.inputs[1]) : Batch{},
                Batch::of(operands.outputs[0]), scratch, dynamic);
  }

  LayerRunner runner_;
  bool has_residual_;
  std::optional<DynamicLayout> dynamic_;
  size_t dynamic_offset_ = 0;
};

/// Products by matrices that are computed, or are many, and so are packed for each run.
class BatchedProduct final : public CpuWorkload {
 public:
  BatchedProduct(const LayerSpec& spec, const NodeView& node, const Target& target)
      : layer_(node.context(), spec, target),
        schedule_(layer_, target),
        batch_(batch_of(node.output_info().shape)),
        a_strides_(broadcast_strides(batch_of(node.input_info(0).shape), batch_)),
        b_strides_(broadcast_strides(batch_of(node.input_info(1).shape), batch_)),
        matrices_(batch_of(node.input_info(1).shape).elements()),
        matrix_bytes_(node.input_info(1).bytes() / matrices_) {
    threads_ = target.threads_for(static_cast<double>(node.input_info(1).bytes()) / 8);
    traits_.kernel = layer_.name();
    if (node.input_count() > 2) traits_.keeps = {2};
    reserve_scratch(checked_mul(matrices_, layer_.panels().bytes()));
    schedule_offset_ = reserve_scratch(schedule_.scratch_bytes());
  }

 private:
  int64_t matrix_of(int64_t image, const Shape& strides) const {
    int64_t matrix = 0;
    for (int axis = batch_.rank() - 1; axis >= 0; image /= batch_[axis--]) {
      matrix += image % batch_[axis] * strides[axis];
    }
    return matrix;
  }

  void compute(const Operands& operands) const override {
    const Panels& panels = layer_.panels();
    std::byte* packed = data_of(operands.scratch);
    parallel_for(operands.context, threads_, matrices_ * panels.count(), [&](int64_t task, int) {
      const int64_t matrix = task / panels.count();
      layer_.pack(task % panels.count(), data_of(operands.inputs[1]) + matrix * matrix_bytes_,
                  packed + matrix * panels.bytes());
    });
    const int64_t rows = layer_.spec().pixels();
    const auto operands_of = [&](int64_t image) {
      return LayerOperands{
          .input = Batch::of(operands.inputs[0]).image(matrix_of(image, a_strides_), 1, rows),
          .output = Batch::of(operands.outputs[0]).image(image, 1, rows),
          .dynamic = {packed + matrix_of(image, b_strides_) * panels.bytes()}};
    };
    schedule_.run(operands.context, operands_of, packed + schedule_offset_);
  }

  GemmLayer layer_;
  LayerSchedule schedule_;
  Shape batch_;
  Shape a_strides_;
  Shape b_strides_;
  int64_t matrices_;
  int64_t matrix_bytes_;
  size_t schedule_offset_;
};

bool has_one_constant_matrix(const NodeView& node) {
  return node.input(1).is_constant() && batch_of(node.input_info(1).shape).elements() == 1;
}

/// Whether the kernels can add a bias that is not constant: only to a layer's plain sums.
bool takes_dynamic_bias(const NodeView& node) {
  const std::optional<LayerSpec> spec = layer_of(node);
  return spec && gives_raw_sums(*spec);
}

LayerSpec batched_spec(const op::MatMul& op, const NodeView& node) {
  const Shape& shape = node.output_info().shape;
  LayerSpec spec = spec_of(op, node, shape[shape.rank() - 2]);
  spec.images = batch_of(shape).elements();
  spec.weights.constant = {};
  return spec;
}

}  // namespace

LayerRunner::LayerRunner(const Context& context, LayerSpec spec, const Target& target)
    : scalar_epilogue_(take_scalar_epilogue(context, spec)),
      layer_(make_layer(context, flattened(std::move(spec)), target)),
      schedule_(*layer_, target),
      sums_bytes_(scalar_epilogue_ ? whole_lines(layer_->spec().output.bytes()) : 0) {}

void LayerRunner::run(const Context& context, Batch input, Batch residual, Batch output,
                      std::byte* scratch, const DynamicTables& dynamic) const {
  const LayerSpec& spec = layer_->spec();
  const Batch sums = scalar_epilogue_ ? Batch{scratch, spec.filters * kernels::unit_bytes} : output;
  const auto operands_of = [&](int64_t image) {
    return LayerOperands{input.image(image, spec.rows.input, spec.columns.input),
                         sums.image(image, spec.rows.output, spec.columns.output),
                         residual.image(image, spec.rows.output, spec.columns.output), dynamic};
  };
  schedule_.run(context, operands_of, scratch + sums_bytes_);
  if (scalar_epilogue_) {
    (*scalar_epilogue_)(reinterpret_cast<const int32_t*>(scratch), spec.images* spec.pixels(),
                        output.data, output.pixel_stride);
  }
}

Support check_product(const NodeView& node, int64_t depth) {
  const TensorInfo& input = node.input_info();
  if (!node.input(1).is_constant() && !node.as<op::MatMul>()) {
    return Support::no("takes only constant weights");
  }
  if (node.input_count() > 2 && !node.input(2).is_constant() && !takes_dynamic_bias(node)) {
    return Support::no("takes only a constant bias");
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
  return depth <= deepest_wide_sum ? Support::yes()
                                   : Support::no("has no kernel for so long a 16-bit sum");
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
          .dynamic = {.bias = node.input_count() > 2 && !node.input(2).is_constant() ? 2 : 0}};
}

bool gives_raw_sums(const LayerSpec& spec) {
  return is_8_bit(spec.input.type) && !spec.output.quantization && spec.epilogue.bounds.unbounded();
}

std::optional<LayerSpec> layer_of(const NodeView& node) {
  const auto* conv = node.as<op::Conv>();
  const auto* product = node.as<op::MatMul>();
  if (!conv && !(product && has_one_constant_matrix(node))) return std::nullopt;
  if (node.input_info().shape.elements() == 0 || node.output_info().shape.elements() == 0)
    return std::nullopt;
  if (conv) return spec_of(*conv, node);
  return spec_of(*product, node,
                 node.input_info().shape.elements() / node.input_info().shape.back());
}

WorkloadPointer make_layer_workload(const LayerSpec& spec, const NodeView& node,
                                    const Target& target) {
  return std::make_unique<LayerWorkload>(spec, node, target);
}

namespace {

Support check(const op::Conv& op, const NodeView& node) {
  if (op.window.rank() != 2) return Support::no("has no kernel for three spatial axes");
  if (is_sparse(op.window, node.input_info().shape))
    return Support::no("has no kernel for so much padding");
  return check_product(node, node.input_info(1).shape.elements(1, 4));
}

WorkloadPointer make(const op::Conv& op, const NodeView& node, const Target& target) {
  return make_layer_workload(spec_of(op, node), node, target);
}

Support check(const op::MatMul& op, const NodeView& node) {
  Support support = check_product(node, node.input_info().shape.back());
  if (!support.supported || has_one_constant_matrix(node)) return support;
  return if_type(!ScalarEpilogue::is_needed(node.context(), batched_spec(op, node)),
                 node.output_info());
}

WorkloadPointer make(const op::MatMul& op, const NodeView& node, const Target& target) {
  if (const std::optional<LayerSpec> spec = layer_of(node))
    return make_layer_workload(*spec, node, target);
  return std::make_unique<BatchedProduct>(batched_spec(op, node), node, target);
}

}  // namespace

Rules product_rules() {
  return {rule_for<op::Conv>(make, check), rule_for<op::MatMul>(make, check)};
}

}  // namespace ulna::cpu
