#include "files/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/parse.hpp"
#include "base/text_files.hpp"
#include "files/cells.hpp"

namespace ulna::cli {
namespace {

constexpr size_t npos = std::string_view::npos;

/// Collects the elements of one input.
class NumberReader {
 public:
  NumberReader(std::string_view content, const TensorSpec& spec)
      : spec_(spec),
        dialect_(content),
        fixed_(std::ranges::count(spec.info.shape, free_extent) == 0) {
    check_commas_separate();
    rows_ = read_cells(content, dialect_,
                       [this](std::string_view word, size_t line) { read_number(word, line); });
  }

  Tensor finish() const {
    check_argument(count() > 0, "the file has no numbers in it");
    check_argument(fixed_ || !dialect_.starts_by_counting || !has_fractions_ || rows_.count() == 1,
                   "the first row counts from 0, so it may be a heading; take it out, or if it is "
                   "data, start it with 0.0");
    rows_.check_even(spec_);
    Tensor tensor(spec_.info.type, shape());
    rows_.check_width(spec_, tensor.shape());
    std::ranges::copy(elements_, tensor.mutable_bytes().begin());
    return tensor;
  }

 private:
  size_t count() const { return elements_.size() / size_of(spec_.info.type); }

  /// A column with decimal commas looks like a table of pairs. Only an input that takes pairs, or
  /// takes no fractions, settles that.
  void check_commas_separate() const {
    int64_t width = 1;
    for (const int64_t extent : spec_.info.shape) {
      if (extent != 1) width = extent;
    }
    check_argument(dialect_.paired_line == 0 || width == 2 || !is_float(spec_.info.type),
                   "line {}: its comma may be a decimal mark, as input {} has shape {} and takes "
                   "no pairs; use a point for decimals, or a space between two numbers",
                   dialect_.paired_line, quote(spec_.name), spec_.info.shape);
  }

  /// Where a file has both marks, one of them groups thousands.
  void check_one_mark(std::string_view word, size_t line) const {
    if (word.find(',') == npos) return;
    check_argument(!dialect_.points,
                   "line {}: {} has a comma, and the file has points too; use one of them for "
                   "decimals, and leave out marks for thousands",
                   line, quote_start(word));
  }

  void read_number(std::string_view word, size_t line) {
    std::string plain(word.substr(word.starts_with('+') ? 1 : 0));
    if (dialect_.decimal_commas()) std::ranges::replace(plain, ',', '.');
    if (equals_in_any_case(plain, "true")) plain = "1";
    if (equals_in_any_case(plain, "false")) plain = "0";
    const std::optional<double> value = parse_number<double>(plain);
    if (!value) {
      fail(ErrorKind::invalid_argument,
           "line {}: {} is not a number; an input is .npy, JPEG, PNG, BMP, or text with nothing "
           "but numbers, so leave out headings, units and marks for thousands",
           line, quote_start(word));
    }
    check_one_mark(word, line);
    has_fractions_ = has_fractions_ || plain.find('.') != npos;
    if (!append(plain, *value)) {
      fail(ErrorKind::invalid_argument, "line {}: input {} needs {}, which can't hold {}{}", line,
           quote(spec_.name), spec_.info.type, trim(quote_start(word), "\""),
           spec_.info.quantization ? "; give the quantised integers" : "");
    }
    // The exact count helps with a near miss, but isn't worth reading a vast file for.
    constexpr size_t counted_excess = 1 << 20;
    if (fixed_ && spec_.has_rank && count() % counted_excess == 0) {
      const uint64_t needed = spec_.info.shape.elements();
      check_argument(count() < needed + counted_excess,
                     "input {} has shape {} and needs {}, but the file has over {}",
                     quote(spec_.name), spec_.info.shape, counted(needed, "number"), count());
    }
  }

  /// Whether the input's type holds the number, give or take a float's rounding.
  bool append(std::string_view word, double value) {
    const DataType type = spec_.info.type;
    elements_.resize(elements_.size() + size_of(type));
    std::byte* element = &*(elements_.end() - static_cast<ptrdiff_t>(size_of(type)));
    // Doubles would round the largest 64-bit integers.
    if (is_integer(type) && size_of(type) == 8 && std::abs(value) >= 0x1p53) {
      const auto store = [element](auto whole) {
        if (whole) std::memcpy(element, &*whole, sizeof *whole);
        return whole.has_value();
      };
      return type == DataType::int64 ? store(parse_number<int64_t>(word))
                                     : store(parse_number<uint64_t>(word));
    }
    double stored = 0;
    store_elements(type, std::span(&value, 1), element);
    load_elements(type, element, std::span(&stored, 1));
    return is_float(type) ? std::isinf(stored) == std::isinf(value) : stored == value;
  }

  Shape shape() const {
    const size_t total = count();
    const Shape& declared = spec_.info.shape;
    const auto free_axes = std::ranges::count(declared, free_extent);
    // One line is one sample, which settles every free extent but the last.
    check_argument(spec_.has_rank && (free_axes <= 1 || rows_.count() == 1),
                   "its {} could fill input {} in several ways; give the shape with --shape",
                   counted(total, "number"), quote(spec_.name));
    Shape shape = declared;
    std::ranges::replace(shape, free_extent, 1);
    const int64_t unit = shape.elements();
    for (int axis = shape.rank() - 1; axis >= 0 && unit > 0; --axis) {
      if (declared[axis] != free_extent) continue;
      shape[axis] = static_cast<int64_t>(total) / unit;
      break;
    }
    check_argument(shape.elements() == total,
                   "input {} has shape {} and needs {}{}, but the file has {}", quote(spec_.name),
                   declared, free_axes > 0 ? "a multiple of " : "", counted(unit, "number"), total);
    return shape;
  }

  const TensorSpec& spec_;
  Dialect dialect_;
  /// Whether the input has no free extent.
  bool fixed_;
  Rows rows_;
  bool has_fractions_ = false;
  std::vector<std::byte> elements_;
};

}  // namespace

Tensor parse_numbers(std::string_view content, const TensorSpec& spec) {
  check_argument(!content.starts_with("PK\x03\x04"),
                 "this is an archive, such as .npz or .xlsx; save one array as .npy or text");
  const std::string decoded = to_utf8(content);
  check_argument(decoded.find('\0') == npos,
                 "the file isn't .npy, JPEG, PNG, BMP or text; convert it to one of those");
  return NumberReader(decoded, spec).finish();
}

}  // namespace ulna::cli
