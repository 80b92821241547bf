#pragma once

#include <cstring>
#include <unordered_map>
#include <vector>

#include <ulna/backend/constant.hpp>
#include <ulna/tensor.hpp>

#include "base/function_ref.hpp"
#include "os/cache_folder.hpp"

namespace ulna {

/// What the folds for one shape read and described, kept to make those for the next cheaper.
///
/// A plan holds only finished constants. With their operands held too, the next plan can slice a
/// table of positions, say, without first reading and converting the whole table again.
struct FoldMemory {
  std::unordered_map<Key, Constant, Key::Hash> facts{};
  std::unordered_map<Key, Constant, Key::Hash> results{};
  std::vector<Tensor> operands{};
  size_t operand_bytes = 0;
};

/// What lets a later cache find all that an earlier one did.
struct ConstantPrecedent {
  FoldMemory folds;
  CacheFolder weights;
};

/// Spares the planning of one stage from making a constant twice. It travels in the `Context`.
class ConstantCache {
 public:
  /// It uses `memory`, and replaces what is in it. Unless shapes are known to change, only facts
  /// are worth keeping there. Packed weights are kept in `weights`.
  ConstantCache(FoldMemory& memory, bool shapes_change, CacheFolder weights);
  ConstantCache(const ConstantCache&) = delete;
  ConstantCache& operator=(const ConstantCache&) = delete;
  ~ConstantCache();

  /// Planning may read a weight several times: to judge it, to pack it, or for each slice of it. So
  /// this keeps the latest range of a model's file if that is small, and any that has to be read
  /// back again and again.
  void note_read(const Buffer& range, int read_backs);
  /// Holds an operand of a fold, if there is room for it.
  void hold(const Tensor& operand);
  /// The constant that had this key last time, or else what `make` gives.
  Constant recall_result(const Key& key, FunctionRef<Constant()> make);
  Constant recall_fact(const Key& key, FunctionRef<Constant()> make);

  /// With only the facts, which are small.
  ConstantPrecedent precedent() const { return {{.facts = memory_.facts}, weights_}; }

  /// The same bytes as `packed.get(context)`, mapped from the folder if that pays.
  Buffer map_weights(const Context& context, const Constant& packed);

 private:
  Buffer map_or_pack(const Context& context, const Constant& packed);

  FoldMemory previous_;
  FoldMemory& memory_;
  bool shapes_change_;
  Buffer latest_read_;
  std::vector<Buffer> read_back_;
  CacheFolder weights_;
  bool wrote_weights_ = false;
};

/// What `find` learns from a constant's bytes. No later plan asks it again for the same key, so
/// none needs those bytes for it.
template <class Find>
auto recall_fact(const Context& context, const Key& key, Find find) {
  if (context.constant_cache() == nullptr) return find();
  decltype(find()) value{};
  const Constant known = context.constant_cache()->recall_fact(key, [&] {
    value = find();
    return Constant::copy_of(std::as_bytes(std::span(&value, 1)));
  });
  std::memcpy(&value, known.get(context).bytes.data(), sizeof value);
  return value;
}

/// The same bytes as `packed.get(context)`, from the user's cache folder if there is one.
inline Buffer cached_weights(const Context& context, const Constant& packed) {
  ConstantCache* cache = context.constant_cache();
  return cache != nullptr ? cache->map_weights(context, packed) : packed.get(context);
}

}  // namespace ulna
