#include "backends/cpu/products/batched_product.hpp"

#include <ulna/backend/addressing.hpp>

#include "backends/cpu/products/dynamic_operands.hpp"
#include "backends/cpu/products/gemm_layer.hpp"
#include "backends/cpu/products/packing.hpp"
#include "backends/cpu/products/schedule.hpp"

namespace ulna::cpu {
namespace {

class BatchedProduct final : public CpuWorkload {
 public:
  /// `spec` has no weights, since this packs them.
  BatchedProduct(LayerSpec spec, const MatrixBatch& batch, const NodeView& node,
                 const Target& target)
      : batch_(batch),
        scalar_epilogue_(ScalarEpilogue::take(node.context(), spec)),
        layer_(node.context(), spec, target),
        schedule_(layer_, target),
        dynamic_(layer_, node, target),
        costs_(layer_.costs()),
        matrices_(batch_of(node.input_info(1).shape).elements()),
        matrix_bytes_(node.input_info(1).bytes() / matrices_) {
    threads_ = target.threads_for(static_cast<double>(node.input_info(1).bytes()) / 8);
    traits_.kernel = layer_.name();
    if (node.input_count() > 2 && node.input(2).is_constant()) traits_.keeps = {2};
    const int64_t packed_bytes = checked_mul(matrices_, costs_.weight_bytes);
    if (node.input(1).is_constant()) {
      packed_ = packed_constants(node.context(), node.input(1), packed_bytes);
      traits_.keeps.push_back(1);
    } else {
      reserve_scratch(packed_bytes);
    }
    schedule_offset_ = reserve_scratch(schedule_.scratch_bytes());
    dynamic_offset_ = reserve_scratch(dynamic_.scratch_bytes());
    sums_offset_ = reserve_scratch(scalar_epilogue_ ? spec.output.bytes() : 0);
  }

 private:
  void pack(const Context& context, const std::byte* matrices, std::byte* to) const {
    parallel_for(context, threads_, matrices_ * costs_.parts, [&](int64_t task, int) {
      const int64_t matrix = task / costs_.parts;
      layer_.pack(task % costs_.parts, matrices + matrix * matrix_bytes_,
                  to + matrix * costs_.weight_bytes);
    });
  }

  Buffer packed_constants(const Context& context, const TensorView& b, int64_t bytes) const {
    const auto fill = [&](const Context& call, std::span<std::byte> to) {
      pack(call, b.lazy_constant().get(call).bytes.data(), to.data());
    };
    const Key key = layer_.panels()
                        .key(b.lazy_constant().key())
                        .with("batch", b.info(), layer_.spec().filters_last);
    return streamed_weights(context, key, bytes, fill);
  }

  void compute(const Operands& operands) const override {
    std::byte* const scratch = data_of(operands.scratch);
    if (!packed_.owner) pack(operands.context, data_of(operands.inputs[1]), scratch);
    const std::byte* const packed = packed_.owner ? packed_.bytes.data() : scratch;
    const DynamicTables tables = dynamic_.fill(operands, scratch + dynamic_offset_);

    const LayerSpec& spec = layer_.spec();
    const Batch input = Batch::of(operands.inputs[0]);
    const Batch output = Batch::of(operands.outputs[0]);
    const auto sum_bytes = static_cast<int64_t>(size_of(spec.output.type));
    const Batch sums =
        scalar_epilogue_ ? Batch{scratch + sums_offset_, spec.filters * sum_bytes} : output;
    const auto operands_of = [&](int64_t pair) {
      return LayerOperands{
          .input = input.image(batch_.a_of(pair), 1, batch_.rows()),
          .output = sums.image(pair, 1, batch_.rows()),
          .dynamic = {packed + batch_.b_of(pair) * costs_.weight_bytes, tables.bias}};
    };
    schedule_.run(operands.context, operands_of, scratch + schedule_offset_);
    if (scalar_epilogue_)
      (*scalar_epilogue_)(sums.data, spec.images* spec.pixels(), output.data, output.pixel_stride);
  }

  MatrixBatch batch_;
  std::optional<ScalarEpilogue> scalar_epilogue_;
  GemmLayer layer_;
  LayerSchedule schedule_;
  DynamicLayout dynamic_;
  LayerCosts costs_;
  int64_t matrices_;
  int64_t matrix_bytes_;
  /// Empty if the matrices are computed, and so are packed at the start of the scratch memory.
  Buffer packed_;
  size_t schedule_offset_;
  size_t dynamic_offset_;
  size_t sums_offset_;
};

}  // namespace

MatrixBatch::MatrixBatch(const NodeView& node) {
  const Shape& result = node.output_info().shape;
  const Shape b = batch_of(node.input_info(1).shape);
  if (b.elements() == 1) {
    rows_ = result.elements() / result.back();
    return;
  }
  rows_ = result[result.rank() - 2];
  batch_ = batch_of(result);
  a_strides_ = broadcast_strides(batch_of(node.input_info(0).shape), batch_);
  b_strides_ = broadcast_strides(b, batch_);
}

int64_t MatrixBatch::matrix_of(int64_t pair, const Shape& strides) const {
  int64_t matrix = 0;
  for (int axis = batch_.rank() - 1; axis > 0; pair /= batch_[axis--])
    matrix += pair % batch_[axis] * strides[axis];
  return batch_.rank() > 0 ? matrix + pair * strides[0] : 0;
}

WorkloadPointer make_batched_product(LayerSpec spec, const NodeView& node, const Target& target) {
  const MatrixBatch batch(node);
  spec.images = batch.count();
  spec.weights.constant = {};
  spec.dynamic.weights = 0;
  return std::make_unique<BatchedProduct>(std::move(spec), batch, node, target);
}

}  // namespace ulna::cpu
