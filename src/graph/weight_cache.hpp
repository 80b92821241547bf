#pragma once

#include "base/cache_folder.hpp"
#include "graph/constant.hpp"

namespace ulna {

/// While one lives, the weights that its thread packs are kept in a folder, and mapped from there.
/// Like `FoldMemory`, it is a scope because the back-end contract lies between its two ends.
class WeightCache {
 public:
  explicit WeightCache(CacheFolder folder);
  WeightCache(const WeightCache&) = delete;
  WeightCache& operator=(const WeightCache&) = delete;
  ~WeightCache();

  /// The same bytes as `packed.get()`.
  static Buffer get(const Constant& packed);

 private:
  Buffer map_or_make(const Constant& packed);

  CacheFolder folder_;
  WeightCache* outer_;
  bool has_grown_ = false;
};

}  // namespace ulna
