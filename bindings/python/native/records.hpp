#pragma once

// Ulna's descriptive structs as the frozen dataclasses of `ulna._types`.

#include <ulna/compare.hpp>
#include <ulna/profile.hpp>
#include <ulna/report.hpp>
#include <ulna/session.hpp>

#include "casters.hpp"

namespace ulna::python {

nb::object to_record(const TensorSpec& spec);
nb::object to_record(const PlanReport& report);
nb::object to_record(const ProfileEvent& event);
nb::object to_record(const BackendStatus& status);
nb::object to_record(const Metadata& metadata);
nb::object to_record(const Profile& profile, const std::string& page);
nb::object to_record(const Difference& difference);
nb::object to_record(const Comparison& comparison);

template <class Range>
nb::tuple to_records(const Range& items) {
  return tuple_of(items, [](const auto& item) { return to_record(item); });
}

}  // namespace ulna::python
