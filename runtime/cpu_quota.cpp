#include <weft/runtime/cpu_quota.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int unlimited = std::numeric_limits<int>::max();

bool lists_cpu(const std::string& names) { return ("," + names + ",").find(",cpu,") != std::string::npos; }

/// Lines read "ID:CONTROLLERS:PATH"; version 2's has no controllers.
std::optional<fs::path> own_group(const fs::path& root, bool version_2) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path)) {
    if (version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

/// No limit is written "max" in version 2, which reads as 0 here, and -1 in version 1.
int group_limit(const fs::path& folder, bool version_2) {
  int64_t quota = 0, period = 0;
  if (version_2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return unlimited;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, unlimited));
}

/// The least limit from the top of a mount down to our own group. A line of mountinfo reads
/// "ID PARENT DEVICE SUBTREE MOUNT_POINT OPTIONS... - TYPE SOURCE OPTIONS".
int mount_limit(const fs::path& root, const std::string& line) {
  std::istringstream fields(line);
  std::string skipped, subtree, mount_point, type, options;
  fields >> skipped >> skipped >> skipped >> subtree >> mount_point;
  while (fields >> skipped && skipped != "-") continue;
  fields >> type >> skipped >> options;
  const bool version_2 = type == "cgroup2";
  if (!version_2 && !(type == "cgroup" && lists_cpu(options))) return unlimited;

  const std::optional<fs::path> group = own_group(root, version_2);
  if (!group) return unlimited;
  fs::path folder = root / fs::path(mount_point).relative_path();
  int limit = group_limit(folder, version_2);
  for (const fs::path& step : group->lexically_relative(subtree)) {
    if (step == "..") return unlimited;  // the mount shows other groups than ours
    folder /= step;
    limit = std::min(limit, group_limit(folder, version_2));
  }
  return limit;
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  int limit = unlimited;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) limit = std::min(limit, mount_limit(root, line));
  return limit == unlimited ? std::nullopt : std::optional(limit);
}

}  // namespace weft
