#pragma once

#include <weft/tuner/log.h>

#include <vector>

namespace weft {

/// For each schedule that never gave a wrong result or crashed, the record that tells most: its latest final, or else
/// its best trial. Fastest first.
std::vector<const Record*> standings(const std::vector<Record>& records);

/// Those of the standings that may be used, best first: the winners of finals, then others that beat the default in
/// them. Only if no search has reached its final do trials count.
std::vector<const Record*> champions(const std::vector<Record>& records);

}  // namespace weft
