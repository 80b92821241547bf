#pragma once

#include <string_view>

#include "base/fail.hpp"

// A build for a small device may leave formats out. The linker then drops their code, because only
// an `if constexpr` on one of these leads to it.

namespace ulna {

struct FormatOption {
  bool is_on;
  std::string_view format;
  std::string_view option;

  [[noreturn]] void refuse() const {
    fail(ErrorKind::unsupported, "this build of Ulna leaves {} out; build it with -D{}=ON", format,
         option);
  }
};

inline constexpr FormatOption with_arm_nn{ULNA_BUILD_ARMNN != 0, "Arm NN's files",
                                          "ULNA_BUILD_ARMNN"};
inline constexpr FormatOption with_onnx{ULNA_BUILD_ONNX != 0, "ONNX", "ULNA_BUILD_ONNX"};
inline constexpr FormatOption with_tflite{ULNA_BUILD_TFLITE != 0, "TFLite", "ULNA_BUILD_TFLITE"};
inline constexpr FormatOption with_tosa{ULNA_BUILD_TOSA != 0, "TOSA", "ULNA_BUILD_TOSA"};

}  // namespace ulna
