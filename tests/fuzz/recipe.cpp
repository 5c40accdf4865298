#include <fuzz/recipe.h>

#include <algorithm>
#include <array>
#include <random>

namespace weft::fuzz {
namespace {

/// Applies `change` if the recipe fails with it too.
using Attempt = std::function<bool(const std::function<void(Recipe&)>& change)>;

bool drop_items(const Recipe& recipe, std::vector<Numbers> Recipe::* list, const Attempt& attempt) {
  bool dropped = false;
  for (auto i = std::ssize(recipe.*list) - 1; i >= 0; --i) {
    dropped |= attempt([&](Recipe& next) { (next.*list).erase((next.*list).begin() + i); });
  }
  return dropped;
}

/// Zeroes ever shorter runs of numbers.
void zero_numbers(Recipe& recipe, const std::function<Numbers&(Recipe&)>& numbers, const Attempt& attempt) {
  const int64_t count = std::ssize(numbers(recipe));
  for (int64_t length = count; length > 0; length /= 2) {
    for (int64_t end = count; end > 0; end -= length) {
      const auto run = [&](Recipe& in) { return std::span(numbers(in)).first(end).last(std::min(end, length)); };
      if (std::ranges::any_of(run(recipe), [](uint32_t number) { return number != 0; })) {
        attempt([&](Recipe& next) { std::ranges::fill(run(next), 0); });
      }
    }
  }
}

}  // namespace

Recipe draw_recipe(uint64_t seed, bool all_automatic, Machine machine) {
  std::mt19937_64 random(seed);
  const auto numbers = [&](size_t count) {
    Numbers result(count);
    for (uint32_t& number : result) number = static_cast<uint32_t>(random());
    return result;
  };
  Recipe recipe{.setup = numbers(32), .stages = {}, .steps = {}, .machine = machine};
  for (uint64_t count = 1 + random() % 3 + random() % 3; count > 0; --count) recipe.stages.push_back(numbers(128));

  const auto add_steps = [&](uint64_t count, std::initializer_list<Move> moves) {
    for (; count > 0; --count) {
      recipe.steps.push_back(numbers(48));
      recipe.steps.back()[0] = static_cast<uint32_t>(moves.begin()[random() % moves.size()]);
    }
  };
  using enum Move;
  if (machine != Machine::cpu) {
    recipe.family = std::array{Family::any, Family::constructs, Family::any, Family::window,
                               Family::any, Family::constructs, Family::any, Family::pipeline}[seed % 8];
    if (recipe.family == Family::window) recipe.stages.resize(1);
    if (recipe.family == Family::pipeline) recipe.stages.resize(std::min<size_t>(recipe.stages.size(), 3));
    if (all_automatic || random() % 3 == 0) {
      add_steps(1, {automatic});
      return recipe;
    }
    add_steps(random() % 4, {algorithm, rewrite, cache_read, cache_read, cache_write, reindex, transform_layout,
                             compute_inline, rfactor});
    add_steps(random() % 3, {split, tile, fuse, reorder});
    add_steps(1, {launch});
    // A launch makes many choices.
    std::ranges::copy(numbers(256), std::back_inserter(recipe.steps.back()));
    add_steps(random() % 4, {bind, bind, store_in, store_in, store_at, compute_at, compute_with, split_and_vectorize,
                             unroll, parallel, reorder, split, fuse, rfactor, prefetch});
    return recipe;
  }
  if (seed % 8 == 7) {
    recipe.family = Family::window;
    recipe.stages.resize(1);
    add_steps(1, {all_automatic || random() % 8 == 0 ? automatic : algorithm});
    if (recipe.steps[0][0] == static_cast<uint32_t>(automatic)) return recipe;
    if (random() % 2 == 0) {
      add_steps(1, {rules});
      return recipe;
    }
  } else if (seed % 4 == 2) {
    recipe.family = Family::constructs;
    if (random() % 3 == 0 || all_automatic) {
      add_steps(1, {automatic});
      return recipe;
    }
    add_steps(random() % 2, {algorithm});
  } else if (random() % 8 == 0 || all_automatic) {
    add_steps(1, {automatic});
    return recipe;
  } else if (random() % 5 == 0) {
    recipe.family = Family::pipeline;
    recipe.stages.resize(std::min<size_t>(recipe.stages.size(), 3));
    add_steps(random() % 3 / 2, {cache_read, cache_write, reindex, transform_layout, compute_inline, rfactor});
    add_steps(1, {slide_all});
    add_steps(random() % 4, {compute_with, compute_with, compute_with, store_at});
    add_steps(random() % 4, {split, fuse, reorder, unroll, parallel, split_and_vectorize, register_tile, compute_at,
                             compute_with, store_at, prefetch});
    return recipe;
  }
  add_steps(random() % 2, {rewrite});
  add_steps(random() % 4, {use_alternative, cache_read, cache_write, reindex, transform_layout, transform_layout,
                           compute_inline, compute_inline, rfactor});
  add_steps(random() % 6, {split, split, tile, fuse, fuse, reorder, reorder, rfactor});
  add_steps(1 + random() % 4, {split_and_vectorize, split_and_vectorize, split_and_vectorize, split_and_vectorize,
                               register_tile, register_tile, vectorize, unroll, parallel});
  add_steps(random() % 5, {compute_at, compute_at, compute_at, compute_at, nest_all, nest_all, compute_with,
                           compute_with, compute_root, prefetch, parallel, unroll});
  add_steps(random() % 3, {store_at});
  // That order is the one in which most steps are legal. The others must be right or refused too.
  if (random() % 4 == 0) Choices(numbers(32)).shuffle(recipe.steps);
  return recipe;
}

Recipe shrink(Recipe recipe, const std::function<bool(const Recipe&)>& fails) {
  const Attempt attempt = [&](const std::function<void(Recipe&)>& change) {
    Recipe next = recipe;
    change(next);
    if (!fails(next)) return false;
    recipe = std::move(next);
    return true;
  };
  const auto drop_all = [&] {
    while (drop_items(recipe, &Recipe::steps, attempt) || drop_items(recipe, &Recipe::stages, attempt)) {
    }
  };
  drop_all();
  for (size_t i = recipe.stages.size(); i-- > 0;) {
    zero_numbers(recipe, [i](Recipe& in) -> Numbers& { return in.stages[i]; }, attempt);
  }
  zero_numbers(recipe, [](Recipe& in) -> Numbers& { return in.setup; }, attempt);
  drop_all();
  return recipe;
}

}  // namespace weft::fuzz
