#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// Cuts a layer's output into regions that suit the caches, and shares them between threads.
class LayerSchedule {
 public:
  LayerSchedule(const Layer& layer, const Target& target);

  uint64_t scratch_bytes() const { return threads_ * scratch_bytes_; }
  void run(const Context& context, FunctionRef<LayerOperands(int64_t image)> operands_of,
           std::byte* scratch) const;

 private:
  /// One axis of the output, in pieces.
  struct Cut {
    int64_t total = 1;
    int64_t size = 1;
    int64_t count = 1;

    /// About `pieces` equal ones, in multiples of `grain`.
    static Cut even(int64_t total, int64_t pieces, int64_t grain);
    Range operator[](int64_t index) const {
      return {index * size, std::min(size, total - index * size)};
    }
  };

  const Layer& layer_;
  int threads_;
  Cut lines_;
  Cut columns_;
  Cut parts_;
  uint64_t scratch_bytes_;
};

/// A layer's input, output or residual.
struct Batch {
  std::byte* data = nullptr;
  int64_t pixel_stride = 0;

  static Batch of(const TensorHandle* handle) { return {data_of(handle), row_stride(handle)}; }
  Image image(int64_t index, int64_t height, int64_t width) const {
    return {data + index * height * width * pixel_stride, pixel_stride, width * pixel_stride};
  }
};

}  // namespace ulna::cpu
