#include "backends/cpu/products/state_product.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/recurrent.hpp"
#include "backends/cpu/products/packing.hpp"
#include "base/text.hpp"
#include "graph/fold.hpp"

namespace ulna::cpu {
namespace {

/// Some `bytes` of a constant, each with the bits of `flip` changed.
Constant part_of(const Constant& whole, Range bytes, std::byte flip) {
  const auto fill = [=](const Context& context, std::span<std::byte> part) {
    const Buffer source = whole.get(context);
    std::ranges::transform(source.bytes.subspan(bytes.first, bytes.count), part.begin(),
                           [=](std::byte x) { return x ^ flip; });
  };
  return Constant::derived(whole.key().with("part", bytes.first, bytes.count, flip), bytes.count,
                           fill);
}

/// Some rows of a quantised matrix.
StripSource quantized_rows(const TensorView& matrix, Range rows) {
  const TensorInfo& info = matrix.info();
  const int64_t depth = info.shape[1];
  const int offset = info.type == DataType::int8 ? 128 : 0;
  std::vector<float> scales;
  std::vector<float> zero_points;
  for (int64_t row = rows.first; row < rows.end(); ++row) {
    scales.push_back(info.quantization.scale(row));
    zero_points.push_back(static_cast<float>(int64_t{info.quantization.zero_point(row)} + offset));
  }
  return {.storage = kernels::Storage::bytes,
          .format = {8, depth, depth},
          .columns = rows.count,
          .codes = part_of(matrix.lazy_constant(), {rows.first * depth, rows.count * depth},
                           static_cast<std::byte>(offset)),
          .scales = Constant::copy_of(std::as_bytes(std::span(scales))),
          .zero_points = Constant::copy_of(std::as_bytes(std::span(zero_points)))};
}

/// Some rows of a matrix that was widened from 16-bit floats.
StripSource half_rows(const TensorView& matrix, Range rows) {
  StripSource source = StripSource::of_floats(matrix, false);
  const int64_t row_bytes = 2 * source.format.depth;
  source.codes = part_of(source.codes, {rows.first * row_bytes, rows.count * row_bytes}, {});
  source.columns = rows.count;
  return source;
}

bool has_half_rows(const TensorView& matrix) {
  const Value value{matrix.info(), matrix.lazy_constant()};
  if (!has_narrow_source(value)) return false;
  const MatrixSource source(value);
  return source.is_half() && !source.transposed;
}

}  // namespace

StateProduct::StateProduct(const NodeView& node, const Weights& weights,
                           op::InputPrecision precision, const Target& target)
    : set_(target.kernels),
      weights_(weights),
      direction_rows_(node.input_info(weights.input).shape[0] / weights.directions),
      depth_(node.input_info(weights.input).shape[1]),
      is_constant_(node.input(weights.input).is_constant()),
      asymmetric_(precision == op::InputPrecision::asymmetric_int8_rows) {
  const TensorView matrix = node.input(weights.input);
  if (matrix.info().quantization && (precision != op::InputPrecision::floats || target.fast_math))
    integers_ = &set_->byte_strips;
  if (matrix.info().quantization || has_half_rows(matrix)) {
    make_strips(node, target);
    return;
  }
  width_ = set_->recurrent.panel_width;
  padded_columns_ = round_up(weights.rows.count, width_);
  if (!is_constant_) return;
  const Constant& source = matrix.lazy_constant();
  const auto fill = [layout = *this, source](const Context& context, std::span<std::byte> to) {
    layout.pack(source.get(context).bytes.data(), to.data());
  };
  const Key key = source.key().with("state panels", matrix.info().shape, weights.directions,
                                    weights.rows.first, weights.rows.count, width_);
  panels_ = streamed_weights(node.context(), key, all_panel_bytes(), fill);
}

void StateProduct::make_strips(const NodeView& node, const Target& target) {
  const TensorView matrix = node.input(weights_.input);
  for (int direction = 0; direction < weights_.directions; ++direction) {
    const Range rows{direction * direction_rows_ + weights_.rows.first, weights_.rows.count};
    const Strips& strips = strips_.emplace_back(
        node.context(),
        matrix.info().quantization ? quantized_rows(matrix, rows) : half_rows(matrix, rows),
        target);
    if (asymmetric_) column_sums_.push_back(strips.column_sums(node.context(), target));
  }
  // The kernels read four strips at once, and each piece starts those streams anew.
  constexpr int64_t piece_bytes = 64 << 10;
  width_ = strips_[0].lanes();
  padded_columns_ = round_up(weights_.rows.count, width_);
  piece_ = 4 * width_ * ceil_div(piece_bytes, 4 * strips_[0].format().strip_bytes);
}

std::string StateProduct::name() const {
  if (strips_.empty()) return "f32";
  return text("{}*{}", std::string_view(integers_ ? "i8" : "f32"), strips_[0].name());
}

int64_t StateProduct::weight_bytes() const {
  if (strips_.empty()) return padded_columns_ * depth_ * kernels::unit_bytes;
  return padded_columns_ / width_ * strips_[0].format().strip_bytes;
}

uint64_t StateProduct::staging_bytes(int64_t rows) const {
  if (integers_ == nullptr) return 0;
  return round_up(rows, integers_->tile_rows) * integers_->row_bytes(strips_[0].format());
}

double StateProduct::cycles(int64_t rows) const {
  // Fetching the weights takes as long as multiplying two rows.
  const int64_t vectors = padded_columns() / set_->floats.lanes * depth_;
  return static_cast<double>(vectors) * static_cast<double>(std::max<int64_t>(rows, 2)) /
         (integers_ ? 4 : 2);
}

void StateProduct::pack(const std::byte* matrix, std::byte* to) const {
  const int64_t row_bytes = depth_ * kernels::unit_bytes;
  for (int direction = 0; direction < weights_.directions; ++direction) {
    for (int64_t first = 0; first < weights_.rows.count; first += width_, to += panel_bytes()) {
      const int64_t row = direction * direction_rows_ + weights_.rows.first + first;
      const int64_t count = std::min(width_, weights_.rows.count - first);
      if (count < width_) std::memset(to, 0, panel_bytes());
      set_->moves.transpose(
          {matrix + row * row_bytes, row_bytes, to, width_ * kernels::unit_bytes, count, depth_});
    }
  }
}

void StateProduct::multiply(const Step& step, Range columns) const {
  kernels::InputRows input = step.state;
  if (integers_ != nullptr) {
    integers_->quantize(strips_[0].format(), input, asymmetric_, step.staging);
    input = {step.staging, 0, input.count};
  }
  const auto run = [&](Range part) {
    return strips_.empty() ? multiply_panels(step, part) : multiply_strips(step, input, part);
  };
  if (step.threads == 1) return run(columns);
  // One share for each thread, which then keeps the same weights in its cache at every step.
  const int64_t share = round_up(ceil_div(columns.count, step.threads), width_);
  parallel_for(step.context, step.threads, ceil_div(columns.count, share), [&](int64_t i, int) {
    run({columns.first + i * share, std::min(share, columns.count - i * share)});
  });
}

void StateProduct::multiply_panels(const Step& step, Range columns) const {
  const std::byte* const panels =
      (is_constant_ ? panels_.bytes.data() : step.packed) + step.direction * weight_bytes();
  set_->recurrent.multiply(
      {.state = reinterpret_cast<const float*>(step.state.data),
       .rows = step.state.count,
       .stride = step.state.stride / kernels::unit_bytes,
       .depth = depth_,
       .panels = reinterpret_cast<const float*>(panels) + columns.first * depth_,
       .panel_count = columns.count / width_,
       .last_first = step.last_first,
       .products = step.products + columns.first,
       .product_stride = step.product_stride});
}

void StateProduct::multiply_strips(const Step& step, const kernels::InputRows& input,
                                   Range columns) const {
  const Strips& strips = strips_[step.direction];
  const auto kernel = integers_ ? integers_->multiply : set_->float_strips.multiply;
  kernels::StripProduct product{.input = input,
                                .results = {.stride = step.product_stride * kernels::unit_bytes}};
  const int64_t pieces = ceil_div(columns.count, piece_);
  for (int64_t i = 0; i < pieces; ++i) {
    const int64_t column = columns.first + (step.last_first ? pieces - 1 - i : i) * piece_;
    product.weights = strips.at(column);
    if (asymmetric_) product.column_sums = column_sums_[step.direction].as<float>() + column;
    product.results.data = bytes_of(step.products + column);
    product.results.columns = std::min(piece_, columns.end() - column);
    kernel(strips.format(), product, {});
  }
}

}  // namespace ulna::cpu
