#include "backends/cpu/workloads/shortlist.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace ulna::cpu {
namespace {

constexpr int64_t longest_kept_in_order = 32;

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
    if (!would_take(ranks[i])) continue;
    if (spare_.empty()) {
      insert({ranks[i], first + i});
      continue;
    }
    if (size_ == std::ssize(items_)) sort_and_trim();
    items_[size_++] = {ranks[i], first + i};
  }
}

std::span<const Shortlist::Candidate> Shortlist::finish() {
  if (!spare_.empty()) sort_and_trim();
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

/// A radix sort, which keeps equal ranks in order and has no branches to mispredict.
void Shortlist::sort_and_trim() {
  if (size_ == 0) return;
  const auto [lowest, highest] = std::ranges::minmax(items_.first(size_), {}, &Candidate::rank);
  const auto top = static_cast<uint64_t>(highest.rank);
  const uint64_t range = top - lowest.rank;
  for (int shift = 0; shift < 64 && range >> shift != 0 && !context_.is_cancelled(); shift += 8) {
    const auto digit = [&](const Candidate& item) { return (top - item.rank) >> shift & 0xFF; };
    const std::span items = items_.first(size_);
    std::array<size_t, 256> places{};
    for (const Candidate& item : items) ++places[digit(item)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (const Candidate item : items) spare_[places[digit(item)]++] = item;
    std::swap(items_, spare_);
  }
  size_ = std::min(size_, count_);
  has_bar_ = true;
  bar_ = items_[size_ - 1].rank;
}

}  // namespace ulna::cpu
