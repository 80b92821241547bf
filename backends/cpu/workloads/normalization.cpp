#include "backends/cpu/kernels/normalization.hpp"

#include <vector>

#include <ulna/backend/formulas.hpp>

#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/map.hpp"

// Softmax and normalisation, which rewrite each line of a tensor by itself.

namespace ulna::cpu {
namespace {

/// Calls `visit(lines, first line within its block)` for the dense lines of a tensor whose `inner`
/// is 1, and otherwise for neighbouring strided ones.
template <class Visit>
void for_each_lines(const Operands& operands, AxisSplit split, int threads, Visit visit) {
  const float* input = data_of<float>(operands.inputs[0]);
  auto* output = data_of<float>(operands.outputs[0]);
  const bool along = split.inner == 1;
  parallel_ranges(
      operands.context, threads, split.outer * split.inner, along ? 1 : 16,
      [&](int64_t first, int64_t count, int) {
        for (int64_t next = first, taken = 0; next < first + count; next += taken) {
          const int64_t line = next % split.inner;
          taken = along ? count : std::min(split.inner - line, first + count - next);
          const int64_t offset = (next - line) * split.length + line;
          visit(kernels::Lines{input + offset, output + offset, taken, split.length, split.inner},
                line);
        }
      });
}

int threads_for(const NodeView& node, const Target& target, double cycles) {
  return target.threads_for(cycles * static_cast<double>(node.input_info().shape.elements()));
}

class Softmax final : public CpuWorkload {
 public:
  Softmax(const op::Softmax& op, AxisSplit split, const NodeView& node, const Target& target)
      : kernels_(*target.kernels), options_{op.beta, op.log}, split_(split) {
    threads_ = threads_for(node, target, 1.5);
    traits_ = {.kernel = "softmax", .in_place = {0}};
  }

 private:
  static constexpr int64_t short_line = 32;

  void compute(const Operands& operands) const override {
    for_each_lines(operands, split_, threads_, [&](const kernels::Lines& lines, int64_t) {
      if (split_.inner > 1) return kernels_.normalization.softmax_across(lines, options_);
      // The two ways sum in different orders, so the choice must not depend on a thread's share.
      if (split_.length <= short_line && split_.outer >= 8) return transposed(lines);
      kernels_.normalization.softmax_along(lines, options_);
    });
  }

  /// Short lines would leave most of each vector idle, so this turns them to lie across vectors.
  void transposed(const kernels::Lines& lines) const {
    constexpr int64_t batch = 64;
    alignas(buffer_alignment) std::array<float, batch * short_line> turned;
    const int64_t length = lines.length;
    for (int64_t first = 0; first < lines.count; first += batch) {
      const int64_t count = std::min(batch, lines.count - first);
      kernels_.moves.transpose({bytes_of(lines.input + first * length), 4 * length,
                                bytes_of(turned.data()), 4 * batch, count, length});
      kernels_.normalization.softmax_across({turned.data(), turned.data(), count, length, batch},
                                            options_);
      kernels_.moves.transpose({bytes_of(turned.data()), 4 * batch,
                                bytes_of(lines.output + first * length), 4 * length, length,
                                count});
    }
  }

  const kernels::Kernels& kernels_;
  kernels::Softmax options_;
  AxisSplit split_;
};

class ByteSoftmax final : public CpuWorkload {
 public:
  ByteSoftmax(const op::Softmax& op, AxisSplit split, const NodeView& node, const Target& target)
      : rescale_(target.kernels->byte_maps.rescale),
        split_(split),
        flip_(byte_encoding(node.input_info()).flip),
        output_(node.output_info().quantization),
        encoding_(byte_encoding(node.output_info())) {
    threads_ = threads_for(node, target, 4);
    traits_ = {.kernel = "softmax", .in_place = {0}};
    reserve_shares(4 * split.length);
    const double step = double{op.beta} * node.input_info().quantization.scale();
    for (int distance = 0; distance < 256; ++distance) {
      weights_[distance] = softmax_weight(step, distance);
    }
  }

 private:
  void compute(const Operands& operands) const override {
    parallel_ranges(
        operands.context, threads_, split_.outer, 1, [&](int64_t first, int64_t count, int worker) {
          std::byte* scratch = share_of(operands, worker);
          for (int64_t line = first; line < first + count; ++line) {
            const int64_t offset = line * split_.length;
            run_line(data_of<uint8_t>(operands.inputs[0]) + offset,
                     reinterpret_cast<int32_t*>(scratch), data_of(operands.outputs[0]) + offset);
          }
        });
  }

  void run_line(const uint8_t* from, int32_t* weights, std::byte* to) const {
    const int64_t length = split_.length;
    int largest = 0;
    for (int64_t i = 0; i < length; ++i) largest = std::max(largest, from[i] ^ flip_);
    int64_t sum = 0;
    for (int64_t i = 0; i < length; ++i) sum += weights[i] = weights_[largest - (from[i] ^ flip_)];
    const float multiplier = multiplier_to(output_, 1 / static_cast<double>(sum));
    rescale_({.rows = 1, .columns = length, .inputs = {{bytes_of(weights)}}, .output = to},
             {.output = {encoding_, multiplier}});
  }

  kernels::MapKernel rescale_;
  AxisSplit split_;
  int flip_;
  Quantization output_;
  kernels::ByteEncoding encoding_;
  std::array<int32_t, 256> weights_{};
};

/// How a scale or bias lies against the lines that are normalised.
enum class Parameter : uint8_t { by_element, by_line, other };

Parameter parameter_of(const Shape& parameter, const Shape& input, Axes axes, AxisSplit split) {
  bool by_element = true;
  bool by_line = split.inner > 1;
  int64_t after = 1;
  for (int axis = input.rank() - 1, own = parameter.rank() - 1; axis >= 0; --axis, --own) {
    const int64_t extent = own >= 0 ? parameter[own] : 1;
    by_element = by_element && extent == (axes.contains(axis) ? input[axis] : 1);
    by_line = by_line && extent == (after < split.inner ? input[axis] : 1);
    after *= input[axis];
  }
  if (by_element) return Parameter::by_element;
  return by_line ? Parameter::by_line : Parameter::other;
}

class Normalize final : public CpuWorkload {
 public:
  Normalize(const op::Normalize& op, const NodeView& node, const Target& target)
      : kernels_(target.kernels->normalization),
        options_{op.epsilon, op.centered},
        split_(*AxisSplit::of(node.input_info().shape, op.axes)) {
    threads_ = threads_for(node, target, 0.5);
    traits_ = {.kernel = "normalize", .in_place = {0}};
    const auto kind_of = [&](size_t input) {
      return parameter_of(node.input_info(input).shape, node.input_info().shape, op.axes, split_);
    };
    if (node.input_count() == 1) return;
    options_.by_line = kind_of(1) == Parameter::by_line;
    if (kind_of(1) != Parameter::other && kind_of(1) == kind_of(node.input_count() - 1)) return;

    for (size_t i = 1; i < node.input_count(); ++i) {
      const std::array pair{node.output(), node.input(i)};
      passes_.push_back(make_map_workload(
          float_mapping(*target.kernels, i == 1 ? "multiply" : "add"), pair, node, target));
      // An input that is also a parameter must outlast the first pass.
      if (node.input_info(i).shape.elements() == node.input_info().shape.elements())
        traits_.in_place = {};
    }
  }

 private:
  void compute(const Operands& operands) const override {
    const size_t inputs = passes_.empty() ? operands.inputs.size() : 1;
    const auto kernel = split_.inner == 1 ? kernels_.normalize_along : kernels_.normalize_across;
    for_each_lines(operands, split_, threads_, [&](const kernels::Lines& lines, int64_t first) {
      kernels::Normalization options = options_;
      const int64_t offset = options.by_line ? first : 0;
      if (inputs > 1) options.scale = data_of<float>(operands.inputs[1]) + offset;
      if (inputs > 2) options.bias = data_of<float>(operands.inputs[2]) + offset;
      kernel(lines, options);
    });
    for (size_t i = 0; i < passes_.size(); ++i) {
      const std::array pair{operands.outputs[0], operands.inputs[i + 1]};
      passes_[i]->run({.inputs = pair, .outputs = operands.outputs, .context = operands.context});
    }
  }

  const kernels::NormalizationKernels& kernels_;
  kernels::Normalization options_;
  AxisSplit split_;
  /// For a scale and bias that the kernels can't follow.
  std::vector<WorkloadPointer> passes_;
};

Support check(const op::Softmax& /*op*/, const NodeView& node) {
  const TensorInfo& input = node.input_info();
  return if_type(input.type == DataType::float32 || input.quantization, input);
}

WorkloadPointer make(const op::Softmax& op, const NodeView& node, const Target& target) {
  const AxisSplit split = *AxisSplit::of(node.input_info().shape, Axes::only(op.axis));
  if (!node.input_info().quantization) return std::make_unique<Softmax>(op, split, node, target);
  if (op.rounding != Rounding::nearest_even || op.log || split.inner > 1 ||
      !is_8_bit(node.input_info().type) || !is_8_bit(node.output_info().type)) {
    return make_plain(node);
  }
  return std::make_unique<ByteSoftmax>(op, split, node, target);
}

Support check(const op::Normalize& op, const NodeView& node) {
  if (!AxisSplit::of(node.input_info().shape, op.axes))
    return Support::no("has no kernel for axes that are not neighbours");
  return if_type(node.input_info().type == DataType::float32, node.input_info());
}

}  // namespace

Rules normalization_rules() {
  return {rule_for<op::Softmax>(make, check), rule_for<op::Normalize>(construct<Normalize>, check)};
}

}  // namespace ulna::cpu
