#include "files/npy.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/narrow_types.hpp"

namespace ulna::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t version_bytes = 2;
constexpr size_t header_alignment = 64;

struct NpyHeader {
  TensorInfo info;
  bool big_endian = false;
  bool fortran_order = false;
};

/// Such as "f4".
std::string type_code(DataType type) {
  if (type == DataType::complex64) return "c8";
  const char kind = type == DataType::boolean ? 'b'
                    : is_float(type)          ? 'f'
                    : lowest_value(type) < 0  ? 'i'
                                              : 'u';
  return text("{}{}", kind, size_of(type));
}

void check_header(bool condition) {
  check_argument(condition, "the .npy header is damaged; save the array again with numpy.save");
}

/// Removes the first `count` bytes of `rest`, and returns them.
std::string_view take(std::string_view& rest, size_t count) {
  check_argument(count <= rest.size(), "the .npy file is truncated; save or download it again");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

/// The header is a Python dict with three fixed keys. This gives the text from one's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t at = header.find_first_not_of(": ", header.find(':', header.find(key)));
  check_header(at != std::string_view::npos);
  return header.substr(at);
}

DataType parse_type(std::string_view code) {
  if (code == type_code(DataType::complex64)) return DataType::complex64;
  for (size_t index = 0; index <= static_cast<size_t>(DataType::boolean); ++index) {
    const auto type = static_cast<DataType>(index);
    if (type != DataType::bfloat16 && type_code(type) == code) return type;
  }
  fail(ErrorKind::invalid_argument,
       "the array's type is {}, which no model takes; save an array of plain numbers", quote(code));
}

Shape parse_shape(std::string_view tuple) {
  const size_t close = tuple.find(')');
  check_header(tuple.starts_with('(') && close != std::string_view::npos);
  Shape shape;
  // Python 2 ended long integers with an L.
  for (size_t at = 1; (at = tuple.find_first_not_of(", L", at)) < close;) {
    int64_t extent = 0;
    const auto [stop, error] = std::from_chars(&tuple[at], &tuple[close], extent);
    check_header(error == std::errc() && extent >= 0);
    shape.push_back(extent);
    at = stop - tuple.data();
  }
  return shape;
}

NpyHeader parse_header(std::string_view header) {
  std::string_view code = value_of(header, "descr");
  check_argument(!code.starts_with('['), "the array holds records; save an array of plain numbers");
  code = code.substr(1, code.find(code[0], 1) - 1);
  const bool big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);

  const std::string_view order = value_of(header, "fortran_order");
  check_header(order.starts_with("True") || order.starts_with("False"));
  return {.info = {parse_type(code), parse_shape(value_of(header, "shape"))},
          .big_endian = big_endian,
          .fortran_order = order.starts_with("True")};
}

/// Where the element at `index` in C order lies in Fortran order, whose first axis is fastest.
int64_t fortran_index(int64_t index, const Shape& shape) {
  int64_t place = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    place = place * shape[axis] + index % shape[axis];
    index /= shape[axis];
  }
  return place;
}

Tensor read_elements(const NpyHeader& header, std::string_view data) {
  Tensor tensor(header.info);
  char* elements = reinterpret_cast<char*>(tensor.mutable_bytes().data());
  const size_t width = size_of(tensor.type());
  if (header.fortran_order || header.big_endian) {
    for (size_t i = 0; i < tensor.size(); ++i) {
      const size_t from = header.fortran_order ? fortran_index(i, tensor.shape()) : i;
      char* element = elements + i * width;
      data.copy(element, width, from * width);
      if (!header.big_endian) continue;
      std::reverse(element, element + width);
      if (tensor.type() == DataType::complex64)
        std::rotate(element, element + width / 2, element + width);
    }
  } else {
    std::ranges::copy(data, elements);
  }
  if (tensor.type() == DataType::boolean) {
    std::replace_if(elements, elements + tensor.size(), [](char byte) { return byte != 0; }, 1);
  }
  return tensor;
}

std::string npy_header(std::string_view code, const Shape& shape) {
  std::string header = text("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", code,
                            join(shape), shape.rank() == 1 ? "," : "");
  const size_t prefix = magic.size() + version_bytes + sizeof(uint16_t);
  header.append(header_alignment - 1 - (prefix + header.size()) % header_alignment, ' ');
  header += '\n';

  std::string content(magic);
  content += {1, 0, static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  return content + header;
}

}  // namespace

bool is_npy(std::string_view content) {
  return content.starts_with(magic);
}

Tensor parse_npy(std::string_view content) {
  take(content, magic.size());
  const int version = static_cast<unsigned char>(take(content, version_bytes)[0]);
  check_argument(version >= 1 && version <= 3,
                 "this is .npy version {}, and only versions 1 to 3 are known", version);
  const std::string_view length_bytes = take(content, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());

  const NpyHeader header = parse_header(take(content, length));
  const std::string_view data = take(content, header.info.bytes());
  check_argument(content.empty(), "{} bytes follow the array; save one array to each file",
                 content.size());
  return read_elements(header, data);
}

std::string to_npy(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (tensor.type() == DataType::bfloat16 || is_narrow(tensor.type()))
    return to_npy(Tensor(shape, tensor.to_floats()));
  if (tensor.type() != DataType::string) {
    return npy_header("<" + type_code(tensor.type()), shape)
        .append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  }
  size_t width = 1;
  for (const std::string_view words : tensor.values<std::string_view>())
    width = std::max(width, words.size());
  std::string content = npy_header(text("|S{}", width), shape);
  for (const std::string_view words : tensor.values<std::string_view>())
    content.append(words).append(width - words.size(), '\0');
  return content;
}

}  // namespace ulna::cli
