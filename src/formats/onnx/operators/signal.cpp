#include <array>
#include <cmath>
#include <numbers>

#include "base/fail.hpp"
#include "formats/common/formulas.hpp"
#include "formats/onnx/rules.hpp"

// Signals end in an axis that holds a real part, or a real and an imaginary one.

namespace ulna::onnx {
namespace {

/// Whether it has only real parts.
bool is_real(Term signal) {
  const Extent parts = signal.extent(-1);
  check_model(parts == 1 || parts == 2, "{} should end in an axis of 1 or 2", signal.shape());
  return parts == 1;
}

/// Cuts the last axis but one to `length`, or pads it with zeros.
Term to_length(Term signal, Extent length) {
  if (length <= signal.extent(-2)) return signal.slice(-2, 0, length);
  Extents zeros = signal.shape();
  zeros[signal.axis(-2)] = length - signal.extent(-2);
  return concat({signal, signal.filled(zeros, 0)}, -2);
}

Lower dft(NodeReader& reader) {
  const bool inverse = reader.flag("inverse");
  const bool one_sided = reader.flag("onesided");
  const int64_t default_axis = reader.version() < 20 ? reader.integer("axis", 1) : -2;
  return [=](const OnnxNode& node) {
    const Term x = node.input(0);
    const int axis = x.axis(node.has_input(2) ? node.known_integer(2) : default_axis);
    const Extent whole = inverse && one_sided ? 2 * (x.extent(axis) - 1) : x.extent(axis);
    const Extent length = node.has_input(1) ? node.known_extent(1) : whole;
    check_model(length > 0 && axis < x.rank() - 1,
                "it can't transform {} points along axis {} of {}", length, axis, x.shape());
    Term y = x.widen().move_axis(axis, -2);
    y = inverse && one_sided
            ? lower::inverse_real_fourier(
                  to_length(is_real(y) ? y.pad(-1, 0, 1) : y, length / 2 + 1), length)
            : to_length(y, length).apply(op::Fourier{inverse, one_sided, is_real(y)});
    return y.move_axis(-2, axis).cast(x.type());
  };
}

Lower stft(NodeReader& reader) {
  return [one_sided = reader.flag("onesided", true)](const OnnxNode& node) {
    const Term x = node.input(0).rank() == 2 ? node.input(0).unsqueeze(2) : node.input(0);
    const int64_t hop = node.known_integer(1);
    const Extent length = node.has_input(3)   ? node.known_extent(3)
                          : node.has_input(2) ? node.input(2).elements()
                                              : x.extent(1);
    check_model(x.rank() == 3 && hop > 0 && length > 0 && length <= x.extent(1),
                "it can't take frames of {} every {} samples from {}", length, hop, x.shape());
    const Term signal = x.widen();
    const Term window =
        node.has_input(2) ? node.input(2).widen().reshape({length}) : signal.filled({length}, 1);
    return signal.apply(op::Fourier{false, one_sided, is_real(x), hop}, {window}).cast(x.type());
  };
}

DataType read_output_type(NodeReader& reader) {
  return reader.type("output_datatype").value_or(DataType::float32);
}

/// `terms[0] + terms[1] * cos(angle) + terms[2] * cos(2 * angle)`, over one turn.
Lower cosine_window(NodeReader& reader, const std::array<double, 3>& terms) {
  return [terms, periodic = reader.flag("periodic", true),
          type = read_output_type(reader)](const OnnxNode& node) {
    const int64_t size = node.known_integer(0);
    const double turn = 2 * std::numbers::pi / static_cast<double>(periodic ? size : size - 1);
    const Term angles = node.iota(size, DataType::float64) * turn;
    const auto wave = [&](int index) {
      return (angles * index).apply(UnaryKind::cos) * terms[index];
    };
    return (wave(1) + wave(2) + terms[0]).cast(type);
  };
}

Lower blackman_window(NodeReader& reader) {
  return cosine_window(reader, {0.42, -0.5, 0.08});
}

Lower hamming_window(NodeReader& reader) {
  if (reader.version() < 29) return cosine_window(reader, {25.0 / 46, -21.0 / 46, 0});
  return cosine_window(reader, {reader.real("alpha", 0.54F), -reader.real("beta", 0.46F), 0});
}

Lower hann_window(NodeReader& reader) {
  return cosine_window(reader, {0.5, -0.5, 0});
}

/// Triangles whose corners are evenly spaced in mels, each moved down to a bin of the spectrum.
Lower mel_weight_matrix(NodeReader& reader) {
  return [type = read_output_type(reader)](const OnnxNode& node) {
    const int64_t bands = node.known_integer(0);
    const int64_t length = node.known_integer(1);
    check_model(bands >= 0 && bands <= INT32_MAX && length > 0,
                "it can't have {} bands over {} points", bands, length);
    const auto mels = [&](int index) { return std::log1p(node.known(index).number() / 700); };
    const double spacing = (mels(4) - mels(3)) / static_cast<double>(bands + 2);
    const Term hertz =
        ((node.iota(bands + 2, DataType::float64) * spacing + mels(3)).apply(UnaryKind::exp) - 1) *
        700;
    const Term corners = (hertz * (static_cast<double>(length) + 1) / node.known(2).number())
                             .apply(UnaryKind::floor);

    const Term peaks = corners.slice(0, 1, bands);
    const Term distance = node.iota(length / 2 + 1, DataType::float64).unsqueeze(1) - peaks;
    const Term reach =
        (distance < 0).select(corners.slice(0, 0, bands), corners.slice(0, 2, bands)) - peaks;
    const Term slope = (1 - (distance / reach).apply(UnaryKind::abs)).clamp({.min = 0});
    return distance.equals(0).select(slope.scalar(1), slope).cast(type);
  };
}

}  // namespace

std::vector<Rule> signal_rules() {
  return {
      {"BlackmanWindow", 17, takes(1), blackman_window},
      {"DFT", 17, takes(1, 3), dft},
      {"HammingWindow", 17, takes(1), hamming_window},
      {"HannWindow", 17, takes(1), hann_window},
      {"MelWeightMatrix", 17, takes(5), mel_weight_matrix},
      {"STFT", 17, takes(2, 4), stft},
  };
}

}  // namespace ulna::onnx
