#include "formats/tosa/structure.hpp"

#include <array>

#include "base/data_type.hpp"
#include "base/fail.hpp"

namespace ulna::tosa {

TensorInfo Declaration::info() const {
  return {storage_of(type), shape};
}

std::vector<int64_t> Declaration::integers(const Context& context) const {
  std::vector values = context.workspace<int64_t>(shape.elements());
  load_elements(storage_of(type), data.get(context).bytes.data(), values);
  return values;
}

Fields fields_of(Code code) {
  switch (code) {
    case Code::argmax:
    case Code::reduce_all:
    case Code::reduce_any:
    case Code::reduce_max:
    case Code::reduce_min:
    case Code::reduce_product:
    case Code::reduce_sum:
    case Code::concat:
    case Code::reverse: return Fields::axis;
    case Code::avg_pool2d: return Fields::average_pool;
    case Code::max_pool2d: return Fields::max_pool;
    case Code::conv2d:
    case Code::conv3d:
    case Code::depthwise_conv2d: return Fields::conv;
    case Code::transpose_conv2d: return Fields::transposed_conv;
    case Code::clamp: return Fields::clamp;
    case Code::arithmetic_right_shift: return Fields::shift;
    case Code::maximum:
    case Code::minimum: return Fields::extremum;
    case Code::transpose: return Fields::transpose;
    case Code::resize: return Fields::resize;
    case Code::rescale: return Fields::rescale;
    case Code::custom: return Fields::custom;
    default: return Fields::empty;
  }
}

std::string to_string(Type type) {
  constexpr std::array names{"bool",     "int4",  "int8",        "int16",
                             "int32",    "int48", "float32",     "float16",
                             "bfloat16", "shape", "float8_e4m3", "float8_e5m2"};
  const auto number = static_cast<uint32_t>(type);
  return number >= 1 && number <= names.size() ? names[number - 1] : text("type {}", number);
}

DataType storage_of(Type type) {
  switch (type) {
    case Type::boolean: return DataType::boolean;
    case Type::int8: return DataType::int8;
    case Type::int16: return DataType::int16;
    case Type::int32: return DataType::int32;
    case Type::int48:
    case Type::shape: return DataType::int64;
    case Type::float32: return DataType::float32;
    case Type::float16: return DataType::float16;
    default: fail(ErrorKind::unsupported, "{} is in neither of TOSA's profiles", type);
  }
}

size_t stored_size(Type type) {
  return type == Type::int48 ? 6 : size_of(storage_of(type));
}

}  // namespace ulna::tosa
