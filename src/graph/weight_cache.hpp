#pragma once

#include <ulna/backend/constant.hpp>

#include "os/cache_folder.hpp"

namespace ulna {

/// Keeps packed weights in a folder, and maps them from there.
class WeightCache {
 public:
  explicit WeightCache(CacheFolder folder) : folder_(std::move(folder)) {}
  WeightCache(const WeightCache&) = delete;
  WeightCache& operator=(const WeightCache&) = delete;
  ~WeightCache();

  /// The same bytes as `packed.get(context)`.
  Buffer get(const Context& context, const Constant& packed);

 private:
  Buffer map_or_make(const Context& context, const Constant& packed);

  CacheFolder folder_;
  bool has_grown_ = false;
};

}  // namespace ulna
