#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/backend/formulas.hpp>

#include "backends/cpu/rules.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/support/windows.hpp"

// Pools, and reductions, which are pools with one long window.

namespace ulna::cpu {
namespace {

/// More 8-bit values than this could overflow their sum.
constexpr int64_t longest_byte_sum = 1 << 23;

/// Turns lines of windows into results, for every type and kind.
class Pooler {
 public:
  Pooler(ReduceKind kind, const Bounds& bounds, const NodeView& node, const Target& target)
      : kernels_(*target.kernels),
        averages_(kind == ReduceKind::mean),
        input_(node.input_info().quantization),
        output_(node.output_info().quantization),
        encoding_(byte_encoding(node.output_info(), bounds)) {
    const kernels::Reductions& all = kernels_.reductions;
    if (!is_8_bit(node.input_info().type)) {
      kernel_ = kind == ReduceKind::maximum ? all.pool_maximum : all.pool_sum;
      if (kind == ReduceKind::minimum) kernel_ = all.pool_minimum;
    } else {
      sums_bytes_ = kind != ReduceKind::maximum;
      kernel_ = sums_bytes_ ? all.pool_sum_bytes : all.pool_maximum_bytes;
    }
    prototype_.min = static_cast<float>(bounds.min);
    prototype_.max = static_cast<float>(bounds.max);
    prototype_.encoding = sums_bytes_ ? byte_encoding(node.input_info()) : encoding_;
  }

  const kernels::Pooling& prototype() const { return prototype_; }
  bool sums_bytes() const { return sums_bytes_; }
  size_t scratch_bytes(int64_t elements) const { return sums_bytes_ ? 4 * elements : 0; }

  /// A mean divides by `count`. If there is an `exact`, it finishes each centred 8-bit sum.
  template <class Exact>
  void run(kernels::Pooling line, int64_t count, std::byte* scratch, const Exact* exact) const {
    if (!sums_bytes_) {
      if (averages_) line.scale = count == 0 ? 0 : 1 / static_cast<float>(count);
      return kernel_(line);
    }
    const kernels::Map sums{.rows = line.pixels,
                            .columns = line.channels,
                            .inputs = {{scratch, 4 * line.channels}},
                            .output = line.output,
                            .output_stride = line.output_stride};
    line.output = scratch;
    line.output_stride = 4 * line.channels;
    kernel_(line);
    if (exact == nullptr) {
      const float multiplier = mean_multiplier(input_, output_, averages_ ? count : 1);
      return kernels_.byte_maps.rescale(sums, {.output = {encoding_, multiplier}});
    }
    const auto* sum = reinterpret_cast<const int32_t*>(scratch);
    const int64_t excess = count * input_.zero_point();
    for (int64_t pixel = 0; pixel < sums.rows; ++pixel) {
      std::byte* to = sums.output + pixel * sums.output_stride;
      for (int64_t i = 0; i < sums.columns; ++i)
        to[i] = encode((*exact)(*sum++ + excess), encoding_);
    }
  }

 private:
  const kernels::Kernels& kernels_;
  void (*kernel_)(const kernels::Pooling&);
  kernels::Pooling prototype_;
  bool averages_;
  bool sums_bytes_ = false;
  Quantization input_;
  Quantization output_;
  kernels::ByteEncoding encoding_;
};

/// Neighbouring output positions along one axis, whose windows meet the input alike.
struct Span {
  int64_t first;
  int64_t count;
  /// The input index of the first position's first tap that is not padding.
  int64_t input;
  int64_t taps;
  /// The taps that an average divides by.
  int64_t counted;
};

Span span_at(const op::Pool& op, int axis, int64_t index, int64_t extent) {
  const Window& window = op.window;
  const auto taps = op::taps_within(window, axis, index, 0, extent);
  auto counted = taps;
  if (op.counted_before.rank() > 0) {
    counted = op::taps_within(window, axis, index, -op.counted_before[axis],
                              extent + op.counted_after[axis]);
  }
  const int64_t input =
      index * window.stride[axis] - window.pad_before[axis] + taps.first * window.dilation[axis];
  return {index, 1, input, taps.last - taps.first, counted.last - counted.first};
}

class Pool final : public CpuWorkload {
 public:
  Pool(const op::Pool& op, const NodeView& node, const Target& target)
      : op_(op),
        pooler_(op.kind == PoolKind::maximum ? ReduceKind::maximum : ReduceKind::mean, op.bounds,
                node, target),
        input_(node.input_info().shape),
        output_(node.output_info().shape),
        // LiteRT has no rule for a change of scale.
        exact_(op.rounding != Rounding::nearest_even &&
               node.input_info().quantization == node.output_info().quantization) {
    threads_ = target.threads_for(static_cast<double>(node.output_info().bytes()) *
                                  static_cast<double>(op.window.size.elements()) / 24);
    traits_ = {.kernel = "pool", .strided_inputs = {0}, .strided_output = true};
    reserve_shares(pooler_.scratch_bytes(output_[2] * output_[3]));
    // A run can be cancelled only between spans.
    const auto longest_span = 1 + (int64_t{1} << 28) / output_[3] / op.window.size.elements();
    for (int64_t x = 0; x < output_[2]; ++x) {
      const Span next = span_at(op, 1, x, input_[2]);
      Span* last = columns_.empty() ? nullptr : &columns_.back();
      if (last && last->count < longest_span && last->taps == next.taps &&
          last->counted == next.counted &&
          last->input + last->count * op.window.stride[1] == next.input) {
        ++last->count;
      } else {
        node.context().require_room(columns_.size(), 3 * sizeof(Span));
        columns_.push_back(next);
      }
    }
    charge_ = node.context().charge(columns_.capacity() * sizeof(Span));
  }

 private:
  void compute(const Operands& operands) const override {
    parallel_ranges(operands.context, threads_, output_[0] * output_[1], 1,
                    [&](int64_t first, int64_t n, int worker) {
                      for (int64_t line = first; line < first + n; ++line)
                        pool_line(operands, line, share_of(operands, worker));
                    });
  }

  void pool_line(const Operands& operands, int64_t line, std::byte* scratch) const {
    const int64_t pixel = row_stride(operands.inputs[0]);
    const Span rows = span_at(op_, 0, line % output_[1], input_[1]);
    const int64_t top = line / output_[1] * input_[1] + rows.input;
    kernels::Pooling call = pooler_.prototype();
    call.rows = rows.taps;
    call.row_stride = op_.window.dilation[0] * input_[2] * pixel;
    call.column_stride = op_.window.dilation[1] * pixel;
    call.channels = input_[3];
    call.input_stride = op_.window.stride[1] * pixel;
    call.output_stride = row_stride(operands.outputs[0]);
    for (const Span& span : columns_) {
      if (operands.context.is_cancelled()) return;
      call.input = data_of(operands.inputs[0]) + (top * input_[2] + span.input) * pixel;
      call.columns = span.taps;
      call.pixels = span.count;
      call.output =
          data_of(operands.outputs[0]) + (line * output_[2] + span.first) * call.output_stride;
      const int64_t count = rows.counted * span.counted;
      const auto average = [&](int64_t sum) { return fixed_point::pool_average(sum, count); };
      pooler_.run(call, count, scratch, exact_ ? &average : nullptr);
    }
  }

  op::Pool op_;
  Pooler pooler_;
  Shape input_;
  Shape output_;
  bool exact_;
  std::vector<Span> columns_;
  Charge charge_;
};

Support check_sum(const NodeView& node, int64_t length) {
  if (node.input_info().type == DataType::float32) return Support::yes();
  if (length > longest_byte_sum) return Support::no("has no kernel for so long a sum");
  return if_type(node.input_info().quantization && is_8_bit(node.input_info().type) &&
                     is_8_bit(node.output_info().type),
                 node.input_info());
}

Support check(const op::Pool& op, const NodeView& node) {
  if (op.window.rank() != 2) return Support::no("has no kernel for three spatial axes");
  if (op.kind == PoolKind::arg_maximum) return Support::no("has no kernel for positions");
  if (op.kind == PoolKind::maximum) return if_floats_or_bytes(node.input_info());
  return check_sum(node, op.window.size.elements());
}

}  // namespace

Rules pooling_rules() {
  return {rule_for<op::Pool>(construct<Pool>, check)};
}

}  // namespace ulna::cpu
