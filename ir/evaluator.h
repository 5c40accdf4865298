#pragma once

#include <weft/ir/scalar.h>
#include <weft/ir/tensor.h>
#include <weft/ir/verdict.h>
#include <weft/runtime/buffer.h>

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace weft {

/// The interpreter's engine: computes single elements of tensors on demand, and remembers them.
class Evaluator {
 public:
  /// `buffers[i]` holds `inputs[i]`. Unless `estimate_errors`, every value's error is 0.
  Evaluator(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs, const std::vector<Buffer>& buffers,
            bool estimate_errors);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  ~Evaluator();

  const std::vector<int64_t>& shape(const Tensor& tensor) const;

  /// The element at a row-major position.
  scalar::Value element(const Tensor& tensor, int64_t position);

  /// Work done so far, and that of computing every tensor whole, in units of a few nanoseconds.
  double work() const { return work_; }
  double total_work() const;

 private:
  class Source;

  std::unordered_map<const Definition*, Source*> source_of_;
  std::vector<std::unique_ptr<Source>> sources_;
  std::vector<Source*> waiting_;  ///< each needs an element of the next; a chain of stages is too long to recurse along
  double work_ = 0;
  bool estimate_errors_;
};

/// `verify_results` for many results of one problem, with an evaluator that remembers. `suspects[i]` are positions of
/// output i to check besides the sample.
Verdict verify_results(Evaluator& evaluator, const std::vector<Tensor>& outputs, const std::vector<Buffer>& results,
                       const std::vector<Buffer>& buffers, const VerifyOptions& options, double error_bound,
                       const std::vector<std::vector<int64_t>>& suspects);

}  // namespace weft
