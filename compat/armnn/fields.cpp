#include "fields.hpp"

#include <algorithm>

namespace ulna::compat {
namespace {

arm_nn::Element element_of(armnn::DataType type) {
  using enum arm_nn::Element;
  switch (type) {
    case armnn::DataType::Float16: return float16;
    case armnn::DataType::Float32: return float32;
    case armnn::DataType::BFloat16: return bfloat16;
    case armnn::DataType::QAsymmU8: return uint8;
    case armnn::DataType::QAsymmS8: return int8;
    case armnn::DataType::QSymmS8: return symmetric_int8;
    case armnn::DataType::QSymmS16: return int16;
    case armnn::DataType::Signed32: return int32;
    case armnn::DataType::Signed64: return int64;
    case armnn::DataType::Boolean: return boolean;
  }
  throw armnn::InvalidArgumentException("a TensorInfo has no valid DataType");
}

std::vector<Written> write_all(FileBuilder& file, const std::vector<Fields>& tables) {
  std::vector<Written> offsets(tables.size());
  std::ranges::transform(tables, offsets.begin(),
                         [&](const Fields& each) { return stored(file, each); });
  return offsets;
}

}  // namespace

uint8_t stored(FileBuilder& /*file*/, armnn::DataLayout layout) {
  using enum arm_nn::Layout;
  const bool is_flat = layout <= armnn::DataLayout::NHWC;
  const bool is_first = layout == armnn::DataLayout::NCHW || layout == armnn::DataLayout::NCDHW;
  return static_cast<uint8_t>(is_flat ? (is_first ? nchw : nhwc) : (is_first ? ncdhw : ndhwc));
}

uint8_t stored(FileBuilder& /*file*/, armnn::ResizeMethod method) {
  return method == armnn::ResizeMethod::Bilinear ? 1 : 0;
}

/// These two have each other's numbers.
uint8_t stored(FileBuilder& /*file*/, armnn::UnaryOperation operation) {
  using enum armnn::UnaryOperation;
  return static_cast<uint8_t>(operation == Exp ? Rsqrt : operation == Rsqrt ? Exp : operation);
}

Written stored(FileBuilder& file, const std::string& words) {
  return file.CreateString(words).Union();
}

Written stored(FileBuilder& file, const armnn::Margins& margins) {
  std::vector<uint32_t> numbers;
  for (const auto& [before, after] : margins) numbers.insert(numbers.end(), {before, after});
  return stored(file, numbers);
}

Written stored(FileBuilder& file, const armnn::PermutationVector& axes) {
  return stored(file, std::vector(axes.begin(), axes.end()));
}

Written stored(FileBuilder& file, const armnn::TensorShape& shape) {
  std::vector<uint32_t> extents(shape.GetNumDimensions());
  for (unsigned axis = 0; axis < extents.size(); ++axis) extents[axis] = shape[axis];
  return stored(file, extents);
}

Written stored(FileBuilder& file, const armnn::TensorInfo& info) {
  const armnn::TensorShape& shape = info.GetShape();
  std::vector<uint8_t> is_stated(shape.GetNumDimensions());
  for (unsigned axis = 0; axis < is_stated.size(); ++axis)
    is_stated[axis] = shape.GetDimensionSpecificity(axis) ? 1 : 0;
  const Written scales =
      info.HasPerAxisQuantization() ? stored(file, info.GetQuantizationScales()) : 0;
  const armnn::Optional<unsigned> axis = info.GetQuantizationDim();
  return table(shape, element_of(info.GetDataType()), info.GetQuantizationScale(),
               info.GetQuantizationOffset(), scales, axis ? axis.value() : 0U,
               static_cast<uint32_t>(shape.GetDimensionality()), is_stated,
               info.IsConstant())(file);
}

Written stored(FileBuilder& file, const Fields& table) {
  return table ? table(file) : 0;
}

Written stored(FileBuilder& file, const std::vector<Fields>& tables) {
  return stored(file, write_all(file, tables));
}

Fields table_of(std::vector<Fields> fields) {
  return [fields = std::move(fields)](FileBuilder& file) {
    const std::vector<Written> offsets = write_all(file, fields);
    const flatbuffers::uoffset_t start = file.StartTable();
    for (int index = 0; index < std::ssize(offsets); ++index)
      add_field(file, index, offsets[index]);
    return Written(file.EndTable(start));
  };
}

}  // namespace ulna::compat
