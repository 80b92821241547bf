#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <ulna/export.hpp>
#include <ulna/shape.hpp>

namespace ulna {

enum class DataType : uint8_t {
  float32,
  float64,
  float16,
  bfloat16,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,

  // Models take and give these too, but back ends never meet them.
  string,     ///< Each element is a `std::string_view`, and the tensor's owner keeps its text.
  complex64,  ///< A real and an imaginary float32.
  // Each element is the low bits of a byte of its own, as in the Python package ml_dtypes.
  int4,
  uint4,
  int2,
  uint2,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  float6_e2m3fn,
  float6_e3m2fn,
  float4_e2m1fn,
};

/// The bytes in one element.
ULNA_API size_t size_of(DataType type) noexcept;
/// The type's name as NumPy or ml_dtypes spells it, or "string".
ULNA_API std::string to_string(DataType type);

/// The bits of a 16-bit float. These give typed access; they have no arithmetic.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

/// The `DataType` whose elements are `T`.
template <class T>
consteval DataType data_type_of() {
  using Plain = std::remove_cv_t<T>;
  if (std::is_same_v<Plain, float>) return DataType::float32;
  if (std::is_same_v<Plain, double>) return DataType::float64;
  if (std::is_same_v<Plain, Float16>) return DataType::float16;
  if (std::is_same_v<Plain, BFloat16>) return DataType::bfloat16;
  if (std::is_same_v<Plain, int8_t>) return DataType::int8;
  if (std::is_same_v<Plain, int16_t>) return DataType::int16;
  if (std::is_same_v<Plain, int32_t>) return DataType::int32;
  if (std::is_same_v<Plain, int64_t>) return DataType::int64;
  if (std::is_same_v<Plain, uint8_t>) return DataType::uint8;
  if (std::is_same_v<Plain, uint16_t>) return DataType::uint16;
  if (std::is_same_v<Plain, uint32_t>) return DataType::uint32;
  if (std::is_same_v<Plain, uint64_t>) return DataType::uint64;
  if (std::is_same_v<Plain, bool>) return DataType::boolean;
  if (std::is_same_v<Plain, std::string_view>) return DataType::string;
  throw "a tensor can't hold elements of this type";
}

/// How stored integers stand for real numbers: `real = scale * (stored - zero_point)`.
/// Immutable, and cheap to copy.
class ULNA_API Quantization {
 public:
  /// Not quantised: the stored values are the real ones.
  Quantization() = default;
  /// One scale and zero point for the whole tensor.
  Quantization(float scale, int32_t zero_point);
  /// A scale and a zero point for each index along `axis`. A single pair counts as per-tensor.
  Quantization(std::vector<float> scales, std::vector<int32_t> zero_points, int axis);

  explicit operator bool() const noexcept { return channels_ != nullptr; }
  bool per_channel() const noexcept { return axis_ >= 0; }
  /// The quantised axis, or -1 unless `per_channel()`.
  int axis() const noexcept { return axis_; }

  std::span<const float> scales() const noexcept;
  std::span<const int32_t> zero_points() const noexcept;
  /// These serve every kind: per-tensor ignores `channel`, and not quantised gives 1 and 0.
  float scale(int64_t channel = 0) const noexcept;
  int32_t zero_point(int64_t channel = 0) const noexcept;

  /// The same channels along another axis.
  Quantization on_axis(int axis) const;

  bool operator==(const Quantization& other) const noexcept;

 private:
  struct Channels;
  std::shared_ptr<const Channels> channels_;
  int axis_ = -1;
};

/// What a tensor holds. Its elements are dense, with the last axis fastest.
struct ULNA_API TensorInfo {
  DataType type = DataType::float32;
  Shape shape{};
  Quantization quantization{};

  /// Throws if the size overflows, or is more than this process can address.
  size_t bytes() const;
  /// Throws unless the elements are of `expected` type.
  void require_type(DataType expected) const;

  bool operator==(const TensorInfo&) const = default;
};

/// Formats as `int8[1,224,224,3]`.
ULNA_API std::string to_string(const TensorInfo& info);

/// A tensor in host memory that it owns, shares or borrows. Copies refer to the same elements.
class ULNA_API Tensor {
 public:
  Tensor() = default;
  /// Allocates aligned memory, filled with zeros or empty strings.
  explicit Tensor(TensorInfo info);
  Tensor(DataType type, const Shape& shape) : Tensor(TensorInfo{type, shape}) {}

  /// Allocates and copies `values`, of which there must be as many as `shape` holds.
  template <class T>
  Tensor(const Shape& shape, const std::vector<T>& values)
      : Tensor(borrow(shape, std::span(values)).clone()) {}
  Tensor(const Shape& shape, const std::vector<std::string>& values)
      : Tensor(shape, std::vector<std::string_view>(values.begin(), values.end())) {}

  /// Wraps the caller's memory, which must be exactly `info.bytes()` long and aligned for its
  /// type. It must outlive the tensor, unless `owner` keeps it alive.
  static Tensor borrow(TensorInfo info, std::span<std::byte> memory,
                       std::shared_ptr<const void> owner = {});
  /// The same for memory that may only be read.
  static Tensor borrow(TensorInfo info, std::span<const std::byte> memory,
                       std::shared_ptr<const void> owner = {});
  template <class T, size_t N>
  static Tensor borrow(const Shape& shape, std::span<T, N> values) {
    using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
    const std::span<Byte> memory(reinterpret_cast<Byte*>(values.data()), values.size_bytes());
    return borrow(TensorInfo{data_type_of<T>(), shape}, memory);
  }

  /// A copy with elements of its own.
  Tensor clone() const;

  const TensorInfo& info() const noexcept { return info_; }
  DataType type() const noexcept { return info_.type; }
  const Shape& shape() const noexcept { return info_.shape; }
  const Quantization& quantization() const noexcept { return info_.quantization; }
  /// The number of elements.
  size_t size() const noexcept { return size_ / size_of(info_.type); }
  bool writable() const noexcept { return writable_; }

  std::span<const std::byte> bytes() const noexcept { return {data_, size_}; }
  /// Throws unless `writable()`.
  std::span<std::byte> mutable_bytes() const;

  /// The elements. Both throw if `T` is not the tensor's type.
  template <class T>
  std::span<const T> values() const {
    info_.require_type(data_type_of<T>());
    return {reinterpret_cast<const T*>(data_), size_ / sizeof(T)};
  }
  template <class T>
  std::span<T> mutable_values() const {
    info_.require_type(data_type_of<T>());
    return {reinterpret_cast<T*>(mutable_bytes().data()), size_ / sizeof(T)};
  }

  /// The real numbers that the elements stand for, whatever their type and quantisation. Strings
  /// and complex numbers are refused.
  std::vector<float> to_floats() const;

 private:
  TensorInfo info_{DataType::float32, Shape{0}};
  const std::byte* data_ = nullptr;
  size_t size_ = 0;
  bool writable_ = true;
  std::shared_ptr<const void> owner_;
};

}  // namespace ulna
