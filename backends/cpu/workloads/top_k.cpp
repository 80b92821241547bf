#include <cstring>
#include <utility>

#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/ranks.hpp"

namespace ulna::cpu {
namespace {

/// The position kernels count in 32 bits.
constexpr int64_t longest_for_kernels = 1 << 30;

struct Candidate {
  int64_t rank;
  int64_t index;

  /// The first of equals is the better. With no branch, since half of these go each way.
  bool is_worse_than(const Candidate& other) const {
    return (static_cast<int>(rank < other.rank) |
            (static_cast<int>(rank == other.rank) & static_cast<int>(index > other.index))) != 0;
  }
};

/// Puts `candidate` in the place of `heap[top]`, in a heap that has its worst on top.
void replace(std::span<Candidate> heap, size_t top, Candidate candidate) {
  // Most candidates belong near the leaves, so the hole goes all the way down first.
  size_t hole = top;
  for (size_t child = 2 * hole + 1; child < heap.size(); child = 2 * hole + 1) {
    if (child + 1 < heap.size()) child += heap[child + 1].is_worse_than(heap[child]) ? 1 : 0;
    heap[std::exchange(hole, child)] = heap[child];
  }
  while (hole > top && candidate.is_worse_than(heap[(hole - 1) / 2])) {
    heap[hole] = heap[(hole - 1) / 2];
    hole = (hole - 1) / 2;
  }
  heap[hole] = candidate;
}

void copy_element(std::byte* to, const std::byte* from, int64_t bytes) {
  // The commonest, as moves and not as calls.
  if (bytes == 1) {
    *to = *from;
  } else {
    bytes == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, bytes);
  }
}

class TopK final : public CpuWorkload {
 public:
  TopK(const op::TopK& op, ReadRanks read, const NodeView& node, const Target& target)
      : op_(op), target_(target), read_(read), inversion_(op.greatest ? 0 : -1) {
    const DataType type = node.input_info().type;
    const kernels::Folds& folds = target.kernels->folds;
    bytes_ = static_cast<int64_t>(size_of(type));
    prototype_ = {.least = !op.greatest, .flip = byte_encoding({type}).flip};
    if (type == DataType::float32 || bytes_ == 1) {
      extremes_ = bytes_ == 1 ? &folds.byte_extreme : &folds.extreme;
      positions_ = bytes_ == 1 ? &folds.byte_position : &folds.position;
    }
    traits_.kernel = "top k";
    // A count of 1 never moves, and needs no scratch memory.
    traits_.follows_extents = op.count == 1;
    if (op.count == 1) return;
    threads_ = threads_for(node.input_info().shape);
    reserve_shares(op.count * sizeof(Candidate));
  }

 private:
  int threads_for(const Shape& input) const {
    return target_.threads_for(static_cast<double>(input.elements()) / 2);
  }

  void compute(const Operands& operands) const override {
    const Shape& shape = shape_of(operands.inputs[0]);
    const AxisSplit split = *AxisSplit::of(shape, Axes::only(op_.axis));
    const bool is_search = op_.count == 1 && positions_ && split.length <= longest_for_kernels;
    parallel_ranges(
        operands.context, op_.count == 1 ? threads_for(shape) : threads_, split.outer * split.inner,
        is_search && split.inner > 1 ? 64 : 1, [&](int64_t first, int64_t n, int worker) {
          if (is_search) return search(operands, split, first, n);
          Candidate only{};
          const std::span heap(
              op_.count == 1 ? &only : reinterpret_cast<Candidate*>(share_of(operands, worker)),
              op_.count);
          for (int64_t line = first; line < first + n && !operands.context.is_cancelled(); ++line)
            select(operands, split, line, heap);
        });
  }

  /// Finds the one best of each of `count` lines.
  void search(const Operands& operands, const AxisSplit& split, int64_t first,
              int64_t count) const {
    const bool along = split.inner == 1;
    kernels::Fold fold = prototype_;
    fold.length = split.length;
    fold.stride = (along ? split.length : split.inner) * bytes_;
    const int64_t line_step = along ? fold.stride : bytes_;
    const int64_t element_step = along ? bytes_ : fold.stride;
    for (int64_t next = first; next < first + count; next += fold.count) {
      const int64_t line = next % split.inner;
      auto* const indices = data_of<int64_t>(operands.outputs[1]) + next;
      // Few enough that their elements are still in the cache afterwards.
      fold.count = std::min(along ? 64 : split.inner - line, first + count - next);
      fold.input = data_of(operands.inputs[0]) + ((next - line) * split.length + line) * bytes_;
      fold.output = bytes_of(indices);
      (along ? positions_->along : positions_->across)(fold);
      for (int64_t i = 0; i < fold.count; ++i) {
        copy_element(data_of(operands.outputs[0]) + (next + i) * bytes_,
                     fold.input + i * line_step + indices[i] * element_step, bytes_);
      }
    }
  }

  void select(const Operands& operands, const AxisSplit& split, int64_t line,
              std::span<Candidate> heap) const {
    const int64_t inner = split.inner;
    const int64_t outer = line / inner;
    const std::byte* from =
        data_of(operands.inputs[0]) + (outer * split.length * inner + line % inner) * bytes_;
    collect(operands.context, from, split.length, inner * bytes_, heap);
    for (auto left = std::ssize(heap); left-- > 0;) {
      if (left % 4096 == 0 && operands.context.is_cancelled()) return;
      const int64_t index = heap[0].index;
      const int64_t place = (outer * op_.count + left) * inner + line % inner;
      copy_element(data_of(operands.outputs[0]) + place * bytes_, from + index * inner * bytes_,
                   bytes_);
      data_of<int64_t>(operands.outputs[1])[place] = index;
      if (left > 0) replace(heap.first(left), 0, heap[left]);
    }
  }

  /// Keeps the best so far in a heap, whose worst turns most elements away with one comparison.
  void collect(const Context& context, const std::byte* from, int64_t length, int64_t stride,
               std::span<Candidate> heap) const {
    constexpr int64_t run = 64;
    std::array<int64_t, run> ranks;
    for (int64_t first = 0; first < length; first += run) {
      if (first % 4096 == 0 && context.is_cancelled()) {
        std::ranges::fill(heap, Candidate{});
        return;
      }
      const int64_t count = std::min(run, length - first);
      const bool is_sparse = first > 8 * std::ssize(heap) && stride == bytes_ && extremes_;
      if (is_sparse && !may_beat(from + first * stride, count, heap[0].rank)) continue;
      read_(from + first * stride, stride, inversion_, std::span(ranks).first(count));
      int64_t i = 0;
      // The heap fills from its end, so that each part of it is a heap by the time that it is met.
      for (; i < count && first + i < std::ssize(heap); ++i)
        replace(heap, heap.size() - 1 - first - i, {ranks[i], first + i});
      for (; i < count; ++i) {
        if (ranks[i] > heap[0].rank) replace(heap, 0, {ranks[i], first + i});
      }
    }
  }

  /// A vector kernel rules out most runs of elements at once.
  bool may_beat(const std::byte* from, int64_t count, int64_t rank) const {
    std::array<std::byte, sizeof(float)> extreme;
    kernels::Fold fold = prototype_;
    fold.input = from;
    fold.output = extreme.data();
    fold.count = 1;
    fold.length = count;
    extremes_->along(fold);
    int64_t best = 0;
    read_(extreme.data(), 0, inversion_, {&best, 1});
    return best > rank || best == ~nan_rank;
  }

  op::TopK op_;
  Target target_;
  ReadRanks read_;
  int64_t inversion_;
  int64_t bytes_ = 0;
  kernels::Fold prototype_;
  /// Null for the types that have no vector kernels.
  const kernels::FoldKernels* extremes_ = nullptr;
  const kernels::FoldKernels* positions_ = nullptr;
};

WorkloadPointer make(const NodeView& node, const Target& target) {
  const ReadRanks read = rank_reader(node.input_info().type);
  return read ? std::make_unique<TopK>(*node.as<op::TopK>(), read, node, target) : nullptr;
}

}  // namespace

Rules top_k_rules() {
  return rules_for<op::TopK>(make);
}

}  // namespace ulna::cpu
