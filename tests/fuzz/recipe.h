#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

namespace weft::fuzz {

using Numbers = std::vector<uint32_t>;

/// The kind of program.
enum class Family : uint8_t { any, pipeline, window, constructs };

/// What runs the kernel.
enum class Machine : uint8_t { cpu, emulator, gpu };

/// The numbers that settle every choice of one case. Any numbers make a valid case, and smaller and fewer ones make a
/// simpler one, so shrinking needs to know nothing about programs or schedules.
struct Recipe {
  Numbers setup;
  std::vector<Numbers> stages;
  std::vector<Numbers> steps;  ///< each starts with its `Move`
  Family family = Family::any;
  Machine machine = Machine::cpu;
};

/// Reads choices from numbers. Past their end it reads zeros, which choose the simplest option.
class Choices {
 public:
  explicit Choices(std::span<const uint32_t> numbers) : numbers_(numbers) {}

  int64_t below(int64_t count) { return next_ < numbers_.size() ? numbers_[next_++] % count : 0; }
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool chance(int percent) { return below(100) >= 100 - percent; }

  template <class T>
  T among(const std::vector<T>& options) {
    return options[below(std::ssize(options))];
  }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (int64_t i = 0; i + 1 < std::ssize(items); ++i) std::swap(items[i], items[between(i, std::ssize(items) - 1)]);
  }

 private:
  std::span<const uint32_t> numbers_;
  size_t next_ = 0;
};

/// What a step of a recipe tries: one primitive, or a few that schedules often use together.
enum class Move : uint8_t {
  // clang-format off
  use_alternative, cache_read, cache_write, reindex, transform_layout, compute_inline, rewrite, rfactor,
  split, tile, fuse, reorder, vectorize, unroll, parallel, split_and_vectorize, register_tile,
  compute_at, nest_all, compute_root, compute_with, prefetch, store_at, slide_all,
  launch, bind, store_in,
  algorithm, rules, automatic,
  // clang-format on
};

/// One recipe in eight leaves the schedule to the automatic rules, or with `all_automatic` every one. One in five of
/// the others is a pipeline. Before all that, one seed in eight is a reduction over windows, and two are
/// chains of scans, scatters and the like. For a GPU, one recipe in three is automatic.
Recipe draw_recipe(uint64_t seed, bool all_automatic, Machine machine = Machine::cpu);

/// A simpler recipe that still `fails`.
Recipe shrink(Recipe recipe, const std::function<bool(const Recipe&)>& fails);

}  // namespace weft::fuzz
