#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>

#include <ulna/backend/context.hpp>
#include <ulna/tensor.hpp>

#include "base/hash_map.hpp"

namespace ulna {

/// Gives each different string a number, from 0 for the empty one on. A model has a table of those
/// in its file, and each run has one that goes on from there.
class StringTable {
 public:
  /// `base` must outlive it, and no longer change.
  explicit StringTable(const StringTable* base = nullptr);

  int64_t intern(const Context& context, std::string_view words);
  /// Throws for a number that stands for no string.
  std::string_view operator[](int64_t number) const;

  /// An int64 tensor for one of strings.
  Tensor intern(const Context& context, const Tensor& strings);
  /// The reverse. The result owns its text.
  Tensor spell(const Context& context, const Tensor& numbers) const;

 private:
  const StringTable* base_;
  int64_t first_;
  std::deque<std::string> strings_;
  HashMap<std::string_view, int64_t> numbers_;
  Charge charge_;
  size_t bytes_ = 0;
};

}  // namespace ulna
