#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <flatbuffers/flatbuffers.h>

#include "base/fail.hpp"

// What the readers of FlatBuffers share. A string or list that a file leaves out is null.

namespace ulna::flat {

template <class T>
using List = flatbuffers::Vector<T>;
template <class Table>
using Tables = List<flatbuffers::Offset<Table>>;

inline bool has_identifier(std::span<const std::byte> bytes, std::string_view identifier) {
  return bytes.size() >= 8 &&
         std::ranges::equal(bytes.subspan(4, 4), std::as_bytes(std::span(identifier)));
}

/// Weights may follow the buffer, which itself is under 2 GiB.
inline flatbuffers::Verifier verifier_of(std::span<const std::byte> bytes) {
  constexpr flatbuffers::uoffset_t max_depth = 16;
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  return {reinterpret_cast<const uint8_t*>(bytes.data()), size, max_depth,
          static_cast<flatbuffers::uoffset_t>(size)};
}

template <class T>
size_t length_of(const List<T>* list) {
  return list == nullptr ? 0 : list->size();
}

inline std::string_view view_of(const flatbuffers::String* words) {
  return words == nullptr ? "" : words->string_view();
}

template <class Table>
std::vector<const Table*> items_of(const Tables<Table>* tables) {
  return tables == nullptr ? std::vector<const Table*>()
                           : std::vector<const Table*>(tables->begin(), tables->end());
}

/// Tables may share their strings and lists, so a small file could stand for a vast model. This
/// refuses to copy more than a fixed multiple of the file.
class Copier {
 public:
  explicit Copier(uint64_t file_bytes) : allowance_(64 * file_bytes) {}

  /// For work that doesn't go through `copy`.
  void charge(uint64_t bytes) {
    check_model(bytes <= allowance_, "its parts overlap, so it is damaged; get the file again");
    allowance_ -= bytes;
  }

  template <class To, class From>
  std::vector<To> copy_as(const List<From>* list) {
    charge(uint64_t{length_of(list)} * sizeof(To));
    std::vector<To> values(length_of(list));
    for (size_t i = 0; i < values.size(); ++i) {
      // The verifier doesn't check the alignment of 8-byte elements.
      From value{};
      std::memcpy(&value, list->Data() + i * sizeof(From), sizeof(From));
      values[i] = static_cast<To>(value);
    }
    return values;
  }

  template <class Number>
  std::vector<Number> copy(const List<Number>* list) {
    return copy_as<Number>(list);
  }

  std::string copy(const flatbuffers::String* words) {
    charge(sizeof(std::string) + view_of(words).size());
    return std::string(view_of(words));
  }

  std::vector<std::string> copy(const Tables<flatbuffers::String>* list) {
    std::vector<std::string> copies;
    for (const flatbuffers::String* words : items_of(list)) copies.push_back(copy(words));
    return copies;
  }

 private:
  uint64_t allowance_;
};

}  // namespace ulna::flat
