#include "graph/weight_cache.hpp"

#include <utility>

#include <link.h>

// The linker gives this name to the header of the binary that it is making.
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) this_binary asm("__ehdr_start");

namespace ulna {
namespace {

/// Anything smaller is packed sooner than a file is opened.
constexpr size_t least_bytes = size_t{16} << 10;

/// Another build may pack differently. The binary's notes include its build id.
Key key_of_build() {
  const auto* start = reinterpret_cast<const std::byte*>(&this_binary);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(start + this_binary.e_phoff);
  Key key;
  for (const ElfW(Phdr) & segment : std::span(segments, this_binary.e_phnum)) {
    if (segment.p_type == PT_NOTE)
      key = key.with(std::span(start + segment.p_offset, segment.p_filesz));
  }
  return key;
}

}  // namespace

WeightCache::~WeightCache() {
  if (has_grown_) folder_.trim();
}

Buffer WeightCache::get(const Context& context, const Constant& packed) {
  if (!folder_ || packed.size() < least_bytes) return packed.get(context);
  const auto make = [&](const Context& given) { return map_or_make(given, packed); };
  return Constant::provided(packed.key().with("cached"), packed.size(), make).get(context);
}

Buffer WeightCache::map_or_make(const Context& context, const Constant& packed) {
  static const Key build = key_of_build();
  const Key key = packed.key().with(build);
  if (Buffer saved = folder_.read_large(key); saved.bytes.size() == packed.size()) return saved;
  Buffer made = packed.get(context);
  folder_.write_large(key, made.bytes);
  has_grown_ = true;
  // The first process maps it too, and so shares it with later ones.
  Buffer saved = folder_.read_large(key);
  return saved.bytes.size() == packed.size() ? saved : made;
}

}  // namespace ulna
