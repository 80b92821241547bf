#pragma once

#include <cstdint>

#include <ulna/backend/ops/elementwise.hpp>

// What operators do to one element, or to one line.

namespace ulna {

double apply_unary(const op::Unary& op, double x);
/// Integer results wrap when they are stored. `type` is that of the operands.
int64_t apply_unary(const op::Unary& op, int64_t x, DataType type);

/// Comparisons give 0 or 1.
double apply_binary(BinaryKind kind, double a, double b);
int64_t apply_binary(BinaryKind kind, int64_t a, int64_t b);
uint64_t apply_binary(BinaryKind kind, uint64_t a, uint64_t b);

/// Replaces a line with the softmax of `beta` times it, or with the logarithm of that.
void apply_softmax(std::span<double> line, double beta, bool log);

/// Replaces each value with what its int8 stands for. All that decides that int8 is in float32.
void round_to_int8(std::span<double> values, bool asymmetric);

}  // namespace ulna
