#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/tosa/structure.hpp"
#include "graph/builder.hpp"

namespace ulna::tosa {

/// A tensor of the graph being written, or a constant, which joins it when something reads it.
struct Term {
  Type type{};
  Shape shape{};
  int index = -1;
  Constant data{};

  int rank() const { return shape.rank(); }
};

/// Builds a TOSA graph. Each operator is verified as a file's would be, and against the limits of
/// level 8K, so that asking for one that TOSA lacks throws.
class Emitter {
 public:
  explicit Emitter(const Context& context) : context_(context) {}

  const Context& context() const { return context_; }

  /// Names need not be unique.
  Term input(const std::string& name, Type type, const Shape& shape);
  void output(const std::string& name, Term x);
  std::vector<std::byte> serialize() &&;

  static Term integers(Type type, const Shape& shape, std::span<const int64_t> values);
  static Term reals(Type type, const Shape& shape, std::span<const double> values);
  /// A constant of shape [1].
  static Term number(Type type, double value) { return reals(type, {1}, {&value, 1}); }
  static Term list(std::span<const int64_t> values);

  Term add(Code code, const std::vector<Term>& inputs, Type type, const Shape& shape,
           Attributes attributes = {});

  // Element-wise. Operands broadcast as in NumPy.

  Term unary(Code code, const Term& x) { return add(code, {x}, x.type, x.shape); }
  Term binary(Code code, const Term& x, const Term& y);
  Term binary(Code code, const Term& x, double y) { return binary(code, x, scalar(x, y)); }
  /// The product, rounded to `shift` fewer bits.
  Term multiply(const Term& x, const Term& y, int shift);
  Term select(const Term& condition, const Term& x, const Term& y);
  Term cast(const Term& x, Type type);
  Term clamp(Term x, const Bounds& bounds);
  Term reduce(Code code, Term x, const Shape& axes);
  static Term scalar(const Term& like, double value) { return reals(like.type, {}, {&value, 1}); }

  // Moving elements. Constants are reshaped, transposed and sliced in advance.

  Term reshape(const Term& x, const Shape& shape);
  Term transpose(const Term& x, const Shape& order);
  Term slice(const Term& x, const Shape& starts, const Shape& sizes);
  Term slice(const Term& x, int axis, int64_t start, int64_t size);
  Term pad(const Term& x, const Shape& before, const Shape& after, const Term& fill);
  Term broadcast(const Term& x, const Shape& shape);
  Term concat(std::vector<Term> parts, int axis);

 private:
  int declare(Type type, const Shape& shape, Constant data = {});
  int index_of(const Term& x);
  Term with_rank(const Term& x, int rank);
  Term add_broadcasting(Code code, std::vector<Term> operands, Type type,
                        Attributes attributes = {});

  Context context_;
  Block block_;
  std::unordered_map<Key, int, Key::Hash> constants_;
  /// Whether each tensor is an input or an output.
  std::vector<bool> named_;
};

}  // namespace ulna::tosa
