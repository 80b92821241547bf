#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ulna::fuzz {

/// Overwrites a few numbers in a file, aiming at its structure more than at its weights. The length
/// stays, since a reader refuses nearly any shifted file at its first check.
void damage(std::span<uint8_t> file, uint64_t seed);

/// Gives a `.ulna` file the checksum of what it now holds, as a forger would. Leaves others alone.
void reseal(std::span<uint8_t> file);

/// "armnn", "tflite", "tosa", "ulna", or else "onnx", which has no mark.
std::string_view format_of(std::span<const uint8_t> file);

}  // namespace ulna::fuzz
