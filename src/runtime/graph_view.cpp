#include <algorithm>

#include <ulna/backend/graph_view.hpp>

#include "base/fail.hpp"
#include "ops/op.hpp"
#include "runtime/view_access.hpp"

namespace ulna {
namespace {

template <class Type>
Type attribute_of(const NodeView& node, std::string_view name, std::string_view type_name) {
  const std::optional<Attribute::Value> found = node_of(node).op.attribute(name);
  if (!found) {
    fail(ErrorKind::invalid_argument, "{} has no attribute {}; it has [{}]", node.kind(),
         quote(name), join(node.attribute_names()));
  }
  const Type* value = std::get_if<Type>(&*found);
  if (!value) {
    fail(ErrorKind::invalid_argument, "attribute {} of {} is not {}", quote(name), node.kind(),
         type_name);
  }
  return *value;
}

/// The inputs or the outputs of some nodes, sorted, with repeats.
ValueIds sorted_operands(std::span<const NodeView> part, ValueIds Node::* operands) {
  ValueIds values;
  for (const NodeView& node : part)
    std::ranges::copy(node_of(node).*operands, std::back_inserter(values));
  std::ranges::sort(values);
  return values;
}

}  // namespace

const TensorInfo& TensorView::info() const {
  return graph_->info(ValueId{id_});
}

bool TensorView::is_constant() const {
  return graph_->is_constant(ValueId{id_});
}

Tensor TensorView::constant() const {
  check_argument(is_constant(), "{} is not a constant; ask is_constant() first", info());
  return (*graph_)[ValueId{id_}].tensor(*context_);
}

ConstantKey TensorView::constant_key() const {
  check_argument(is_constant(), "{} is not a constant; ask is_constant() first", info());
  const Key& key = (*graph_)[ValueId{id_}].constant.key();
  return {key.low, key.high};
}

const Constant& TensorView::lazy_constant() const {
  return (*graph_)[ValueId{id_}].constant;
}

std::string_view NodeView::kind() const {
  return node_of(*this).op.kind();
}

int NodeView::version() const {
  return node_of(*this).op.version(input_count());
}

const void* NodeView::op() const {
  return node_of(*this).op.data();
}

Key NodeView::key() const {
  return node_of(*this).op.key();
}

void NodeView::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  std::vector<const TensorInfo*> infos(inputs.size());
  std::ranges::transform(inputs, infos.begin(), [](const Tensor& input) { return &input.info(); });
  const Op& op = node_of(*this).op;
  const std::vector<TensorInfo> results = op.infer_tensors(infos, Encoding::of(output_info()));
  check_argument(std::ranges::equal(outputs, results, {}, &Tensor::info), "these inputs give {}",
                 join(results));
  op.evaluate(*context_, inputs, outputs);
}

std::string NodeView::name() const {
  return node_of(*this).op.title();
}

std::string NodeView::origin() const {
  return origin_of(*graph_, node_of(*this));
}

size_t NodeView::input_count() const {
  return node_of(*this).inputs.size();
}

size_t NodeView::output_count() const {
  return node_of(*this).outputs.size();
}

TensorView NodeView::input(size_t index) const {
  check_argument(index < input_count(), "the node has {} inputs, so there is no input {}",
                 input_count(), index);
  return tensor_view(*context_, *graph_, node_of(*this).inputs[index]);
}

TensorView NodeView::output(size_t index) const {
  check_argument(index < output_count(), "the node has {} outputs, so there is no output {}",
                 output_count(), index);
  return tensor_view(*context_, *graph_, node_of(*this).outputs[index]);
}

std::vector<std::string> NodeView::attribute_names() const {
  std::vector<std::string> names;
  for (const Attribute& attribute : node_of(*this).op.attributes()) {
    names.emplace_back(attribute.name);
  }
  return names;
}

int64_t NodeView::integer(std::string_view attribute) const {
  return attribute_of<int64_t>(*this, attribute, "an integer");
}

double NodeView::real(std::string_view attribute) const {
  return attribute_of<double>(*this, attribute, "a real number");
}

Shape NodeView::list(std::string_view attribute) const {
  return attribute_of<Shape>(*this, attribute, "a list");
}

std::string NodeView::word(std::string_view attribute) const {
  return std::string(attribute_of<std::string_view>(*this, attribute, "a word"));
}

std::shared_ptr<const void> NodeView::blob() const {
  const auto* compiled = node_of(*this).as<op::Precompiled>();
  return compiled ? compiled->blob : nullptr;
}

std::vector<NodeView> NodeView::replaced() const {
  const Node& node = node_of(*this);
  std::vector<NodeView> members;
  members.reserve(node.replaced_count);
  for (int32_t i = 0; i < node.replaced_count; ++i)
    members.push_back({*context_, *graph_, ~(node.first_replaced + i)});
  return members;
}

std::vector<TensorView> SubgraphView::inputs_of(std::span<const NodeView> part) const {
  const ValueIds computed = sorted_operands(part, &Node::outputs);
  const ValueIds read = sorted_operands(part, &Node::inputs);
  std::vector<bool> listed(read.size());
  std::vector<TensorView> inputs;
  for (const NodeView& node : part) {
    for (size_t i = 0; i < node.input_count(); ++i) {
      const ValueId value = value_of(node.input(i));
      if (node.input(i).is_constant() || std::ranges::binary_search(computed, value)) continue;
      const auto place = std::ranges::lower_bound(read, value) - read.begin();
      if (!listed[place]) inputs.push_back(node.input(i));
      listed[place] = true;
    }
  }
  return inputs;
}

std::vector<TensorView> SubgraphView::outputs_of(std::span<const NodeView> part) const {
  const ValueIds read = sorted_operands(part, &Node::inputs);
  std::vector<TensorView> outputs;
  for (const NodeView& node : part) {
    for (size_t i = 0; i < node.output_count(); ++i) {
      const ValueId value = value_of(node.output(i));
      if (std::ssize(std::ranges::equal_range(read, value)) < use_counts_[index_of(value)]) {
        outputs.push_back(node.output(i));
      }
    }
  }
  return outputs;
}

void Rewrite::leave_rest_untouched(const SubgraphView& subgraph) {
  std::vector<int32_t> placed;
  const auto note = [&](const std::vector<NodeView>& nodes) {
    for (const NodeView& node : nodes) placed.push_back(node.id());
  };
  for (const Substitution& substitution : substitutions) note(substitution.nodes);
  for (const Failure& failure : failures) note(failure.nodes);
  note(untouched);
  std::ranges::sort(placed);
  for (const NodeView& node : subgraph.nodes()) {
    if (!std::ranges::binary_search(placed, node.id())) untouched.push_back(node);
  }
}

}  // namespace ulna
