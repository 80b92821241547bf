#include "graph/constant_cache.hpp"

#include <utility>

#include "os/file_copy.hpp"
#include "os/shared_library.hpp"

namespace ulna {
namespace {

/// A larger range of a file would add too much to the peak, beside its transposed and packed forms.
constexpr size_t max_kept_read = size_t{4} << 20;
/// Smaller operands cost less to make again than to hold.
constexpr size_t min_operand_bytes = 1024;
constexpr size_t max_held_bytes = size_t{16} << 20;
/// Only constants that depend on the shapes could bring so many.
constexpr size_t max_facts = 16384;
/// Anything smaller is packed sooner than a file is opened.
constexpr size_t min_mapped_bytes = size_t{16} << 10;

}  // namespace

ConstantCache::ConstantCache(FoldMemory& memory, bool shapes_change, CacheFolder weights)
    : previous_(std::exchange(memory, {})),
      memory_(memory),
      shapes_change_(shapes_change),
      weights_(std::move(weights)) {
  if (previous_.facts.size() < max_facts) memory_.facts.swap(previous_.facts);
}

ConstantCache::~ConstantCache() {
  if (wrote_weights_) weights_.trim();
}

void ConstantCache::note_read(const Buffer& range, int read_backs) {
  if (range.bytes.size() < FileCopy::least_dropped) return;
  latest_read_ = range.bytes.size() <= max_kept_read ? range : Buffer();
  if (read_backs > 1) read_back_.push_back(range);
}

void ConstantCache::hold(const Tensor& operand) {
  const size_t size = operand.bytes().size();
  if (!shapes_change_ || size < min_operand_bytes) return;
  if (size > max_held_bytes - memory_.operand_bytes) return;
  memory_.operand_bytes += size;
  memory_.operands.push_back(operand);
}

Constant ConstantCache::recall_result(const Key& key, FunctionRef<Constant()> make) {
  if (!shapes_change_) return make();
  auto& results = memory_.results;
  if (auto known = previous_.results.extract(key)) {
    return results.insert(std::move(known)).position->second;
  }
  const auto found = results.find(key);
  return (found != results.end() ? found : results.emplace(key, make()).first)->second;
}

Constant ConstantCache::recall_fact(const Key& key, FunctionRef<Constant()> make) {
  auto& facts = memory_.facts;
  const auto found = facts.find(key);
  return (found != facts.end() ? found : facts.emplace(key, make()).first)->second;
}

Buffer ConstantCache::map_weights(const Context& context, const Constant& packed) {
  if (!weights_ || packed.size() < min_mapped_bytes) return packed.get(context);
  const auto make = [&](const Context& given) { return map_or_pack(given, packed); };
  return Constant::provided(packed.key().with("cached"), packed.size(), make).get(context);
}

Buffer ConstantCache::map_or_pack(const Context& context, const Constant& packed) {
  // Another build may pack differently.
  static const Key build = own_build_key();
  const Key key = packed.key().with(build);
  if (Buffer saved = weights_.read_large(key); saved.bytes.size() == packed.size()) return saved;

  Buffer made = packed.get(context);
  weights_.write_large(key, made.bytes);
  wrote_weights_ = true;
  // The first process maps it too, and so shares it with later ones.
  Buffer saved = weights_.read_large(key);
  return saved.bytes.size() == packed.size() ? saved : made;
}

}  // namespace ulna
