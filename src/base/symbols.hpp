#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "base/extent.hpp"

namespace ulna {

class Symbols;

/// The sorted indices of some formulas, each a symbol or a call, which are multiplied.
struct Factors : std::vector<int32_t> {
  /// By degree first, so that a polynomial's last term leads a long division.
  friend bool operator<(const Factors& a, const Factors& b) {
    return a.size() != b.size() ? a.size() < b.size() : std::ranges::lexicographical_compare(a, b);
  }
  friend bool operator==(const Factors&, const Factors&) = default;
};

/// The coefficient of each term. None is zero, so equal polynomials look the same.
using Polynomial = std::map<Factors, int64_t>;

/// What a moving extent is, and its guard: the values that it may take.
struct Formula {
  /// Most are divisions that leave a remainder.
  struct Call {
    Extent::Function function;
    Extent a;
    Extent b;
  };

  void at_least(int64_t bound) { least = std::max(least, bound); }
  void at_most(int64_t bound) { most = std::min(most, bound); }
  void exclude(int64_t number);
  bool allows(int64_t number) const;

  Symbols* owner;
  int32_t index;
  int64_t sample;
  /// For a symbol or a call, just itself.
  Polynomial terms;
  /// A bit for each symbol that it depends on.
  uint64_t symbols = 0;
  /// Whether it is a polynomial in just one symbol.
  bool decides_its_symbol = false;
  std::optional<Call> call{};

  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
  std::vector<int64_t> excluded{};
};

/// The free extents that move in one trace, with every formula that has been made of them. It must
/// outlive its extents. Once tracing and rewriting are over, any thread may evaluate it.
class Symbols {
 public:
  static constexpr size_t max_count = 64;
  /// Extents of 0 and 1 stay fixed, since they decide what is empty and what is broadcast.
  static constexpr int64_t least_value = 2;

  /// One symbol for each sample.
  explicit Symbols(std::span<const int64_t> samples);
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;
  ~Symbols() = default;

  /// One more symbol. There may be `max_count`.
  void add(int64_t sample);
  size_t count() const { return places_.size(); }
  Extent operator[](size_t symbol) { return extent_of(formulas_[places_[symbol]]); }

  /// `values` has one for each symbol, and is left with one for each formula. False if a guard
  /// fails, or a formula overflows.
  bool evaluate(std::vector<int64_t>& values) const;

  // At least one of the two is an extent of these symbols.
  Extent combine(Extent::Operation operation, Extent a, Extent b);
  Extent call(const Extent::Function& function, Extent a, Extent b);

 private:
  /// An operation, and then the formula's index or -1, and the sample, of each operand.
  using Recipe = std::tuple<Extent::Operation, int32_t, int64_t, int32_t, int64_t>;

  static Extent extent_of(Formula& formula) { return {formula.sample, &formula}; }
  static Polynomial terms_of(Extent extent);
  static uint64_t symbols_of(Extent extent) {
    return extent.moves() ? extent.formula_->symbols : 0;
  }

  Extent work_out(Extent::Operation operation, Extent a, Extent b);
  Extent divide(Extent dividend, Extent divisor);
  Extent find_or_add(const Polynomial& terms, int64_t sample);
  /// A symbol or a call.
  Formula& add_factor(int64_t sample, uint64_t symbols);

  /// Where each symbol is among the formulas.
  std::vector<int32_t> places_;
  /// Each comes after those that it is made of.
  std::deque<Formula> formulas_;
  std::map<Polynomial, Formula*> by_terms_;
  /// A model's layers repeat the same arithmetic.
  std::map<Recipe, Extent> results_;
};

}  // namespace ulna
