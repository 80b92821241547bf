#pragma once

#include <array>
#include <span>

namespace ulna::op {

struct Definition;
/// The operators that one file defines.
using Family = std::span<const Definition>;

Family products_family();
Family blocks_family();
Family pooling_family();
Family resampling_family();
Family sampling_family();
Family normalization_family();
Family attention_family();
Family cached_attention_family();
Family recurrent_family();
Family integer_recurrent_family();
Family elementwise_family();
Family quantization_family();
Family reductions_family();
Family fourier_family();
Family movement_family();
Family indexing_family();
Family detection_family();
Family integer_family();
Family random_family();
Family classifiers_family();
Family strings_family();
Family opaque_family();

inline constexpr std::array families{products_family,    blocks_family,
                                     pooling_family,     resampling_family,
                                     sampling_family,    normalization_family,
                                     attention_family,   cached_attention_family,
                                     recurrent_family,   integer_recurrent_family,
                                     elementwise_family, quantization_family,
                                     reductions_family,  fourier_family,
                                     movement_family,    indexing_family,
                                     detection_family,   integer_family,
                                     random_family,      classifiers_family,
                                     strings_family,     opaque_family};

}  // namespace ulna::op
