#pragma once

#include <ulna/backend/elements.hpp>
#include <ulna/backend/graph_view.hpp>

#include "gpu/device.hpp"
#include "gpu/errors.hpp"
#include "gpu/parameters.hpp"

// What all of the operators share. Each has a `check`, which throws `unsupported` with the reason
// for declining a node, and a function that makes the recipe of a node that has passed.

namespace ulna::gpu {

/// What a session runs on.
struct Target {
  /// The back end's.
  std::string id;
  Device& device;
  /// The folder for binaries and tuning, or nothing.
  std::filesystem::path cache;
  bool fast_math = false;
  bool tunes = false;

  template <class T>
  Argument table(const std::vector<T>& values) const {
    return Argument::own(device.upload(std::as_bytes(std::span(values))));
  }

  template <class Parameters>
  Launch launch(const KernelSpec& spec, const Grid& grid, const Parameters& parameters,
                std::vector<Argument> tensors) const {
    const std::shared_ptr<const Kernel> kernel = device.kernel(spec, cache);
    return {kernel, grid,
            device.upload_parameters(*kernel, std::as_bytes(std::span(&parameters, 1))),
            std::move(tensors)};
  }
};

/// Kernels index with `int`, and this leaves them room to overshoot.
inline constexpr int64_t most_elements = int64_t{1} << 29;

/// Declines a number that kernels can't index with.
int to_int(int64_t number);
Element element_of(DataType type);

void check_per_tensor(const TensorInfo& info);
/// Declines all but float32 and 8 bits with one scale.
void check_floats_or_bytes(const TensorInfo& info);
void check_floats(const TensorInfo& info);
/// Declines a quantised node that must round as its own framework does.
void check_rounding(const NodeView& node, Rounding rounding);

struct Limits {
  float min;
  float max;
};

/// `bounds`, within the range of `type`.
Limits limits_of(const Bounds& bounds, DataType type);

/// A node's window along its rows, which are axis 0, or its columns.
Slide slide_of(const NodeView& node, const Window& window, int axis);

/// The fewest loops, and at least one, that visit `shape` in order.
Loops loops_over(const Shape& shape, const std::vector<ViewAddressing>& operands);

}  // namespace ulna::gpu
