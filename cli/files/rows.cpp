#include "files/rows.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace ulna::cli {
namespace {

bool is_fixed(const Shape& shape) {
  return std::ranges::count(shape, free_extent) == 0;
}

bool is_vector(const Shape& shape) {
  return std::ranges::count(shape, 1) >= shape.rank() - 1;
}

/// Whether `width` numbers are the last axis, or the last two, and so on.
bool spans_last_axes(size_t width, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape.elements(axis, shape.rank()) == width) return true;
  }
  return false;
}

}  // namespace

void Rows::add(const Row& row) {
  if (count_++ == 0) {
    first_ = row;
  } else {
    continued_ = continued_ && last_.numbers == first_.numbers && last_.trailing == 1;
  }
  if (!odd_ && row.numbers != first_.numbers) odd_ = row;
  any_trailing_ = any_trailing_ || row.trailing > 0;
  last_ = row;
}

void Rows::add_blank(size_t line) {
  if (count_ > 0 && !blank_) blank_ = line;
}

/// As in a program's source. A table's rows would all have the same count of cells.
bool Rows::is_wrapped_list() const {
  return continued_ && last_.numbers + last_.trailing <= first_.numbers;
}

void Rows::check_even(const TensorSpec& spec) const {
  if (!odd_) return;
  const Shape& declared = spec.info.shape;
  const bool one_reading = is_wrapped_list() || (is_vector(declared) && !any_trailing_);
  check_argument(is_fixed(declared) && one_reading,
                 "line {} has {}, but line {} has {}; fill in every cell of the table", odd_->line,
                 counted(odd_->numbers, "number"), first_.line, first_.numbers);
}

void Rows::check_width(const TensorSpec& spec, const Shape& shape) const {
  const Shape& declared = spec.info.shape;
  const size_t width = first_.numbers;
  if (is_fixed(declared)) {
    check_argument(count_ == 1 || width == 1 || is_vector(shape) || is_wrapped_list() ||
                       spans_last_axes(width, shape),
                   "line {} has {}, but input {} has shape {}; give it rows that span its last "
                   "axes, or all the numbers on one line",
                   first_.line, counted(width, "number"), quote(spec.name), declared);
    return;
  }

  Shape least = declared;
  std::ranges::replace(least, free_extent, 1);
  bool fits = spans_last_axes(width, shape);
  if (count_ == 1) {
    // One line is one sample, and so no batch.
    fits = shape == least || (is_vector(shape) && (shape.rank() == 1 || shape[0] == least[0]));
  } else if (width == 1) {
    fits = shape == least ? !any_trailing_ : is_vector(shape);
    check_argument(!fits || shape == least || blank_.value_or(last_.line) >= last_.line,
                   "line {} is blank, which in a column may be an empty cell; fill it in or take "
                   "it out",
                   blank_.value_or(0));
  }
  check_argument(fits,
                 "line {} has {}, but input {} has shape {}; give it rows that span its last axes, "
                 "or if the numbers are just a list, give --shape {}={} and put them on one line",
                 first_.line, counted(width, "number"), quote(spec.name), declared, spec.name,
                 join(shape, ","));
}

}  // namespace ulna::cli
