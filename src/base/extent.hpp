#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>

#include <ulna/shape.hpp>

#include "base/arithmetic.hpp"

namespace ulna {

struct Formula;

/// What `Symbols::evaluate` gives: the value of each formula in one run.
using FormulaValues = std::span<const int64_t>;

/// Thrown through tracing and rewriting by whatever needs the number that a moving extent stands
/// for. The trace is then made again, with these symbols fixed.
struct MustBeFixed {
  /// A bit for each symbol.
  uint64_t symbols = ~uint64_t{0};
  /// False if another value of theirs might have been allowed to move.
  bool always = true;
  /// What needed it, such as `Conv "stem"`.
  std::string cause{};
};

/// A whole number that is fixed, or else *moves*: it is a formula in the free extents of a model's
/// inputs, and has a *sample*, which is its value in the run that is being traced.
///
/// Code is written as if for plain numbers, and stays right for every run that it is used for.
/// Arithmetic builds formulas, and throws if it overflows. A comparison is decided by the samples,
/// and records a guard that later runs must meet. Conversion to an integer throws `MustBeFixed`.
class Extent {
 public:
  enum class Operation : uint8_t { add, subtract, multiply, divide };

  constexpr Extent() = default;
  template <std::integral Integer>
  constexpr Extent(Integer number)  // NOLINT(google-explicit-constructor)
      : sample_(static_cast<int64_t>(number)) {}

  operator int64_t() const {  // NOLINT(google-explicit-constructor)
    if (moves()) refuse_to_move();
    return sample_;
  }

  bool moves() const { return formula_ != nullptr; }
  /// For messages and estimates. No result may depend on it.
  int64_t sample() const { return sample_; }
  int64_t at(FormulaValues values) const;
  /// Tells the formulas of one trace apart. It is -1 for a fixed extent.
  int32_t formula_index() const;

  friend std::string to_string(Extent extent) { return std::to_string(extent.sample_); }

  /// For what no polynomial can say, such as a product of floats. `function` is called for each new
  /// shape, on any thread, and must neither throw nor allocate.
  using Function = std::function<int64_t(int64_t, int64_t)>;
  static Extent call(const Function& function, Extent a, Extent b = 0);

  // What the operators below are written with.
  static Extent combine(Operation operation, Extent a, Extent b);
  static bool less(Extent a, Extent b);
  static bool equal(Extent a, Extent b);

 private:
  friend class Symbols;
  Extent(int64_t sample, Formula* formula) : sample_(sample), formula_(formula) {}

  [[noreturn]] void refuse_to_move() const;
  static Extent combine_moving(Operation operation, Extent a, Extent b);
  static bool moving_less(Extent a, Extent b);
  static bool moving_equal(Extent a, Extent b);

  int64_t sample_ = 0;
  Formula* formula_ = nullptr;
};

inline Extent Extent::combine(Operation operation, Extent a, Extent b) {
  if (a.moves() || b.moves()) return combine_moving(operation, a, b);
  switch (operation) {
    case Operation::add: return checked_add(a.sample_, b.sample_);
    case Operation::subtract: return checked_sub(a.sample_, b.sample_);
    case Operation::multiply: return checked_mul(a.sample_, b.sample_);
    case Operation::divide: break;
  }
  return a.sample_ / b.sample_;
}

inline bool Extent::less(Extent a, Extent b) {
  return a.moves() || b.moves() ? moving_less(a, b) : a.sample_ < b.sample_;
}

inline bool Extent::equal(Extent a, Extent b) {
  return a.moves() || b.moves() ? moving_equal(a, b) : a.sample_ == b.sample_;
}

template <class T>
concept WholeNumber = std::integral<T> || std::same_as<T, Extent>;

/// The operators take these exactly, or the built-in ones would match as well.
template <class A, class B>
concept MeetsExtent =
    WholeNumber<A> && WholeNumber<B> && (std::same_as<A, Extent> || std::same_as<B, Extent>);

template <class A, MeetsExtent<A> B>
Extent operator+(A a, B b) {
  return Extent::combine(Extent::Operation::add, a, b);
}
template <class A, MeetsExtent<A> B>
Extent operator-(A a, B b) {
  return Extent::combine(Extent::Operation::subtract, a, b);
}
template <class A, MeetsExtent<A> B>
Extent operator*(A a, B b) {
  return Extent::combine(Extent::Operation::multiply, a, b);
}
/// Truncates, as the built-in one does.
template <class A, MeetsExtent<A> B>
Extent operator/(A a, B b) {
  return Extent::combine(Extent::Operation::divide, a, b);
}
template <class A, MeetsExtent<A> B>
Extent operator%(A a, B b) {
  return a - a / b * b;
}
template <std::same_as<Extent> A>
Extent operator-(A a) {
  return 0 - a;
}
template <std::same_as<Extent> A, WholeNumber B>
A& operator+=(A& a, B b) {
  return a = a + b;
}
template <std::same_as<Extent> A, WholeNumber B>
A& operator-=(A& a, B b) {
  return a = a - b;
}
template <std::same_as<Extent> A, WholeNumber B>
A& operator*=(A& a, B b) {
  return a = a * b;
}

template <class A, MeetsExtent<A> B>
bool operator==(A a, B b) {
  return Extent::equal(a, b);
}
template <class A, MeetsExtent<A> B>
bool operator!=(A a, B b) {
  return !Extent::equal(a, b);
}
// There is no `<=>`, because each guard should assume only what was asked.
template <class A, MeetsExtent<A> B>
bool operator<(A a, B b) {
  return Extent::less(a, b);
}
template <class A, MeetsExtent<A> B>
bool operator>(A a, B b) {
  return Extent::less(b, a);
}
template <class A, MeetsExtent<A> B>
bool operator<=(A a, B b) {
  return !Extent::less(b, a);
}
template <class A, MeetsExtent<A> B>
bool operator>=(A a, B b) {
  return !Extent::less(a, b);
}

/// For `a >= 0` and `b > 0`.
template <class A, MeetsExtent<A> B>
Extent ceil_div(A a, B b) {
  return a == 0 ? Extent(0) : (a - 1) / b + 1;
}

/// Rounds towards minus infinity, for `b > 0`.
template <class A, MeetsExtent<A> B>
Extent floor_div(A a, B b) {
  return a < 0 ? -ceil_div(-Extent(a), b) : a / b;
}

/// Throws `unsupported` if a shape can't have so many axes.
void check_rank_limit(size_t rank);

/// A `Shape` whose extents may move. It converts to one as they do to integers.
class Extents {
 public:
  Extents() = default;
  Extents(std::initializer_list<Extent> extents)
      : Extents(std::span(extents.begin(), extents.size())) {}
  explicit Extents(std::span<const Extent> extents);
  Extents(const Shape& shape);  // NOLINT(google-explicit-constructor)
  static Extents filled(int rank, Extent extent);

  operator Shape() const;  // NOLINT(google-explicit-constructor)

  int rank() const { return rank_; }
  Extent operator[](int axis) const { return extents_[axis]; }
  Extent& operator[](int axis) { return extents_[axis]; }
  Extent back() const { return rank_ == 0 ? Extent(1) : extents_[rank_ - 1]; }

  const Extent* begin() const { return extents_.data(); }
  const Extent* end() const { return extents_.data() + rank_; }
  Extent* begin() { return extents_.data(); }
  Extent* end() { return extents_.data() + rank_; }

  void push_back(Extent extent) { insert(rank_, extent); }
  void insert(int axis, Extent extent);
  void erase(int axis);

  Extent elements() const { return elements(0, rank_); }
  Extent elements(int first, int last) const;

  // As for one extent.
  bool moves() const;
  Shape samples() const;
  Shape at(FormulaValues values) const;

  friend bool operator==(const Extents& a, const Extents& b) { return a.equals(b); }
  friend bool operator==(const Extents& a, const Shape& b) { return a.equals(b); }
  friend std::string to_string(const Extents& extents) { return to_string(extents.samples()); }

 private:
  bool equals(const Extents& other) const;

  std::array<Extent, Shape::max_rank> extents_{};
  int rank_ = 0;
};

}  // namespace ulna
