#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// For a layer that does some work of its own around another's.
class WrappedLayer : public Layer {
 public:
  explicit WrappedLayer(LayerPointer inner) : Layer(inner->spec()), inner_(std::move(inner)) {}

  std::string name() const override { return inner_->name(); }
  LayerCosts costs() const override { return inner_->costs(); }
  const std::byte* bias() const override { return inner_->bias(); }
  Range channels_of(Range parts) const override { return inner_->channels_of(parts); }
  uint64_t scratch_bytes(int64_t lines, int64_t columns) const override {
    return inner_->scratch_bytes(lines, columns);
  }
  void pack(int64_t part, const std::byte* weights, std::byte* to) const override {
    inner_->pack(part, weights, to);
  }

 protected:
  LayerPointer inner_;
};

}  // namespace ulna::cpu
