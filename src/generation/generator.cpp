// A token passes through these, each of which adds one thing:
//
//   Generation::next        keeps the history, and knows when to stop
//   Decoder::read           works out which tokens are unread, and keeps the caches
//   LanguageModel::decode   runs the folder's graph, as src/session/session.cpp goes on to say
//   Sampler::choose         turns the logits into a token

#include <algorithm>
#include <atomic>
#include <limits>
#include <mutex>
#include <utility>

#include <ulna/generator.hpp>

#include "base/fail.hpp"
#include "generation/decoder.hpp"
#include "generation/sampler.hpp"

namespace ulna {
namespace {

[[noreturn]] void fail_cancelled() {
  fail(ErrorKind::cancelled, "the generator was cancelled");
}

void check_tokens(std::span<const Token> tokens, int64_t vocabulary_size, std::string_view role) {
  for (const Token token : tokens) {
    check_argument(token >= 0 && token < vocabulary_size,
                   "{} {} is outside the vocabulary, which goes from 0 to {}; use the model's own "
                   "tokenizer",
                   role, token, vocabulary_size - 1);
  }
}

}  // namespace

struct Generator::State {
  State(Folder folder, const Options& options, const LoadOptions& load)
      : limits(options), model(Call(limits).context(), std::move(folder), options, load, limits) {}

  /// Calls `work(context)` once no other thread is working.
  template <class Work>
  auto in_turn(const Work& work) try {
    Call call(limits, &cancellations);
    const auto lock = turn.lock(call.context());
    // A forked child may find buffers that another thread was changing, and can't even free them.
    if (is_working.exchange(true)) [[maybe_unused]]
      const Decoder* torn = decoder.release();
    struct Done {
      ~Done() { flag = false; }
      std::atomic<bool>& flag;
    };
    const Done done{is_working};
    if (!decoder) decoder = std::make_unique<Decoder>(model);
    return work(call.context());
  } catch (const Error& error) {
    // A run's own message would give the shape of every cache.
    if (error.kind() == ErrorKind::cancelled) fail_cancelled();
    throw;
  } catch (const std::bad_alloc&) {
    rethrow_at(ModelAccess::name(model.decoder()));
  }

  /// Changes the history, which makes any unfinished generation stale.
  template <class Change>
  void edit(const Change& change) {
    const std::scoped_lock lock(editing);
    change(history);
    ++edits;
  }

  /// With `to_answer`, there must also be room for a token after those.
  void check_room(int64_t more, bool to_answer) const {
    const int64_t length = std::ssize(history.tokens);
    if (more <= model.context_length() - length - int64_t{to_answer}) return;
    fail(ErrorKind::invalid_argument,
         "the context length is {} tokens, and the history has {}, so there is no room for {}{}; "
         "rewind or reset the generator, or give it fewer tokens",
         model.context_length(), length, more > 0 ? text("{} more", more) : "another",
         more > 0 && to_answer ? " and an answer" : "");
  }

  void check_encoded() const {
    check_argument(!model.encoder() || history.encoded.size() > 0,
                   "the model's encoder hasn't run; give its input to encode");
  }

  void restart(Tensor encoded) {
    decoder->forget(0);
    History other{{}, std::move(encoded)};
    edit([&](History& own) { std::swap(own, other); });
  }

  void encode(const Context& context, std::span<const Token> tokens) {
    check_argument(model.encodes_tokens(), "the model has no encoder that takes tokens");
    check_tokens(tokens, model.vocabulary_size(), "token");
    restart(model.encode(context, tokens));
  }

  /// Adds the caller's tokens to the history, or gives them to the encoder.
  void take(const Context& context, std::span<const Token> tokens, bool to_answer) {
    if (model.encodes_tokens() && history.encoded.size() == 0 && !tokens.empty()) {
      encode(context, std::exchange(tokens, {}));
    }
    check_encoded();
    if (history.tokens.empty() && tokens.empty()) {
      const std::optional<Token>& start = model.folder().start_token;
      check_argument(start.has_value(), "the history is empty; give the generator a prompt first");
      tokens = {&*start, 1};
    }
    check_tokens(tokens, model.vocabulary_size(), "token");
    check_room(std::ssize(tokens), to_answer);
    edit([&](History& own) { own.tokens.insert(own.tokens.end(), tokens.begin(), tokens.end()); });
    if (!tokens.empty()) prompt_length = history.tokens.size();
  }

  std::span<const float> read(const Context& context, Profiler* profiler = nullptr) try {
    // A call asks only once it has lasted a while, which the steps of a small model never do.
    if (limits.should_stop && limits.should_stop()) fail_cancelled();
    return decoder->read(context, history, profiler);
  } catch (const Error& error) {
    // Caches that leave no room for a run would otherwise block every later one.
    if (error.kind() == ErrorKind::out_of_memory) decoder.reset();
    throw;
  }

  void append(std::span<const Token> tokens, Profiler* profiler) {
    in_turn([&](const Context& context) {
      if (tokens.empty() && history.tokens.empty()) return;
      if (!tokens.empty()) take(context, tokens, false);
      read(context, profiler);
    });
  }

  const CallLimits limits;
  LanguageModel model;
  std::atomic<uint64_t> cancellations = 0;

  LongMutex turn;
  std::atomic<bool> is_working = false;
  std::unique_ptr<Decoder> decoder;
  /// Whoever has the turn also holds this to change the history, so that others may read it.
  BriefMutex editing;
  History history;
  uint64_t edits = 0;
  /// Where the tokens that the caller last gave end in the history.
  size_t prompt_length = 0;
};

struct Generation::State {
  Token choose(std::span<const float> logits) {
    const TokenRules& rules = generator->model.folder().rules;
    const std::vector<Token>& history = generator->history.tokens;
    if (rules.forced.contains(history.size())) return rules.forced.at(history.size());
    if (!rules.suppresses()) return sampler.choose(logits, history);
    std::ranges::copy(logits, allowed.begin());
    rules.suppress(allowed, history, generator->prompt_length);
    return sampler.choose(allowed, history);
  }

  Token step(const Context& context) {
    Generator::State& owner = *generator;
    if (owner.cancellations != cancellations) fail_cancelled();
    check_argument(
        owner.edits == edits,
        "the generator's history has changed since this generation began; use the latest "
        "result of generate");
    owner.check_room(0, true);
    const Token token = choose(owner.read(context));
    context.check_cancelled();
    owner.edit([&](History& history) {
      // The history then grows only when the caches do.
      history.tokens.reserve(owner.decoder->capacity() + 1);
      history.tokens.push_back(token);
    });
    edits = owner.edits;
    return token;
  }

  std::shared_ptr<Generator::State> generator;
  Sampler sampler;
  /// Room for the logits, if the folder suppresses any.
  std::vector<float> allowed;
  std::vector<Token> stop;
  int64_t tokens_left;
  /// The generator's counts, as this generation last knew them.
  uint64_t cancellations;
  uint64_t edits;
};

Generation::Generation(std::shared_ptr<State> state) : state_(std::move(state)) {}

std::optional<Token> Generation::next() {
  State& own = *state_;
  return own.generator->in_turn([&](const Context& context) -> std::optional<Token> {
    // It stays at 0 if the step throws.
    const int64_t left = std::exchange(own.tokens_left, 0);
    if (left == 0) return std::nullopt;
    const Token token = own.step(context);
    if (std::ranges::count(own.stop, token) == 0) own.tokens_left = left - 1;
    return token;
  });
}

Generator::Generator(const std::filesystem::path& folder, Options options,
                     const LoadOptions& load) try {
  check_argument(options.shapes.empty(), "a generator chooses its own shapes; give it none");
  state_ = std::make_shared<State>(Folder::read(folder, load), resolve(std::move(options)), load);
  state_->in_turn([&](const Context& context) { state_->decoder->warm_up(context); });
} catch (const std::bad_alloc&) {
  rethrow_at(folder.string());
}

Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

Generation Generator::generate(std::span<const Token> prompt, const GenerateOptions& options) {
  const uint64_t cancellations = state_->cancellations;
  return state_->in_turn([&](const Context& context) {
    const int64_t most = options.max_tokens.value_or(std::numeric_limits<int64_t>::max());
    check_argument(most >= 0, "max_tokens is {}; give a count", most);
    if (options.stop) check_tokens(*options.stop, vocabulary_size(), "stop token");
    const Folder& folder = state_->model.folder();
    auto generation = std::make_shared<Generation::State>(Generation::State{
        state_, Sampler(context, options.sampling, vocabulary_size()),
        context.workspace<float>(folder.rules.suppresses() ? vocabulary_size() : 0),
        options.stop.value_or(folder.end_tokens), most, cancellations, 0});
    state_->take(context, prompt, most > 0);
    generation->edits = state_->edits;
    return Generation(std::move(generation));
  });
}

void Generator::append(std::span<const Token> tokens) {
  state_->append(tokens, nullptr);
}

std::vector<float> Generator::logits() {
  return state_->in_turn([&](const Context& context) {
    if (state_->history.tokens.empty()) state_->take(context, {}, false);
    const std::span<const float> logits = state_->read(context);
    return std::vector(logits.begin(), logits.end());
  });
}

std::vector<Token> Generator::tokens() const {
  const std::scoped_lock lock(state_->editing);
  return state_->history.tokens;
}

void Generator::rewind(size_t length) {
  state_->in_turn([&](const Context& /*context*/) {
    const size_t held = state_->history.tokens.size();
    check_argument(length <= held, "the history has {}, so it can't be rewound to {}",
                   counted(held, "token"), length);
    state_->decoder->forget(static_cast<int64_t>(length));
    state_->edit([&](History& history) { history.tokens.resize(length); });
    state_->prompt_length = std::min(state_->prompt_length, length);
  });
}

void Generator::reset() {
  state_->in_turn([&](const Context& /*context*/) { state_->restart({}); });
}

void Generator::cancel() const noexcept {
  ++state_->cancellations;
}

void Generator::encode(std::span<const Token> tokens) {
  state_->in_turn([&](const Context& context) { state_->encode(context, tokens); });
}

void Generator::encode(const Tensor& features) {
  state_->in_turn([&](const Context& context) {
    check_argument(encoder().has_value(), "the model has no encoder; give its prompt to generate");
    state_->restart(state_->model.encode(context, features));
  });
}

int64_t Generator::context_length() const noexcept {
  return state_->model.context_length();
}

int64_t Generator::vocabulary_size() const noexcept {
  return state_->model.vocabulary_size();
}

std::span<const Token> Generator::end_tokens() const noexcept {
  return state_->model.folder().end_tokens;
}

const Options& Generator::options() const noexcept {
  return state_->model.options();
}

const Model& Generator::model() const noexcept {
  return state_->model.decoder();
}

const std::optional<Model>& Generator::encoder() const noexcept {
  return state_->model.encoder();
}

std::vector<std::filesystem::path> Generator::files() const {
  return state_->model.files();
}

void save(const Generator& generator, const std::filesystem::path& path) {
  check_argument(path.extension() == ".ulna", "a language model is saved as .ulna, not as {}",
                 quote(path.string()));
  const LanguageModel& model = generator.state_->model;
  call_on(model.folder().decoder.string(), {},
          [&](const Context& /*context*/) { saved::write(model.package(), path); });
}

std::vector<ProfileEvent> Generator::profile(std::span<const Token> tokens) {
  Profiler profiler;
  state_->append(tokens, &profiler);
  return profiler.events();
}

Session Generator::session_for(size_t count) const {
  const RunExtents extents = state_->in_turn([&](const Context& /*context*/) {
    const auto more = static_cast<int64_t>(std::min<uint64_t>(count, INT64_MAX));
    check_argument(more > 0, "a run reads at least one token");
    state_->check_encoded();
    state_->check_room(more, false);
    const History& history = state_->history;
    return state_->decoder->next_run(std::ssize(history.tokens) + more, history.encoded);
  });
  const DecoderGraph& graph = state_->model.graph(extents.past);
  return Session(graph.model, state_->model.options_for(graph, extents));
}

}  // namespace ulna
