#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/backend/key.hpp>
#include <ulna/backend/ops.hpp>

#include "ops/value_info.hpp"

namespace ulna {

namespace op {
struct Definition;
}

struct Attribute {
  /// Flags are 0 or 1, enumerators are their names, and a set of axes is a sorted list.
  using Value = std::variant<int64_t, double, Shape, std::string_view>;

  std::string_view name;
  Value value;
};

/// Any one of the core operators. It never changes, so copies share it.
class Op {
 public:
  template <class Kind>
    requires requires { std::string_view(Kind::name); }
  Op(const Kind& op) : Op(Kind::name, &op) {}  // NOLINT(google-explicit-constructor)

  /// From what `kind`, `version` and `attributes` gave. An attribute that is left out keeps its
  /// default. Throws `unsupported` for an opaque operator, and for any kind, version, attribute or
  /// word that this release lacks.
  static Op parse(std::string_view kind, int version, std::span<const Attribute> attributes);
  /// One of each kind, as it is by default.
  static std::vector<Op> all();

  template <class Kind>
  bool is() const {
    return kind_ == Kind::name;
  }
  /// Null if it is of another kind. No attribute may move.
  template <class Kind>
  const Kind* as() const {
    return is<Kind>() ? static_cast<const Kind*>(data()) : nullptr;
  }
  const void* data() const {
    if (moves()) fix_attributes();
    return data_.get();
  }

  /// Its struct's `name`, such as "transposed_conv".
  std::string_view kind() const { return kind_; }
  /// The most telling name: "add" for a `Binary` that adds, or an opaque operator's own.
  std::string title() const;
  /// Rises when a node uses an attribute, a value or an input that earlier releases lacked.
  int version(size_t inputs) const;
  int newest_version() const;
  bool is_opaque() const;
  bool is_elementwise() const;
  /// Whether its inputs alone decide its results, so that it may be folded, or merged with a twin.
  bool is_pure() const;
  /// Equal for operators that compute the same function.
  Key key() const;

  /// Words among these last as long as the operator does.
  std::vector<Attribute> attributes() const;
  std::optional<Attribute::Value> attribute(std::string_view name) const;
  /// Throws if it has no such attribute, or that can't take the value.
  Op with(const Attribute& attribute) const;

  // A list or an int64 may move, if the kind's shape rule reads it through `Inputs::attribute`.
  Op with_extents(std::string_view name, const Extents& list) const;
  Op with_extent(std::string_view name, Extent number) const {
    return with_extents(name, {number});
  }
  Extents extents(std::string_view name) const;
  Extent extent(std::string_view name) const { return extents(name)[0]; }
  bool moves() const { return moving_ != nullptr; }
  /// With every attribute fixed: as in one run, or as in the run that was traced.
  Op at(FormulaValues values) const;
  Op sample() const { return {*definition_, data_.get()}; }

  /// Null if the kind has no fused clamp.
  const Bounds* bounds() const;
  Op with(const Bounds& bounds) const;

  /// Checks the inputs and attributes, and gives the results. `encoding` is that of the first
  /// result, if it differs from the operator's usual one. Throws `invalid_model`, or `unsupported`
  /// for types that the operator doesn't take. Back ends may rely on these checks.
  std::vector<ValueInfo> infer(std::span<const ValueInfo* const> inputs,
                               const std::optional<Encoding>& encoding = {}) const;
  /// The same for tensors.
  std::vector<TensorInfo> infer_tensors(std::span<const TensorInfo* const> inputs,
                                        const std::optional<Encoding>& encoding = {}) const;

  /// Computes it in the plainest way. This defines what each operator means: constant folding and
  /// the `reference` back end call it, and other back ends are tested against it. The tensors must
  /// be as `infer` says, and no output may overlap an input. Throws `invalid_argument` for a value
  /// that has no result, such as an index out of range.
  void evaluate(const Context& context, std::span<const Tensor> inputs,
                std::span<const Tensor> outputs) const;

  /// The arithmetic in a product or attention, and 0 for other operators.
  int64_t multiply_adds(std::span<const ValueInfo* const> inputs, const Shape& output) const;

 private:
  struct MovingAttribute {
    std::string_view name;
    Extents extents;
  };

  Op(std::string_view kind, const void* op);
  Op(const op::Definition& definition, const void* op);
  Op copy() const;
  /// Null if it is fixed.
  const Extents* find_moving(std::string_view name) const;
  void fix_attributes() const;
  /// Sets a list, or an int64 from a list of one, and gives the name as the operator keeps it.
  std::string_view assign_numbers(std::string_view name, const Shape& numbers);
  void assign(const Attribute& attribute);

  const op::Definition* definition_;
  std::string_view kind_;
  /// Has the samples of any attributes that move.
  std::shared_ptr<void> data_;
  std::shared_ptr<const std::vector<MovingAttribute>> moving_;
};

/// Throws unless it is fit to be an operand or a result.
void check_tensor(const ValueInfo& info);

}  // namespace ulna
