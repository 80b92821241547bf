#pragma once

#include <array>
#include <initializer_list>
#include <utility>

#include <armnn/Optional.hpp>
#include <armnn/Types.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

class ULNA_ARMNN_API TensorShape {
 public:
  TensorShape() = default;
  explicit TensorShape(Dimensionality dimensionality);
  explicit TensorShape(unsigned rank, bool isSpecified = true);
  TensorShape(unsigned rank, const unsigned* extents, const bool* areSpecified = nullptr);
  TensorShape(std::initializer_list<unsigned> extents, std::initializer_list<bool> areSpecified);
  TensorShape(std::initializer_list<unsigned> extents)
      : TensorShape(static_cast<unsigned>(extents.size()), extents.begin()) {}

  unsigned operator[](unsigned axis) const { return extents_[checked(axis)]; }
  unsigned& operator[](unsigned axis) { return extents_[checked(axis)]; }
  unsigned GetNumDimensions() const { return rank_; }
  /// 0 for a shape without axes.
  unsigned GetNumElements() const;
  Dimensionality GetDimensionality() const { return dimensionality_; }
  /// An extent that is left to be inferred is 0.
  bool GetDimensionSpecificity(unsigned axis) const { return (*this)[axis] != 0; }
  bool AreAllDimensionsSpecified() const;
  bool IsAtLeastOneDimensionSpecified() const { return extents_ != decltype(extents_){}; }
  void SetNumDimensions(unsigned rank, bool isSpecified = false) {
    *this = TensorShape(rank, isSpecified);
  }
  void SetDimensionSize(unsigned axis, unsigned extent) { (*this)[axis] = extent; }

  bool operator==(const TensorShape& other) const {
    return rank_ == other.rank_ && extents_ == other.extents_ &&
           dimensionality_ == other.dimensionality_;
  }
  bool operator!=(const TensorShape& other) const { return !(*this == other); }

 private:
  unsigned checked(unsigned axis) const;

  std::array<unsigned, MaxNumOfTensorDimensions> extents_{};
  unsigned rank_ = 0;
  Dimensionality dimensionality_ = Dimensionality::Specified;
};

class ULNA_ARMNN_API TensorInfo {
 public:
  TensorInfo() = default;
  TensorInfo(const TensorShape& shape, DataType type, float scale = 0, int32_t offset = 0,
             bool constant = false)
      : shape_(shape), type_(type), scales_{scale}, offset_(offset), constant_(constant) {}
  TensorInfo(unsigned rank, const unsigned* extents, DataType type, float scale = 0,
             int32_t offset = 0, bool constant = false)
      : TensorInfo(TensorShape(rank, extents), type, scale, offset, constant) {}
  TensorInfo(const TensorShape& shape, DataType type, std::vector<float> scales, unsigned axis,
             bool constant = false)
      : shape_(shape), type_(type), scales_(std::move(scales)), axis_(axis), constant_(constant) {}
  TensorInfo(unsigned rank, const unsigned* extents, DataType type, std::vector<float> scales,
             unsigned axis, bool constant = false)
      : TensorInfo(TensorShape(rank, extents), type, std::move(scales), axis, constant) {}

  const TensorShape& GetShape() const { return shape_; }
  TensorShape& GetShape() { return shape_; }
  void SetShape(const TensorShape& shape) { shape_ = shape; }
  DataType GetDataType() const { return type_; }
  void SetDataType(DataType type) { type_ = type; }
  unsigned GetNumDimensions() const { return shape_.GetNumDimensions(); }
  unsigned GetNumElements() const { return shape_.GetNumElements(); }
  unsigned GetNumBytes() const;
  bool IsConstant() const { return constant_; }
  void SetConstant(bool constant = true) { constant_ = constant; }

  bool IsQuantized() const;
  bool HasMultipleQuantizationScales() const { return scales_.size() > 1; }
  bool HasPerAxisQuantization() const {
    return HasMultipleQuantizationScales() || axis_.has_value();
  }
  float GetQuantizationScale() const { return scales_.empty() ? 1 : scales_.front(); }
  void SetQuantizationScale(float scale) { scales_ = {scale}; }
  std::vector<float> GetQuantizationScales() const { return scales_; }
  void SetQuantizationScales(const std::vector<float>& scales) { scales_ = scales; }
  int32_t GetQuantizationOffset() const { return offset_; }
  void SetQuantizationOffset(int32_t offset) { offset_ = offset; }
  Optional<unsigned> GetQuantizationDim() const { return axis_; }
  void SetQuantizationDim(const Optional<unsigned>& axis) { axis_ = axis; }

  bool IsTypeSpaceMatch(const TensorInfo& other) const;
  bool operator==(const TensorInfo& other) const;
  bool operator!=(const TensorInfo& other) const { return !(*this == other); }

 private:
  TensorShape shape_;
  DataType type_ = DataType::Float32;
  std::vector<float> scales_;
  int32_t offset_ = 0;
  Optional<unsigned> axis_;
  bool constant_ = false;
};

/// It doesn't own its memory.
template <class Pointer>
class BaseTensor {
 public:
  BaseTensor() = default;
  BaseTensor(TensorInfo info, Pointer memory) : info_(std::move(info)), memory_(memory) {}

  const TensorInfo& GetInfo() const { return info_; }
  TensorInfo& GetInfo() { return info_; }
  const TensorShape& GetShape() const { return info_.GetShape(); }
  TensorShape& GetShape() { return info_.GetShape(); }
  DataType GetDataType() const { return info_.GetDataType(); }
  unsigned GetNumDimensions() const { return info_.GetNumDimensions(); }
  unsigned GetNumElements() const { return info_.GetNumElements(); }
  unsigned GetNumBytes() const { return info_.GetNumBytes(); }
  Pointer GetMemoryArea() const { return memory_; }

 private:
  TensorInfo info_;
  Pointer memory_ = nullptr;
};

class Tensor : public BaseTensor<void*> {
 public:
  using BaseTensor::BaseTensor;
};

class ConstTensor : public BaseTensor<const void*> {
 public:
  using BaseTensor::BaseTensor;
  ConstTensor() = default;
  ConstTensor(const Tensor& tensor) : BaseTensor(tensor.GetInfo(), tensor.GetMemoryArea()) {}

  template <class Container, class Element = typename Container::value_type>
  ConstTensor(const TensorInfo& info, const Container& elements)
      : BaseTensor(info, elements.data()) {
    if (elements.size() * sizeof(Element) != info.GetNumBytes()) {
      throw InvalidArgumentException("the container's size isn't the tensor's");
    }
  }
};

using BindingPointInfo = std::pair<LayerBindingId, TensorInfo>;
using InputTensors = std::vector<std::pair<LayerBindingId, ConstTensor>>;
using OutputTensors = std::vector<std::pair<LayerBindingId, Tensor>>;

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
