#include <cstring>

#include <ulna/backend/formulas.hpp>

#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/combiners.hpp"
#include "base/data_type.hpp"
#include "base/small_vector.hpp"
#include "ops/fixed_point/fixed_point.hpp"

// Reductions and running sums.

namespace ulna::cpu {
namespace {

using kernels::Fold;

/// More 8-bit values than this could overflow their sum.
constexpr int64_t longest_byte_sum = 1 << 23;

BinaryKind operation_of(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::product: return BinaryKind::multiply;
    case ReduceKind::minimum: return BinaryKind::minimum;
    case ReduceKind::maximum: return BinaryKind::maximum;
    default: return BinaryKind::add;
  }
}

/// Reduces lines of one type, with vector kernels or else with a combiner.
struct Folder {
  const kernels::FoldKernels* kernels = nullptr;
  const Combiner* combiner = nullptr;
  int64_t term_bytes = 0;
  int64_t result_bytes = 0;

  static Folder of(ReduceKind kind, DataType type, const kernels::Folds& folds) {
    const bool sums = operation_of(kind) == BinaryKind::add;
    const auto bytes = static_cast<int64_t>(size_of(type));
    if (kind != ReduceKind::product && type == DataType::float32)
      return {sums ? &folds.sum : &folds.extreme, nullptr, bytes, bytes};
    if (kind != ReduceKind::product && bytes == 1)
      return {sums ? &folds.byte_sum : &folds.byte_extreme, nullptr, bytes, sums ? 4 : bytes};
    return {nullptr, combiner_of(operation_of(kind), type), bytes, bytes};
  }

  /// Writes `count` results from number `first` on, to where `fold` says.
  void operator()(Fold fold, const AxisSplit& split, int64_t first, int64_t count) const {
    const std::byte* input = fold.input;
    fold.length = split.length;
    if (split.inner == 1) {
      fold.stride = split.length * term_bytes;
      fold.input += first * fold.stride;
      fold.count = count;
      return (kernels ? kernels->along : combiner->along)(fold);
    }
    fold.stride = split.inner * term_bytes;
    for (int64_t next = first; next < first + count; next += fold.count) {
      const int64_t line = next % split.inner;
      fold.input = input + ((next - line) * split.length + line) * term_bytes;
      fold.count = std::min(split.inner - line, first + count - next);
      across(fold);
      fold.output += fold.count * result_bytes;
    }
  }

  void across(const Fold& fold) const {
    if (kernels) return kernels->across(fold);
    std::memcpy(fold.output, fold.input, fold.count * result_bytes);
    for (int64_t row = 1; row < fold.length; ++row) {
      combiner->pairs(fold.output, fold.input + row * fold.stride, fold.output, fold.count);
    }
  }
};

/// Each run of neighbouring axes is reduced in a pass of its own, the longest first.
SmallVector<AxisSplit, Shape::max_rank> passes_over(Shape shape, Axes axes) {
  SmallVector<AxisSplit, Shape::max_rank> passes;
  for (;;) {
    int64_t longest = 1;
    std::pair<int, int> best;
    for (int first = 0; first < shape.rank(); ++first) {
      int last = first;
      while (last < shape.rank() && (axes.contains(last) || shape[last] == 1)) ++last;
      if (shape.elements(first, last) <= longest) continue;
      longest = shape.elements(first, last);
      best = {first, last};
    }
    if (longest == 1 && !passes.empty()) return passes;
    passes.push_back(
        {shape.elements(0, best.first), longest, shape.elements(best.second, shape.rank())});
    std::fill(shape.begin() + best.first, shape.begin() + best.second, 1);
  }
}

class Reduce final : public CpuWorkload {
 public:
  Reduce(const op::Reduce& op, const Folder& folder, const NodeView& node, const Target& target)
      : op_(op),
        target_(target),
        type_(node.input_info().type),
        first_(folder),
        later_(sums_bytes() ? Folder::of(op.kind, DataType::int32, target.kernels->folds) : folder),
        passes_(passes_over(node.input_info().shape, op.axes)) {
    traits_.kernel = "reduce";
    traits_.follows_extents = passes_.size() == 1 && !sums_bytes();
    for (size_t i = 0; i + 1 < passes_.size(); ++i) {
      places_[i] = reserve_scratch(passes_[i].outer * passes_[i].inner * first_.result_bytes);
    }
    if (!sums_bytes()) return;
    const TensorInfo& input = node.input_info();
    const TensorInfo& output = node.output_info();
    const int64_t count = input.shape.elements() / output.shape.elements();
    const int64_t divisor = op.kind == ReduceKind::mean ? count : 1;
    rescaling_ = {byte_encoding(output),
                  mean_multiplier(input.quantization, output.quantization, divisor)};
    excess_ = count * byte_encoding(input).flip;
    if (op.rounding == Rounding::nearest_even) {
      excess_ += count * input.quantization.zero_point();
    } else {
      exact_ = fixed_point::Reduction::of(op.kind, count, input, output);
    }
  }

 private:
  bool sums_bytes() const { return first_.result_bytes != first_.term_bytes; }

  void compute(const Operands& operands) const override {
    const Shape& shape = shape_of(operands.inputs[0]);
    const int64_t count = shape.elements() / shape_of(operands.outputs[0]).elements();
    Fold fold{.input = data_of(operands.inputs[0]),
              .least = op_.kind == ReduceKind::minimum,
              .flip = static_cast<uint8_t>(type_ == DataType::int8 ? 0x80 : 0)};
    for (size_t i = 0; i < passes_.size(); ++i) {
      const AxisSplit split =
          traits_.follows_extents ? *AxisSplit::of(shape, op_.axes) : passes_[i];
      const Folder& folder = i == 0 ? first_ : later_;
      const bool is_last = i + 1 == passes_.size();
      fold.output = is_last ? data_of(operands.outputs[0]) : data_of(operands.scratch) + places_[i];
      if (is_last && op_.kind == ReduceKind::mean) fold.scale = 1 / static_cast<float>(count);
      const int64_t results = split.outer * split.inner;
      const int threads = target_.threads_for(static_cast<double>(results * split.length) / 8);
      parallel_ranges(operands.context, threads, results, split.inner == 1 ? 1 : 64,
                      [&](int64_t first, int64_t n, int) {
                        if (is_last && sums_bytes()) return rescale(folder, fold, split, first, n);
                        Fold part = fold;
                        part.output += first * folder.result_bytes;
                        folder(part, split, first, n);
                      });
      fold.input = fold.output;
    }
    if (op_.kind != ReduceKind::mean || type_ != DataType::float64) return;
    for (double& sum : std::span(data_of<double>(operands.outputs[0]), shape.elements() / count))
      sum /= static_cast<double>(count);
  }

  /// The last pass of a sum of bytes, whose results are bytes again.
  void rescale(const Folder& folder, Fold fold, const AxisSplit& split, int64_t first,
               int64_t count) const {
    std::byte* const output = fold.output;
    std::array<int32_t, 1024> sums;
    fold.output = bytes_of(sums.data());
    for (const int64_t end = first + count; first < end; first += count) {
      count = std::min<int64_t>(end - first, std::ssize(sums));
      folder(fold, split, first, count);
      for (int32_t& sum : std::span(sums).first(count)) sum = static_cast<int32_t>(sum - excess_);
      if (!exact_) {
        target_.kernels->byte_maps.rescale({1, count, {{fold.output}}, output + first},
                                           {.output = rescaling_});
        continue;
      }
      for (int64_t i = 0; i < count; ++i)
        output[first + i] = encode((*exact_)(sums[i]), rescaling_.encoding);
    }
  }

  op::Reduce op_;
  Target target_;
  DataType type_;
  Folder first_;
  Folder later_;
  SmallVector<AxisSplit, Shape::max_rank> passes_;
  /// Where in scratch memory each pass but the last leaves its results.
  std::array<size_t, Shape::max_rank> places_{};
  // For sums of bytes.
  int64_t excess_ = 0;
  kernels::MapConstants::Scaled rescaling_;
  std::optional<fixed_point::Reduction> exact_;
};

class Cumulate final : public CpuWorkload {
 public:
  Cumulate(const op::Cumulate& op, const Combiner& combiner, DataType type, const Target& target)
      : op_(op), combiner_(combiner), target_(target), bytes_(size_of(type)) {
    traits_.kernel = "running";
    traits_.follows_extents = true;
    const int64_t identity = op.kind == ReduceKind::product ? 1 : 0;
    store_elements(type, std::span(&identity, 1), identity_.data());
  }

 private:
  void compute(const Operands& operands) const override {
    const Shape& shape = shape_of(operands.inputs[0]);
    const AxisSplit split = *AxisSplit::of(shape, Axes::only(op_.axis));
    const int threads = target_.threads_for(static_cast<double>(shape.elements()));
    parallel_ranges(operands.context, threads, split.outer, 1, [&](int64_t first, int64_t n, int) {
      for (int64_t block = first; block < first + n; ++block) {
        const int64_t row = block * split.length + (op_.reverse ? split.length - 1 : 0);
        const int64_t start = row * split.inner * bytes_;
        run_through(data_of(operands.inputs[0]) + start, data_of(operands.outputs[0]) + start,
                    split.length, split.inner);
      }
    });
  }

  void run_through(const std::byte* from, std::byte* to, int64_t length, int64_t lines) const {
    const int64_t direction = op_.reverse ? -1 : 1;
    const int64_t stride = direction * lines * bytes_;
    if (op_.exclusive) {
      for (int64_t i = 0; i < lines; ++i) std::memcpy(to + i * bytes_, identity_.data(), bytes_);
      if (--length == 0) return;
      to += stride;
    }
    if (lines == 1) return combiner_.running(from, to, length, direction);
    std::memcpy(to, from, lines * bytes_);
    for (int64_t i = 1; i < length; ++i) {
      combiner_.pairs(to + (i - 1) * stride, from + i * stride, to + i * stride, lines);
    }
  }

  op::Cumulate op_;
  const Combiner& combiner_;
  Target target_;
  int64_t bytes_;
  std::array<std::byte, sizeof(int64_t)> identity_{};
};

WorkloadPointer make_reduce(const NodeView& node, const Target& target) {
  const auto& op = *node.as<op::Reduce>();
  const TensorInfo& input = node.input_info();
  const Folder folder = Folder::of(op.kind, input.type, target.kernels->folds);
  if (folder.kernels == nullptr && folder.combiner == nullptr) return nullptr;
  if (operation_of(op.kind) == BinaryKind::add && !is_float(input.type)) {
    const int64_t count = input.shape.elements() / node.output_info().shape.elements();
    const bool suits =
        is_8_bit(input.type)
            ? input.quantization && is_8_bit(node.output_info().type) && count <= longest_byte_sum
            : !input.quantization && op.kind == ReduceKind::sum;
    if (!suits) return nullptr;
  }
  return std::make_unique<Reduce>(op, folder, node, target);
}

WorkloadPointer make_cumulate(const NodeView& node, const Target& target) {
  const auto& op = *node.as<op::Cumulate>();
  const DataType type = node.input_info().type;
  const Combiner* combiner = combiner_of(operation_of(op.kind), type);
  return combiner ? std::make_unique<Cumulate>(op, *combiner, type, target) : nullptr;
}

}  // namespace

Rules reduce_rules() {
  return {{op::Reduce::name, {}, make_reduce}, {op::Cumulate::name, {}, make_cumulate}};
}

}  // namespace ulna::cpu
