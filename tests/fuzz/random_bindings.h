#pragma once

#include <weft/schedules/schedule.h>

#include <fuzz/recipe.h>

#include <functional>
#include <string_view>

namespace weft::fuzz {

/// Tries one step of a primitive, and returns whether it was accepted.
using Attempt = std::function<bool(std::string_view primitive, const std::function<void()>& step)>;

/// Makes one of the moves for GPUs, from `Move::launch` to `Move::store_in`.
void bind_at_random(Move move, Schedule& schedule, Choices& choices, const Attempt& attempt);

}  // namespace weft::fuzz
