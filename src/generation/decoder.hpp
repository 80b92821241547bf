#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "generation/language_model.hpp"

namespace ulna {

/// All that the next token depends on.
struct History {
  std::vector<Token> tokens;
  /// The encoder's result. Empty until it has run.
  Tensor encoded;
};

/// Keeps a model's caches in step with a history. It allocates only when the capacity is outgrown,
/// and a run that fails or is cancelled loses only its own work.
class Decoder {
 public:
  /// The model must outlive it.
  explicit Decoder(LanguageModel& model) : model_(model) {}

  /// Takes a step after a past of zeros, unless that needs an encoder. It packs the weights, makes
  /// the plan that later steps use, and brings any refusal now.
  void warm_up(const Context& context);
  /// Reads what is new in `history`, which must have tokens, and gives the logits of the next.
  std::span<const float> read(const Context& context, const History& history,
                              Profiler* profiler = nullptr);
  /// Takes note that the history has changed after its first `length` tokens.
  void forget(int64_t length);
  /// Those of the first run on the way to a history of `length` tokens.
  RunExtents next_run(int64_t length, const Tensor& encoded) const;
  int64_t capacity() const { return room_.capacity; }

 private:
  /// Zeros, which take up memory only once they are written.
  class Storage {
   public:
    Storage() = default;
    Storage(const Context& context, uint64_t size);
    Tensor view(TensorInfo info) const;

   private:
    Charge charge_;
    std::shared_ptr<std::byte> bytes_;
  };

  struct Cache {
    Storage current;
    /// Where a run writes a cache that it can't update in place.
    Storage spare;
  };

  void truncate(int64_t length);
  void grow(const Context& context, const RunExtents& extents);
  Tensor input(const DecoderGraph& graph, size_t index, const History& history,
               const RunExtents& extents);
  void run(const Context& context, const History& history, const RunExtents& extents,
           Profiler* profiler);

  LanguageModel& model_;
  /// The tokens that the caches hold, and how many of those the history still starts with.
  int64_t length_ = 0;
  int64_t shared_ = 0;
  /// Whether `logits_` are those after all `length_` tokens.
  bool has_logits_ = false;
  /// Which rotary embedding the cached keys have.
  bool is_long_ = false;

  /// What the buffers below are sized for.
  RunExtents room_;
  std::vector<Cache> caches_;
  /// For each kind of input that is a list of integers.
  std::vector<Storage> integers_;
  std::vector<int64_t> staging_;
  Storage logits_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace ulna
