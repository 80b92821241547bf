#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/onnx/node.hpp"
#include "formats/onnx/tensors.hpp"
#include "program/slot.hpp"

namespace ulna::onnx {

/// A node's attributes by name, with references to a function's arguments resolved.
using Attributes = std::map<std::string_view, const AttributeProto*>;

/// Integers that an operator took as an attribute, until some version made them an input.
struct ListArgument {
  std::optional<std::vector<int64_t>> attribute{};
  int input = -1;

  std::optional<std::vector<int64_t>> read(const OnnxNode& node) const;
  /// The same for a list whose entries may move.
  std::optional<ExtentList> read_extents(const OnnxNode& node) const;
};

/// What is known at load about one input.
struct Operand {
  Slot slot = Slot::none;
  /// Set if it is an initializer or comes from a Constant node.
  Value constant{};
  /// Its type, if that is no core type. See `storage_type`.
  std::optional<DataType> carried{};
};

/// An attribute's elements.
struct Elements {
  Value stored;
  std::optional<DataType> carried{};
};

/// What an ONNX operator sees of its node at load. It remembers which attributes were read, so that
/// the others can be refused. Its `unsupported` errors name just the thing that is lacking.
class NodeReader {
 public:
  NodeReader(const NodeProto& node, Attributes attributes, int64_t version,
             std::vector<Operand> operands, TensorReader& tensors);

  std::string_view op_type() const { return node_.op_type; }
  /// The version that the model imports of the node's domain.
  int64_t version() const { return version_; }
  /// For an operator that is defined as some version of another.
  void set_version(int64_t version) { version_ = version; }

  int input_count() const { return static_cast<int>(operands_.size()); }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool has_input(int index) const { return operand(index).slot != Slot::none; }
  bool has_output(int index) const;
  const Operand& operand(int index) const;
  /// Refuses the node if it has this input, or any from `count` on.
  void refuse_input(int index, std::string_view name) const;
  void limit_inputs(int count) const;
  void refuse_output(int index, std::string_view name) const;

  /// The input's type, if it is no core type. The node is refused if it has such an input and
  /// doesn't ask, unless that holds narrow integers.
  std::optional<DataType> carried(int index);
  /// Refuses the node unless the input has this carried type, or none.
  void expect_carried(int index, std::optional<DataType> type);
  void refuse_unheeded_types() const;
  /// Says that an output holds `type`, unless that is nothing or a core type.
  void gives(int index, std::optional<DataType> type);
  const std::map<int, DataType>& carried_outputs() const { return carried_outputs_; }

  bool has(std::string_view name) const { return attributes_.contains(name); }
  /// Accepts an attribute that can't change any result.
  void ignore(std::string_view name) { unread_.erase(name); }
  /// Refuses the node unless the attribute is absent or has this value.
  void expect(std::string_view name, int64_t value);
  [[noreturn]] void refuse_value(std::string_view name, std::string_view value) const;

  // An attribute with no default is required. Lists are empty by default.
  int64_t integer(std::string_view name, std::optional<int64_t> absent = {});
  std::optional<int64_t> optional_integer(std::string_view name);
  int64_t positive(std::string_view name, std::optional<int64_t> absent = {});
  bool flag(std::string_view name, bool absent = false);
  float real(std::string_view name, std::optional<float> absent = {});
  std::string_view string(std::string_view name, std::optional<std::string_view> absent = {});
  std::vector<int64_t> integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  std::vector<std::string_view> strings(std::string_view name);
  std::optional<DataType> type(std::string_view name);
  /// The same, and it need be no core type.
  std::optional<DataType> any_type(std::string_view name);
  const ValueInfoProto& value_type(std::string_view name);
  /// A dense or sparse tensor, or one or more numbers or strings.
  Elements elements(std::string_view name);
  /// The same, of a core type.
  Value tensor(std::string_view name);
  int64_t intern(std::string_view words) { return tensors_.intern({&words, 1}).front(); }
  const GraphProto& graph(std::string_view name);

  /// The attribute `name` before version `since`, and the input at `index` from then on.
  ListArgument list_argument(std::string_view name, int64_t since, int index);

  /// A string out of a set, of which the first is the default.
  template <class Result>
  Result choice(std::string_view name,
                std::initializer_list<std::pair<std::string_view, Result>> choices) {
    const std::string_view value = string(name, choices.begin()->first);
    for (const auto& [spelling, result] : choices) {
      if (spelling == value) return result;
    }
    refuse_value(name, value);
  }

  const Attributes& attributes() const { return attributes_; }
  const Attributes& unread() const { return unread_; }

  /// Makes the input at `index` the result of `lower`, which sees the node's own inputs. A shape
  /// can then depend on that result alone. Gives `index`.
  int prepare(int index, Lower lower) {
    prelude = {index, std::move(lower)};
    return index;
  }

  struct Prelude {
    int index;
    Lower lower;
  };
  std::optional<Prelude> prelude;
  /// QuantizeLinear says here what it makes, if that is known at load.
  std::optional<Encoding> quantizes_to;

 private:
  /// Null if it is absent, unless it is `required`.
  const AttributeProto* find(std::string_view name, AttributeType type, bool required);

  const NodeProto& node_;
  Attributes attributes_;
  Attributes unread_;
  int64_t version_;
  std::vector<Operand> operands_;
  std::set<int> heeded_;
  std::map<int, DataType> carried_outputs_;
  TensorReader& tensors_;
};

}  // namespace ulna::onnx
