#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include <ulna/backend/planner.hpp>

namespace ulna {

/// The starts and ends of the lifetimes that need any memory, in order of time.
class Timeline {
 public:
  explicit Timeline(std::span<const Lifetime> lifetimes) {
    starts_.reserve(lifetimes.size());
    ends_.reserve(lifetimes.size());
    for (int index = 0; index < std::ssize(lifetimes); ++index) {
      if (lifetimes[index].bytes == 0) continue;
      starts_.push_back({lifetimes[index].first, index});
      ends_.push_back({lifetimes[index].last, index});
    }
    for (std::vector<Moment>* moments : {&starts_, &ends_}) {
      if (!std::ranges::is_sorted(*moments, {}, &Moment::time)) {
        std::ranges::stable_sort(*moments, {}, &Moment::time);
      }
    }
  }

  /// Calls `start(index)` for each lifetime, and `end(index)` before any that starts after it.
  template <class Start, class End>
  void sweep(Start start, End end) const {
    auto ending = ends_.begin();
    for (const Moment& starting : starts_) {
      for (; ending->time < starting.time; ++ending) end(ending->index);
      start(starting.index);
    }
  }

  /// The most bytes that are live at once, of the lifetimes that this was made from.
  uint64_t peak_bytes(std::span<const Lifetime> lifetimes) const {
    uint64_t live = 0;
    uint64_t peak = 0;
    sweep([&](int index) { peak = std::max(peak, live += lifetimes[index].bytes); },
          [&](int index) { live -= lifetimes[index].bytes; });
    return peak;
  }

 private:
  struct Moment {
    int time;
    int index;
  };

  std::vector<Moment> starts_;
  std::vector<Moment> ends_;
};

}  // namespace ulna
