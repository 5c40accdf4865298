#pragma once

#include <weft/ir/stmt.h>

#include <string>
#include <unordered_map>
#include <vector>

namespace weft {

/// A root stage with all that is computed inside it.
struct Function {
  std::string name;
  std::vector<StoragePtr> parameters;
  Stmt body;

  /// Where locals lie in the scratch memory of a worker thread. Those not listed are on the stack.
  std::unordered_map<const Storage*, Expr> local_offsets = {};

  /// If it depends on size variables: about how many operations on elements a call takes, as a float64.
  Expr operations = {};

  std::string key = {};  ///< equal for functions that differ in names alone, as long as their parameters live

  // Its launch, on a GPU.
  Expr blocks = {};
  int threads = 0;
  int64_t shared_bytes = 0;
  bool may_fail = false;
};

/// A buffer that outlives any one function.
struct Slot {
  StoragePtr storage;
  Tensor input = {};  ///< if it is a placeholder or a parameter
  int output = -1;    ///< its place among the outputs, if it is one
  Expr offset = {};   ///< in bytes, within the packed or the scratch memory
};

struct Call {
  std::string name;
  int function;
  std::vector<int> slots;  ///< for the function's parameters
  bool at_bind;            ///< it depends on parameters and constants alone

  /// Whose elements each of the function's stores writes, as it was built. `Storage::stage` holds for its first call.
  std::vector<int> stages = {};

  int root = -1;  ///< the stage whose loops it runs
};

/// A lowered schedule: functions, and the calls of them that bind and that run. Sizes are in terms of `sizes`.
struct Program {
  std::vector<Slot> slots;
  std::vector<Function> functions;  ///< equal stages share one
  std::vector<Call> calls;          ///< in order, those at bind first
  std::vector<Expr> sizes;          ///< the size variables, in the order in which functions take them

  /// The shapes that depend on size variables, by stage. A call must check that they are possible.
  std::vector<std::pair<std::string, Shape>> variable_shapes;

  Expr packed_bytes;
  Expr scratch_bytes;
  Expr worker_bytes;  ///< for each worker thread

  // The same for the calls at bind. These and `packed_bytes` are constants.
  Expr bind_scratch_bytes;
  Expr bind_worker_bytes;

  bool is_for_gpus = false;           ///< as its schedule is
  std::vector<std::string> failures;  ///< the messages that code on a GPU reports by their place here
};

std::string to_string(const Program& program);

}  // namespace weft
