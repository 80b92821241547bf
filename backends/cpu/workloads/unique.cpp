#include <bit>
#include <numeric>

#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/ranks.hpp"
#include "base/interruptible.hpp"

namespace ulna::cpu {
namespace {

/// Finds equal rows with a hash table, and then sorts only the groups.
class Unique final : public CpuWorkload {
 public:
  Unique(const op::Unique& op, ReadRanks read, const TensorInfo& input)
      : sorted_(op.sorted),
        read_(read),
        rows_(input.shape[0]),
        width_(input.shape[1]),
        bytes_(size_of(input.type)),
        slots_(std::bit_ceil<uint64_t>(2 * rows_)) {
    traits_.kernel = "hash";
    reserve_scratch(checked_mul(rows_ * width_ + slots_, sizeof(int64_t)));
  }

 private:
  struct Lists {
    std::span<int64_t> ranks;
    /// One more than a group's number, or 0 for none.
    std::span<int64_t> table;
    int64_t* firsts;
    int64_t* groups;
    int64_t* sizes;
  };

  void compute(const Operands& operands) const override {
    const std::span ranks(data_of<int64_t>(operands.scratch), rows_ * width_);
    const Lists lists{ranks, std::span(ranks.data() + ranks.size(), slots_),
                      data_of<int64_t>(operands.outputs[0]), data_of<int64_t>(operands.outputs[1]),
                      data_of<int64_t>(operands.outputs[2])};
    read_(data_of(operands.inputs[0]), bytes_, 0, ranks);
    const int64_t count = group(operands.context, lists);
    if (sorted_) sort(operands.context, lists, count);
    std::fill(lists.firsts + count, lists.firsts + rows_, 0);
    std::fill_n(lists.sizes, rows_, 0);
    for (int64_t row = 0; row < rows_; ++row) ++lists.sizes[lists.groups[row]];
    *data_of<int64_t>(operands.outputs[3]) = count;
  }

  /// Negative, zero or positive, as row `a` comes before `b`, equals it or comes after.
  int compare(const Lists& lists, int64_t a, int64_t b) const {
    for (int64_t i = 0; i < width_; ++i) {
      const int64_t x = lists.ranks[a * width_ + i];
      const int64_t y = lists.ranks[b * width_ + i];
      if (x != y) return x < y ? -1 : 1;
    }
    return 0;
  }

  /// Numbers the groups in order of appearance, and gives their count.
  int64_t group(const Context& context, const Lists& lists) const {
    std::ranges::fill(lists.table, 0);
    int64_t count = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      if (row % 64 == 0) context.check_cancelled();
      uint64_t hash = 0;
      for (const int64_t rank : lists.ranks.subspan(row * width_, width_)) {
        constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
        hash = (hash ^ hash >> 29 ^ rank) * golden_ratio;
      }
      uint64_t slot = hash >> std::countl_zero(slots_ - 1);
      while (lists.table[slot] != 0 &&
             compare(lists, lists.firsts[lists.table[slot] - 1], row) != 0)
        slot = (slot + 1) & (slots_ - 1);
      if (lists.table[slot] == 0) {
        lists.firsts[count] = row;
        lists.table[slot] = ++count;
      }
      lists.groups[row] = lists.table[slot] - 1;
    }
    return count;
  }

  void sort(const Context& context, const Lists& lists, int64_t count) const {
    const auto precedes = [&](int64_t a, int64_t b) { return compare(lists, a, b) < 0; };
    std::sort(lists.firsts, lists.firsts + count, Interruptible(context, precedes).ref());
    // The table now takes each group's old number to its new one.
    for (int64_t i = 0; i < count; ++i) lists.table[lists.groups[lists.firsts[i]]] = i;
    for (int64_t row = 0; row < rows_; ++row) lists.groups[row] = lists.table[lists.groups[row]];
  }

  bool sorted_;
  ReadRanks read_;
  int64_t rows_;
  int64_t width_;
  int64_t bytes_;
  uint64_t slots_;
};

WorkloadPointer make(const NodeView& node, const Target& /*target*/) {
  const TensorInfo& input = node.input_info();
  const ReadRanks read = rank_reader(input.type);
  return read ? std::make_unique<Unique>(*node.as<op::Unique>(), read, input) : nullptr;
}

}  // namespace

Rules unique_rules() {
  return rules_for<op::Unique>(make);
}

}  // namespace ulna::cpu
