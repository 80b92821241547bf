#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include <ulna/backend/context.hpp>

#include "memory/allocation.hpp"
#include "os/fork.hpp"
#include "program/environment.hpp"
#include "program/tracer.hpp"

namespace ulna {

/// What a session carries from run to run, in the order of `Flow::variables`. Each variable has a
/// second buffer for its next value, so a run that fails changes nothing, and none allocates.
///
/// The signatures of a file keep their variables in one store. Whoever uses a store that others may
/// be using takes a turn first.
class Variables {
 public:
  /// Starts a store, from the initial values.
  Variables(const Context& context, const Traceable& code);

  /// The variables of another signature, in the same store.
  Variables shared_with(const Context& context, const Traceable& code);
  /// These variables in a copy of the whole store.
  Variables clone(const Context& context) const;
  /// Returns the whole store to its initial values.
  void reset(const Context& context);
  std::unique_lock<LongMutex> take_turn(const Context& context) const {
    return store_->turn.lock(context);
  }
  /// Runs that have no variables needn't wait for each other.
  std::unique_lock<LongMutex> take_turn_if_any(const Context& context) const {
    return uses_.empty() ? std::unique_lock<LongMutex>() : take_turn(context);
  }

  /// Copies, both ways. `assign` throws and takes none unless all fit.
  std::vector<Tensor> values(const Context& context) const;
  void assign(const Context& context, const std::vector<Tensor>& values);

  void bind(Environment& environment) const;
  /// Where the next value of a variable may be written.
  const Tensor& next_buffer(const Context& context, size_t index, const TensorInfo& info);
  /// Takes every value from the end of a run, or throws and takes none.
  void commit(const Context& context, const Environment& environment);

 private:
  struct Contents {
    Contents(const Context& context, const Tensor& value)
        : current(copy_of(context, value)), charge(context.charge(current.bytes().size())) {}

    Tensor current;
    Tensor next;
    Charge charge;
    bool changed = false;
  };

  struct Variable {
    Value initial;
    Contents contents;
  };

  struct Store {
    LongMutex turn;
    /// Held for each change, so that a fork finds the state of one run or of the next.
    BriefMutex changing;
    std::unordered_map<Key, Variable, Key::Hash> variables;
  };

  struct Use {
    Slot slot;
    Key identity;
    Contents* contents;
  };

  using Replacement = std::pair<Contents*, Contents>;

  explicit Variables(std::shared_ptr<Store> store) : store_(std::move(store)) {}
  void use(const Context& context, const Traceable& code);
  /// All at once. The old contents are left in the list.
  void replace(std::span<Replacement> replacements);

  std::shared_ptr<Store> store_;
  std::vector<Use> uses_;
};

}  // namespace ulna
