#pragma once

#include <weft/ops/workload.h>

#include <optional>

#include "side.h"

namespace weft::benchmark {

/// A workload line, or a line of formulas.jsonl: an operator as a user would write it, with plain `compute`.
Workload build_case(const Json& line);

/// The same result from the operator library, for the formulas that have a counterpart there.
std::optional<Workload> build_from_library(const Json& line);

}  // namespace weft::benchmark
