#include <algorithm>
#include <cstring>
#include <limits>
#include <unordered_map>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "formats/common/indices.hpp"
#include "formats/common/movement.hpp"
#include "formats/common/reductions.hpp"
#include "formats/tflite/call.hpp"

namespace ulna::tflite {
namespace {

using lower::checked_axis;

/// Input `index` as stored values, for the operators that only move them.
ValueId stored_input(Call& call, int index) {
  const ValueId x = call.input(index);
  return call.b.info(x).quantization.per_channel() ? call.b.relabel(x, {}) : x;
}

ValueId index_input(Call& call, int index) {
  Builder& b = call.b;
  const ValueId x = call.input(index);
  return lower::forbid_negative(b, b.type(x) == DataType::int16 ? b.cast(x, DataType::int32) : x);
}

ValueId filled(Builder& b, DataType type, const Shape& shape, double value) {
  return b.broadcast(b.scalar({type}, value), shape);
}

// ---- Reading ----

void gather(Call& call) {
  Builder& b = call.b;
  const ValueId data = stored_input(call, 0);
  const ValueId indices = index_input(call, 1);
  int64_t batch_axes = call.settings.integer("batch_axes");
  if (batch_axes < 0) batch_axes += b.rank(indices);
  const op::Gather gather{checked_axis(call.settings.integer("axis"), b.rank(data)),
                          static_cast<int>(batch_axes)};
  call.set_output(b.add(gather, {data, indices}));
}

void gather_nd(Call& call) {
  const ValueId data = stored_input(call, 0);
  call.set_output(call.b.add(op::GatherSlices{}, {data, index_input(call, 1)}));
}

/// Only the rows that are looked up become floats.
void embedding_lookup(Call& call) {
  Builder& b = call.b;
  const ValueId indices = index_input(call, 0);
  const DataType type = call.encoding().type;
  if (!is_float(type)) {
    call.set_output(b.add(op::Gather{}, {stored_input(call, 1), indices}));
    return;
  }
  const ValueId table = call.weights(1);
  const Quantization& quantization = b.info(table).quantization;
  if (!quantization.per_channel()) {
    call.set_output(b.cast(to_real(b, b.add(op::Gather{}, {table, indices})), type));
    return;
  }
  check_supported(quantization.axis() == 0, "is not implemented for scales along axis {}",
                  quantization.axis());
  const Shape column = lower::along_axis(b.rank(table), 0, b.shape(table)[0]);
  const auto rows = [&](ValueId all) { return to_real(b, b.add(op::Gather{}, {all, indices})); };
  ValueId steps = rows(b.relabel(table, {}));
  if (std::ranges::any_of(quantization.zero_points(), [](int32_t zero) { return zero != 0; })) {
    const ValueId zero_points = b.constant(Tensor::borrow(column, quantization.zero_points()));
    steps = b.binary(BinaryKind::subtract, steps, rows(zero_points));
  }
  const ValueId scales = rows(b.constant(Tensor::borrow(column, quantization.scales())));
  call.set_output(b.cast(b.binary(BinaryKind::multiply, steps, scales), type));
}

// ---- Writing ----

void scatter_nd(Call& call) {
  Builder& b = call.b;
  const Shape shape = call.shape(2);
  const ValueId updates = b.relabel(call.input(1), {});
  const bool logical = b.type(updates) == DataType::boolean;
  call.set_output(b.add(op::ScatterSlices{logical ? ScatterKind::maximum : ScatterKind::add},
                        {filled(b, b.type(updates), shape, 0), index_input(call, 0), updates}));
}

void sparse_to_dense(Call& call) {
  Builder& b = call.b;
  const Shape shape = call.shape(1);
  const ValueId listed = index_input(call, 0);
  const ValueId indices =
      b.reshape(listed, lower::complete_shape({-1, shape.rank()}, b.shape(listed).elements()));
  const ValueId values = b.broadcast(b.relabel(call.input(2), {}), {b.shape(indices)[0]});
  const ValueId background = b.broadcast(b.reshape(b.relabel(call.input(3), {}), {}), shape);
  call.set_output(b.add(op::ScatterSlices{}, {background, indices, values}));
}

/// Combines the rows of input 0 that input 1 gives one number. A negative number drops its row.
void combine_segments(Call& call, ScatterKind kind, int64_t count, double identity) {
  Builder& b = call.b;
  const ValueId data = call.input(0);
  ValueId numbers = b.cast(call.input(1), DataType::int64);
  check_model(count >= 0 && b.rank(numbers) <= b.rank(data), "{} can't have {} segments of {}",
              b.shape(data), count, b.shape(numbers));
  Shape shape = lower::without_axes(b.shape(data), Axes::range(0, b.rank(numbers)));
  // Dropped rows go to an extra segment at the front.
  shape.insert(0, checked_add(count, 1));
  numbers = b.clamp(b.binary(BinaryKind::add, numbers, 1.0), {.min = 0});
  const ValueId all = b.add(op::ScatterSlices{kind}, {filled(b, b.type(data), shape, identity),
                                                      lower::unsqueeze(b, numbers, -1), data});
  call.set_output(b.slice(all, 0, 1, count));
}

void segment_sum(Call& call) {
  const std::vector<int64_t> numbers = call.integers(1);
  combine_segments(call, ScatterKind::add, numbers.empty() ? 0 : checked_add(numbers.back(), 1), 0);
}

template <ScatterKind Kind>
void unsorted_segments(Call& call) {
  const DataType type = call.encoding().type;
  constexpr double greatest_float = std::numeric_limits<float>::max();
  double identity = Kind == ScatterKind::multiply ? 1 : 0;
  if (Kind == ScatterKind::maximum) identity = std::max(lowest_value(type), -greatest_float);
  if (Kind == ScatterKind::minimum) identity = std::min(highest_value(type), greatest_float);
  combine_segments(call, Kind, call.integer(2), identity);
}

/// The starts stay run-time values, and are moved so that the update fits.
void dynamic_update_slice(Call& call) {
  Builder& b = call.b;
  const ValueId data = call.input(0);
  const ValueId update = b.relabel(call.input(1), b.info(data).quantization);
  const ValueId starts = b.cast(call.input(2), DataType::int64);
  const Shape whole = b.shape(data);
  const Shape part = b.shape(update);
  check_model(part.rank() == whole.rank() && b.shape(starts) == Shape{whole.rank()} &&
                  std::ranges::equal(part, whole, std::less_equal()),
              "{} can't be updated by {} at {} starts", whole, part, b.shape(starts));
  // The axes after the last that is partly updated move as whole rows.
  int outer = whole.rank();
  while (outer > 0 && part[outer - 1] == whole[outer - 1]) --outer;
  ValueId rows = b.scalar({DataType::int64}, 0);
  for (int axis = 0; axis < outer; ++axis) {
    ValueId places = lower::iota(b, DataType::int64, part[axis]);
    if (const auto slack = static_cast<double>(whole[axis] - part[axis]); slack > 0) {
      places = b.binary(BinaryKind::add, places, b.clamp(b.slice(starts, 0, axis, 1), {0, slack}));
    }
    rows = b.binary(BinaryKind::multiply, rows, static_cast<double>(whole[axis]));
    rows = b.binary(BinaryKind::add, lower::unsqueeze(b, rows, -1), places);
  }
  const int64_t width = whole.elements(outer, whole.rank());
  const int64_t count = part.elements(0, outer);
  const ValueId updated =
      b.add(op::ScatterSlices{}, {b.reshape(data, {whole.elements(0, outer), width}),
                                  b.reshape(rows, {count, 1}), b.reshape(update, {count, width})});
  call.set_output(b.reshape(updated, whole));
}

/// `matrices`, with `diagonals` [..., min(rows, columns)] in place of their own.
ValueId with_diagonals(Builder& b, ValueId matrices, ValueId diagonals) {
  const Shape shape = b.shape(matrices);
  check_model(shape.rank() >= 2 && b.rank(diagonals) == shape.rank() - 1,
              "{} are not the diagonals of {}", b.shape(diagonals), shape);
  const int64_t rows = shape[shape.rank() - 2];
  const ValueId row = b.reshape(lower::iota(b, DataType::int32, rows), {rows, 1});
  const ValueId mask =
      b.binary(BinaryKind::equal, row, lower::iota(b, DataType::int32, shape.back()));
  diagonals = lower::unsqueeze(b, b.relabel(diagonals, {}), rows <= shape.back() ? -1 : -2);
  return b.select(mask, diagonals, b.relabel(matrices, {}));
}

void matrix_diag(Call& call) {
  Builder& b = call.b;
  const ValueId diagonals = call.input(0);
  Shape shape = b.shape(diagonals);
  shape.push_back(shape.back());
  call.set_output(with_diagonals(b, filled(b, b.type(diagonals), shape, 0), diagonals));
}

void matrix_set_diag(Call& call) {
  const ValueId matrices = call.input(0);
  call.set_output(with_diagonals(call.b, matrices, call.input(1)));
}

// ---- Making indices ----

void one_hot(Call& call) {
  const int64_t depth = call.integer(1);
  const ValueId indices = call.input(0);
  const ValueId on = call.b.relabel(call.input(2), {});
  const ValueId off = call.b.relabel(call.input(3), {});
  call.set_output(lower::one_hot(call.b, indices, depth, call.settings.integer("axis"), on, off));
}

void where(Call& call) {
  Builder& b = call.b;
  const auto [rows, count] = lower::nonzero_coordinates(b, call.input(0));
  call.operands.set_trimmed_output(0, b.cast(rows, call.encoding().type), 0, count);
}

void bucketize(Call& call) {
  Builder& b = call.b;
  const std::span<const double> limits = call.settings.reals("boundaries");
  const ValueId boundaries = b.reals({DataType::float64, {std::ssize(limits)}}, limits);
  const ValueId x = lower::unsqueeze(b, b.cast(call.input(0), DataType::float64), -1);
  const ValueId below = b.binary(BinaryKind::less, x, boundaries);
  const ValueId passed = b.cast(b.unary(UnaryKind::bitwise_not, below), DataType::int32);
  call.set_output(lower::reduce(b, passed, {ReduceKind::sum, Axes::only(b.rank(x) - 1)}, false));
}

/// Gives the distinct elements in order of appearance, where each element went, and their count.
void find_distinct(const Context& /*context*/, std::span<const Tensor> in,
                   std::span<const Tensor> out) {
  const size_t width = size_of(in[0].type());
  const std::span<std::byte> distinct = out[0].mutable_bytes();
  std::ranges::fill(distinct, std::byte{0});
  std::unordered_map<uint64_t, int64_t> places;
  for (size_t i = 0; i < in[0].size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &in[0].bytes()[i * width], width);
    if (in[0].type() == DataType::float32 && in[0].values<float>()[i] == 0) bits = 0;
    const auto [entry, added] = places.try_emplace(bits, std::ssize(places));
    if (added) std::memcpy(&distinct[entry->second * width], &in[0].bytes()[i * width], width);
    out[1].mutable_values<int64_t>()[i] = entry->second;
  }
  out[2].mutable_values<int64_t>()[0] = std::ssize(places);
}

void unique(Call& call) {
  Builder& b = call.b;
  const ValueId x = call.input(0);
  lower::require_rank(b.shape(x), 1, "the input");
  const TensorInfo places{DataType::int64, b.shape(x)};
  const TensorInfo count{DataType::int64, {1}};
  const auto found = b.on_host("unique", {x}, {b.info(x), places, count}, find_distinct);
  call.operands.set_trimmed_output(0, found[0], 0, found[2]);
  call.set_output(1, b.cast(found[1], call.declared_output(1).info.type));
}

}  // namespace

std::span<const Rule> indexing_rules() {
  using namespace types;
  using enum ScatterKind;
  static constexpr Rule rules[] = {
      {"BUCKETIZE", 1, f32 | f64 | indices, bucketize},
      {"DYNAMIC_UPDATE_SLICE", 6, any, dynamic_update_slice},
      {"EMBEDDING_LOOKUP", 6, floats | i8 | u8, embedding_lookup, 1},
      {"GATHER", 8, any, gather},
      {"GATHER_ND", 6, any, gather_nd},
      {"MATRIX_DIAG", 1, f32 | quantized | indices, matrix_diag},
      {"MATRIX_SET_DIAG", 1, f32 | quantized | indices, matrix_set_diag},
      {"ONE_HOT", 1, any, one_hot, 2},
      {"SCATTER_ND", 1, f32 | i8 | u8 | indices | boolean, scatter_nd, 1},
      {"SEGMENT_SUM", 1, f32 | i32, segment_sum},
      {"SPARSE_TO_DENSE", 3, any, sparse_to_dense, 2},
      {"UNIQUE", 1, f32 | quantized | indices, unique},
      {"UNSORTED_SEGMENT_MAX", 1, f32 | i32, unsorted_segments<maximum>},
      {"UNSORTED_SEGMENT_MIN", 1, f32 | i32, unsorted_segments<minimum>},
      {"UNSORTED_SEGMENT_PROD", 1, f32 | i32, unsorted_segments<multiply>},
      {"UNSORTED_SEGMENT_SUM", 1, f32 | i32, unsorted_segments<add>},
      {"WHERE", 2, any, where},
  };
  return rules;
}

}  // namespace ulna::tflite
