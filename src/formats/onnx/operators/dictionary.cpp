#include "formats/onnx/operators/dictionary.hpp"

#include <bit>
#include <cmath>
#include <map>

#include "base/data_type.hpp"
#include "formats/onnx/operators/scores.hpp"

namespace ulna::onnx {
namespace {

/// These are the bits of no number.
constexpr int64_t nan_key = -1;

std::vector<int64_t> integers_for(const Value& keys) {
  const Tensor tensor = keys.tensor(Context());
  std::vector<int64_t> integers(tensor.size());
  if (!is_float(tensor.type())) {
    load_elements(tensor.type(), tensor.bytes().data(), integers);
    return integers;
  }
  std::vector<double> reals(tensor.size());
  load_elements(tensor.type(), tensor.bytes().data(), reals);
  std::ranges::transform(reals, integers.begin(), [](double key) {
    return std::isnan(key) ? nan_key : key == 0 ? 0 : std::bit_cast<int64_t>(key);
  });
  return integers;
}

Term integers_for(Term reals) {
  const Term x = reals.cast(DataType::float64);
  const Term bits = x.reinterpret({DataType::int64});
  return x.equals(x).select(x.equals(0).select(bits.scalar(0), bits), bits.scalar(nan_key));
}

}  // namespace

Dictionary::Dictionary(std::span<const int64_t> keys) : size_(std::ssize(keys)) {
  std::map<int64_t, int64_t> entries;
  for (int64_t place = 0; place < size_; ++place) entries[keys[place]] = place;
  std::vector<int64_t> sorted;
  std::vector<int64_t> places;
  for (const auto& [key, place] : entries) {
    sorted.push_back(key);
    places.push_back(place);
  }
  sorted_ = list_of(sorted);
  places_ = list_of(places);
}

Dictionary::Dictionary(const Value& keys) : Dictionary(integers_for(keys)) {
  has_floats_ = is_float(keys.info.type);
}

Term Dictionary::find(const OnnxNode& node, Term x) const {
  const Term absent = node.integer(size_);
  if (size_ == 0) return absent.broadcast(x.shape());
  x = has_floats_ ? integers_for(x) : x.cast(DataType::int64);
  const Term sorted = x.constant(sorted_.info, sorted_.constant);
  const int64_t last = sorted_.info.shape[0] - 1;
  Term place = node.integer(0);
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(last)); step > 0; step /= 2) {
    const Term next = (place + step).apply(BinaryKind::minimum, last);
    place = (sorted.gather(0, next) <= x).select(next, place);
  }
  const Term places = x.constant(places_.info, places_.constant);
  return sorted.gather(0, place).equals(x).select(places.gather(0, place), absent);
}

}  // namespace ulna::onnx
