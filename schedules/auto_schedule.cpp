#include <weft/schedules/auto_schedule.h>

namespace weft {

Schedule auto_schedule(const std::vector<Tensor>& outputs, const AutoScheduleOptions& /*options*/) {
  return Schedule(outputs);
}

}  // namespace weft
