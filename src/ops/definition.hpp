#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "ops/families.hpp"
#include "ops/shapes.hpp"
#include "ops/support/checks.hpp"
#include "ops/support/elements.hpp"

// How a family's file defines its operators. For each struct `Kind`, it has these in `ulna::op`:
//
//   Results infer(const Kind&, const Inputs&)
//       Refuses whatever a back end mustn't meet, and describes the results. Extents may move
//       here: one that is kept as an `Extent` can, and one that becomes an integer is fixed.
//   void evaluate(const Context&, const Kind&, Tensors in, Tensors out)
//       Computes them in the plainest way. `bounds` are applied afterwards, so it ignores those.
//
// and, where it needs them:
//
//   std::string title(const Kind&)                     A more telling name than `Kind::name`.
//   int64_t multiply_adds(const Kind&, const Inputs&, const Shape& output)          For profiles.
//   const void* implementation(const Kind&)            The code behind an opaque operator.
//
// The struct itself has a `name`, and where it needs them:
//
//   void fields(auto& field)    Names its attributes. An enum among them must be of one byte.
//   Bounds bounds               A fused clamp.
//   is_elementwise              Lets passes move transposes through it, and make tables of it.
//   is_random, uses_strings     Either keeps it from being folded or merged.
//   newest_version, int version(size_t inputs) const     Once it has gained an attribute or input.
//
// The file ends by listing its structs in `family_of`. All else is derived from that list.

namespace ulna::op {

using Results = std::vector<ValueInfo>;
using Tensors = std::span<const Tensor>;

/// Where an operator keeps one attribute.
struct Field {
  struct Enumerator {
    uint8_t* value;
    std::span<const std::string_view> names;
  };
  struct Pair {
    int64_t* first;
    int64_t* second;
  };

  std::string_view name;
  std::variant<bool*, int*, int64_t*, float*, double*, std::string*, Shape*, Axes*, Enumerator,
               Pair>
      member;
};

/// What an operator's `fields` is called with.
struct FieldVisitor {
  FunctionRef<void(const Field&)> visit;

  template <class Member>
  void operator()(std::string_view name, Member& member) const {
    if constexpr (std::is_enum_v<Member>) {
      static_assert(sizeof member == 1);
      visit(
          {name, Field::Enumerator{reinterpret_cast<uint8_t*>(&member), enumerator_names<Member>}});
    } else {
      visit({name, &member});
    }
  }
  void operator()(std::string_view name, int64_t& first, int64_t& second) const {
    visit({name, Field::Pair{&first, &second}});
  }
};

/// One kind of operator, without its type. Each `op` points to a struct of that kind.
struct Definition {
  std::string_view name;
  int newest_version = 1;
  bool needs_run = false;
  bool is_elementwise = false;
  /// A copy, or the default if `op` is null.
  std::shared_ptr<void> (*make)(const void* op);
  Results (*infer)(const void* op, const Inputs&);
  void (*evaluate)(const Context&, const void* op, Tensors in, Tensors out);

  // Each of these is null for a kind that has none.
  void (*fields)(void* op, const FieldVisitor&) = nullptr;
  Bounds* (*bounds)(void* op) = nullptr;
  int (*version)(const void* op, size_t inputs) = nullptr;
  std::string (*title)(const void* op) = nullptr;
  int64_t (*multiply_adds)(const void* op, const Inputs&, const Shape& output) = nullptr;
  const void* (*implementation)(const void* op) = nullptr;
};

template <class Kind>
const Kind& as(const void* op) {
  return *static_cast<const Kind*>(op);
}

template <class Kind>
constexpr Definition definition_of() {
  Definition kind{.name = Kind::name,
                  .make = [](const void* op) -> std::shared_ptr<void> {
                    return std::make_shared<Kind>(op != nullptr ? as<Kind>(op) : Kind{});
                  },
                  .infer = [](const void* op, const Inputs& in) { return infer(as<Kind>(op), in); },
                  .evaluate = [](const Context& context, const void* op, Tensors in,
                                 Tensors out) { evaluate(context, as<Kind>(op), in, out); }};
  if constexpr (!std::is_empty_v<Kind>) {
    kind.fields = [](void* op, const FieldVisitor& field) {
      static_cast<Kind*>(op)->fields(field);
    };
  }
  if constexpr (requires(Kind op) { op.bounds; }) {
    kind.bounds = [](void* op) { return &static_cast<Kind*>(op)->bounds; };
  }
  if constexpr (requires { Kind::newest_version; }) {
    kind.newest_version = Kind::newest_version;
    kind.version = [](const void* op, size_t inputs) { return as<Kind>(op).version(inputs); };
  }
  if constexpr (requires { Kind::is_random; }) kind.needs_run = Kind::is_random;
  if constexpr (requires { Kind::uses_strings; }) kind.needs_run = Kind::uses_strings;
  if constexpr (requires { Kind::is_elementwise; }) kind.is_elementwise = Kind::is_elementwise;
  if constexpr (requires(Kind op) { title(op); }) {
    kind.title = [](const void* op) { return title(as<Kind>(op)); };
  }
  if constexpr (requires(Kind op, Inputs in) { multiply_adds(op, in, Shape()); }) {
    kind.multiply_adds = [](const void* op, const Inputs& in, const Shape& output) {
      return multiply_adds(as<Kind>(op), in, output);
    };
  }
  if constexpr (requires(Kind op) { implementation(op); }) {
    kind.implementation = [](const void* op) { return implementation(as<Kind>(op)); };
  }
  return kind;
}

template <class... Kinds>
Family family_of() {
  static constexpr std::array definitions{definition_of<Kinds>()...};
  return definitions;
}

}  // namespace ulna::op
