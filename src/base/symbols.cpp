#include "base/symbols.hpp"

#include <bit>
#include <iterator>

namespace ulna {
namespace {

/// No shape needs more, and a hostile file could double either with each node.
constexpr size_t max_terms = 64;
constexpr size_t max_degree = 16;

/// Adds `coefficient * factors * terms` to `sum`.
void accumulate(Polynomial& sum, int64_t coefficient, const Factors& factors,
                const Polynomial& terms) {
  for (const auto& [others, own] : terms) {
    Factors product;
    std::ranges::merge(factors, others, std::back_inserter(product));
    int64_t& total = sum[product];
    total = checked_add(total, checked_mul(coefficient, own));
    if (total == 0) sum.erase(product);
  }
}

/// The quotient, if long division leaves nothing over.
std::optional<Polynomial> divide_exactly(Polynomial rest, const Polynomial& divisor) {
  const auto& [lead, lead_coefficient] = *divisor.rbegin();
  Polynomial quotient;
  while (!rest.empty()) {
    const auto& [factors, coefficient] = *rest.rbegin();
    if (coefficient == INT64_MIN || coefficient % lead_coefficient != 0 ||
        !std::ranges::includes(factors, lead) || quotient.size() == max_terms) {
      return std::nullopt;
    }
    Factors remaining;
    std::ranges::set_difference(factors, lead, std::back_inserter(remaining));
    const int64_t times = quotient[remaining] = coefficient / lead_coefficient;
    accumulate(rest, -times, remaining, divisor);
  }
  return quotient;
}

std::optional<int64_t> value_of(const Formula& formula, FormulaValues values) {
  if (const auto& call = formula.call)
    return call->function(call->a.at(values), call->b.at(values));
  int64_t sum = 0;
  for (const auto& [factors, coefficient] : formula.terms) {
    int64_t term = coefficient;
    for (const int32_t factor : factors) {
      if (__builtin_mul_overflow(term, values[factor], &term)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, term, &sum)) return std::nullopt;
  }
  return sum;
}

}  // namespace

void Formula::exclude(int64_t number) {
  if (allows(number)) excluded.push_back(number);
}

bool Formula::allows(int64_t number) const {
  return number >= least && number <= most && std::ranges::count(excluded, number) == 0;
}

Symbols::Symbols(std::span<const int64_t> samples) {
  for (const int64_t sample : samples) add(sample);
}

void Symbols::add(int64_t sample) {
  Formula& symbol = add_factor(sample, uint64_t{1} << count());
  symbol.decides_its_symbol = true;
  symbol.at_least(least_value);
  places_.push_back(symbol.index);
}

bool Symbols::evaluate(std::vector<int64_t>& values) const {
  values.resize(formulas_.size());
  for (size_t symbol = count(); symbol-- > 0;) values[places_[symbol]] = values[symbol];
  for (const Formula& formula : formulas_) {
    const std::optional<int64_t> value = value_of(formula, values);
    if (!value || !formula.allows(*value)) return false;
    values[formula.index] = *value;
  }
  return true;
}

Extent Symbols::combine(Extent::Operation operation, Extent a, Extent b) {
  const Recipe recipe{operation, a.formula_index(), a.sample(), b.formula_index(), b.sample()};
  if (const auto known = results_.find(recipe); known != results_.end()) return known->second;
  const Extent result = work_out(operation, a, b);
  return results_[recipe] = result;
}

Polynomial Symbols::terms_of(Extent extent) {
  if (extent.moves()) return extent.formula_->terms;
  return extent.sample() == 0 ? Polynomial() : Polynomial{{Factors(), extent.sample()}};
}

Extent Symbols::work_out(Extent::Operation operation, Extent a, Extent b) {
  using enum Extent::Operation;
  if (operation == Extent::Operation::divide) return this->divide(a, b);
  Polynomial terms;
  if (operation == multiply) {
    for (const auto& [factors, coefficient] : terms_of(a))
      accumulate(terms, coefficient, factors, terms_of(b));
  } else {
    terms = terms_of(a);
    accumulate(terms, operation == add ? 1 : -1, {}, terms_of(b));
  }
  return find_or_add(terms, Extent::combine(operation, a.sample(), b.sample()));
}

Extent Symbols::divide(Extent dividend, Extent divisor) {
  if (divisor <= 0) {
    if (divisor == 0) throw MustBeFixed{};
    return -(dividend / -divisor);
  }
  const int64_t sample = dividend.sample() / divisor.sample();
  if (const auto exact = divide_exactly(terms_of(dividend), terms_of(divisor)))
    return find_or_add(*exact, sample);
  // The divisor's guard comes first, so a run never divides by 0.
  return call(std::divides(), dividend, divisor);
}

Extent Symbols::call(const Extent::Function& function, Extent a, Extent b) {
  Formula& formula = add_factor(function(a.sample(), b.sample()), symbols_of(a) | symbols_of(b));
  formula.call = {function, a, b};
  return extent_of(formula);
}

Extent Symbols::find_or_add(const Polynomial& terms, int64_t sample) {
  if (terms.empty() || terms.rbegin()->first.empty()) return sample;
  if (const auto known = by_terms_.find(terms); known != by_terms_.end())
    return extent_of(*known->second);
  if (terms.size() > max_terms || terms.rbegin()->first.size() > max_degree) throw MustBeFixed{};

  Formula formula{this, static_cast<int32_t>(formulas_.size()), sample, terms};
  bool has_call = false;
  for (const auto& [factors, coefficient] : terms) {
    for (const int32_t factor : factors) {
      formula.symbols |= formulas_[factor].symbols;
      has_call |= formulas_[factor].call.has_value();
    }
  }
  formula.decides_its_symbol = !has_call && std::has_single_bit(formula.symbols);
  return extent_of(*(by_terms_[terms] = &formulas_.emplace_back(std::move(formula))));
}

Formula& Symbols::add_factor(int64_t sample, uint64_t symbols) {
  const auto index = static_cast<int32_t>(formulas_.size());
  Formula& formula =
      formulas_.emplace_back(Formula{this, index, sample, {{Factors{{index}}, 1}}, symbols});
  by_terms_[formula.terms] = &formula;
  return formula;
}

}  // namespace ulna
