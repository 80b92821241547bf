#pragma once

#include <string>
#include <utility>

#include <ulna/backend/ops/attributes.hpp>
#include <ulna/tensor.hpp>

#include "base/extent.hpp"

namespace ulna {

/// A `TensorInfo` whose extents may move. It converts to one as they do to integers.
struct ValueInfo {
  ValueInfo() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  ValueInfo(DataType element, const Extents& extents = {}, Quantization labels = {})
      : type(element), shape(extents), quantization(std::move(labels)) {}
  ValueInfo(const TensorInfo& info) : ValueInfo(info.type, info.shape, info.quantization) {}
  operator TensorInfo() const { return {type, shape, quantization}; }
  // NOLINTEND(google-explicit-constructor)

  Encoding encoding() const { return {type, quantization}; }
  ValueInfo with(const Extents& extents) const { return {type, extents, quantization}; }
  Extent bytes() const { return shape.elements() * size_of(type); }
  TensorInfo sample() const { return {type, shape.samples(), quantization}; }

  friend bool operator==(const ValueInfo& a, const ValueInfo& b) {
    return a.type == b.type && a.quantization == b.quantization && a.shape == b.shape;
  }
  friend bool operator==(const ValueInfo& a, const TensorInfo& b) { return a == ValueInfo(b); }
  friend std::string to_string(const ValueInfo& info) { return to_string(info.sample()); }

  DataType type = DataType::float32;
  Extents shape;
  Quantization quantization;
};

}  // namespace ulna
