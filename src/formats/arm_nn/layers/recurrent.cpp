// LSTMs. Their state goes in and out as tensors, and they compute in floats, as Arm NN's own do.

#include <array>

#include "base/fail.hpp"
#include "formats/arm_nn/rules.hpp"

namespace ulna::arm_nn {
namespace {

/// The places of one gate's constants. It has no peephole if that is -1.
struct GateConstants {
  int weights, recurrent, peephole, bias, norm;
};

struct CellConstants {
  GateConstants input, forget, cell, output;
  int projection, projection_bias;
};

constexpr CellConstants float_cell{
    {9, 10, 11, 12, 17}, {0, 3, 15, 6, 18}, {1, 4, -1, 7, 19}, {2, 5, 16, 8, 20}, 13, 14};
constexpr CellConstants integer_cell{
    {9, 10, 14, 11, 17}, {0, 3, 15, 6, 18}, {1, 4, -1, 7, 19}, {2, 5, 16, 8, 20}, 12, 13};

class Cell {
 public:
  Cell(const LayerNode& node, const CellConstants& at)
      : hidden(node.real(1)), memory(node.real(2)), node_(node), d_(node.descriptor), at_(at) {}

  /// Takes [batch, features]. Gives what Arm NN leaves in its scratch buffer.
  std::vector<Term> step(Term x) {
    const bool is_coupled = d_["coupled"] != 0;
    const Term forget = gate(at_.forget, x).apply(UnaryKind::sigmoid);
    const Term input = is_coupled ? 1 - forget : gate(at_.input, x).apply(UnaryKind::sigmoid);
    memory = clipped(forget * memory + input * activated(gate(at_.cell, x)), "cell_clip");
    const Term shown = activated(memory);
    const Term result = gate(at_.output, x).apply(UnaryKind::sigmoid) * shown;
    hidden = projected(result);
    if (is_coupled) return {shown, input, result};
    return {input, shown, forget, result};
  }

  Term hidden;
  Term memory;

 private:
  Term constant(int place) const { return node_.real(node_.held(place)); }
  float scale_of(int place) const { return node_.declared(node_.held(place)).scales.front(); }

  /// An integer bias has the scale of the sums that it joins, whatever its own says.
  Term bias(int place, double step) const {
    const Term values = node_.stored(node_.held(place));
    return values.type() == DataType::int32 ? constant(place) * step : constant(place);
  }

  Term gate(const GateConstants& at, Term x) const {
    const op::MatMul product{true};
    Term sums =
        x.apply(product, {constant(at.weights)}) + hidden.apply(product, {constant(at.recurrent)});
    if (d_["has_peepholes"] != 0 && at.peephole >= 0) sums = sums + memory * constant(at.peephole);
    if (d_["normalizes"] == 0)
      return sums + bias(at.bias, node_.declared(0).scales.front() * scale_of(at.weights));
    return sums.apply(op::Normalize{Axes::only(sums.axis(-1)), 1e-8F}) * constant(at.norm) +
           bias(at.bias, scale_of(at.norm) / 1024);
  }

  Term activated(Term x) const {
    switch (d_.has("activation") ? d_["activation"] : 4) {
      case 0: return x;
      case 1: return x.clamp({.min = 0});
      case 3: return x.clamp({0, 6});
      case 4: return x.apply(UnaryKind::tanh);
      default: return x.apply(UnaryKind::sigmoid);
    }
  }

  Term clipped(Term x, std::string_view field) const {
    const double limit = d_.real(field);
    return limit > 0 ? x.clamp({-limit, limit}) : x;
  }

  Term projected(Term x) const {
    double step = 1;
    if (d_.has("hidden_scale")) {
      step = d_.real("hidden_scale");
      const int64_t zero = d_["hidden_zero_point"];
      check_model(step > 0 && zero >= INT8_MIN && zero <= INT8_MAX,
                  "its hidden state has no scale");
      x = to_value(
          convert(x, {DataType::int8, {static_cast<float>(step), static_cast<int32_t>(zero)}}));
    }
    if (d_["projects"] == 0) return x;
    x = x.apply(op::MatMul{true}, {constant(at_.projection)});
    if (node_.has(node_.held(at_.projection_bias)))
      x = x + bias(at_.projection_bias, step * scale_of(at_.projection));
    return clipped(x, "projection_clip");
  }

  const LayerNode& node_;
  const Descriptor& d_;
  CellConstants at_;
};

Term lstm(const LayerNode& node) {
  Cell cell(node, float_cell);
  const Term scratch = concat(cell.step(node.real(0)), 0);
  node.set_output(1, cell.hidden);
  node.set_output(2, cell.memory);
  node.set_output(3, cell.hidden);
  return scratch.reshape({cell.memory.extent(0), -1});
}

Term qlstm(const LayerNode& node) {
  Cell cell(node, integer_cell);
  cell.step(node.real(0));
  node.set_output(1, cell.memory);
  node.set_output(2, cell.hidden);
  return cell.hidden;
}

/// Before release 22.05, it gave only the sequence.
Term sequence_lstm(const LayerNode& node) {
  const Term x = node.real(0);
  lower::require_rank(x.shape(), 3, "the input");
  const int time = node.descriptor["time_major"] != 0 ? 0 : 1;
  Cell cell(node, float_cell);
  std::vector<Term> steps;
  for (int64_t step = 0; step < x.extent(time); ++step) {
    cell.step(x.at(time, step));
    steps.push_back(cell.hidden.unsqueeze(time));
  }
  if (node.output_count() == 1) return concat(steps, time);
  node.set_output(1, cell.memory);
  node.set_output(2, concat(steps, time));
  return cell.hidden;
}

void check_activation(const Descriptor& descriptor) {
  const int64_t code = descriptor["activation"];
  check_supported(code <= 6 && code != 2 && code != 5, "the activation {}", code);
}

}  // namespace

std::vector<Rule> recurrent_rules() {
  constexpr std::string_view sequence =
      "activation cell_clip:f projection_clip:f coupled:b=1 has_peepholes:b projects:b "
      "normalizes:b time_major:b";
  return {
      Rule{Kind::lstm, "Lstm", lstm, sequence.substr(0, sequence.rfind(' ')), lstm_constants}
          .checked(check_activation),
      {Kind::qlstm, "QLstm", qlstm,
       "coupled:b=1 has_peepholes:b projects:b normalizes:b cell_clip:f projection_clip:f "
       "input_scale:f forget_scale:f cell_scale:f output_scale:f hidden_zero_point:i "
       "hidden_scale:f",
       lstm_constants},
      Rule{Kind::sequence_lstm, "UnidirectionalSequenceLstm", sequence_lstm, sequence,
           lstm_constants}
          .checked(check_activation),
  };
}

}  // namespace ulna::arm_nn
