#pragma once

#include <type_traits>

#include "ops/ops.hpp"

namespace ulna {

/// Two members that are one attribute.
struct Pair {
  int64_t& first;
  int64_t& second;
};

/// Calls `field(name, member)` for each attribute of whichever operator it visits. Plug-ins and
/// saved models depend on these names, so none may change.
template <class Field>
class Fields {
 public:
  explicit Fields(Field& field) : field_(field) {}

  void operator()(op::Conv& op) { convolution(op); }
  void operator()(op::TransposedConv& op) { convolution(op); }
  void operator()(op::MatMul& op) {
    field_("transposed_b", op.transposed_b);
    add(op.bounds);
    add(op.rounding);
  }
  void operator()(op::Pool& op) {
    field_("kind", op.kind);
    add(op.window);
    field_("counted_before", op.counted_before);
    field_("counted_after", op.counted_after);
    add(op.bounds);
    add(op.rounding);
  }
  void operator()(op::Resize& op) {
    field_("kind", op.kind);
    field_("size", Pair{op.rows.size, op.columns.size});
    field_("step", Pair{op.rows.step, op.columns.step});
    field_("offset", Pair{op.rows.offset, op.columns.offset});
    field_("denominator", Pair{op.rows.denominator, op.columns.denominator});
    add(op.rounding);
  }
  void operator()(op::Softmax& op) {
    field_("axis", op.axis);
    field_("beta", op.beta);
    field_("log", op.log);
    add(op.rounding);
  }
  void operator()(op::Normalize& op) {
    add(op.axes);
    field_("epsilon", op.epsilon);
    field_("centered", op.centered);
  }
  void operator()(op::Attention& op) {
    field_("scale", op.scale);
    field_("interleaved_query", op.interleaved_query);
    field_("interleaved_key_value", op.interleaved_key_value);
    field_("interleaved_output", op.interleaved_output);
    field_("zero_undefined_rows", op.zero_undefined_rows);
    field_("masked_below", op.masked_below);
    field_("zero_masked_rows", op.zero_masked_rows);
  }
  void operator()(op::Lstm& op) {
    field_("reverse", op.reverse);
    field_("cell_min", op.cell_bounds.min);
    field_("cell_max", op.cell_bounds.max);
  }
  void operator()(op::Unary& op) {
    field_("kind", op.kind);
    field_("alpha", op.alpha);
    field_("beta", op.beta);
  }
  void operator()(op::Binary& op) {
    field_("kind", op.kind);
    add(op.bounds);
    add(op.rounding);
  }
  void operator()(op::Clamp& op) { add(op.bounds); }
  void operator()(op::Quantize& op) { add(op.rounding); }
  void operator()(op::Rescale& op) {
    add(op.bounds);
    add(op.rounding);
  }
  void operator()(op::Reduce& op) {
    field_("kind", op.kind);
    add(op.axes);
    add(op.rounding);
  }
  void operator()(op::Cumulate& op) {
    field_("kind", op.kind);
    field_("axis", op.axis);
  }
  void operator()(op::TopK& op) {
    field_("axis", op.axis);
    field_("count", op.count);
    field_("greatest", op.greatest);
  }
  void operator()(op::Fourier& op) { field_("inverse", op.inverse); }
  void operator()(op::Reshape& op) { field_("shape", op.shape); }
  void operator()(op::View& op) {
    field_("shape", op.shape);
    field_("axes", op.axes);
    field_("starts", op.starts);
    field_("steps", op.steps);
  }
  void operator()(op::Concat& op) { field_("axis", op.axis); }
  void operator()(op::Pad& op) {
    field_("before", op.before);
    field_("after", op.after);
  }
  void operator()(op::Gather& op) {
    field_("axis", op.axis);
    field_("batch_axes", op.batch_axes);
  }
  void operator()(op::GatherElements& op) { field_("axis", op.axis); }
  void operator()(op::GatherSlices& op) { field_("batch_axes", op.batch_axes); }
  void operator()(op::ScatterElements& op) {
    field_("kind", op.kind);
    field_("axis", op.axis);
  }
  void operator()(op::ScatterSlices& op) { field_("kind", op.kind); }
  void operator()(op::SuppressOverlaps& op) { field_("limit", op.limit); }
  void operator()(op::Custom& op) { field_("name", op.name); }
  void operator()(op::Precompiled& op) { field_("name", op.name); }
  template <class Kind>
    requires std::is_empty_v<Kind>
  void operator()(Kind& /*op*/) {}

 private:
  void add(Rounding& rounding) { field_("rounding", rounding); }
  void add(Axes& axes) { field_("axes", axes); }
  void add(Bounds& bounds) {
    field_("min", bounds.min);
    field_("max", bounds.max);
  }
  void add(Window& window) {
    field_("size", window.size);
    field_("stride", window.stride);
    field_("dilation", window.dilation);
    field_("pad_before", window.pad_before);
    field_("pad_after", window.pad_after);
  }
  template <class Convolution>
  void convolution(Convolution& op) {
    add(op.window);
    field_("groups", op.groups);
    add(op.bounds);
    add(op.rounding);
  }

  Field& field_;
};

}  // namespace ulna
