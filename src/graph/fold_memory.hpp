#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <unordered_map>
#include <vector>

#include <ulna/tensor.hpp>

#include "base/function_ref.hpp"
#include "graph/constant.hpp"

namespace ulna {

/// What the folds for one shape read and described, kept to make those for the next cheaper.
///
/// A plan holds only finished constants. With their operands held too, the next plan can slice a
/// table of positions, say, without first reading and converting the whole table again.
class FoldMemory {
 public:
  /// While it lives, this thread's folds use `memory`, and replace what is in it.
  class Scope;

  /// Holds an operand, if this thread has a scope with room for it.
  static void hold(const Tensor& operand);
  /// The constant that had this key last time, or else what `make` gives.
  static Constant recall(const Key& key, FunctionRef<Constant()> make);
  /// What `find` learns from a constant's bytes. No later plan asks it again for the same key, so
  /// none needs those bytes for it.
  template <class Find>
  static auto fact(const Key& key, Find find) {
    decltype(find()) value{};
    const Constant known = recall_fact(key, [&] {
      value = find();
      return Constant::copy_of(std::as_bytes(std::span(&value, 1)));
    });
    std::memcpy(&value, known.get().bytes.data(), sizeof value);
    return value;
  }

 private:
  static Constant recall_fact(const Key& key, FunctionRef<Constant()> make);

  std::unordered_map<Key, Constant, Key::Hash> facts_;
  std::vector<Tensor> operands_;
  size_t operand_bytes_ = 0;
  std::unordered_map<Key, Constant, Key::Hash> results_;
};

class FoldMemory::Scope {
 public:
  /// Unless shapes are known to change, only facts are worth their memory.
  Scope(FoldMemory& memory, bool shapes_change);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  friend class FoldMemory;

  Scope* const outer_;
  FoldMemory previous_;
  FoldMemory& memory_;
  bool shapes_change_;
};

}  // namespace ulna
