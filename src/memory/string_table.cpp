#include "memory/string_table.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "memory/allocation.hpp"

namespace ulna {

StringTable::StringTable(const StringTable* base)
    : base_(base), first_(base != nullptr ? base->first_ + std::ssize(base->strings_) : 1) {}

int64_t StringTable::intern(const Context& context, std::string_view words) {
  if (words.empty()) return 0;
  for (const StringTable* table = this; table != nullptr; table = table->base_) {
    const auto found = table->numbers_.find(words);
    if (found != table->numbers_.end()) return found->second;
  }
  constexpr size_t entry_bytes = 3 * sizeof(std::string);
  context.require_room(words.size() + entry_bytes);
  bytes_ += words.size() + entry_bytes;
  charge_ = context.charge(bytes_);
  const int64_t number = first_ + std::ssize(strings_);
  numbers_.emplace(strings_.emplace_back(words), number);
  return number;
}

std::string_view StringTable::operator[](int64_t number) const {
  if (number == 0) return {};
  if (base_ != nullptr && number < first_) return (*base_)[number];
  check_model(number >= first_ && number - first_ < std::ssize(strings_),
              "a number is used as a string");
  return strings_[number - first_];
}

Tensor StringTable::intern(const Context& context, const Tensor& strings) {
  const Tensor numbers = uninitialised_tensor(context, {DataType::int64, strings.shape()});
  std::ranges::transform(strings.values<std::string_view>(),
                         numbers.mutable_values<int64_t>().begin(), [&](std::string_view words) {
                           context.check_cancelled();
                           return intern(context, words);
                         });
  return numbers;
}

Tensor StringTable::spell(const Context& context, const Tensor& numbers) const {
  std::vector views = context.workspace<std::string_view>(numbers.size());
  std::ranges::transform(numbers.values<int64_t>(), views.begin(),
                         [&](int64_t number) { return (*this)[number]; });
  return copy_of(context, Tensor::borrow(numbers.shape(), std::span(views)));
}

}  // namespace ulna
