#pragma once

#include <array>

#include <ulna/backend/tensor_handle.hpp>

namespace ulna::test {

inline const TensorInfo floats_2x3{DataType::float32, {2, 3}};

/// Overrides only what it must, and counts its mappings.
class BareHandle : public TensorHandle {
 public:
  const TensorInfo& info() const override { return floats_2x3; }
  const Shape& strides() const override { return strides_; }
  std::byte* map(bool /*blocking*/) override {
    ++mapped;
    return reinterpret_cast<std::byte*>(values.data());
  }
  void unmap() override { --mapped; }

  int mapped = 0;
  std::array<float, 6> values{};

 private:
  Shape strides_{12, 4};
};

}  // namespace ulna::test
