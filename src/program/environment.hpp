#pragma once

#include <cstddef>
#include <memory>
#include <variant>
#include <vector>

#include "program/flow.hpp"

namespace ulna {

/// What a slot holds between stages.
class Binding {
 public:
  Binding() = default;
  /// A run-time tensor that belongs to someone else.
  explicit Binding(Tensor tensor) : content_(std::move(tensor)) {}
  /// A constant, or without one a run-time tensor that is only described.
  explicit Binding(Value value) : content_(std::move(value)) {}
  /// A run-time tensor in new memory, which is not initialised.
  static Binding allocate(const Context& context, TensorInfo info);

  const TensorInfo& info() const;
  /// Null unless this is a constant.
  const Value* constant() const;
  /// Null unless this is a run-time tensor with elements.
  const Tensor* tensor() const { return std::get_if<Tensor>(&content_); }
  /// The elements, of either kind.
  Tensor elements(const Context& context) const;
  /// The elements in memory that nobody else is given. Copies them only if it must.
  Tensor take(const Context& context) const;

  /// Extends the first axis by `item`, in amortised constant time. Copies are unaffected.
  void append(const Context& context, const Tensor& item);
  /// The first `count` indices along `axis`.
  Binding trimmed(const Context& context, int axis, int64_t count) const;

 private:
  struct Storage;
  Binding(TensorInfo info, std::shared_ptr<Storage> storage);

  std::variant<Tensor, Value> content_;
  /// Set if the run allocated the elements.
  std::shared_ptr<Storage> storage_;
};

/// The slots that hold something during a run. Using one again allocates nothing.
class Environment {
 public:
  explicit Environment(size_t slots) : positions_(slots, absent) {}

  /// Null if the slot is empty. Valid until the next change.
  const Binding* find(Slot slot) const;
  /// The slot must not be empty.
  const Binding& operator[](Slot slot) const;
  void bind(Slot slot, Binding binding);
  void release(Slot slot);
  void clear();

 private:
  static constexpr int32_t absent = -1;

  struct Entry {
    Slot slot;
    Binding binding;
  };

  std::vector<int32_t> positions_;
  std::vector<Entry> entries_;
};

}  // namespace ulna
