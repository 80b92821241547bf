#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// Cuts a layer's output into regions that suit the caches, and shares them between threads.
class LayerSchedule {
 public:
  LayerSchedule(const Layer& layer, const Target& target);

  uint64_t scratch_bytes() const {
    return std::max(threads_ * shared_.scratch_bytes, alone_.scratch_bytes);
  }
  void run(const Context& context, FunctionRef<LayerOperands(int64_t image)> operands_of,
           std::byte* scratch) const;

 private:
  /// One axis of the output, in pieces that differ by a grain at most.
  class Cut {
   public:
    Cut() = default;
    /// As many `pieces` as there are grains for.
    Cut(int64_t total, int64_t pieces, int64_t grain);

    int64_t count() const { return count_; }
    int64_t largest() const { return std::min(ceil_div(grains_, count_) * grain_, total_); }
    Range operator[](int64_t index) const;

   private:
    int64_t total_ = 1;
    int64_t grain_ = 1;
    int64_t grains_ = 1;
    int64_t count_ = 1;
  };

  struct Cuts {
    Cut lines;
    Cut columns;
    Cut parts;
    /// For each thread.
    uint64_t scratch_bytes = 0;
  };

  Cuts cuts_for(const LayerCosts& costs, int threads) const;

  const Layer& layer_;
  int threads_;
  Cuts shared_;
  /// For a run that turns out to be faster without the other threads.
  Cuts alone_;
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
