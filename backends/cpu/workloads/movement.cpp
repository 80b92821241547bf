#include <cstring>

#include "backends/cpu/loops.hpp"
#include "backends/cpu/rules.hpp"
#include "base/tensor_info.hpp"

namespace ulna::cpu {
namespace {

class View final : public CpuWorkload {
 public:
  View(const op::View& op, const NodeView& node, const Target& target)
      : op_(op),
        target_(target),
        input_(node.input_info().shape),
        bytes_(size_of(node.input_info().type)),
        copy_(copy_for(op, input_)) {
    traits_.kernel = copy_.copy.transposes() ? "transpose" : "copy";
    traits_.follows_extents = true;
    // Any other start may move, and no handle would show it.
    for (int axis = 0; axis < op.shape.rank(); ++axis) {
      const bool starts_at_0 = op.starts[axis] == 0 && op.steps[axis] == 1;
      traits_.follows_extents &= starts_at_0 || input_[static_cast<int>(op.axes[axis])] == 1;
    }
  }

 private:
  struct Copy {
    StridedCopy copy;
    int64_t offset;
  };

  Copy copy_for(const op::View& op, const Shape& input) const {
    auto [offset, strides] = addressing_of(op, input);
    for (int64_t& stride : strides) stride *= bytes_;
    return {{op.shape, strides, dense_strides(op.shape, bytes_), bytes_, target_}, offset * bytes_};
  }

  void compute(const Operands& operands) const override {
    const auto run = [&](const Copy& chosen) {
      chosen.copy(operands.context, data_of(operands.inputs[0]) + chosen.offset,
                  data_of(operands.outputs[0]));
    };
    const Shape& input = shape_of(operands.inputs[0]);
    const Shape& output = shape_of(operands.outputs[0]);
    if (input == input_ && output == op_.shape) return run(copy_);
    run(copy_for({output, op_.axes, op_.starts, op_.steps}, input));
  }

  op::View op_;
  Target target_;
  Shape input_;
  int64_t bytes_;
  /// For the extents that the step was made with.
  Copy copy_;
};

/// Copies rows of `bytes` that lie one after another.
void copy_rows(const Context& context, const Target& target, const std::byte* from, int64_t rows,
               int64_t bytes, std::byte* to, int64_t to_stride) {
  const int threads = target.threads_for(static_cast<double>(rows * bytes) / 16);
  parallel_ranges(context, threads, rows == 1 ? bytes : rows, rows == 1 ? 64 : 1,
                  [&](int64_t first, int64_t count, int) {
                    if (rows == 1)
                      return static_cast<void>(std::memcpy(to + first, from + first, count));
                    target.kernels->moves.copy({from + first * bytes, bytes, to + first * to_stride,
                                                to_stride, count, bytes});
                  });
}

/// Also serves the operators that keep their one input's bytes, as a concatenation along axis 0.
class Concat final : public CpuWorkload {
 public:
  Concat(int axis, DataType type, const Target& target)
      : axis_(axis), target_(target), bytes_(size_of(type)) {
    traits_ = {.kernel = "copy", .follows_extents = true};
  }

 private:
  void compute(const Operands& operands) const override {
    const Shape& shape = shape_of(operands.outputs[0]);
    const int64_t rows = shape.elements(0, axis_);
    const int64_t stride = shape.elements(axis_, shape.rank()) * bytes_;
    std::byte* to = data_of(operands.outputs[0]);
    for (const TensorHandle* part : operands.inputs) {
      const int64_t bytes = operands.inputs.size() == 1
                                ? stride
                                : shape_of(part).elements(axis_, shape.rank()) * bytes_;
      if (rows * bytes > 0)
        copy_rows(operands.context, target_, data_of(part), rows, bytes, to, stride);
      to += bytes;
    }
  }

  int axis_;
  Target target_;
  int64_t bytes_;
};

/// Writes each byte of the result once, and in order.
class Pad final : public CpuWorkload {
 public:
  Pad(const op::Pad& op, const NodeView& node, const Target& target)
      : copy_(target.kernels->moves.copy),
        element_bytes_(size_of(node.input_info().type)),
        bytes_(node.output_info().bytes()),
        run_(element_bytes_) {
    traits_.kernel = "pad";
    threads_ = target.threads_for(static_cast<double>(bytes_) / 16);
    const Shape strides = dense_byte_strides(node.output_info());
    for (int axis = 0; axis < strides.rank(); ++axis) offset_ += op.before[axis] * strides[axis];
    outer_ =
        Loops(node.input_info().shape, std::array{dense_byte_strides(node.input_info()), strides});
    if (outer_.rank() > 0 && outer_[outer_.rank() - 1].strides[1] == run_)
      run_ *= outer_.take_innermost().extent;
    rows_ = outer_.take_innermost();
  }

 private:
  /// The fill value, many times over.
  using Pattern = std::array<std::byte, 2048>;

  void compute(const Operands& operands) const override {
    alignas(buffer_alignment) Pattern pattern;
    copy_({data_of(operands.inputs[1]), 0, pattern.data(), element_bytes_,
           std::min<int64_t>(std::ssize(pattern), bytes_) / element_bytes_, element_bytes_});
    const std::byte* from = data_of(operands.inputs[0]);
    std::byte* to = data_of(operands.outputs[0]);
    fill(pattern, to, 1, offset_);
    // Few enough rows that their lines are still in the cache when their gaps are filled.
    const int64_t stride = rows_.strides[1];
    const int64_t batch = std::max<int64_t>(8192 / std::max(stride, run_), 1);
    const int64_t blocks = outer_.count();
    parallel_ranges(
        operands.context, threads_, blocks * rows_.extent, 1, [&](int64_t next, int64_t left, int) {
          int64_t row = next % rows_.extent;
          for (int64_t block = next / rows_.extent; left > 0; ++block, row = 0) {
            std::byte* start = to + offset_ + outer_.offsets(block)[1];
            for (int64_t count = 0; left > 0 && row < rows_.extent; row += count, left -= count) {
              count = std::min({batch, left, rows_.extent - row});
              copy_({from + (block * rows_.extent + row) * run_, run_, start + row * stride, stride,
                     count, run_});
              const int64_t gaps = std::min(count, rows_.extent - 1 - row);
              fill(pattern, start + row * stride + run_, gaps, stride - run_);
            }
            if (row < rows_.extent) break;
            std::byte* end = start + (rows_.extent - 1) * stride + run_;
            const int64_t after =
                block + 1 < blocks ? offset_ + outer_.offsets(block + 1)[1] : bytes_;
            fill(pattern, end, 1, to + after - end);
          }
        });
  }

  /// Fills `bytes` in each of some rows.
  void fill(const Pattern& pattern, std::byte* to, int64_t rows, int64_t bytes) const {
    for (int64_t done = 0; rows > 0 && done < bytes; done += std::ssize(pattern)) {
      copy_({pattern.data(), 0, to + done, rows_.strides[1], rows,
             std::min<int64_t>(std::ssize(pattern), bytes - done)});
    }
  }

  void (*copy_)(const kernels::Block&);
  int64_t element_bytes_;
  int64_t bytes_;
  /// The input is rows of `run_` bytes, of which the first goes to `offset_`.
  int64_t run_;
  int64_t offset_ = 0;
  Loops outer_;
  Loops::Axis rows_;
};

class Range final : public CpuWorkload {
 public:
  explicit Range(const op::Range& op) : op_(op) { traits_.kernel = "range"; }

 private:
  void compute(const Operands& operands) const override {
    using Pair [[gnu::vector_size(16)]] = uint64_t;
    auto* const numbers = data_of<uint64_t>(operands.outputs[0]);
    const int64_t count = op_.count;
    Pair pair = Pair{0, 1} + static_cast<uint64_t>(op_.start);
    for (int64_t i = 0; i + 2 <= count; i += 2, pair += 2)
      std::memcpy(numbers + i, &pair, sizeof pair);
    if (count % 2 != 0) numbers[count - 1] = pair[0];
  }

  op::Range op_;
};

WorkloadPointer make(const NodeView& node, const Target& target) {
  if (const auto* op = node.as<op::View>()) return std::make_unique<View>(*op, node, target);
  if (const auto* op = node.as<op::Pad>()) return std::make_unique<Pad>(*op, node, target);
  if (const auto* op = node.as<op::Range>()) return std::make_unique<Range>(*op);
  const auto* op = node.as<op::Concat>();
  return std::make_unique<Concat>(op ? op->axis : 0, node.output_info().type, target);
}

}  // namespace

Rules movement_rules() {
  Rules rules = rules_for<op::View, op::Pad, op::Range, op::Reshape, op::Bitcast>(make);
  rules.push_back({.kind = op::Concat::name, .make = make, .takes_empty_operands = true});
  return rules;
}

}  // namespace ulna::cpu
