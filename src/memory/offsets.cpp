#include "memory/offsets.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/arithmetic.hpp"
#include "memory/timeline.hpp"

namespace ulna {
namespace {

/// A plan this close to the peak of live bytes is not worth more search.
constexpr uint64_t tolerated_percent = 2;
constexpr uint64_t tolerated_bytes = 1024;

/// The search visits each pair of lifetimes that meet once in each round. These keep it linear.
constexpr uint64_t max_rounds = 200;
constexpr uint64_t base_visits = 100'000;
constexpr uint64_t visits_per_lifetime = 64;

/// Which lifetimes are live beside each.
class Conflicts {
 public:
  Conflicts(size_t count, const Timeline& timeline) : begins_(count + 1) {
    for_each_pair(count, timeline, [&](int a, int b) {
      ++begins_[a];
      ++begins_[b];
    });
    std::partial_sum(begins_.begin(), begins_.end(), begins_.begin());
    others_.resize(begins_.back());
    for_each_pair(count, timeline, [&](int a, int b) {
      others_[--begins_[a]] = b;
      others_[--begins_[b]] = a;
    });
  }

  std::span<const int> of(int index) const {
    return std::span(others_).subspan(begins_[index], begins_[index + 1] - begins_[index]);
  }

 private:
  template <class Visit>
  static void for_each_pair(size_t count, const Timeline& timeline, Visit visit) {
    std::vector<int> live;
    live.reserve(count);
    timeline.sweep(
        [&](int index) {
          for (const int other : live) visit(index, other);
          live.push_back(index);
        },
        [&](int index) { std::erase(live, index); });
  }

  std::vector<size_t> begins_;
  std::vector<int> others_;
};

/// Places lifetimes one by one, largest first, each as low as it fits. Those that end up above the
/// target then go to the front of the queue for another round.
class PrioritySearch {
 public:
  PrioritySearch(std::span<const Lifetime> lifetimes, const Timeline& timeline)
      : lifetimes_(lifetimes),
        conflicts_(lifetimes.size(), timeline),
        order_(lifetimes.size()),
        ranges_(lifetimes.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater{}, [&](int i) { return lifetimes[i].bytes; });
  }

  MemoryPlan run(uint64_t target, uint64_t rounds) {
    uint64_t lowest = UINT64_MAX;
    std::vector<Placement> best(lifetimes_.size());
    for (uint64_t round = 0; round < rounds; ++round) {
      const uint64_t height = place_all();
      if (height < lowest) {
        lowest = height;
        for (size_t i = 0; i < ranges_.size(); ++i)
          best[i].offset = static_cast<size_t>(ranges_[i].begin);
      }
      if (height <= target) break;
      std::ranges::stable_partition(order_, [&](int i) { return ranges_[i].end > target; });
    }
    return {{to_size(lowest)}, std::move(best)};
  }

 private:
  /// Empty until the lifetime is placed.
  struct Range {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  uint64_t place_all() {
    std::ranges::fill(ranges_, Range{});
    uint64_t height = 0;
    for (const int index : order_) {
      const uint64_t offset = lowest_gap(index);
      ranges_[index] = {offset, offset + lifetimes_[index].bytes};
      height = std::max(height, ranges_[index].end);
    }
    return height;
  }

  uint64_t lowest_gap(int index) {
    taken_.clear();
    for (const int other : conflicts_.of(index)) {
      if (ranges_[other].end > 0) taken_.push_back(ranges_[other]);
    }
    std::ranges::sort(taken_, {}, &Range::begin);
    uint64_t offset = 0;
    for (const Range& range : taken_) {
      if (range.begin >= offset + lifetimes_[index].bytes) break;
      offset = std::max(offset, range.end);
    }
    return offset;
  }

  std::span<const Lifetime> lifetimes_;
  Conflicts conflicts_;
  std::vector<int> order_;
  std::vector<Range> ranges_;
  std::vector<Range> taken_;
};

/// A best-fit heap. It packs less tightly than the search, but in logarithmic time for each
/// lifetime, however many are live.
class Heap {
 public:
  size_t height() const { return height_; }

  size_t take(size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const size_t offset = absorb_gap_before(height_);
      height_ = to_size(uint64_t{offset} + bytes);
      return offset;
    }
    const auto [size, offset] = *fit;
    remove_gap(offset, size);
    if (size > bytes) add_gap(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (const auto after = by_offset_.find(end); after != by_offset_.end()) {
      end += after->second;
      remove_gap(after->first, after->second);
    }
    const size_t begin = absorb_gap_before(offset);
    add_gap(begin, end - begin);
  }

 private:
  /// Removes the gap that ends at `end`, and gives its start, or `end` if there is none.
  size_t absorb_gap_before(size_t end) {
    const auto after = by_offset_.lower_bound(end);
    if (after == by_offset_.begin()) return end;
    const auto [offset, size] = *std::prev(after);
    if (offset + size != end) return end;
    remove_gap(offset, size);
    return offset;
  }
  void add_gap(size_t offset, size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }
  void remove_gap(size_t offset, size_t size) {
    by_offset_.erase(offset);
    by_size_.erase({size, offset});
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t height_ = 0;
};

MemoryPlan pack_in_time_order(std::span<const Lifetime> lifetimes, const Timeline& timeline) {
  std::vector<Placement> placements(lifetimes.size());
  Heap heap;
  timeline.sweep([&](int i) { placements[i].offset = heap.take(lifetimes[i].bytes); },
                 [&](int i) { heap.give_back(placements[i].offset, lifetimes[i].bytes); });
  return {{heap.height()}, std::move(placements)};
}

}  // namespace

MemoryPlan pack_at_offsets(std::span<const Lifetime> lifetimes) {
  const Timeline timeline(lifetimes);
  size_t live = 0;
  uint64_t visits = lifetimes.size();
  timeline.sweep([&](int) { visits += live++; }, [&](int) { --live; });
  const uint64_t rounds = (base_visits + visits_per_lifetime * lifetimes.size()) / visits;
  if (rounds == 0) return pack_in_time_order(lifetimes, timeline);
  const uint64_t peak = timeline.peak_bytes(lifetimes);
  const uint64_t target = peak + std::max(peak / 100 * tolerated_percent, tolerated_bytes);
  return PrioritySearch(lifetimes, timeline).run(target, std::min(rounds, max_rounds));
}

}  // namespace ulna
