#include <algorithm>
#include <cstring>

#include <flatbuffers/flexbuffers.h>

#include "formats/common/flat_buffers.hpp"
#include "formats/tflite/reader.hpp"

namespace ulna::tflite {
namespace {

bool is_number(const flexbuffers::Reference& value) {
  return value.IsNumeric() || value.IsBool();
}

template <class List>
std::vector<flexbuffers::Reference> items_of(const List& list) {
  std::vector<flexbuffers::Reference> items(list.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = list[i];
  return items;
}

/// A number or a list of numbers: float32 if any is a float, else int64.
std::optional<Tensor> numbers_of(const flexbuffers::Reference& value) {
  std::vector<flexbuffers::Reference> items{value};
  if (value.IsUntypedVector()) items = items_of(value.AsVector());
  if (value.IsTypedVector()) items = items_of(value.AsTypedVector());
  if (value.IsFixedTypedVector()) items = items_of(value.AsFixedTypedVector());
  if (!std::ranges::all_of(items, is_number)) return std::nullopt;

  const bool real = std::ranges::any_of(items, &flexbuffers::Reference::IsFloat);
  Tensor tensor(real ? DataType::float32 : DataType::int64,
                is_number(value) ? Shape{} : Shape{std::ssize(items)});
  for (size_t i = 0; i < items.size(); ++i) {
    if (real) {
      tensor.mutable_values<float>()[i] = items[i].AsFloat();
    } else {
      tensor.mutable_values<int64_t>()[i] = items[i].AsInt64();
    }
  }
  return tensor;
}

bool is_well_formed(std::span<const uint8_t> bytes) {
  std::vector<uint8_t> visited;
  return bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
         flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &visited);
}

}  // namespace

CustomAttributes read_custom_options(std::span<const std::byte> bytes) {
  CustomAttributes attributes{.raw = {bytes.begin(), bytes.end()}};
  // The verifier only finds where a key starts, so a zero follows the copy to end every one.
  std::vector<uint8_t> copy(bytes.size() + 1);
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(copy.data()));
  if (!is_well_formed(std::span(copy).first(bytes.size()))) return attributes;

  const flexbuffers::Map map = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap();
  const flexbuffers::TypedVector keys = map.Keys();
  flat::Copier copier(bytes.size());
  for (size_t i = 0; i < std::min(keys.size(), map.size()); ++i) {
    const flexbuffers::Reference value = map.Values()[i];
    const uint64_t length = value.IsString()        ? value.AsString().size()
                            : value.IsTypedVector() ? value.AsTypedVector().size()
                                                    : value.AsVector().size();
    copier.charge(std::strlen(keys[i].AsKey()) + length * sizeof(int64_t));
    if (value.IsString()) {
      attributes.strings[keys[i].AsKey()] = value.AsString().str();
    } else if (const std::optional<Tensor> numbers = numbers_of(value)) {
      attributes.tensors[keys[i].AsKey()] = *numbers;
    }
  }
  return attributes;
}

}  // namespace ulna::tflite
