#include "execute_network/tensor_files.hpp"

#include <algorithm>
#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "base/text_files.hpp"
#include "compat/types.hpp"
#include "files/file.hpp"
#include "files/npy.hpp"
#include "files/numbers.hpp"

namespace ulna::cli {
namespace {

/// An output's file starts with `name, Type : `, or in older releases `name: `.
std::string_view without_heading(std::string_view content) {
  std::string_view rest = content;
  const std::string_view line = take_line(rest);
  const size_t colon = line.substr(0, line.find("# ")).rfind(": ");
  return colon == std::string_view::npos ? content : content.substr(colon + 2);
}

/// Arm's tool takes them between numbers too.
std::string without_colons(std::string_view numbers) {
  std::string spaced(numbers);
  std::ranges::replace(spaced, ':', ' ');
  return spaced;
}

std::vector<int64_t> long_extents(const Shape& shape) {
  std::vector<int64_t> extents(shape.begin(), shape.end());
  std::erase(extents, 1);
  return extents;
}

/// An array of another shape, such as channels-first for channels-last, would be scrambled.
bool keeps_its_order(const Shape& found, const Shape& needed) {
  const std::vector<int64_t> from = long_extents(found);
  const std::vector<int64_t> to = long_extents(needed);
  return from == to || from.size() <= 1 || to.size() <= 1;
}

Tensor quantized(const Tensor& reals, const TensorInfo& info) {
  const ChannelOf channel_of(info);
  std::vector<double> values;
  for (const float real : reals.values<float>()) {
    const int64_t channel = channel_of(std::ssize(values));
    check_argument(!std::isnan(real), "NaN can't be quantised");
    values.push_back(double{std::round(real / info.quantization.scale(channel))} +
                     info.quantization.zero_point(channel));
  }
  const Tensor tensor(info);
  store_elements(info.type, values, tensor.mutable_bytes().data());
  return tensor;
}

}  // namespace

Tensor read_tensor(const std::string& file, const std::string& name, const TensorInfo& info,
                   bool quantizes) {
  const std::string content = read_file(file);
  const bool reads_reals = quantizes && info.quantization;
  const TensorInfo stored = reads_reals ? TensorInfo{DataType::float32, info.shape} : info;
  try {
    const Tensor found = is_npy(content)
                             ? parse_npy(content)
                             : parse_numbers(without_colons(without_heading(to_utf8(content))),
                                             {name, stored, true, {}, stored.shape});
    check_argument(found.type() == stored.type && found.bytes().size() == stored.bytes() &&
                       keeps_its_order(found.shape(), stored.shape),
                   "it holds {}, but {} needs {}; save it in that type and shape", found.info(),
                   quote(name), stored);
    const Tensor tensor = Tensor::borrow(stored, found.bytes()).clone();
    return reads_reals ? quantized(tensor, info) : tensor;
  } catch (const Error& error) {
    rethrow_at(file, error);
  }
}

FileKind kind_of_output(const std::string& file) {
  return std::filesystem::path(file).extension() == ".npy" ? FileKind::array
                                                           : FileKind::tensor_text;
}

std::string write_tensor(const std::string& file, const std::string& name, const Tensor& tensor) {
  if (kind_of_output(file) == FileKind::array) return to_npy(tensor);
  const std::optional<armnn::DataType> type = compat::armnn_type(tensor.type());
  return text("{}, {} : {}", name, type ? GetDataTypeName(*type) : to_string(tensor.type()),
              values_text(tensor, true));
}

std::string values_text(const Tensor& tensor, bool in_full) {
  std::string line;
  if (is_float(tensor.type())) {
    const auto append = [&](const auto& values) {
      for (const auto value : values) line += in_full ? text("{} ", value) : text("{:f} ", value);
    };
    tensor.type() == DataType::float64 ? append(tensor.values<double>())
                                       : append(tensor.to_floats());
    return line;
  }
  std::vector<int64_t> values(tensor.size());
  load_elements(tensor.type(), tensor.bytes().data(), values);
  for (const int64_t value : values) {
    line += tensor.type() == DataType::uint64 ? text("{} ", static_cast<uint64_t>(value))
                                              : text("{} ", value);
  }
  return line;
}

}  // namespace ulna::cli
