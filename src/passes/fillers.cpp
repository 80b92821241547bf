#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {

Replacement scatter_filler(Editor& editor, const Node& node) {
  const auto* gather = node.as<op::Gather>();
  if (!gather || gather->axis != 0 || !editor.is_constant(node.inputs[1])) return {};
  const auto joined = match_sole<op::Concat>(editor, node.inputs[0]);
  if (!joined || joined->axis != 0 || joined.node().inputs.size() != 2) return {};
  const Extents& shape = editor.shape(joined[0]);
  if (shape.rank() != 2 || shape.moves() || !editor.is_constant(joined[1]) ||
      editor.shape(joined[1])[0] != 1) {
    return {};
  }

  const int64_t rows = shape[0];
  std::vector<int64_t> sources = editor.read_integers(node.inputs[1]);
  std::vector<int64_t> gaps;
  for (int64_t place = 0; place < std::ssize(sources); ++place) {
    if (sources[place] < 0 || sources[place] > rows) return {};
    if (sources[place] == rows) gaps.push_back(place);
  }
  if (gaps.empty() || 2 * std::ssize(gaps) > rows) return {};
  for (const int64_t place : gaps) sources[place] = 0;

  const ValueId picks = editor.integers({DataType::int64, {std::ssize(sources)}}, sources);
  const ValueId places = editor.integers({DataType::int64, {std::ssize(gaps), 1}}, gaps);
  const ValueId filled =
      editor.add(op::ScatterSlices{}, {editor.add(op::Gather{}, {joined[0], picks}), places,
                                       editor.broadcast(joined[1], {std::ssize(gaps), shape[1]})});
  return editor.reshape(filled, editor.shape(node.outputs[0]));
}

}  // namespace ulna::passes
