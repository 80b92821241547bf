#pragma once

#include <string_view>

#include <ulna/model.hpp>

namespace ulna::cli {

/// The stored values of an input, last axis fastest. Their count settles one free extent, and
/// their rows must suit the shape.
Tensor parse_numbers(std::string_view content, const TensorSpec& spec);

}  // namespace ulna::cli
