#include <cstring>

#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/combiners.hpp"
#include "backends/cpu/workloads/ranks.hpp"
#include "backends/cpu/workloads/shortlist.hpp"

namespace ulna::cpu {
namespace {

using Candidate = Shortlist::Candidate;

/// The position kernels count in 32 bits.
constexpr int64_t longest_for_kernels = 1 << 30;
constexpr int64_t lines_at_once = 64;
constexpr int64_t longest_turned = 6;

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
      extreme_ = (bytes_ == 1 ? folds.byte_extreme : folds.extreme).along;
      positions_ = bytes_ == 1 ? &folds.byte_position : &folds.position;
    } else if (type == DataType::int32) {
      extreme_ = combiner_of(op.greatest ? BinaryKind::maximum : BinaryKind::minimum, type)->along;
    }
    traits_.kernel = "top k";
    // A count of 1 never moves, and needs no scratch memory.
    traits_.follows_extents = op.count == 1;
    if (op.count == 1) return;
    threads_ = threads_for(node.input_info().shape);
    room_ = Shortlist::room_for(op.count, node.input_info().shape[op.axis]);
    reserve_shares(checked_mul(room_, sizeof(Candidate)));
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
          const std::span room(
              op_.count == 1 ? &only : reinterpret_cast<Candidate*>(share_of(operands, worker)),
              room_);
          for (int64_t line = first; line < first + n && !operands.context.is_cancelled(); ++line)
            select(operands, split, line, room);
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
      fold.count = std::min(along ? lines_at_once : split.inner - line, first + count - next);
      fold.input = data_of(operands.inputs[0]) + ((next - line) * split.length + line) * bytes_;
      fold.output = bytes_of(indices);
      if (along && split.length <= longest_turned) {
        search_short_lines(fold);
      } else {
        (along ? positions_->along : positions_->across)(fold);
      }
      std::byte* const values = data_of(operands.outputs[0]) + next * bytes_;
      const auto copy_best = [=, from = fold.input, lines = fold.count](auto element) {
        constexpr int64_t size = sizeof element;
        for (int64_t i = 0; i < lines; ++i)
          std::memcpy(values + i * size, from + i * line_step + indices[i] * element_step, size);
      };
      bytes_ == 1 ? copy_best(uint8_t{}) : copy_best(float{});
    }
  }

  /// Lines that would leave most of a vector idle are turned, so that each has a lane.
  void search_short_lines(kernels::Fold fold) const {
    std::array<std::byte, longest_turned * lines_at_once * sizeof(float)> turned;
    const auto turn = [fold, to = turned.data()](auto element) {
      constexpr int64_t size = sizeof element;
      for (int64_t i = 0; i < fold.length; ++i) {
        for (int64_t line = 0; line < fold.count; ++line)
          std::memcpy(to + (i * lines_at_once + line) * size,
                      fold.input + line * fold.stride + i * size, size);
      }
    };
    bytes_ == 1 ? turn(uint8_t{}) : turn(float{});
    fold.input = turned.data();
    fold.stride = lines_at_once * bytes_;
    positions_->across(fold);
  }

  void select(const Operands& operands, const AxisSplit& split, int64_t line,
              std::span<Candidate> room) const {
    const int64_t inner = split.inner;
    const int64_t outer = line / inner;
    const int64_t stride = inner * bytes_;
    const std::byte* from =
        data_of(operands.inputs[0]) + outer * split.length * stride + line % inner * bytes_;
    Shortlist list(operands.context, op_.count, room);
    std::array<int64_t, 64> ranks;
    for (int64_t first = 0; first < split.length; first += std::ssize(ranks)) {
      if (first % 4096 == 0 && operands.context.is_cancelled()) return;
      const int64_t count = std::min<int64_t>(std::ssize(ranks), split.length - first);
      const bool is_sparse = first > 16 * op_.count && inner == 1 && extreme_ != nullptr;
      if (is_sparse && !may_join(from + first * stride, count, list)) continue;
      read_(from + first * stride, stride, inversion_, std::span(ranks).first(count));
      list.offer(std::span(ranks).first(count), first);
    }
    int64_t place = outer * op_.count * inner + line % inner;
    int64_t written = 0;
    for (const Candidate& best : list.finish()) {
      if (++written % 4096 == 0 && operands.context.is_cancelled()) return;
      copy_element(data_of(operands.outputs[0]) + place * bytes_, from + best.index * stride,
                   bytes_);
      data_of<int64_t>(operands.outputs[1])[place] = best.index;
      place += inner;
    }
  }

  /// A vector kernel rules out most runs of elements at once.
  bool may_join(const std::byte* from, int64_t count, const Shortlist& list) const {
    std::array<std::byte, sizeof(float)> extreme;
    kernels::Fold fold = prototype_;
    fold.input = from;
    fold.output = extreme.data();
    fold.count = 1;
    fold.length = count;
    extreme_(fold);
    int64_t best = 0;
    read_(extreme.data(), 0, inversion_, {&best, 1});
    // The kernel takes denormals for zero, and a NaN hides the least of the others.
    constexpr int64_t largest_denormal = 0x7FFFFF;
    if (bytes_ == 4 && best == inversion_) best = largest_denormal;
    return list.would_take(best) || best == ~nan_rank;
  }

  op::TopK op_;
  Target target_;
  ReadRanks read_;
  int64_t inversion_;
  int64_t bytes_ = 0;
  int64_t room_ = 1;
  kernels::Fold prototype_;
  /// Null for the types that have no vector kernels.
  void (*extreme_)(const kernels::Fold&) = nullptr;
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
