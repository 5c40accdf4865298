#include <weft/compiler/gpu/passes.h>
#include <weft/weft.h>

#include <gtest/gtest.h>

#include <functional>

#include "emulated_program.h"
#include "support/errors.h"
#include "support/values.h"

namespace weft::testing {
namespace {

/// Each of two blocks reverses its half of `x`, through shared memory. Faults are planted in the lowered program.
class PlantedFault : public ::testing::Test {
 protected:
  using Change = std::function<Stmt(const Stmt& stmt, const Expr& block, const Expr& thread)>;

  PlantedFault() {
    const Tensor x = placeholder("x", f32, {2, 64});
    const Tensor half = compute("half", x.shape(), [&](Expr b, Expr i) { return x(b, i); });
    const Tensor y = compute("y", x.shape(), [&](Expr b, Expr i) { return half(b, 63 - i); });
    Schedule schedule({y});
    Stage root = schedule[y], copy = schedule[half];
    root.bind(root.axes()[0], GpuUnit::blocks).bind(root.axes()[1], GpuUnit::threads);
    copy.compute_at(root, root.axes()[0]).bind(copy.axes()[1], GpuUnit::threads);
    program_ = lowered_for_gpu(schedule);
  }

  Values run(const Change& change) {
    Program program = program_;
    Function& function = program.functions.at(0);
    const For& blocks = *as<For>(function.body);
    const StmtRule rule = [&](const Stmt& stmt) {
      return change(map_children(stmt, rule), blocks.variable, as<For>(blocks.body)->variable);
    };
    function.body = rule(function.body);
    Buffer x(f32, {128}), y(f32, {128});
    for (int i = 0; i < 128; ++i) x.set(i, i);
    std::vector<gpu::Argument> arguments;
    for (const StoragePtr& storage : function.parameters)
      arguments.push_back({(storage->name == "x" ? x : y).data(), x.bytes(), 4, storage->name});
    arguments.push_back({nullptr, 0, 1, "status"});
    emulator_of(program)->launch({0, 2, function.threads, arguments, {}}, {});
    return values_of(y);
  }

  ::testing::AssertionResult is_found(const Change& change, std::initializer_list<std::string_view> words) {
    return fails_with([&] { run(change); }, words);
  }

  /// Gives the stores to a buffer another position.
  static Change storing(const std::string& name, const std::function<Expr(Expr block, Expr thread)>& position) {
    return [=](const Stmt& stmt, const Expr& block, const Expr& thread) {
      const auto* store = as<Store>(stmt);
      if (store == nullptr || as<Load>(store->targets[0])->storage->name != name) return stmt;
      return make_stmt(
          Store{{make_load(as<Load>(store->targets[0])->storage, position(block, thread))}, store->values});
    };
  }

 private:
  Program program_;
};

TEST_F(PlantedFault, NoneGivesTheResult) {
  const Values y = run(storing("y", [](Expr block, Expr thread) { return block * 64 + thread; }));
  EXPECT_EQ((Values{y[0], y[63], y[64], y[127]}), (Values{63, 0, 127, 64}));
}

TEST_F(PlantedFault, AMissingBarrier) {
  const auto without = [](const Stmt& stmt, Expr, Expr) { return as<Barrier>(stmt) != nullptr ? Stmt() : stmt; };
  EXPECT_TRUE(is_found(without, {"a race", "half", "no barrier between"}));
}

TEST_F(PlantedFault, ABarrierThatSomeThreadsSkip) {
  const auto in_a_branch = [](const Stmt& stmt, Expr, Expr thread) {
    return as<Barrier>(stmt) != nullptr ? make_stmt(If{thread < 40, stmt}) : stmt;
  };
  // The threads that run ahead may show it first as a race.
  const auto and_nothing_after = [&](const Stmt& stmt, Expr block, Expr thread) {
    return as<Store>(stmt) != nullptr ? Stmt() : in_a_branch(stmt, block, thread);
  };
  EXPECT_TRUE(is_found(in_a_branch, {"the emulator found"}));
  EXPECT_TRUE(is_found(and_nothing_after, {"a barrier that thread 0", "thread 40 does not"}));
}

TEST_F(PlantedFault, ARaceOfThreads) {
  EXPECT_TRUE(is_found(storing("y", [](Expr block, Expr thread) { return block * 64 + thread / 2; }),
                       {"a race", "'y'", "writes it with no barrier between"}));
}

TEST_F(PlantedFault, ARaceOfBlocks) {
  EXPECT_TRUE(is_found(storing("y", [](Expr block, Expr thread) { return block * 63 + thread; }),
                       {"a race", "element 63 of 'y'", "another block writes it"}));
}

TEST_F(PlantedFault, AStrayAccess) {
  EXPECT_TRUE(is_found(storing("y", [](Expr block, Expr thread) { return block * 65 + thread; }),
                       {"a stray access", "thread 63 of block 1 writes", "element 128 of 'y'"}));
  EXPECT_TRUE(is_found(storing("half", [](Expr, Expr thread) { return thread - 1; }),
                       {"a stray access", "element -1 of", "half"}));
}

Explanation::Launch counts_of(const Tensor& y, const Tensor& shared = {}) {
  Schedule schedule({y});
  Stage root = schedule[y];
  root.bind(root.axes()[0], GpuUnit::blocks).bind(root.axes()[1], GpuUnit::threads);
  if (shared.defined())
    schedule[shared].compute_at(root, root.axes()[0]).bind(schedule[shared].axes()[1], GpuUnit::threads);
  return explain(schedule, {.target = target_named("sm_90")}).launches.at(0);
}

TEST(EmulatorCounts, SectorsAreThoseOfEachWarpsRequest) {
  const Tensor x = placeholder("x", f32, {10, 256});
  const auto reading = [&](int stride, int offset) {
    return counts_of(compute("y", {10, 32}, [&](Expr b, Expr i) { return x(b, i * stride + offset); }));
  };
  // Each of 10 warps reads 128 bytes, and writes as many to 4 sectors.
  EXPECT_EQ(reading(1, 0).sectors, 10 * (4 + 4));
  EXPECT_EQ(reading(1, 0).sector_use, 1);
  EXPECT_EQ(reading(1, 1).sectors, 10 * (5 + 4));
  EXPECT_EQ(reading(8, 0).sectors, 10 * (32 + 4));
  EXPECT_DOUBLE_EQ(reading(8, 0).sector_use, 256.0 / (36 * 32));
}

TEST(EmulatorCounts, ConflictsAreTheFurtherWordsOfABank) {
  const Tensor x = placeholder("x", f32, {1, 1024});
  const auto conflicts = [&](int stride) {
    const Tensor row = compute("row", x.shape(), [&](Expr b, Expr i) { return x(b, i); });
    const Explanation::Launch counts =
        counts_of(compute("y", {1, 32}, [&](Expr b, Expr i) { return row(b, i * stride); }), row);
    EXPECT_EQ(counts.write_conflicts, 0);
    return counts.read_conflicts;
  };
  EXPECT_EQ((Values{conflicts(0), conflicts(1), conflicts(2), conflicts(3), conflicts(32)}), (Values{0, 0, 1, 0, 31}));
}

}  // namespace
}  // namespace weft::testing
