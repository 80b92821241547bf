#include "backends/cpu/workloads/shortlist.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace ulna::cpu {
namespace {

constexpr int64_t longest_kept_in_order = 32;
/// How many items are moved before asking again whether the run is cancelled.
constexpr int64_t between_questions = 1 << 16;

}  // namespace

int64_t Shortlist::room_for(int64_t count, int64_t total) {
  return count <= longest_kept_in_order ? count : 2 * std::min(4 * count, total);
}

Shortlist::Shortlist(const Context& context, int64_t count, std::span<Candidate> room)
    : context_(context), count_(count), items_(room) {
  if (count <= longest_kept_in_order) return;
  items_ = room.first(room.size() / 2);
  spare_ = room.last(room.size() / 2);
}

void Shortlist::offer(std::span<const int64_t> ranks, int64_t first) {
  for (int64_t i = 0; i < std::ssize(ranks); ++i) {
    if (has_bar_) {
      const auto passes = [bar = bar_](int64_t rank) { return rank > bar; };
      i = std::find_if(ranks.begin() + i, ranks.end(), passes) - ranks.begin();
      if (i == std::ssize(ranks)) return;
    }
    if (spare_.empty()) {
      insert({ranks[i], first + i});
      continue;
    }
    if (size_ == std::ssize(items_)) trim();
    items_[size_++] = {ranks[i], first + i};
  }
}

std::span<const Shortlist::Candidate> Shortlist::finish() {
  if (!spare_.empty()) {
    if (size_ > count_) trim();
    sort();
  }
  return items_.first(size_);
}

void Shortlist::insert(Candidate candidate) {
  int64_t place = size_ < count_ ? size_++ : count_ - 1;
  for (; place > 0 && items_[place - 1].rank < candidate.rank; --place)
    items_[place] = items_[place - 1];
  items_[place] = candidate;
  has_bar_ = size_ == count_;
  bar_ = items_[size_ - 1].rank;
}

/// Drops all but the best, and leaves those in the order that they came in.
void Shortlist::trim() {
  const std::span items = items_.first(size_);
  std::copy(items.begin(), items.end(), spare_.begin());
  const std::span best = spare_.first(count_);
  std::nth_element(best.begin(), best.end() - 1, spare_.begin() + size_,
                   [](const Candidate& a, const Candidate& b) { return a.rank > b.rank; });
  const int64_t bar = bar_ = best.back().rank;
  has_bar_ = true;
  int64_t ties = std::ranges::count(best, bar, &Candidate::rank);
  int64_t kept = 0;
  for (const Candidate item : items) {
    items[kept] = item;
    kept += item.rank == bar ? int{ties-- > 0} : int{item.rank > bar};
  }
  size_ = kept;
}

/// A radix sort, which keeps equal ranks in order and has no branches to mispredict.
void Shortlist::sort() {
  const auto [lowest, highest] = std::ranges::minmax(items_.first(size_), {}, &Candidate::rank);
  const auto top = static_cast<uint64_t>(highest.rank);
  const uint64_t range = top - lowest.rank;
  for (int shift = 0; shift < 64 && range >> shift != 0; shift += 8) {
    const auto digit = [&](const Candidate& item) { return (top - item.rank) >> shift & 0xFF; };
    const std::span items = items_.first(size_);
    std::array<size_t, 256> places{};
    for (const Candidate& item : items) ++places[digit(item)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (int64_t first = 0; first < size_; first += between_questions) {
      if (context_.is_cancelled()) return;
      for (const Candidate item : items.subspan(first, std::min(between_questions, size_ - first)))
        spare_[places[digit(item)]++] = item;
    }
    std::swap(items_, spare_);
  }
}

}  // namespace ulna::cpu
