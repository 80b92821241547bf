#include "program/environment.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "memory/allocation.hpp"

namespace ulna {

Binding::Binding(const Binding&) = default;
Binding::Binding(Binding&&) noexcept = default;
Binding& Binding::operator=(const Binding&) = default;
Binding& Binding::operator=(Binding&&) noexcept = default;
Binding::~Binding() = default;

Binding::Binding(const TensorInfo& info, Storage storage)
    : content_(Tensor::borrow(info, std::span(storage.data(), info.bytes()))),
      storage_(std::move(storage)) {}

Binding Binding::of_list(const TensorInfo& info, KnownList list) {
  std::vector<std::byte> bytes(info.bytes());
  store_elements(info.type, std::span<const int64_t>(list.numbers), bytes.data());
  Binding binding(Value{info, Constant::copy_of(bytes)});
  binding.list_ = std::make_shared<const KnownList>(std::move(list));
  return binding;
}

Binding Binding::allocate(const Context& context, StoragePool& pool, const TensorInfo& info) {
  return {info, pool.allocate(context, info.bytes())};
}

const TensorInfo& Binding::info_without_tensor() const {
  static const TensorInfo nothing{DataType::float32, {0}};
  const auto* value = std::get_if<Value>(&content_);
  return value != nullptr ? value->info : nothing;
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
  std::shared_ptr<const void> owner = storage_.give_away();
  if (!owner) return copy_of(context, elements(context));
  return Tensor::borrow(info(), tensor()->mutable_bytes(), std::move(owner));
}

void Binding::append(const Context& context, StoragePool& pool, const Binding& item) {
  const Shape& shape = info().shape;
  check_model(shape.rank() > 0, "a scalar can't collect the results of a loop");
  TensorInfo grown = item.info();
  grown.shape.insert(0, shape[0]);
  if (grown.quantization.per_channel())
    grown.quantization = grown.quantization.on_axis(grown.quantization.axis() + 1);
  check_model(shape[0] == 0 || grown == info(),
              "a loop gives {} in one pass, which doesn't stack on the {} from earlier ones",
              item.info(), info());
  ++grown.shape[0];
  free_axes_ = {item.free_axes_.mask << 1 | 1};
  list_ = nullptr;
  if (item.is_described() || is_described()) {
    content_ = Value{grown};
    return;
  }

  const Tensor added = item.elements(context);
  const size_t size = grown.bytes();
  const size_t used = size - added.bytes().size();
  const bool leads = storage_ && tensor()->bytes().data() == storage_.data();
  if (!leads || !storage_.grow(used, size)) {
    const size_t ample = is_addressable(uint64_t{size} + used) ? checked_add(size, used) : size;
    Storage larger = pool.allocate(context, ample);
    larger.grow(ample, size);
    if (used > 0) std::copy_n(elements(context).bytes().data(), used, larger.data());
    storage_ = std::move(larger);
  }
  std::copy_n(added.bytes().data(), size - used, storage_.data() + used);
  content_ = Tensor::borrow(std::move(grown), std::span(storage_.data(), size));
}

Binding Binding::part(TensorInfo info, size_t offset) const {
  if (is_described()) return Binding(Value{std::move(info)});
  const std::span<const std::byte> bytes = tensor()->bytes().subspan(offset, info.bytes());
  // Without storage, a copy of the whole keeps any owner that it has.
  if (!storage_) return Binding(Tensor::borrow(info, bytes, std::make_shared<Tensor>(*tensor())));
  Binding part(Tensor::borrow(info, tensor()->mutable_bytes().subspan(offset, bytes.size())));
  part.storage_ = storage_;
  return part;
}

Binding Binding::trimmed(const Context& context, StoragePool& pool, int axis, int64_t count) const {
  const Shape& shape = info().shape;
  check_model(count >= 0 && count <= shape[axis], "{} has no {} indices along axis {}", shape,
              count, axis);
  TensorInfo kept = info();
  kept.shape[axis] = count;
  Axes free = free_axes_;
  free.insert(axis);
  if (is_described()) return Binding(Value{kept}).with_free_axes(free);
  const Tensor padded = elements(context);
  Binding result = allocate(context, pool, kept).with_free_axes(free);

  const size_t index_bytes = shape.elements(axis + 1, shape.rank()) * size_of(padded.type());
  const int64_t rows = result.tensor()->size() == 0 ? 0 : shape.elements(0, axis);
  std::byte* to = result.tensor()->mutable_bytes().data();
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* from = padded.bytes().data() + row * shape[axis] * index_bytes;
    to = std::copy_n(from, count * index_bytes, to);
  }
  return result;
}

const Binding& Environment::operator[](Slot slot) const {
  const Binding* binding = find(slot);
  if (binding == nullptr) fail(ErrorKind::internal, "slot {} is read while empty", index_of(slot));
  return *binding;
}

std::vector<Slot> Environment::slots() const {
  std::vector<Slot> slots;
  for (const Entry& entry : entries_) {
    if (entry.is_held) slots.push_back(entry.slot);
  }
  std::ranges::sort(slots);
  return slots;
}

void Environment::bind(Slot slot, Binding binding) {
  int32_t& position = positions_[index_of(slot)];
  if (position == absent) {
    entries_.push_back({slot, std::move(binding)});
    position = static_cast<int32_t>(entries_.size() - 1);
    return;
  }
  Entry& entry = entries_[position];
  const Shape& before = entry.binding.info().shape;
  const Shape& now = binding.info().shape;
  if (before.rank() == now.rank() && binding.constant() == nullptr) {
    binding.free_axes_.mask |= entry.binding.free_axes_.mask;
    for (int axis = 0; axis < now.rank(); ++axis) {
      if (now[axis] != before[axis]) binding.free_axes_.insert(axis);
    }
  }
  entry.binding = std::move(binding);
  entry.is_held = true;
}

void Environment::release(Slot slot) {
  if (find(slot) == nullptr) return;
  Entry& entry = entries_[positions_[index_of(slot)]];
  entry.is_held = false;
  entry.binding.content_ = Value{entry.binding.info()};
  entry.binding.storage_ = {};
  entry.binding.list_ = nullptr;
}

void Environment::clear() {
  for (const Entry& entry : entries_) positions_[index_of(entry.slot)] = absent;
  entries_.clear();
}

}  // namespace ulna
