#include <algorithm>
#include <numeric>

#include "base/data_type.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// Bounds the search behind each node.
constexpr size_t max_nodes = 24;

bool is_narrow(const ValueInfo& info) {
  return is_integer(info.type) && size_of(info.type) <= 2;
}

/// Whether a table may hold this node's results. It is made for inputs that may never occur, so
/// the node must have a result for all of them.
bool can_tabulate(const Editor& editor, const Node& node) {
  if (!node.op.is_elementwise() || editor.info(node.outputs[0]).quantization.per_channel())
    return false;
  if (node.as<op::Lookup>()) return editor.is_constant(node.inputs[1]);
  const auto* binary = node.as<op::Binary>();
  return !binary || is_float(editor.type(node.inputs[0])) || binary->kind < BinaryKind::divide ||
         binary->kind > BinaryKind::power;
}

/// Element-wise nodes whose result depends on a single narrow integer.
class TableSource {
 public:
  explicit TableSource(Editor& editor) : editor_(editor) {}

  /// Adds `node`, after the nodes between it and the argument. False if there is no such source.
  bool collect(const Node& node) {
    if (std::ranges::find(nodes_, &node) != nodes_.end()) return true;
    if (++visited_ > max_nodes || !can_tabulate(editor_, node)) return false;
    for (const ValueId id : node.inputs) {
      if (!collect_operand(id)) return false;
      if (node.as<op::Lookup>()) break;
    }
    nodes_.push_back(&node);
    return true;
  }

  /// Vector arithmetic beats a table for one node. A large table pays only for float functions.
  bool pays() const {
    if (!argument_ || nodes_.size() < 2) return false;
    return is_8_bit(editor_.type(*argument_)) ||
           std::ranges::any_of(nodes_, [](const Node* node) { return node->as<op::Unary>(); });
  }

  ValueId argument() const { return *argument_; }

  /// Runs the nodes on every value of the argument, as folded constants.
  ValueId table() {
    ValueIds results;
    const ValueId arguments = every_value(editor_.encoding(*argument_));
    for (const Node* node : nodes_) {
      ValueIds inputs = node->inputs;
      for (ValueId& id : inputs) {
        const auto step = std::ranges::find(nodes_, editor_.producer(id));
        if (step != nodes_.end()) {
          id = results[step - nodes_.begin()];
        } else {
          id = id == *argument_ ? arguments : editor_.reshape(id, {editor_.shape(id).elements()});
        }
      }
      results.push_back(editor_.repeat(*node, std::move(inputs)));
    }
    return results.back();
  }

 private:
  bool collect_operand(ValueId id) {
    const ValueInfo& info = editor_.info(id);
    if (editor_.is_constant(id)) return info.shape.elements() == 1;
    const Node* producer = editor_.producer(id);
    const bool extends_table = producer && producer->as<op::Lookup>() && is_8_bit(info.type) &&
                               can_tabulate(editor_, *producer) &&
                               is_8_bit(editor_.type(producer->inputs[0]));
    if (!is_narrow(info) || extends_table) return producer && collect(*producer);
    if (!argument_) argument_ = id;
    return argument_ == id && !info.quantization.per_channel();
  }

  ValueId every_value(const Encoding& encoding) {
    const DataType type = encoding.type;
    const TensorInfo info{type, {is_8_bit(type) ? 256 : 65536}, encoding.quantization};
    const auto fill = [type, count = info.shape[0]](const Context& /*context*/,
                                                    std::span<std::byte> memory) {
      std::vector<int64_t> values(count);
      std::iota(values.begin(), values.end(), static_cast<int64_t>(lowest_value(type)));
      store_elements(type, values, memory.data());
    };
    const Key key = Key{}.with("every value", type);
    return editor_.constant(info, Constant::derived(key, info.bytes(), fill));
  }

  Editor& editor_;
  std::optional<ValueId> argument_;
  /// In running order.
  std::vector<const Node*> nodes_;
  size_t visited_ = 0;
};

}  // namespace

Replacement tabulate(Editor& editor, const Node& node) {
  const ValueInfo& result = editor.info(node.outputs[0]);
  if (!is_narrow(result)) return {};
  TableSource source(editor);
  if (!source.collect(node) || !source.pays()) return {};
  return editor.reshape(editor.add(op::Lookup{}, {source.argument(), source.table()}),
                        result.shape);
}

}  // namespace ulna::passes
