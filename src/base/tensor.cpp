
#include <ulna/tensor.hpp>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"

namespace ulna {

size_t TensorInfo::bytes() const {
  const int64_t bytes = checked_mul(shape.elements(), static_cast<int64_t>(size_of(type)));
  if (!is_addressable(bytes)) fail_unaddressable(to_string(*this), static_cast<double>(bytes));
  return static_cast<size_t>(bytes);
}

void TensorInfo::require_type(DataType expected) const {
  check_argument(type == expected, "the tensor holds {}, so it can't be accessed as {}", type,
                 expected);
}

std::string to_string(const TensorInfo& info) {
  return to_string(info.type) + to_string(info.shape);
}

bool quantization_fits(const TensorInfo& info) {
  const Quantization& quantization = info.quantization;
  if (!quantization.per_channel()) return true;
  return quantization.axis() < info.shape.rank() &&
         info.shape[quantization.axis()] == std::ssize(quantization.scales());
}

Tensor Tensor::borrow(TensorInfo info, std::span<std::byte> memory,
                      std::shared_ptr<const void> owner) {
  Tensor tensor = borrow(std::move(info), std::span<const std::byte>(memory), std::move(owner));
  tensor.writable_ = true;
  return tensor;
}

Tensor Tensor::borrow(TensorInfo info, std::span<const std::byte> memory,
                      std::shared_ptr<const void> owner) {
  check_argument(memory.size() == info.bytes(), "{} takes {} bytes, but the buffer has {}", info,
                 info.bytes(), memory.size());
  const bool is_pair = info.type == DataType::string || info.type == DataType::complex64;
  const size_t alignment = size_of(info.type) / (is_pair ? 2 : 1);
  check_argument(reinterpret_cast<uintptr_t>(memory.data()) % alignment == 0,
                 "a buffer of {} must be aligned to {} bytes", info.type, alignment);
  check_argument(quantization_fits(info), "{} can't have {} scales along axis {}", info,
                 info.quantization.scales().size(), info.quantization.axis());
  Tensor tensor;
  tensor.info_ = std::move(info);
  tensor.data_ = memory.data();
  tensor.size_ = memory.size();
  tensor.writable_ = false;
  tensor.owner_ = std::move(owner);
  return tensor;
}

std::span<std::byte> Tensor::mutable_bytes() const {
  check_argument(writable_, "the tensor borrows read-only memory; clone() it to write to it");
  return {const_cast<std::byte*>(data_), size_};
}

std::vector<float> Tensor::to_floats() const {
  check_addressable(uint64_t{size()} * sizeof(double));
  std::vector<double> stored(size());
  load_elements(type(), data_, stored);
  const ChannelOf channel_of(info_);
  std::vector<float> reals(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    const int64_t channel = channel_of(static_cast<int64_t>(i));
    reals[i] = static_cast<float>(stored[i] - quantization().zero_point(channel)) *
               quantization().scale(channel);
  }
  return reals;
}

}  // namespace ulna
