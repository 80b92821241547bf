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
struct Operand {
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
  Operand input(const std::string& name, Type type, const Shape& shape);
  void output(const std::string& name, Operand x);
  std::vector<std::byte> serialize() &&;

  static Operand integers(Type type, const Shape& shape, std::span<const int64_t> values);
  static Operand reals(Type type, const Shape& shape, std::span<const double> values);
  /// A constant of shape [1].
  static Operand number(Type type, double value) { return reals(type, {1}, {&value, 1}); }
  static Operand list(std::span<const int64_t> values);

  Operand add(Code code, const std::vector<Operand>& inputs, Type type, const Shape& shape,
              Attributes attributes = {});

  // Element-wise. Operands broadcast as in NumPy.

  Operand unary(Code code, const Operand& x) { return add(code, {x}, x.type, x.shape); }
  Operand binary(Code code, const Operand& x, const Operand& y);
  Operand binary(Code code, const Operand& x, double y) { return binary(code, x, scalar(x, y)); }
  /// The product, rounded to `shift` fewer bits.
  Operand multiply(const Operand& x, const Operand& y, int shift);
  Operand select(const Operand& condition, const Operand& x, const Operand& y);
  Operand cast(const Operand& x, Type type);
  Operand clamp(Operand x, const Bounds& bounds);
  Operand reduce(Code code, Operand x, Axes axes);
  static Operand scalar(const Operand& like, double value) {
    return reals(like.type, {}, {&value, 1});
  }

  // Moving elements. Constants are reshaped, transposed and sliced in advance.

  Operand reshape(const Operand& x, const Shape& shape);
  Operand transpose(const Operand& x, const Shape& order);
  Operand slice(const Operand& x, const Shape& starts, const Shape& sizes);
  Operand slice(const Operand& x, int axis, int64_t start, int64_t size);
  Operand pad(const Operand& x, const Shape& before, const Shape& after, const Operand& fill);
  Operand broadcast(const Operand& x, const Shape& shape);
  Operand concat(std::vector<Operand> parts, int axis);

 private:
  int declare(Type type, const Shape& shape, Constant data = {});
  int index_of(const Operand& x);
  Operand with_rank(const Operand& x, int rank);
  Operand add_broadcasting(Code code, std::vector<Operand> operands, Type type,
                           Attributes attributes = {});

  Context context_;
  Block block_;
  std::unordered_map<Key, int, Key::Hash> constants_;
  /// Whether each tensor is an input or an output.
  std::vector<bool> named_;
};

}  // namespace ulna::tosa
