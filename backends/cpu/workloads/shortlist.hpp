#pragma once

#include <cstdint>
#include <span>

#include <ulna/backend/context.hpp>

namespace ulna::cpu {

/// Keeps the candidates of the highest ranks, and of equal ones the first. Once it has enough, its
/// bar turns most others away with one comparison.
class Shortlist {
 public:
  struct Candidate {
    int64_t rank;
    int64_t index;
  };

  /// How many candidates' worth of memory it takes to keep `count` out of `total`.
  static int64_t room_for(int64_t count, int64_t total);

  Shortlist(const Context& context, int64_t count, std::span<Candidate> room);

  /// Offers candidates whose indices count up from `first`.
  void offer(std::span<const int64_t> ranks, int64_t first);

  bool would_take(int64_t rank) const { return !has_bar_ || rank > bar_; }

  /// The best first, unless the work is cancelled. At least `count` must have been offered.
  std::span<const Candidate> finish();

 private:
  void insert(Candidate candidate);
  void trim();
  void sort();

  const Context& context_;
  int64_t count_;
  std::span<Candidate> items_;
  /// Empty for a list so short that it stays in order. A longer one is trimmed when it is full.
  std::span<Candidate> spare_;
  int64_t size_ = 0;
  bool has_bar_ = false;
  int64_t bar_ = 0;
};

}  // namespace ulna::cpu
