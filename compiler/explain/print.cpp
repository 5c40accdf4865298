#include <weft/compiler/explain/findings.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ostream>
#include <span>

namespace weft {
namespace explanation {
namespace {

std::string scaled(double value, std::span<const char* const> units) {
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  return fmt::format("{:.{}g}{}", value, value < 999.5 ? 3 : 4, units[unit]);
}

std::string time_in_words(double seconds) { return scaled(1e9 * seconds, std::array{" ns", " us", " ms", " s"}); }

using Row = std::vector<std::string>;

/// The first column is set flush left, and the others flush right.
std::string table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:<{}}", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
    text.resize(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

Row row_of(const Explanation::Stage& stage) {
  const bool is_root = stage.is_root;
  const auto unless_none = [](double count) { return count > 0 ? count_in_words(count) : "-"; };
  return {(is_root ? "" : "  ") + stage.name + (is_root && stage.at_bind ? " (at bind)" : ""),
          stage.needed > 0 ? fmt::format("{:.2f}", stage.computed / stage.needed) : "-",
          percent(stage.in_full_vectors),
          unless_none(stage.gathered),
          unless_none(stage.scalarized),
          count_in_words(stage.instructions),
          is_root ? unless_none(stage.tasks) : "",
          is_root ? percent(stage.busy) : "",
          stage.scratch_bytes > 0 ? bytes_in_words(stage.scratch_bytes) : "-",
          count_in_words(stage.code_size),
          time_in_words(stage.seconds),
          stage.limit};
}

std::string table_of_launches(const Explanation& whole) {
  std::vector<Row> rows = {
      {"", "", "", "shared", "", "their bytes", "shared", "conflicts", "conflicts"},
      {"stage", "blocks", "threads", "memory", "sectors", "used", "accesses", "in reads", "in writes"}};
  for (const Explanation::Launch& launch : whole.launches) {
    rows.push_back({launch.name + (launch.at_bind ? " (at bind)" : ""), std::to_string(launch.blocks),
                    std::to_string(launch.threads), bytes_in_words(launch.shared_bytes), count_in_words(launch.sectors),
                    percent(launch.sector_use), count_in_words(launch.shared_accesses),
                    count_in_words(launch.read_conflicts), count_in_words(launch.write_conflicts)});
  }
  return table(rows) + "\nWith " + bytes_in_words(whole.scratch_bytes) + " of scratch memory";
}

std::string table_of_stages(const Explanation& whole) {
  std::vector<Row> rows = {{"", "computed", "in full", "", "", "", "", "", "", "", "", "limited"},
                           {"stage", "/ needed", "vectors", "gathered", "scalarized", "instructions", "tasks", "busy",
                            "scratch", "code", "time", "by"}};
  for (const Explanation::Stage& stage : whole.stages) rows.push_back(row_of(stage));
  rows.push_back({"one call", "", "", "", "", count_in_words(whole.instructions), "", percent(whole.busy),
                  bytes_in_words(whole.scratch_bytes), count_in_words(whole.code_size), time_in_words(whole.seconds)});
  return table(rows) + fmt::format("\nOn {} thread{}", whole.threads, whole.threads == 1 ? "" : "s");
}

}  // namespace

std::string count_in_words(double count) { return scaled(count, std::array{"", " k", " M", " G", " T"}); }

std::string bytes_in_words(int64_t bytes) {
  return scaled(static_cast<double>(bytes), std::array{" B", " kB", " MB", " GB", " TB"});
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

}  // namespace explanation

std::string to_string(const Explanation& whole) {
  using namespace explanation;
  std::string text = whole.launches.empty() ? table_of_stages(whole) : table_of_launches(whole);
  for (const auto& [name, value] : whole.sizes) text += fmt::format(", {} = {}", name, value);
  text += whole.sampled ? ". Long loops were sampled.\n" : ".\n";
  for (const std::string& finding : whole.findings) text += "- " + finding + '\n';
  return text;
}

std::ostream& operator<<(std::ostream& out, const Explanation& explanation) { return out << to_string(explanation); }

}  // namespace weft
