#pragma once

#include <optional>
#include <vector>

#include "graph/term.hpp"

// Back ends sum the products of 8-bit integers in an int32, which wraps. Importers keep to that
// where they can prove that it holds the sum, and widen the rest.

namespace ulna::lower {

/// The sums of a convolution, transposed convolution or matrix product of 8-bit integers. Sizes
/// are whole numbers, in doubles because they may be beyond any integer type.
class Accumulator {
 public:
  Accumulator(Op op, Term x, Term weights);

  int64_t channels() const { return channels_; }
  /// Throws unless it has one element for each channel.
  void check_bias(Term bias) const;
  /// No input takes the channel's sum farther from 0, before any bias. This reads the weights.
  double limit(int64_t channel);
  /// Whether an int32 holds the channel's sum with `bias`. The types alone settle that for ordinary
  /// layers, whose weights are then never read.
  bool holds(int64_t channel, double bias);
  /// The same for all channels. A bias that is not constant may be anything.
  bool holds(Term bias);

  /// The true sums, with an int32 or int64 bias: in int32 if that `holds` them, and else in int64.
  Term sums(Term bias = {});
  /// The true sums, rescaled to the quantised `result` and limited to the operator's bounds.
  Term rescaled(Term bias, const Encoding& result);

 private:
  Term sums_in_halves() const;
  void read_weights();

  Op op_;
  /// Without bounds or a rounding.
  Op plain_;
  Term x_;
  Term weights_;
  /// The axes of the weights that hold the output channels, and the input channels.
  int channel_axis_ = 0;
  int depth_axis_ = 0;
  Extent channels_ = 0;
  /// The limit for any weights of this type and shape.
  double loose_limit_ = 0;
  std::vector<double> limits_;
};

/// `x.apply`, but a product of 8-bit integers that gives a quantised result never wraps.
Term apply_without_wrapping(const Op& op, Term x, Term weights, Term bias,
                            const std::optional<Encoding>& result);

}  // namespace ulna::lower
