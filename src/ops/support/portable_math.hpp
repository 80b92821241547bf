#pragma once

// Elementary functions from IEEE double arithmetic alone, so that they give the same bits on every
// platform, which libm's don't. Tables for integer operators are made with these. Each is accurate
// to a few units in the last place of a double.

namespace ulna::portable {

double exp(double x);
/// exp(x) - 1, accurate near 0.
double expm1(double x);
double log(double x);
/// log(1 + x), accurate near 0.
double log1p(double x);
double tanh(double x);
double erf(double x);

}  // namespace ulna::portable
