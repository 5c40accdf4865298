#pragma once

#include <weft/ir/signature.h>
#include <weft/runtime/target.h>
#include <weft/schedules/schedule.h>
#include <weft/tuner/code_cache.h>
#include <weft/tuner/protocol.h>

#include <vector>

namespace weft {

/// What is being tuned, with the data that every candidate runs on.
class Problem {
 public:
  /// With no `buffers`, the data is seeded and random.
  Problem(std::vector<Tensor> outputs, std::vector<Tensor> inputs, std::vector<Buffer> buffers, Target target);

  const std::vector<Tensor>& outputs() const { return outputs_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  const std::vector<Buffer>& buffers() const { return buffers_; }
  const Target& target() const { return target_; }

  std::vector<Buffer> allocate_outputs() const;

  /// Of the inputs, then of the outputs.
  std::vector<int64_t> argument_bytes() const;

  /// The arithmetic on loaded values that the definition spells out.
  double operations() const;

  /// For the sizes of the buffers.
  Image compile(const Schedule& schedule) const;

  /// The same in a process of its own, which is ended with `DeadlinePassed` after `deadline` seconds.
  Image compile(const Schedule& schedule, double deadline) const;

 private:
  Image compile_whole(const Schedule& schedule) const;

  /// Candidates have most functions in common, and these are compiled once.
  Image compile_by_functions(const Schedule& schedule) const;

  std::vector<Tensor> outputs_;
  std::vector<Tensor> inputs_;
  std::vector<Buffer> buffers_;
  Target target_;
  Sizes sizes_;
  mutable CodeCache cache_;
};

}  // namespace weft
