#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "formats/common/indices.hpp"
#include "formats/onnx/operators/dictionary.hpp"
#include "formats/onnx/operators/scores.hpp"
#include "formats/onnx/rules.hpp"
#include "ops/shapes.hpp"

namespace ulna::onnx {
namespace {

void from_strings_to_strings(NodeReader& reader) {
  for (int index = 0; index < reader.input_count(); ++index)
    reader.expect_carried(index, DataType::string);
  reader.gives(0, DataType::string);
}

Lower string_concat(NodeReader& reader) {
  from_strings_to_strings(reader);
  return [](const OnnxNode& node) {
    const Extents shape = broadcast_shapes(node.input(0).shape(), node.input(1).shape());
    return node.input(0).broadcast(shape).apply(op::Text{TextKind::join},
                                                {node.input(1).broadcast(shape)});
  };
}

Lower string_split(NodeReader& reader) {
  from_strings_to_strings(reader);
  const op::SplitText counting{std::string(reader.string("delimiter", "")),
                               reader.integer("maxsplit", -1)};
  const int width = reader.prepare(1, [counting](const OnnxNode& node) {
    return node.input(0).flatten().apply(counting).pad(0, 0, 1).reduce(ReduceKind::maximum,
                                                                       Axes::only(0));
  });
  return [=](const OnnxNode& node) {
    op::SplitText split = counting;
    split.width = node.known_integer(width);
    const std::vector<Term> results = node.input(0).flatten().apply_all(split);
    Extents shape = node.input(0).shape();
    node.set_output(1, results[0].reshape(shape));
    shape.push_back(split.width);
    return results[1].reshape(shape);
  };
}

Lower string_normalizer(NodeReader& reader) {
  from_strings_to_strings(reader);
  // Only these languages have other capitals.
  const std::string_view locale = reader.string("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az") || locale.starts_with("lt"))
    reader.refuse_value("locale", locale);
  const auto change = reader.choice<std::optional<TextKind>>(
      "case_change_action",
      {{"NONE", std::nullopt}, {"LOWER", TextKind::lower}, {"UPPER", TextKind::upper}});
  const auto changed = [change](Term x) { return change ? x.apply(op::Text{*change}) : x; };
  const bool heeds_case = reader.flag("is_case_sensitive");
  if (reader.strings("stopwords").empty())
    return [changed](const OnnxNode& node) { return changed(node.input(0)); };

  // If no word is kept, the result is the empty one that follows them.
  const int kept = reader.prepare(1, [heeds_case, stops = reader.elements("stopwords").stored](
                                         const OnnxNode& node) {
    const auto folded = [&](Term x) { return heeds_case ? x : x.apply(op::Text{TextKind::lower}); };
    const Term keeps = folded(node.input(0).flatten())
                           .unsqueeze(1)
                           .apply(BinaryKind::not_equal, folded(term_of(node, stops)))
                           .reduce(ReduceKind::minimum, Axes::only(1))
                           .flatten();
    const Term keeps_none =
        keeps.reduce(ReduceKind::maximum, Axes::only(0)).apply(UnaryKind::bitwise_not);
    const auto [places, count] = lower::find_nonzero(concat({keeps, keeps_none}, 0));
    node.set_trimmed_output(0, places, 0, count);
    return Term();
  });
  return [=](const OnnxNode& node) {
    const Term x = node.input(0);
    check_model(x.rank() == 1 || (x.rank() == 2 && x.extent(0) == 1), "{} is not one row of words",
                x.shape());
    return changed(x.pad(-1, 0, 1).gather(-1, node.input(kept)));
  };
}

/// Counts n-grams. They form a trie, which is searched a level at a time.
class TfIdfVectorizer {
 public:
  explicit TfIdfVectorizer(NodeReader& reader)
      : shortest_(reader.positive("min_gram_length")),
        most_skipped_(reader.integer("max_skip_count")),
        mode_(reader.choice<Mode>(
            "mode", {{"TF", Mode::counts}, {"IDF", Mode::weights}, {"TFIDF", Mode::both}})) {
    const Elements pool = read_list(reader, {"pool_int64s", "pool_strings"});
    reader.expect_carried(0, pool.carried);
    const Tensor tokens = pool.stored.tensor(Context());
    const std::vector<int64_t> columns = reader.integers("ngram_indexes");
    build_levels(tokens.values<int64_t>(), reader.integers("ngram_counts"), columns);
    levels_.erase(levels_.begin() +
                      std::min<int64_t>(reader.positive("max_gram_length"), std::ssize(levels_)),
                  levels_.end());
    const Tensor weights = read_floats(reader, "weights").tensor(Context());
    check_model(most_skipped_ >= 0 && (weights.size() == 0 || weights.size() == columns.size()),
                "its max_skip_count or its weights don't suit its n-grams");
    for (size_t i = 0; i < weights.size(); ++i) {
      const float weight = weights.values<float>()[i];
      const bool agrees = weights_.try_emplace(columns[i], weight).first->second == weight;
      if (!agrees) fail(ErrorKind::unsupported, "n-grams of different weights share an index");
    }
  }

  Term operator()(const OnnxNode& node) const {
    const Term tokens = words_.find(node, as_matrix(node.input(0)));
    const Extent length = tokens.extent(1);
    // The last column counts what is no n-gram.
    Term counts = node.scalar(DataType::float32, 0).broadcast({tokens.extent(0), width_ + 1});
    for (int64_t step = 1; step - 1 <= most_skipped_ && (step == 1 || step < length); ++step) {
      Term prefixes;
      for (int64_t size = 1; size <= std::ssize(levels_) && (size - 1) * step < length; ++size) {
        const Level& level = levels_[size - 1];
        const Extent starts = length - (size - 1) * step;
        const Term last = tokens.slice(1, (size - 1) * step, starts);
        prefixes = level.grams.find(
            node, size == 1 ? last : prefixes.slice(1, 0, starts) * (words_.size() + 1) + last);
        if (size < shortest_ || (size == 1 && step > 1)) continue;
        counts = counts.apply(
            op::ScatterElements{ScatterKind::add, 1},
            {node.integers(level.columns).gather(0, prefixes), counts.filled(last.shape(), 1)});
      }
    }
    counts = counts.slice(1, 0, width_);
    if (mode_ == Mode::weights) counts = counts.clamp({.max = 1});
    if (mode_ != Mode::counts && !weights_.empty()) {
      std::vector factors = Context().workspace<float>(width_);
      for (const auto& [column, weight] : weights_) factors[column] = weight;
      counts = counts * term_of(node, list_of(factors));
    }
    return node.input(0).rank() <= 1 ? counts.squeeze(0) : counts;
  }

 private:
  enum class Mode : uint8_t { counts, weights, both };

  /// The prefixes of one size, by the place of their own prefix and that of their last word.
  struct Level {
    Dictionary grams;
    /// For each, and then for any other.
    std::vector<int64_t> columns;
  };

  void build_levels(std::span<const int64_t> pool, std::vector<int64_t> starts,
                    const std::vector<int64_t>& columns) {
    check_model(
        !columns.empty() && std::ranges::min(columns) >= 0 && std::ranges::max(columns) < INT32_MAX,
        "its ngram_indexes are missing or out of range");
    width_ = std::ranges::max(columns) + 1;
    words_ = Dictionary(pool);
    std::map<int64_t, int64_t> word_places;
    for (int64_t i = 0; i < std::ssize(pool); ++i) word_places[pool[i]] = i;

    std::vector<std::map<int64_t, int64_t>> places(starts.size());
    std::vector<std::vector<int64_t>> keys(starts.size());
    std::vector<std::vector<int64_t>> results(starts.size());
    starts.push_back(std::ssize(pool));
    check_model(starts.front() >= 0 && std::ranges::is_sorted(starts),
                "its ngram_counts don't suit its pool");
    auto column = columns.begin();
    for (size_t size = 1; size < starts.size(); ++size) {
      for (auto rest = pool.first(starts[size]).subspan(starts[size - 1]); !rest.empty();
           rest = rest.subspan(size)) {
        check_model(rest.size() >= size && column != columns.end(),
                    "its pool doesn't hold the n-grams that it counts");
        int64_t place = 0;
        for (size_t i = 0; i < size; ++i) {
          const int64_t key = place * (words_.size() + 1) + word_places[rest[i]];
          const auto [entry, is_new] = places[i].try_emplace(key, keys[i].size());
          if (is_new) {
            keys[i].push_back(key);
            results[i].push_back(width_);
          }
          place = entry->second;
        }
        results[size - 1][place] = *column++;
      }
    }
    for (size_t i = 0; i < keys.size(); ++i) {
      results[i].push_back(width_);
      levels_.push_back({Dictionary(keys[i]), std::move(results[i])});
    }
  }

  int64_t shortest_;
  int64_t most_skipped_;
  Mode mode_;
  /// By column.
  std::map<int64_t, float> weights_;
  int64_t width_ = 0;
  Dictionary words_{std::span<const int64_t>()};
  std::vector<Level> levels_;
};

}  // namespace

std::vector<Rule> string_rules() {
  return {
      {"StringConcat", 20, takes(2), string_concat},
      Rule{"StringNormalizer", 10, takes(1), string_normalizer}.except(
          "No Turkish, Azeri or Lithuanian locale"),
      {"StringSplit", 20, takes(1).gives(2), string_split},
      {"TfIdfVectorizer", 9, takes(1), construct<TfIdfVectorizer>},
  };
}

}  // namespace ulna::onnx
