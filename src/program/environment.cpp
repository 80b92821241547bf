#include "program/environment.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "memory/allocation.hpp"
#include "os/pages.hpp"

namespace ulna {

struct Binding::Storage {
  Storage(const Context& context, size_t size) : capacity(size) {
    context.require_room(size);
    memory = allocate_bytes(size);
    charge = context.charge(size);
  }

  std::shared_ptr<std::byte> memory;
  /// Ends with the run, though the caller may keep the memory.
  Charge charge;
  size_t capacity;
  /// The size of the longest tensor in it, which alone may grow in place.
  size_t used = 0;
  bool taken = false;
};

Binding::Binding(TensorInfo info, std::shared_ptr<Storage> storage) : storage_(std::move(storage)) {
  storage_->used = info.bytes();
  const std::span bytes(storage_->memory.get(), storage_->used);
  content_ = Tensor::borrow(std::move(info), bytes, storage_->memory);
}

Binding Binding::of_list(const TensorInfo& info, KnownList list) {
  std::vector<std::byte> bytes(info.bytes());
  store_elements(info.type, std::span<const int64_t>(list.numbers), bytes.data());
  Binding binding(Value{info, Constant::copy_of(bytes)});
  binding.list_ = std::make_shared<const KnownList>(std::move(list));
  return binding;
}

Binding Binding::allocate(const Context& context, TensorInfo info) {
  auto storage = std::make_shared<Storage>(context, info.bytes());
  return {std::move(info), std::move(storage)};
}

const TensorInfo& Binding::info() const {
  return tensor() != nullptr ? tensor()->info() : std::get<Value>(content_).info;
}

const Value* Binding::constant() const {
  const auto* value = std::get_if<Value>(&content_);
  return value != nullptr && value->constant ? value : nullptr;
}

Tensor Binding::elements(const Context& context) const {
  if (tensor() != nullptr) return *tensor();
  if (constant() == nullptr) fail(ErrorKind::internal, "read a tensor that is only described");
  return constant()->tensor(context);
}

Tensor Binding::take(const Context& context) const {
  const bool spare = storage_ && !std::exchange(storage_->taken, true);
  return spare ? *tensor() : copy_of(context, elements(context));
}

void Binding::append(const Context& context, const Tensor& item) {
  const Tensor list = elements(context);
  check_model(list.shape().rank() > 0, "a scalar can't collect the results of a loop");
  TensorInfo grown = item.info();
  grown.shape.insert(0, list.shape()[0]);
  grown.quantization = grown.quantization.on_axis(grown.quantization.axis() + 1);
  check_model(list.shape()[0] == 0 || grown == list.info(),
              "a loop gives {} in one pass, which doesn't stack on the {} from earlier ones",
              item.info(), list.info());
  ++grown.shape[0];

  const size_t used = list.bytes().size();
  std::shared_ptr<Storage> storage = storage_;
  if (!storage || storage->used != used || storage->capacity < grown.bytes()) {
    storage = std::make_shared<Storage>(context, checked_add(grown.bytes(), used));
    std::ranges::copy(list.bytes(), storage->memory.get());
  }
  std::ranges::copy(item.bytes(), storage->memory.get() + used);
  *this = Binding(std::move(grown), std::move(storage));
}

Binding Binding::trimmed(const Context& context, int axis, int64_t count) const {
  const Shape& shape = info().shape;
  check_model(count >= 0 && count <= shape[axis], "{} has no {} indices along axis {}", shape,
              count, axis);
  TensorInfo kept = info();
  kept.shape[axis] = count;
  Axes free = free_axes_;
  free.insert(axis);
  if (tensor() == nullptr && constant() == nullptr)
    return Binding(Value{kept}).with_free_axes(free);
  const Tensor padded = elements(context);
  Binding result = allocate(context, std::move(kept)).with_free_axes(free);

  const size_t index_bytes = shape.elements(axis + 1, shape.rank()) * size_of(padded.type());
  const int64_t rows = result.tensor()->size() == 0 ? 0 : shape.elements(0, axis);
  std::byte* to = result.tensor()->mutable_bytes().data();
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* from = padded.bytes().data() + row * shape[axis] * index_bytes;
    to = std::copy_n(from, count * index_bytes, to);
  }
  return result;
}

const Binding* Environment::find(Slot slot) const {
  const int32_t position = positions_[index_of(slot)];
  return position == absent ? nullptr : &entries_[position].binding;
}

const Binding& Environment::operator[](Slot slot) const {
  const Binding* binding = find(slot);
  if (binding == nullptr) fail(ErrorKind::internal, "slot {} is read while empty", index_of(slot));
  return *binding;
}

std::vector<Slot> Environment::slots() const {
  std::vector<Slot> slots(entries_.size());
  std::ranges::transform(entries_, slots.begin(), &Entry::slot);
  std::ranges::sort(slots);
  return slots;
}

void Environment::bind(Slot slot, Binding binding) {
  int32_t& position = positions_[index_of(slot)];
  if (position != absent) {
    entries_[position].binding = std::move(binding);
    return;
  }
  entries_.push_back({slot, std::move(binding)});
  position = static_cast<int32_t>(entries_.size() - 1);
}

void Environment::release(Slot slot) {
  const int32_t position = std::exchange(positions_[index_of(slot)], absent);
  if (position == absent) return;
  if (entries_.back().slot != slot) {
    positions_[index_of(entries_.back().slot)] = position;
    entries_[position] = std::move(entries_.back());
  }
  entries_.pop_back();
}

void Environment::clear() {
  for (const Entry& entry : entries_) positions_[index_of(entry.slot)] = absent;
  entries_.clear();
}

}  // namespace ulna
