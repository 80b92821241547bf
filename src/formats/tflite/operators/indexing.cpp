#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/arithmetic.hpp"
#include "formats/common/indices.hpp"
#include "formats/tflite/node.hpp"

namespace ulna::tflite {
namespace {

/// Input `index` as stored values, for the operators that only move them.
Term stored_input(const TfliteNode& node, int index) {
  const Term x = node.input(index);
  return x.quantization().per_channel() ? x.relabel({}) : x;
}

Term index_input(const TfliteNode& node, int index) {
  const Term x = node.input(index);
  return lower::forbid_negative(x.type() == DataType::int16 ? x.cast(DataType::int32) : x);
}

// ---- Reading ----

Term gather(const TfliteNode& node) {
  const Term data = stored_input(node, 0);
  const Term indices = index_input(node, 1);
  int64_t batch_axes = node.settings.integer("batch_axes");
  if (batch_axes < 0) batch_axes += indices.rank();
  const op::Gather gather{data.axis(node.settings.integer("axis")), static_cast<int>(batch_axes)};
  return data.apply(gather, {indices});
}

Term gather_nd(const TfliteNode& node) {
  return stored_input(node, 0).apply(op::GatherSlices{}, {index_input(node, 1)});
}

/// Only the rows that are looked up become floats.
Term embedding_lookup(const TfliteNode& node) {
  const Term indices = index_input(node, 0);
  const DataType type = node.encoding().type;
  if (!is_float(type)) return stored_input(node, 1).gather(0, indices);
  const Term table = node.weights(1);
  const Quantization& quantization = table.quantization();
  if (!quantization.per_channel()) return to_real(table.gather(0, indices)).cast(type);
  check_supported(quantization.axis() == 0, "is not implemented for scales along axis {}",
                  quantization.axis());
  const Shape column = lower::along_axis(table.rank(), 0, table.extent(0));
  const auto rows = [&](Term all) { return to_real(all.gather(0, indices)); };
  Term steps = rows(table.relabel({}));
  if (std::ranges::any_of(quantization.zero_points(), [](int32_t zero) { return zero != 0; })) {
    steps = steps - rows(table.constant(Tensor::borrow(column, quantization.zero_points())));
  }
  const Term scales = rows(table.constant(Tensor::borrow(column, quantization.scales())));
  return (steps * scales).cast(type);
}

// ---- Writing ----

Term scatter_nd(const TfliteNode& node) {
  const Extents shape = node.known_shape(2);
  const Term updates = node.input(1).relabel({});
  const bool logical = updates.type() == DataType::boolean;
  return updates.filled(shape, 0).apply(
      op::ScatterSlices{logical ? ScatterKind::maximum : ScatterKind::add},
      {index_input(node, 0), updates});
}

Term sparse_to_dense(const TfliteNode& node) {
  const Extents shape = node.known_shape(1);
  const Term indices = index_input(node, 0).reshape({-1, shape.rank()});
  const Term values = node.input(2).relabel({}).broadcast({indices.extent(0)});
  const Term background = node.input(3).relabel({}).reshape({}).broadcast(shape);
  return background.apply(op::ScatterSlices{}, {indices, values});
}

/// Combines the rows of input 0 that input 1 gives one number. A negative number drops its row.
Term combine_segments(const TfliteNode& node, ScatterKind kind, int64_t count, double identity) {
  const Term data = node.input(0);
  Term numbers = node.input(1).cast(DataType::int64);
  check_model(count >= 0 && numbers.rank() <= data.rank(), "{} can't have {} segments of {}",
              data.shape(), count, numbers.shape());
  Extents shape = lower::without_axes(data.shape(), Axes::range(0, numbers.rank()));
  // Dropped rows go to an extra segment at the front.
  shape.insert(0, checked_add(count, 1));
  numbers = (numbers + 1).clamp({.min = 0});
  const Term all =
      data.filled(shape, identity).apply(op::ScatterSlices{kind}, {numbers.unsqueeze(-1), data});
  return all.slice(0, 1, count);
}

Term segment_sum(const TfliteNode& node) {
  const std::vector<int64_t> numbers = node.known_integers(1);
  return combine_segments(node, ScatterKind::add,
                          numbers.empty() ? 0 : checked_add(numbers.back(), 1), 0);
}

template <ScatterKind Kind>
Term unsorted_segments(const TfliteNode& node) {
  const DataType type = node.encoding().type;
  constexpr double greatest_float = std::numeric_limits<float>::max();
  double identity = Kind == ScatterKind::multiply ? 1 : 0;
  if (Kind == ScatterKind::maximum) identity = std::max(lowest_value(type), -greatest_float);
  if (Kind == ScatterKind::minimum) identity = std::min(highest_value(type), greatest_float);
  return combine_segments(node, Kind, node.known_integer(2), identity);
}

/// The starts stay run-time values, and are moved so that the update fits.
Term dynamic_update_slice(const TfliteNode& node) {
  const Term data = node.input(0);
  const Term update = node.input(1).relabel(data.quantization());
  const Term starts = node.input(2).cast(DataType::int64);
  const Extents whole = data.shape();
  const Extents part = update.shape();
  check_model(part.rank() == whole.rank() && starts.shape() == Extents{whole.rank()} &&
                  std::ranges::equal(part, whole, std::less_equal()),
              "{} can't be updated by {} at {} starts", whole, part, starts.shape());
  // The axes after the last that is partly updated move as whole rows.
  int outer = whole.rank();
  while (outer > 0 && part[outer - 1] == whole[outer - 1]) --outer;
  Term rows = starts.scalar(0);
  for (int axis = 0; axis < outer; ++axis) {
    Term places = node.iota(part[axis], DataType::int64);
    if (const Extent slack = whole[axis] - part[axis]; slack > 0) {
      const Term start = starts.slice(0, axis, 1).clamp({.min = 0});
      places = places + start.apply(BinaryKind::minimum, starts.scalar_of(slack));
    }
    rows = (rows * starts.scalar_of(whole[axis])).unsqueeze(-1) + places;
  }
  const Extent width = whole.elements(outer, whole.rank());
  const Extent count = part.elements(0, outer);
  const Term updated =
      data.reshape({whole.elements(0, outer), width})
          .apply(op::ScatterSlices{}, {rows.reshape({count, 1}), update.reshape({count, width})});
  return updated.reshape(whole);
}

/// `matrices`, with `diagonals` [..., min(rows, columns)] in place of their own.
Term with_diagonals(const TfliteNode& node, Term matrices, Term diagonals) {
  const Extents shape = matrices.shape();
  check_model(shape.rank() >= 2 && diagonals.rank() == shape.rank() - 1,
              "{} are not the diagonals of {}", diagonals.shape(), shape);
  const Extent rows = shape[shape.rank() - 2];
  const Term row = node.iota(rows, DataType::int32).unsqueeze(1);
  const Term mask = row.equals(node.iota(shape.back(), DataType::int32));
  diagonals = diagonals.relabel({}).unsqueeze(rows <= shape.back() ? -1 : -2);
  return mask.select(diagonals, matrices.relabel({}));
}

Term matrix_diag(const TfliteNode& node) {
  const Term diagonals = node.input(0).relabel({});
  Extents shape = diagonals.shape();
  shape.push_back(shape.back());
  return with_diagonals(node, diagonals.filled(shape, 0), diagonals);
}

Term matrix_set_diag(const TfliteNode& node) {
  return with_diagonals(node, node.input(0), node.input(1));
}

// ---- Making indices ----

Term one_hot(const TfliteNode& node) {
  const int64_t depth = node.known_integer(1);
  const Term on = node.input(2).relabel({});
  const Term off = node.input(3).relabel({});
  return lower::one_hot(node.input(0), depth, node.settings.integer("axis"), on, off);
}

void list_nonzero(const TfliteNode& node) {
  const auto [places, count] = lower::find_nonzero(node.input(0));
  node.lowering.set_trimmed_output(0, places, 0, count);
}

Term where(const TfliteNode& node) {
  const Term places = node.term(node.lowering.input(node.input_count() - 1));
  return lower::coordinates_of(places, node.input(0).shape(), 1).cast(node.encoding().type);
}

/// A binary search, which finds one bit of each result at a time.
Term bucketize(const TfliteNode& node) {
  const std::span<const double> stated = node.settings.reals("boundaries");
  // Entry `i` is the least value that has `i` boundaries at or below it.
  std::vector<double> limits(std::bit_ceil(stated.size() + 1), HUGE_VAL);
  limits[0] = -HUGE_VAL;
  std::ranges::transform(stated, limits.begin() + 1,
                         [](double limit) { return std::isnan(limit) ? -HUGE_VAL : limit; });
  std::ranges::sort(limits);
  Term x = node.input(0);
  if (x.type() != DataType::float32) x = x.cast(DataType::float64);
  const Term table = x.constant({std::ssize(limits)}, limits);
  Term bucket = node.scalar(DataType::int32, 0);
  for (int64_t bit = std::ssize(limits) / 2; bit > 0; bit /= 2) {
    const Term higher = bucket + bit;
    bucket = (x < table.gather(0, higher)).select(bucket, higher);
  }
  return bucket.clamp({.max = static_cast<double>(stated.size())}).broadcast(x.shape());
}

Term unique(const TfliteNode& node) {
  const Term x = node.input(0);
  lower::require_rank(x.shape(), 1, "the input");
  const std::vector<Term> found = x.unsqueeze(1).apply_all(op::Unique{});
  node.lowering.set_trimmed_output(0, x.gather(0, found[0]), 0, found[3]);
  node.set_output(1, found[1].cast(node.declared_output(1).info.type));
  return {};
}

}  // namespace

std::vector<Rule> indexing_rules() {
  using namespace types;
  using enum ScatterKind;
  return {
      {"BUCKETIZE", 1, f32 | f64 | indices, bucketize},
      {"DYNAMIC_UPDATE_SLICE", 6, any, dynamic_update_slice},
      {"EMBEDDING_LOOKUP", 6, floats | i8 | u8, embedding_lookup, 1},
      {"GATHER", 8, all, gather},
      {"GATHER_ND", 6, all, gather_nd},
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
      {.name = "WHERE", .version = 2, .types = any, .lower = where, .prepare = list_nonzero},
  };
}

}  // namespace ulna::tflite
