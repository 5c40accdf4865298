#include <weft/ir/evaluator.h>
#include <weft/ir/interpreter.h>

namespace weft {

std::vector<Buffer> interpret(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                              const std::vector<Buffer>& buffers) {
  Evaluator evaluator(outputs, inputs, buffers, /*estimate_errors=*/false);
  std::vector<Buffer> results;
  for (const Tensor& output : outputs) {
    const Buffer& result = results.emplace_back(output.type(), evaluator.shape(output));
    for (int64_t position = 0; position < result.size(); ++position) {
      scalar::store(result.type(), result.data(), position, evaluator.element(output, position));
    }
  }
  return results;
}

}  // namespace weft
