#include "formats/common/reductions.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "formats/common/formulas.hpp"
#include "formats/common/indices.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/axes.hpp"

namespace ulna::onnx {
namespace {

/// Reduces the first input along `axes`, and keeps them.
using Reducer = Term (*)(const OnnxNode& node, Axes axes);

template <ReduceKind kind>
Term extremum(const OnnxNode& node, Axes axes) {
  const Term x = node.stored(0);
  return (x.elements() == 0 ? real(x) : x).reduce(kind, axes);
}

template <ReduceKind kind>
Term total(const OnnxNode& node, Axes axes) {
  const std::optional<Encoding> target = node.target_for(node.weights(0));
  return (target ? node.weights(0) : node.input(0)).apply(op::Reduce{kind, axes}, {}, target);
}

Term product(const OnnxNode& node, Axes axes) {
  return node.input(0).reduce(ReduceKind::product, axes);
}

Term l1(Term x, Axes axes) {
  return x.apply(UnaryKind::abs).reduce(ReduceKind::sum, axes);
}

Term sum_square(Term x, Axes axes) {
  return (x * x).reduce(ReduceKind::sum, axes);
}

Term l2(const OnnxNode& node, Axes axes) {
  const Term x = node.input(0);
  // An integer's square can't overflow a float64, and scaling it could cost a whole result its
  // exactness.
  const Term length = is_float(x.type()) ? lower::norm(x.widen(), axes, 2)
                                         : lower::plain_norm(x.cast(DataType::float64), axes, 2);
  return length.cast(x.type());
}

Term log_sum(Term x, Axes axes) {
  return x.reduce(ReduceKind::sum, axes).apply(UnaryKind::log);
}

Term log_sum_exp(Term x, Axes axes) {
  const Term peak = x.reduce(ReduceKind::maximum, axes);
  const Term shift = (peak.apply(UnaryKind::abs) < HUGE_VAL).select(peak, x.scalar(0));
  return log_sum((x - shift).apply(UnaryKind::exp), axes) + shift;
}

template <Term (*formula)(Term, Axes), bool needs_floats>
Term composed(const OnnxNode& node, Axes axes) {
  const Term x = node.input(0);
  const bool converts = needs_floats && !is_float(x.type());
  return formula(converts ? x.cast(DataType::float64) : x.widen(), axes).cast(x.type());
}

Lower read_reduction(NodeReader& reader, Reducer reducer, int axes_input_since) {
  const ListArgument argument = reader.list_argument("axes", axes_input_since, 1);
  const bool keep = reader.flag("keepdims", true);
  const bool empty_means_none = reader.flag("noop_with_empty_axes");
  return [=](const OnnxNode& node) {
    const int rank = node.weights(0).rank();
    const std::vector<int64_t> listed = argument.read(node).value_or(std::vector<int64_t>());
    const bool all = listed.empty() && !empty_means_none;
    const Axes axes = all ? Axes::range(0, rank) : lower::checked_axes(listed, rank);
    const Term result = reducer(node, axes);
    return keep ? result : result.reshape(lower::without_axes(result.shape(), axes));
  };
}

template <Reducer reducer, int axes_input_since = 18>
Lower reduction(NodeReader& reader) {
  return read_reduction(reader, reducer, axes_input_since);
}

template <bool greatest>
Lower arg_extremum(NodeReader& reader) {
  const int64_t axis = reader.integer("axis", 0);
  const lower::ArgExtremum options{greatest, reader.flag("keepdims", true),
                                   reader.flag("select_last_index")};
  return [=](const OnnxNode& node) { return lower::arg_extremum(node.stored(0), axis, options); };
}

template <ReduceKind kind>
Lower cumulation(NodeReader& reader) {
  const bool exclusive = reader.flag("exclusive");
  const bool reverse = reader.flag("reverse");
  return [=](const OnnxNode& node) {
    const Term x = node.input(0);
    return x.apply(op::Cumulate{kind, x.axis(node.known_integer(1)), exclusive, reverse});
  };
}

/// Each step doubles the run of elements that a result covers.
Lower log_cum_sum_exp(NodeReader& reader) {
  return [axis = reader.integer("axis", 0)](const OnnxNode& node) {
    Term y = node.input(0).widen();
    const Extent length = y.extent(axis);
    for (int64_t run = 1; run < length; run *= 2) {
      const Term later =
          lower::log_add_exp(y.slice(axis, 0, length - run), y.slice(axis, run, length - run));
      y = concat({y.slice(axis, 0, run), later}, axis);
    }
    return y.cast(node.input(0).type());
  };
}

Lower top_k(NodeReader& reader) {
  const int64_t axis = reader.integer("axis", -1);
  const bool greatest = reader.flag("largest", true);
  // Unsorted results may come in any order, so sorted ones serve.
  reader.ignore("sorted");
  const std::optional<int64_t> count =
      reader.version() < 10 ? std::optional(reader.integer("k")) : std::nullopt;
  return [=](const OnnxNode& node) {
    const Term x = node.stored(0);
    const Op op = op::TopK{.axis = x.axis(axis), .greatest = greatest};
    const std::vector<Term> results =
        x.apply_all(op.with_extent("count", count ? Extent(*count) : node.known_extent(1)));
    node.set_output(1, results[1]);
    return results[0];
  };
}

/// The negative log likelihood of labels, given scores that are logarithms or, with `normalizes`,
/// that still need a softmax.
template <bool normalizes>
class Loss {
 public:
  explicit Loss(NodeReader& reader)
      : ignored_(reader.optional_integer("ignore_index")),
        kind_(reader.choice<std::optional<ReduceKind>>(
            "reduction", {{"mean", ReduceKind::mean}, {"sum", ReduceKind::sum}, {"none", {}}})) {}

  Term operator()(const OnnxNode& node) const {
    const DataType type = node.input(0).type();
    Term scores = node.input(0).widen();
    if (normalizes) {
      scores = scores.apply(op::Softmax{.axis = scores.axis(1), .log = true});
      node.set_output(1, scores.cast(type));
    }
    Term labels = node.input(1).cast(DataType::int64);
    const Term counted = ignored_ ? labels.apply(BinaryKind::not_equal, node.integer(*ignored_))
                                  : node.scalar(DataType::boolean, 1);
    labels = counted.select(labels, node.integer(0));
    const Term weights = node.has_input(2) ? node.input(2).widen().gather(0, labels)
                                           : scores.filled(labels.shape(), 1);
    const Term picked = scores.apply(op::GatherElements{1}, {labels.unsqueeze(1)}).squeeze(1);
    const Term zero = scores.scalar(0);
    const Term losses = counted.select(picked.apply(UnaryKind::negate) * weights, zero);
    if (!kind_) return losses.cast(type);

    Term loss = losses.flatten().sum(0);
    if (kind_ == ReduceKind::mean) loss = loss / counted.select(weights, zero).flatten().sum(0);
    return loss.reshape({}).cast(type);
  }

 private:
  std::optional<int64_t> ignored_;
  std::optional<ReduceKind> kind_;
};

}  // namespace

std::vector<Rule> reduction_rules() {
  return {
      {"ArgMax", 1, takes(1), arg_extremum<true>},
      {"ArgMin", 1, takes(1), arg_extremum<false>},
      {"CumProd", 26, takes(2), cumulation<ReduceKind::product>},
      {"CumSum", 11, takes(2), cumulation<ReduceKind::sum>},
      {"LogCumSumExp", 29, takes(1), log_cum_sum_exp},
      {"NegativeLogLikelihoodLoss", 12, takes(2, 3), construct<Loss<false>>},
      {"ReduceL1", 1, takes(1, 2), reduction<composed<l1, false>>},
      {"ReduceL2", 1, takes(1, 2), reduction<l2>},
      {"ReduceLogSum", 1, takes(1, 2), reduction<composed<log_sum, true>>},
      {"ReduceLogSumExp", 1, takes(1, 2), reduction<composed<log_sum_exp, true>>},
      {"ReduceMax", 1, takes(1, 2), reduction<extremum<ReduceKind::maximum>>},
      {"ReduceMean", 1, takes(1, 2), reduction<total<ReduceKind::mean>>},
      {"ReduceMin", 1, takes(1, 2), reduction<extremum<ReduceKind::minimum>>},
      {"ReduceProd", 1, takes(1, 2), reduction<product>},
      {"ReduceSum", 1, takes(1, 2), reduction<total<ReduceKind::sum>, 13>},
      {"ReduceSumSquare", 1, takes(1, 2), reduction<composed<sum_square, false>>},
      {"SoftmaxCrossEntropyLoss", 12, takes(2, 3).gives(2), construct<Loss<true>>},
      {"TopK", 1, takes(1, 2).gives(2), top_k},
  };
}

}  // namespace ulna::onnx
