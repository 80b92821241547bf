#include "generation/token_rules.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace ulna {

void TokenRules::suppress(std::span<float> logits, std::span<const Token> history,
                          size_t prompt_length) const {
  const auto rule_out = [&](Token token) {
    if (std::cmp_less(token, logits.size()))
      logits[token] = -std::numeric_limits<float>::infinity();
  };
  for (const std::vector<Token>& sequence : suppressed) {
    const std::span before = std::span(sequence).first(sequence.size() - 1);
    const std::span latest = history.last(std::min(before.size(), history.size()));
    if (std::ranges::equal(before, latest)) rule_out(sequence.back());
  }
  const uint64_t after_forced = forced.empty() ? 0 : forced.rbegin()->first + 1;
  if (history.size() == std::max<uint64_t>(prompt_length, after_forced)) {
    std::ranges::for_each(suppressed_first, rule_out);
  }
}

}  // namespace ulna
