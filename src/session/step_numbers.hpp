#pragma once

#include <map>
#include <memory>

#include <ulna/backend/profiler.hpp>

namespace ulna {

/// Has a profiler give a loop's steps the same numbers on each pass.
class StepNumbers {
 public:
  /// Calls `work`, which does what is at `place`, through `stage` if that isn't null.
  template <class Work>
  void number(Profiler* profiler, size_t place, const std::shared_ptr<const void>& stage,
              const Work& work) {
    if (profiler == nullptr) return work();
    const int next = profiler->step();
    const auto [first, is_new] = firsts_[place].try_emplace(stage, next);
    profiler->set_step(first->second);
    work();
    if (!is_new) profiler->set_step(next);
  }

  void clear() { firsts_.clear(); }

 private:
  /// A weak pointer doesn't keep a stage, but no other stage can take its place.
  std::map<size_t, std::map<std::weak_ptr<const void>, int, std::owner_less<>>> firsts_;
};

}  // namespace ulna
