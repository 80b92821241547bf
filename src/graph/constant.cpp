#include <algorithm>
#include <array>

#include <ulna/backend/constant.hpp>

#include "base/arithmetic.hpp"
#include "graph/constant_cache.hpp"
#include "memory/weak_table.hpp"
#include "os/model_file.hpp"
#include "os/pages.hpp"

namespace ulna {
namespace {

/// Shapes, axes and scalars fit in this. Every new input shape makes and reads hundreds of them.
constexpr size_t inline_bytes = 64;

struct Derived {
  std::shared_ptr<std::byte> memory;
  Charge charge;
};

WeakTable<const void>& live_buffers() {
  // Never destroyed, because sessions in static storage may outlive it.
  static auto* const buffers = new WeakTable<const void>;
  return *buffers;
}

}  // namespace

struct Constant::State {
  Key key;
  size_t size = 0;
  /// At most one of these is set. If neither is, the bytes are in `small`.
  std::shared_ptr<const void> data{};
  std::function<Buffer(const Context&)> make{};
  bool stored = false;
  alignas(std::max_align_t) std::array<std::byte, inline_bytes> small{};
  std::shared_ptr<const Fold> fold{};
};

Constant::Constant(State state) : state_(std::make_shared<const State>(std::move(state))) {}

Constant Constant::copy_of(std::span<const std::byte> bytes) {
  State state{Key{}.with(bytes), bytes.size()};
  if (bytes.size() <= inline_bytes) {
    std::ranges::copy(bytes, state.small.begin());
  } else {
    state.data = copy_to_buffer(bytes).owner;
  }
  return Constant(std::move(state));
}

Constant Constant::stored(std::shared_ptr<const ModelFile> file, std::span<const std::byte> range,
                          size_t alignment) {
  if (range.empty()) return copy_of(range);
  if (range.size() <= inline_bytes) return copy_of(file->hold(range).bytes);
  const Key key = file->key().with(range.data() - file->bytes().data(), range.size());
  const bool aligned = reinterpret_cast<uintptr_t>(range.data()) % alignment == 0;
  auto make = [file = std::move(file), range, aligned](const Context& context) {
    const auto [stored, read_backs] = file->consume(context, range);
    if (ConstantCache* cache = context.constant_cache()) cache->note_read(stored, read_backs);
    if (aligned) return stored;
    context.require_room(range.size());
    return copy_to_buffer(range);
  };
  return Constant({key.with(aligned), range.size(), nullptr, std::move(make), true});
}

Constant Constant::derived(const Key& key, uint64_t size, Fill fill) {
  auto make = [bytes = to_size(size), fill = std::move(fill)](const Context& context) {
    context.require_room(bytes);
    const auto made =
        std::make_shared<Derived>(allocate_lasting_bytes(bytes), context.charge(bytes));
    fill(context, {made->memory.get(), bytes});
    return Buffer{{made->memory.get(), bytes}, made};
  };
  return provided(key.with(size), size, std::move(make));
}

Constant Constant::provided(const Key& key, uint64_t size,
                            std::function<Buffer(const Context&)> make) {
  return Constant({key, to_size(size), nullptr, std::move(make)});
}

const Key& Constant::key() const {
  return state_->key;
}

size_t Constant::size() const {
  return state_->size;
}

bool Constant::is_stored() const {
  return state_->stored;
}

Buffer Constant::get(const Context& context) const {
  if (!state_->data && !state_->make) return {std::span(state_->small).first(size()), state_};
  const auto make = [&] {
    const Buffer made = state_->make(context);
    return std::shared_ptr<const void>(made.owner, made.bytes.data());
  };
  std::shared_ptr<const void> data =
      state_->data ? state_->data : live_buffers().find_or_make(key(), make);
  const std::span bytes(static_cast<const std::byte*>(data.get()), size());
  return {bytes, std::move(data)};
}

Constant Constant::folded_from(std::shared_ptr<const Fold> fold) const {
  State state = *state_;
  state.fold = std::move(fold);
  return Constant(std::move(state));
}

const Fold* Constant::fold() const {
  return state_->fold.get();
}

Constant Constant::pinned(const Context& context) const {
  return state_->make ? Constant({key(), size(), get(context).owner}) : *this;
}

}  // namespace ulna
