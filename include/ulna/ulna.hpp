#pragma once

// Everything that an application needs. Back-end authors also include <ulna/backend/backend.hpp>.

#include <ulna/backend/memory.hpp>
#include <ulna/compare.hpp>
#include <ulna/datum.hpp>
#include <ulna/error.hpp>
#include <ulna/generator.hpp>
#include <ulna/gl.hpp>
#include <ulna/graph_builder.hpp>
#include <ulna/model.hpp>
#include <ulna/options.hpp>
#include <ulna/profile.hpp>
#include <ulna/report.hpp>
#include <ulna/save.hpp>
#include <ulna/session.hpp>
#include <ulna/shape.hpp>
#include <ulna/tensor.hpp>
