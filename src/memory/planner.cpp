#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include <ulna/backend/planner.hpp>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "memory/offsets.hpp"
#include "memory/timeline.hpp"

namespace ulna {
namespace {

/// The lifetimes with their sizes rounded up. No sum of the results overflows 64 bits.
std::vector<Lifetime> checked(std::span<const Lifetime> lifetimes, size_t alignment) {
  std::vector<Lifetime> rounded(lifetimes.begin(), lifetimes.end());
  uint64_t room = INT64_MAX;
  for (Lifetime& lifetime : rounded) {
    check_argument(lifetime.first <= lifetime.last, "a lifetime can't start at {} and end at {}",
                   lifetime.first, lifetime.last);
    if (lifetime.bytes > room || round_up<uint64_t>(lifetime.bytes, alignment) > room) {
      fail(ErrorKind::out_of_memory, "the tensors need more memory than can be addressed");
    }
    lifetime.bytes = to_size(round_up<uint64_t>(lifetime.bytes, alignment));
    room -= lifetime.bytes;
  }
  return rounded;
}

/// Sessions that share a pool need the largest of their buffers of each index, so like sizes should
/// have like indices.
void sort_largest_first(MemoryPlan& plan) {
  std::vector<size_t> order(plan.buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t i) { return plan.buffers[i]; });
  std::vector<size_t> new_index(order.size());
  for (size_t i = 0; i < order.size(); ++i) new_index[order[i]] = i;
  for (Placement& placement : plan.placements) placement.buffer = new_index[placement.buffer];
  std::ranges::sort(plan.buffers, std::greater{});
}

/// Each lifetime takes the smallest idle buffer that holds it, or else enlarges the largest.
MemoryPlan pack_in_blobs(std::span<const Lifetime> lifetimes) {
  MemoryPlan plan{{0}, std::vector<Placement>(lifetimes.size())};
  using SizeAndIndex = std::pair<size_t, size_t>;
  std::set<SizeAndIndex> idle{{0, 0}};
  const auto take = [&](int index) {
    if (idle.empty()) {
      idle.emplace(0, plan.buffers.size());
      plan.buffers.push_back(0);
    }
    auto fit = idle.lower_bound({lifetimes[index].bytes, 0});
    if (fit == idle.end()) --fit;
    plan.placements[index].buffer = fit->second;
    plan.buffers[fit->second] = std::max(fit->first, lifetimes[index].bytes);
    idle.erase(fit);
  };
  const auto give_back = [&](int index) {
    const size_t buffer = plan.placements[index].buffer;
    idle.emplace(plan.buffers[buffer], buffer);
  };
  Timeline(lifetimes).sweep(take, give_back);
  sort_largest_first(plan);
  return plan;
}

MemoryPlan keep_apart(std::span<const Lifetime> lifetimes) {
  MemoryPlan plan;
  for (const Lifetime& lifetime : lifetimes) {
    plan.placements.push_back({.buffer = plan.buffers.size()});
    plan.buffers.push_back(lifetime.bytes);
  }
  return plan;
}

/// Refuses buffers that fit one by one, but not together.
MemoryPlan addressable(MemoryPlan plan) {
  check_addressable(std::accumulate(plan.buffers.begin(), plan.buffers.end(), uint64_t{0}));
  return plan;
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> lifetimes, MemoryStrategy strategy,
                       size_t alignment) {
  check_argument(std::has_single_bit(alignment), "an alignment must be a power of two, not {}",
                 alignment);
  if (lifetimes.empty()) return {};
  const std::vector<Lifetime> rounded = checked(lifetimes, alignment);
  switch (strategy) {
    case MemoryStrategy::offsets: return pack_at_offsets(rounded);
    case MemoryStrategy::blobs: return addressable(pack_in_blobs(rounded));
    case MemoryStrategy::no_reuse: return addressable(keep_apart(rounded));
  }
  fail(ErrorKind::invalid_argument, "there is no memory strategy {}", static_cast<int>(strategy));
}

size_t peak_live_bytes(std::span<const Lifetime> lifetimes) {
  return to_size(Timeline(checked(lifetimes, 1)).peak_bytes(lifetimes));
}

}  // namespace ulna
