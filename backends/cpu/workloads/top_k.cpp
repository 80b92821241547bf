#include <bit>
#include <cmath>
#include <functional>

#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

/// An integer in the same order as the values, with NaN the greatest and the two zeros equal.
int32_t rank_of(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  if (std::isnan(value)) return INT32_MAX;
  return bits < 0 ? INT32_MIN - bits : bits;
}

int32_t rank_of(int32_t value) {
  return value;
}

class TopK final : public CpuWorkload {
 public:
  TopK(const op::TopK& op, const NodeView& node, const Target& target)
      : type_(node.input_info().type),
        count_(op.count),
        inversion_(op.greatest ? 0 : -1),
        split_(*AxisSplit::of(node.input_info().shape, Axes::only(op.axis))) {
    threads_ = target.threads_for(2 * static_cast<double>(node.input_info().shape.elements()));
    traits_.kernel = "top k";
    reserve_shares(count_ * sizeof(int64_t));
  }

 private:
  void compute(const Operands& operands) const override {
    parallel_ranges(
        operands.context, threads_, split_.outer * split_.inner, 1,
        [&](int64_t first, int64_t n, int worker) {
          const std::span heap(reinterpret_cast<int64_t*>(share_of(operands, worker)), count_);
          for (int64_t line = first; line < first + n && !operands.context.is_cancelled(); ++line) {
            switch (type_) {
              case DataType::int8: select<int8_t>(operands, line, heap); break;
              case DataType::uint8: select<uint8_t>(operands, line, heap); break;
              default: select<float>(operands, line, heap);
            }
          }
        });
  }

  /// Keeps the best so far in a heap, whose worst turns most elements away with one comparison.
  template <class T>
  void select(const Operands& operands, int64_t line, std::span<int64_t> heap) const {
    const int64_t length = split_.length;
    const int64_t inner = split_.inner;
    const T* from = data_of<T>(operands.inputs[0]) + line / inner * length * inner + line % inner;
    // The index counts down in the low half, so that the first of equals is the best.
    const auto entry = [&](int64_t i) {
      return (int64_t{rank_of(from[i * inner]) ^ inversion_} << 32) + (UINT32_MAX - i);
    };
    auto should_stop = [&, moves = 0U]() mutable {
      return ++moves % 4096 == 0 && operands.context.is_cancelled();
    };
    for (int64_t i = 0; i < count_; ++i) heap[i] = entry(i);
    std::ranges::make_heap(heap, std::greater());
    for (int64_t i = count_; i < length; ++i) {
      if (entry(i) < heap.front()) continue;
      if (should_stop()) return;
      std::ranges::pop_heap(heap, std::greater());
      heap.back() = entry(i);
      std::ranges::push_heap(heap, std::greater());
    }
    for (auto end = heap.end(); end != heap.begin(); --end) {
      if (should_stop()) return;
      std::ranges::pop_heap(heap.begin(), end, std::greater());
    }
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t index = UINT32_MAX - static_cast<uint32_t>(heap[i]);
      const int64_t place = (line / inner * count_ + i) * inner + line % inner;
      data_of<T>(operands.outputs[0])[place] = from[index * inner];
      data_of<int64_t>(operands.outputs[1])[place] = index;
    }
  }

  DataType type_;
  int64_t count_;
  int32_t inversion_;
  AxisSplit split_;
};

Support check(const op::TopK& op, const NodeView& node) {
  const TensorInfo& input = node.input_info();
  if (input.shape[op.axis] > UINT32_MAX) return Support::no("has no kernel for so long an axis");
  return if_floats_or_bytes(input);
}

}  // namespace

Rules top_k_rules() {
  return {rule_for<op::TopK>(construct<TopK>, check)};
}

}  // namespace ulna::cpu
