#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "formats/onnx/node.hpp"

namespace ulna::onnx {

/// Finds integers, strings or floats in a list that is known at load, by a binary search.
class Dictionary {
 public:
  explicit Dictionary(std::span<const int64_t> keys);
  /// Any NaN matches any other, as one zero does the other.
  explicit Dictionary(const Value& keys);

  int64_t size() const { return size_; }
  /// The int64 place in the list of each of `x`, or else `size()`. Of equal keys, the last counts.
  Term find(const OnnxNode& node, Term x) const;

 private:
  int64_t size_;
  bool has_floats_ = false;
  Value sorted_;
  Value places_;
};

}  // namespace ulna::onnx
