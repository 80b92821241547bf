#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include <ulna/backend/key.hpp>

#include "base/function_ref.hpp"
#include "os/fork.hpp"

namespace ulna {

/// Shares objects by key, for as long as someone else holds them. Thread-safe.
template <class T>
class WeakTable {
 public:
  /// Threads may both make an object, but all get the same one.
  std::shared_ptr<T> find_or_make(const Key& key, FunctionRef<std::shared_ptr<T>()> make) {
    if (std::shared_ptr<T> known = find(key)) return known;
    const std::shared_ptr<T> made = make();
    return add(key, made);
  }

 private:
  std::shared_ptr<T> find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : found->second.lock();
  }

  std::shared_ptr<T> add(const Key& key, const std::shared_ptr<T>& object) {
    const std::scoped_lock lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * entries_.size() + 256;
    }
    std::weak_ptr<T>& entry = entries_[key];
    if (std::shared_ptr<T> first = entry.lock()) return first;
    entry = object;
    return object;
  }

  BriefMutex mutex_;
  std::unordered_map<Key, std::weak_ptr<T>, Key::Hash> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace ulna
