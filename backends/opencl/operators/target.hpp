#pragma once

#include <ulna/backend/graph_view.hpp>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "driver/launches.hpp"
#include "driver/programs.hpp"
#include "kernels/parameters.hpp"

// What all of the operators share. Each has a `check`, which throws `unsupported` with the reason
// for declining a node, and a function that makes the recipe of a node that has passed.

namespace ulna::opencl {

/// What a session runs on.
struct Target {
  Device& device;
  CacheFolder cache;
  bool fast_math = false;
  bool tunes = false;

  const Kernel* kernel(const Program& program) const { return &build(device, program, cache); }

  /// One of the structs in parameters.hpp.
  template <class Parameters>
  Argument parameters(const Parameters& value) const {
    return Argument::own(device.upload(std::as_bytes(std::span(&value, 1))));
  }
  template <class T>
  Argument table(const std::vector<T>& values) const {
    return Argument::own(device.upload(values));
  }
};

/// Kernels index with `int`, and this leaves them room to overshoot.
inline constexpr int64_t most_elements = int64_t{1} << 29;

/// Declines a number that kernels can't index with.
int to_int(int64_t number);
Element element_of(DataType type);

/// Declines all but float32 and 8 bits with one scale.
void check_floats_or_bytes(const TensorInfo& info);
void check_floats(const TensorInfo& info);
/// Declines a quantised node that must round as its own framework does.
void check_rounding(const NodeView& node);

struct Limits {
  float min;
  float max;
};

/// The node's `min` and `max`, within the range of its result's type.
Limits limits_of(const NodeView& node);

/// A node's window along its rows, which are axis 0, or its columns.
Slide slide_of(const NodeView& node, int axis);

/// One operand of some loops.
struct Walk {
  Shape strides;
  int64_t start = 0;

  /// Over a dense tensor that broadcasts to `shape`.
  static Walk broadcast(const Shape& operand, const Shape& shape);
};

/// The fewest loops, and at least one, that visit `shape` in order.
Loops loops_over(const Shape& shape, const std::vector<Walk>& walks);

}  // namespace ulna::opencl
