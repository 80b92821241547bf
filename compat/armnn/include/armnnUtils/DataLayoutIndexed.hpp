#pragma once

#include <armnn/Tensor.hpp>
#include <armnn/utility/Helpers.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnnUtils {

/// Says which axis is which.
class DataLayoutIndexed {
 public:
  DataLayoutIndexed(armnn::DataLayout layout) : layout_(layout) {}

  armnn::DataLayout GetDataLayout() const { return layout_; }
  unsigned GetChannelsIndex() const { return IsChannelsFirst() ? 1 : GetWidthIndex() + 1; }
  unsigned GetDepthIndex() const { return IsChannelsFirst() ? 2 : 1; }
  unsigned GetHeightIndex() const {
    return GetDepthIndex() + (layout_ > armnn::DataLayout::NHWC ? 1 : 0);
  }
  unsigned GetWidthIndex() const { return GetHeightIndex() + 1; }

  /// The place of one element of a batch of images.
  unsigned GetIndex(const armnn::TensorShape& shape, unsigned batch, unsigned channel, unsigned row,
                    unsigned column) const {
    std::array<unsigned, 4> indices{batch};
    indices.at(GetChannelsIndex()) = channel;
    indices.at(GetHeightIndex()) = row;
    indices.at(GetWidthIndex()) = column;
    unsigned place = 0;
    for (unsigned axis = 0; axis < indices.size(); ++axis) {
      if (indices[axis] >= shape[axis]) throw armnn::Exception("an index is beyond its axis");
      place = place * shape[axis] + indices[axis];
    }
    return place;
  }

  friend bool operator==(DataLayoutIndexed a, DataLayoutIndexed b) {
    return a.layout_ == b.layout_;
  }

 private:
  bool IsChannelsFirst() const {
    return layout_ == armnn::DataLayout::NCHW || layout_ == armnn::DataLayout::NCDHW;
  }

  armnn::DataLayout layout_;
};

}  // namespace armnnUtils
// NOLINTEND(readability-identifier-naming, performance-*)
