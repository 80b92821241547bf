// The order of the rewrites. To add one:
//
//   1. Write `Replacement my_rewrite(Editor&, const Node&)` in a file of this folder. clamps.cpp is
//      a short example, and match.hpp has what recognises the nodes behind a value.
//   2. Declare it in rewrites.hpp.
//   3. Name it in one of the sweeps of `simplify`, below.
//
// A rewrite turns core operators into core operators, and suits every back end. To fuse nodes into
// one kernel instead, see `Backend::rewrite` and <ulna/backend/epilogue.hpp>.

#include "passes/passes.hpp"

#include "ops/precision.hpp"
#include "passes/rewrites.hpp"

namespace ulna {
namespace {

/// Whether Ulna's own formula could be more than a step from the source's result.
bool needs_source_rounding(const Graph& graph, const Node& node) {
  // LiteRT defines its 16-bit softmax by tables.
  if (node.as<op::Softmax>()) return graph.info(node.inputs[0]).type == DataType::int16;
  const auto* binary = node.as<op::Binary>();
  return binary && binary->rounding != Rounding::nearest_even &&
         !is_precise(binary->kind, Encoding::of(graph.info(node.inputs[0])),
                     Encoding::of(graph.info(node.inputs[1])),
                     Encoding::of(graph.info(node.outputs[0])));
}

void use_default_rounding(Graph& graph) {
  const Attribute usual{"rounding", "nearest_even"};
  for (Node& node : graph.nodes) {
    const bool differs = node.op.attribute(usual.name).value_or(usual.value) != usual.value;
    if (differs && !needs_source_rounding(graph, node)) node.op = node.op.with(usual);
  }
}

/// One walk over the graph. At each node, the first rewrite that matches applies.
template <class... Rewrites>
void sweep(passes::Editor& editor, Rewrites... rewrites) {
  editor.sweep([&](const Node& node) {
    passes::Replacement replacement;
    static_cast<void>(((replacement = rewrites(editor, node)) || ...));
    return replacement;
  });
}

void settle_layout(passes::Editor& editor, const PassOptions& options) {
  using namespace passes;
  sweep(editor, merge_transpositions, merge_reshapes, SinkTranspositions(editor));
  // Any transpositions that are still on both sides of a node are there for it alone.
  const SinkTranspositions left(editor);
  bool moved = false;
  editor.sweep([&](const Node& node) {
    Replacement result = left.meets_another(node) ? keep_planes(editor, node) : Replacement();
    if (!result && options.takes_overlap_add)
      result = overlap_transposed_conv(editor, node, left.meets_another(node));
    moved = moved || result;
    return result;
  });
  if (moved) sweep(editor, merge_transpositions, merge_reshapes, SinkTranspositions(editor));
}

}  // namespace

Graph simplify(const Context& context, Graph graph, const PassOptions& options) {
  using namespace passes;
  if (!options.exact) use_default_rounding(graph);
  Editor editor(context, std::move(graph));

  editor.sweep([&](const Node& node) {
    if (!has_formula(node) && !is_recurrent(node)) return Replacement();
    if (!options.is_unknown || !options.is_unknown(node)) return Replacement();
    return is_recurrent(node) ? unroll_recurrence(editor, node) : expand_to_formula(editor, node);
  });
  // Tidy up, so that patterns have fewer forms.
  sweep(editor, drop_idle_node, drop_idle_operands, merge_reshapes, merge_transpositions,
        gather_to_view, ExpandBlocks{options.takes_blocks}, WidenHalfFloats(), DropDuplicates());
  // Recognise what exporters took apart, before anything moves or absorbs the parts.
  sweep(editor, merge_reshapes, merge_transpositions, recognize_gelu, recognize_normalization,
        fold_into_normalization, recognize_softmax, recognize_log_softmax, recognize_attention,
        fold_head_transpositions);
  sweep(editor, fuse_clamp, recognize_activation);
  settle_layout(editor, options);
  // Fuse what are now neighbours.
  sweep(editor, drop_idle_node, merge_views, merge_concatenations, slice_one_part, view_to_reshape,
        merge_reshapes, sink_reshape, sink_padding, fold_padding, fold_cropping,
        fold_transposed_operand, fold_into_weights, fold_into_integer_bias, merge_scalings,
        fuse_clamp, expand_power, tabulate, DropDuplicates());
  // Spare products needless work, now that they hold their bias and bounds.
  sweep(editor, one_hot_to_gather, convolve_before_upsampling, convolve_repeated_pixel_once,
        hoist_row_slice, merge_transpositions_across_reshape, merge_reshapes);
  if (options.takes_scatters) sweep(editor, scatter_filler);
  // Read weights in the width that they are stored in.
  if (options.takes_blocks) sweep(editor, multiply_by_blocks, gather_before_widening);

  return std::move(editor).finish();
}

}  // namespace ulna
