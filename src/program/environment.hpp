#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "program/flow.hpp"
#include "program/shared_list.hpp"
#include "program/storage.hpp"

namespace ulna {

/// The elements of a constant list that was computed from extents.
struct KnownList {
  std::vector<int64_t> numbers;
  /// A bit for each that may differ in the next run.
  uint32_t moving = 0;
};

class Binding;
/// No item is a constant.
using Sequence = SharedList<Binding>;

/// What a slot holds between stages.
class Binding {
 public:
  Binding() = default;
  // These are long, and would be inlined in many places.
  Binding(const Binding&);
  Binding(Binding&&) noexcept;
  Binding& operator=(const Binding&);
  Binding& operator=(Binding&&) noexcept;
  ~Binding();

  /// A run-time tensor that belongs to someone else.
  explicit Binding(Tensor tensor) : content_(std::move(tensor)) {}
  /// A constant, or without one a run-time tensor that is only described.
  explicit Binding(Value value) : content_(std::move(value)) {}
  explicit Binding(Sequence items) : content_(std::move(items)) {}
  /// A run-time tensor at the start of `storage`.
  Binding(const TensorInfo& info, Storage storage);
  /// A constant int32 or int64 list.
  static Binding of_list(const TensorInfo& info, KnownList list);
  /// A run-time tensor in new memory, which is not initialised.
  static Binding allocate(const Context& context, StoragePool& pool, const TensorInfo& info);

  /// For a sequence, that of an empty tensor.
  const TensorInfo& info() const {
    const Tensor* own = tensor();
    return own != nullptr ? own->info() : info_without_tensor();
  }
  bool is_described() const {
    return std::holds_alternative<Value>(content_) && constant() == nullptr;
  }
  /// It must hold one.
  Sequence sequence() && { return std::get<Sequence>(std::move(content_)); }
  /// Null unless this is a constant.
  const Value* constant() const;
  /// Null unless it came from `of_list`.
  const KnownList* list() const { return list_.get(); }
  /// Null unless this is a run-time tensor with elements.
  const Tensor* tensor() const { return std::get_if<Tensor>(&content_); }
  /// The axes whose extents may differ in the next run, so that a stage should let them move.
  Axes free_axes() const { return free_axes_; }
  Binding with_free_axes(Axes axes) && {
    free_axes_ = axes;
    return std::move(*this);
  }

  /// The elements, of either kind. They last as long as this binding, or a copy of it.
  Tensor elements(const Context& context) const;
  /// The elements in memory that nobody else is given. Copies them only if it must.
  Tensor take(const Context& context) const;

  /// Extends the first axis by `item`, in amortised constant time. Copies are unaffected.
  void append(const Context& context, StoragePool& pool, const Binding& item);
  /// The first `count` indices along `axis`.
  Binding trimmed(const Context& context, StoragePool& pool, int axis, int64_t count) const;
  /// A tensor that shares the bytes of this one from `offset` on. This must not be a constant.
  Binding part(TensorInfo info, size_t offset) const;

 private:
  friend class Environment;

  const TensorInfo& info_without_tensor() const;

  std::variant<Tensor, Value, Sequence> content_;
  /// Set if the run allocated the elements.
  Storage storage_;
  std::shared_ptr<const KnownList> list_;
  Axes free_axes_;
};

/// The slots that hold something during a run. Using one again allocates nothing.
class Environment {
 public:
  explicit Environment(size_t slots) : positions_(slots, absent) {}

  /// Null if the slot is empty. Valid until the next change.
  const Binding* find(Slot slot) const {
    const int32_t position = positions_[index_of(slot)];
    return position == absent || !entries_[position].is_held ? nullptr
                                                             : &entries_[position].binding;
  }
  /// The slot must not be empty.
  const Binding& operator[](Slot slot) const;
  /// Those that aren't empty, in order.
  std::vector<Slot> slots() const;

  /// An axis whose extent differs from that of the slot's last tensor becomes free, and stays so
  /// until `clear`. So a tensor that grows in a loop isn't planned for on each pass.
  void bind(Slot slot, Binding binding);
  /// The slot must not be empty.
  Binding& change(Slot slot) { return const_cast<Binding&>((*this)[slot]); }
  void release(Slot slot);
  void clear();

 private:
  static constexpr int32_t absent = -1;

  struct Entry {
    Slot slot;
    /// Only describes the last tensor, unless `is_held`.
    Binding binding;
    bool is_held = true;
  };

  std::vector<int32_t> positions_;
  std::vector<Entry> entries_;
};

}  // namespace ulna
