#include "formats/onnx/tensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/narrow_types.hpp"
#include "base/parse.hpp"
#include "formats/common/packed_integers.hpp"
#include "formats/onnx/external_path.hpp"

namespace ulna::onnx {
namespace {

struct TypeEntry {
  std::string_view name;
  std::optional<DataType> type{};
};

/// Indexed by `ElementType`.
constexpr auto element_types = std::to_array<TypeEntry>({
    {"undefined"},
    {"float", DataType::float32},
    {"uint8", DataType::uint8},
    {"int8", DataType::int8},
    {"uint16", DataType::uint16},
    {"int16", DataType::int16},
    {"int32", DataType::int32},
    {"int64", DataType::int64},
    {"string", DataType::string},
    {"bool", DataType::boolean},
    {"float16", DataType::float16},
    {"double", DataType::float64},
    {"uint32", DataType::uint32},
    {"uint64", DataType::uint64},
    {"complex64", DataType::complex64},
    {"complex128"},
    {"bfloat16", DataType::bfloat16},
    {"float8e4m3fn", DataType::float8_e4m3fn},
    {"float8e4m3fnuz", DataType::float8_e4m3fnuz},
    {"float8e5m2", DataType::float8_e5m2},
    {"float8e5m2fnuz", DataType::float8_e5m2fnuz},
    {"uint4", DataType::uint4},
    {"int4", DataType::int4},
    {"float4e2m1", DataType::float4_e2m1fn},
    {"float8e8m0", DataType::float8_e8m0fnu},
    {"uint2", DataType::uint2},
    {"int2", DataType::int2},
    {"float6e2m3", DataType::float6_e2m3fn},
    {"float6e3m2", DataType::float6_e3m2fn},
});

const TypeEntry* find_type(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return index < element_types.size() ? &element_types[index] : nullptr;
}

Shape shape_of(std::span<const int64_t> dims) {
  const Shape shape(dims);
  check_model(std::ranges::all_of(dims, [](int64_t extent) { return extent >= 0; }),
              "its shape {} has a negative extent", shape);
  return shape;
}

/// A file may hold any byte for `true`, but reading one other than 1 as a `bool` is undefined.
Constant tidy_booleans(const Constant& stored) {
  return Constant::derived(
      stored.key().with("booleans"), stored.size(), [stored](const Context& context, auto out) {
        std::ranges::transform(stored.get(context).bytes, out.begin(),
                               [](std::byte value) { return std::byte{value != std::byte{0}}; });
      });
}

uint64_t external_number(const TensorProto& tensor, std::string_view key, uint64_t absent) {
  const auto found = tensor.external_data.find(key);
  if (found == tensor.external_data.end()) return absent;
  const std::string_view digits = found->second;
  const std::optional number = parse_number<uint64_t>(digits);
  check_model(number.has_value(),
              "the {} of its external data is {:?}, which is not a number of bytes", key, digits);
  return number.value_or(0);
}

/// The flat position of each value of a sparse tensor.
std::vector<int64_t> sparse_positions(const Value& indices, const Shape& shape, int64_t count) {
  const Shape& layout = indices.info.shape;
  const bool flat = layout == Shape{count};
  check_model(is_integer(indices.info.type) && (flat || layout == Shape{count, shape.rank()}),
              "its indices are {}, which doesn't suit {} values in {}", indices.info, count, shape);
  std::vector<int64_t> coordinates(layout.elements());
  load_elements(indices.info.type, indices.constant.get(Context()).bytes.data(), coordinates);

  const Shape extents = flat ? Shape{shape.elements()} : shape;
  std::vector<int64_t> positions(count);
  auto coordinate = coordinates.begin();
  for (int64_t& position : positions) {
    for (const int64_t extent : extents) {
      check_model(*coordinate >= 0 && *coordinate < extent, "its index {} is outside {}",
                  *coordinate, shape);
      position = position * extent + *coordinate++;
    }
  }
  return positions;
}

}  // namespace

std::string to_string(ElementType type) {
  const TypeEntry* const entry = find_type(type);
  return entry != nullptr ? std::string(entry->name) : text("{}", static_cast<int64_t>(type));
}

DataType any_type(ElementType type) {
  const TypeEntry* const entry = find_type(type);
  check_supported(entry != nullptr && entry->type, "element type {}", type);
  return *entry->type;
}

DataType data_type(ElementType type) {
  check_supported(is_core_type(any_type(type)), "element type {}", type);
  return any_type(type);
}

std::optional<DataType> carried_type(ElementType type) {
  if (type == ElementType::undefined || is_core_type(any_type(type))) return std::nullopt;
  return any_type(type);
}

DataType storage_type(DataType type) {
  return type == DataType::int4 || type == DataType::int2 ? DataType::int8 : carrier_of(type);
}

std::vector<int64_t> TensorReader::intern(std::span<const std::string_view> words) {
  std::vector<int64_t> numbers;
  for (const std::string_view word : words) numbers.push_back(strings_->intern(Context(), word));
  return numbers;
}

Value TensorReader::read(const TensorProto& tensor) {
  check_supported(!tensor.segmented, "a tensor stored in segments");
  const DataType type = any_type(tensor.type);
  const TensorInfo info{storage_type(type), shape_of(tensor.dims)};
  const size_t size = info.bytes();
  if (type == DataType::string) {
    check_model(std::ssize(tensor.string_data) == info.shape.elements(),
                "its shape is {}, but it has {} strings", info.shape, tensor.string_data.size());
    const std::vector<int64_t> numbers = intern(tensor.string_data);
    return {info, Constant::copy_of(std::as_bytes(std::span(numbers)))};
  }
  const int bits = is_narrow(type) ? narrow_format(type).bits : 8;
  // In a list of integers, elements of 6 bits have one each.
  if (bits < 8 && (bits != 6 || tensor.integer_data.empty())) {
    const size_t bytes = ceil_div(checked_mul(size, static_cast<size_t>(bits)), 8);
    return {info, unpacked(stored_bytes(tensor, DataType::uint8, bytes), info, bits)};
  }
  const Constant stored = stored_bytes(tensor, info.type, size);
  return {info, info.type == DataType::boolean ? tidy_booleans(stored) : stored};
}

Value TensorReader::read(const SparseTensorProto& tensor) {
  const Value values = read(tensor.values);
  const TensorInfo info{values.info.type, shape_of(tensor.dims)};
  const size_t size = info.bytes();
  auto positions = sparse_positions(read(tensor.indices), info.shape, values.info.shape.elements());

  const Key key = values.constant.key().with("sparse", std::as_bytes(std::span(positions)));
  auto fill = [values, positions = std::move(positions)](const Context& context,
                                                         std::span<std::byte> dense) {
    const size_t width = size_of(values.info.type);
    const Buffer stored = values.constant.get(context);
    std::ranges::fill(dense, std::byte{0});
    for (size_t i = 0; i < positions.size(); ++i) {
      std::memcpy(&dense[positions[i] * width], &stored.bytes[i * width], width);
    }
  };
  return {info, Constant::derived(key, size, std::move(fill))};
}

Constant TensorReader::stored_bytes(const TensorProto& tensor, DataType type, size_t size) {
  const size_t width = size_of(type);
  const auto check_size = [size](size_t stored) {
    check_model(stored == size, "its shape needs {} bytes, but it has {}", size, stored);
  };
  if (tensor.external) return external_bytes(tensor, size, width);
  if (tensor.raw_data || tensor.float_data.size() == 1) {
    const Bytes bytes = tensor.raw_data ? *tensor.raw_data : tensor.float_data.front();
    check_size(bytes.size());
    return Constant::stored(file_, bytes, width);
  }

  std::vector<std::byte> bytes;
  if (!tensor.float_data.empty()) {
    for (const Bytes piece : tensor.float_data) {
      bytes.insert(bytes.end(), piece.begin(), piece.end());
    }
  } else {
    // 16-bit floats travel as their bits.
    bytes.resize(tensor.integer_data.size() * width);
    store_elements(is_float(type) ? DataType::uint16 : type, tensor.integer_data, bytes.data());
  }
  check_size(bytes.size());
  return Constant::copy_of(bytes);
}

Constant TensorReader::external_bytes(const TensorProto& tensor, size_t size, size_t alignment) {
  const auto location = tensor.external_data.find("location");
  check_model(location != tensor.external_data.end(), "its external data has no location");
  std::shared_ptr<const ModelFile>& file = external_files_[std::string(location->second)];
  if (!file && file_->is_part()) {
    file = file_->neighbour(location->second);
    check_model(file != nullptr, "its external data {:?} is missing; save the model again",
                location->second);
  } else if (!file) {
    std::filesystem::path path = external_path(file_->path(), location->second);
    // A file may go by many names, and must be held only once.
    const auto [known, added] = external_paths_.try_emplace(path);
    if (added) known->second = ModelFile::read(InputFile(std::move(path)), file_->cache());
    file = known->second;
  }

  const uint64_t offset = external_number(tensor, "offset", 0);
  const uint64_t length = external_number(tensor, "length", size);
  const Bytes bytes = file->bytes();
  check_model(length == size, "its shape needs {} bytes, but its external data has {}", size,
              length);
  check_model(
      offset <= bytes.size() && size <= bytes.size() - offset,
      "it needs {} bytes at offset {} of {:?}, which has only {}; that file may be truncated", size,
      offset, location->second, bytes.size());
  return Constant::stored(file, bytes.subspan(to_size(offset), size), alignment);
}

}  // namespace ulna::onnx
