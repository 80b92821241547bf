#include "generation/decoder.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "os/pages.hpp"

namespace ulna {
namespace {

using CacheKind = CacheSpec::Kind;

bool needs_spare(const CacheSpec& cache) {
  return cache.kind == CacheKind::concatenated || cache.kind == CacheKind::recurrent;
}

/// Copies the first `tokens` rows of each head, between caches that may differ in length.
void copy_tokens(const Tensor& from, const Tensor& to, int64_t tokens) {
  const size_t row = from.shape().back() * size_of(from.type());
  for (int64_t head = 0; head < from.shape().elements(0, token_axis); ++head) {
    const auto start = [&](const Tensor& cache) { return head * cache.shape()[token_axis] * row; };
    std::ranges::copy(from.bytes().subspan(start(from), tokens * row),
                      to.mutable_bytes().subspan(start(to)).begin());
  }
}

}  // namespace

Decoder::Storage::Storage(const Context& context, uint64_t size) {
  context.require_room(size);
  charge_ = context.charge(to_size(size));
  bytes_ = allocate_pages(to_size(size));
}

Tensor Decoder::Storage::view(TensorInfo info) const {
  const std::span<std::byte> memory(bytes_.get(), info.bytes());
  return Tensor::borrow(std::move(info), memory);
}

void Decoder::warm_up(const Context& context) {
  constexpr int64_t past = 8;
  if (model_.encoder() || model_.context_length() <= past) return;
  const RunExtents extents{past, 1, model_.capacity_for(past + 1, 0)};
  grow(context, extents);
  run(context, {std::vector<Token>(past + 1), {}}, extents, nullptr);
  forget(0);
}

std::span<const float> Decoder::read(const Context& context, const History& history,
                                     Profiler* profiler) {
  const int64_t length = std::ssize(history.tokens);
  while (!has_logits_ || shared_ < length) {
    context.check_cancelled();
    const RunExtents extents = next_run(length, history.encoded);
    has_logits_ = false;
    truncate(extents.past);
    is_long_ = model_.is_long(length);
    if (extents.capacity > room_.capacity || extents.encoded > room_.encoded)
      grow(context, extents);
    run(context, history, extents, profiler);
  }
  return logits_.view({DataType::float32, {model_.vocabulary_size()}}).values<float>();
}

void Decoder::forget(int64_t length) {
  shared_ = std::min(shared_, length);
  if (shared_ < length_) has_logits_ = false;
}

RunExtents Decoder::next_run(int64_t length, const Tensor& encoded) const {
  // Logits come only from a run, so the last token is read even if the caches hold it.
  int64_t past = std::min(shared_, length - 1);
  const bool is_recurrent =
      std::ranges::count(model_.caches(), CacheKind::recurrent, &CacheSpec::kind) > 0;
  if ((is_recurrent && past < length_) || model_.is_long(length) != is_long_) past = 0;

  RunExtents extents{past, model_.chunk(past, length), room_.capacity};
  if (length > room_.capacity) extents.capacity = model_.capacity_for(length, room_.capacity);
  if (encoded.size() > 0) {
    extents.encoded = encoded.shape()[1];
    extents.encoded_width = encoded.shape()[2];
  }
  return extents;
}

void Decoder::truncate(int64_t length) {
  if (length == length_) return;
  for (size_t i = 0; i < caches_.size(); ++i) {
    const CacheSpec& spec = model_.caches()[i];
    auto& [current, spare] = caches_[i];
    if (spec.kind == CacheKind::concatenated) {
      copy_tokens(current.view(spec.info_at(length_, room_)),
                  spare.view(spec.info_at(length, room_)), length);
      std::swap(current, spare);
    } else if (spec.kind == CacheKind::recurrent) {
      std::ranges::fill(current.view(spec.info).mutable_bytes(), std::byte{0});
    }
  }
  length_ = shared_ = length;
}

void Decoder::grow(const Context& context, const RunExtents& extents) {
  // Everything that can fail comes first.
  std::vector<Cache> caches;
  for (const CacheSpec& spec : model_.caches()) {
    const size_t size = spec.info_at(extents.capacity, extents).bytes();
    caches.push_back({{context, size}, {context, needs_spare(spec) ? size : 0}});
  }
  const uint64_t longest = std::max(extents.capacity, extents.encoded);
  std::vector<Storage> integers(static_cast<size_t>(DecoderGraph::Input::cache));
  for (Storage& list : integers) list = {context, longest * sizeof(int64_t)};
  Storage logits(context, model_.vocabulary_size() * sizeof(float));
  context.require_room(longest, sizeof(int64_t));
  staging_.reserve(to_size(longest));

  for (size_t i = 0; i < caches_.size() && length_ > 0; ++i) {
    const CacheSpec& spec = model_.caches()[i];
    RunExtents before = extents;
    before.capacity = room_.capacity;
    const Tensor from = caches_[i].current.view(spec.info_at(length_, before));
    const Tensor to = caches[i].current.view(spec.info_at(length_, extents));
    if (spec.kind == CacheKind::in_place) {
      copy_tokens(from, to, length_);
    } else {
      std::ranges::copy(from.bytes(), to.mutable_bytes().begin());
    }
    // Freeing each in its turn keeps the process from holding them all twice.
    caches_[i] = {};
  }
  caches_ = std::move(caches);
  integers_ = std::move(integers);
  logits_ = std::move(logits);
  room_ = extents;
}

Tensor Decoder::input(const DecoderGraph& graph, size_t index, const History& history,
                      const RunExtents& extents) {
  using Input = DecoderGraph::Input;
  const auto [meaning, cache] = graph.feeds[index];
  if (meaning == Input::encoded) return history.encoded;
  TensorInfo info = model_.describe_input(graph, index, extents);
  if (meaning == Input::cache) return caches_[cache].current.view(std::move(info));

  staging_.assign(info.shape.elements(), 1);
  if (meaning == Input::tokens) {
    std::copy_n(history.tokens.begin() + extents.past, extents.count, staging_.begin());
  } else if (meaning == Input::positions || meaning == Input::cache_positions) {
    std::iota(staging_.begin(), staging_.end(), extents.past);
  }
  Tensor list = integers_[static_cast<size_t>(meaning)].view(std::move(info));
  store_elements(list.type(), staging_, list.mutable_bytes().data());
  return list;
}

void Decoder::run(const Context& context, const History& history, const RunExtents& extents,
                  Profiler* profiler) {
  const DecoderGraph& graph = model_.graph(extents.past);
  const int64_t total = extents.past + extents.count;
  inputs_.clear();
  for (size_t i = 0; i < graph.feeds.size(); ++i)
    inputs_.push_back(input(graph, i, history, extents));
  outputs_.clear();
  outputs_.push_back(logits_.view(graph.model.outputs().front().info));
  for (const size_t i : graph.presents) {
    const CacheSpec& spec = model_.caches()[i];
    const Storage& present = needs_spare(spec) ? caches_[i].spare : caches_[i].current;
    outputs_.push_back(present.view(spec.info_at(total, extents)));
  }

  model_.decode(context, extents.past,
                {.inputs = inputs_, .outputs = outputs_, .profiler = profiler});

  for (const size_t i : graph.presents) {
    if (needs_spare(model_.caches()[i])) std::swap(caches_[i].current, caches_[i].spare);
  }
  length_ = shared_ = total;
  has_logits_ = true;
}

}  // namespace ulna
