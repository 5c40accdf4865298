#include <weft/schedules/rules/counts/strip_counts.h>
#include <weft/schedules/rules/counts/traffic.h>
#include <weft/schedules/rules/plans/tiles.h>

#include <algorithm>
#include <cmath>

namespace weft::rules {

StripCounter::StripCounter(const Scope& scope, const std::vector<std::vector<int>>& groups)
    : scope_(&scope), root_(groups[0][0]), motions_(scope.graph(), root_, 0) {
  std::set<int> operands;
  for (const std::vector<int>& group : groups) {
    if (!std::ranges::all_of(group, [&](int id) { return id == root_ || motions_.add(id); })) break;
    std::vector<Member>& members = groups_.emplace_back();
    for (const int id : group) {
      const View view = scope.view(id);
      const double lanes = real(scope.target().vector_bytes) / view.element_bytes;
      members.push_back({id, view.elements * view.terms * view.operations / std::sqrt(cases_of(view)) / lanes});
      operands.insert(scope[id].producers.begin(), scope[id].producers.end());
    }
    for (const int id : group) operands.erase(id);
    operands_.push_back(operands);
  }
  for (const int id : operands) motions_.add(id);
}

double StripCounter::bytes_of(int id) const {
  double bytes = 0;
  for (const DType type : (*scope_)[id].types) bytes += byte_size(type) * scope_->size_of(id);
  return bytes;
}

double StripCounter::repeats(int id, const Extents& box) const {
  return count_repeats(scope_->graph(), motions_, root_, box, id);
}

/// Readers may each take their own part of an operand, as they do of joined queries, keys and values.
double StripCounter::repeated_reads(int id, const Extents& box) const {
  const Graph& graph = scope_->graph();
  const double together = repeats(id, box);
  if (together <= 1 || graph[id].consumers.size() == 1) return together;
  double apart = 0;
  for (const std::vector<Member>& group : groups_) {
    for (const Member& member : group) {
      if (std::ranges::count(graph[id].consumers, member.id) > 0)
        apart += region_size(graph, id, motions_.region_for(member.id, id, box));
    }
  }
  return std::min(together, apart * count_strips(graph, root_, box) / scope_->size_of(id));
}

double StripCounter::given_bytes(size_t count) const {
  double given = bytes_of(root_);
  for (const int id : operands_[count - 1]) given += bytes_of(id);
  return given;
}

Counts StripCounter::apart(size_t count) const {
  const Target& target = scope_->target();
  Counts counts{.tasks = real(target.threads)};
  for (size_t i = 0; i < count; ++i) {
    for (const Member& member : groups_[i]) counts[Count::operations] += member.operations;
    ++counts[Count::launches];
    const double bytes = bytes_of(groups_[i][0].id);
    if (i > 0)
      add_temporary(counts, bytes, (bytes + bytes_of(groups_[i - 1][0].id)) / target.threads, target.threads, target);
  }
  return counts;
}

std::vector<Counts> StripCounter::together(const Extents& box) const {
  const Target& target = scope_->target();
  const double strips = count_strips(scope_->graph(), root_, box);
  std::map<int, double> repeated;
  const auto reads_of = [&](int id) {
    if (!repeated.contains(id)) repeated[id] = repeated_reads(id, box);
    return repeated[id];
  };
  std::vector<Counts> all;
  Counts own{.tasks = strips};
  own[Count::launches] = 1;
  double stored = 0;
  for (size_t i = 0; i < groups_.size(); ++i) {
    for (const auto& [id, operations] : groups_[i]) {
      const double times = repeats(id, box);
      own[Count::operations] += operations * (times <= most_recomputed ? std::max(times, 1.0) : 1);
      own[Count::blocks] += strips;
    }
    const int root = groups_[i][0].id;
    if (i > 0) stored += bytes_of(root) * repeats(root, box);
    if (box.back() > 0) own[Count::short_rows] += scope_->size_of(root) / real(box.back());

    double read = 0, again = 0;
    for (const int id : operands_[i]) {
      read += bytes_of(id) * reads_of(id);
      again += bytes_of(id) * std::max(reads_of(id) - 1, 0.0);
    }
    const double distance = (stored + read + bytes_of(root_)) / strips;
    Counts& counts = all.emplace_back(own);
    add_temporary(counts, stored, distance, target.threads, target);
    add_reread(counts, again, distance, distance * target.threads, target);
  }
  return all;
}

}  // namespace weft::rules
