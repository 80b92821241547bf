#pragma once

#include <span>
#include <string>
#include <string_view>

#include <ulna/profile.hpp>

// The parts of a profile's page.

namespace ulna::markup {

/// Users' text, for an element's content or an attribute in double quotes.
std::string escaped(std::string_view words);

/// Such as "1.25 ms".
std::string time_text(double seconds);

extern const std::string_view page_style;
extern const std::string_view page_script;

/// An SVG bar for each operator of the file, longest first, with a segment for each of its steps.
std::string time_chart(std::span<const Profile::Step> steps, double total);

/// An SVG rectangle for each block: steps across, and offset upwards.
std::string memory_chart(const PlanReport& plan);

}  // namespace ulna::markup
