#pragma once

#include <weft/compiler/kernel.h>
#include <weft/compiler/lower.h>
#include <weft/ir/expr.h>
#include <weft/ir/interpreter.h>
#include <weft/ir/pad.h>
#include <weft/ir/reduction.h>
#include <weft/ir/tensor.h>
#include <weft/ir/verdict.h>
#include <weft/runtime/buffer.h>
#include <weft/runtime/error.h>
#include <weft/runtime/limits.h>
#include <weft/runtime/target.h>
#include <weft/runtime/threads.h>
#include <weft/schedules/auto_schedule.h>
#include <weft/schedules/schedule.h>
