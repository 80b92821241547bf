#pragma once

#include <vector>

#include "program/program.hpp"

namespace ulna {

/// Shapes for a program's inputs that its first run may well be like, the likeliest first. They
/// decide only what is planned ahead. There are none if an input has no rank.
std::vector<std::vector<Shape>> likely_shapes(const Program& program);

}  // namespace ulna
