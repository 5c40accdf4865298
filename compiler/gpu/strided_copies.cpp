#include <weft/compiler/gpu/strided_copies.h>
#include <weft/compiler/llvm/gpu_kernels.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>
#include <weft/runtime/strides.h>

#include <array>
#include <bit>

namespace weft::gpu {
namespace {

constexpr int threads = 256;

/// Its sizes are the number of elements, the position of the first, and an extent and a stride for each axis, the last
/// axis first.
Program copying_program(DType type, int rank, bool to_dense) {
  Program program;
  const auto add_size = [&](Variable::Role role) { return program.sizes.emplace_back(make_variable("n", role, i64)); };
  const Expr count = add_size(Variable::Role::size);
  const Axis block = make_axis("block", Variable::Role::spatial, make_integer(i64, most_blocks));
  const Axis thread = make_axis("thread", Variable::Role::spatial, make_integer(i64, threads));
  const Expr element = block * threads + thread;
  Expr position = add_size(Variable::Role::size), rest = element;
  for (int axis = 0; axis < rank; ++axis) {
    const Expr extent = add_size(Variable::Role::size);
    position = position + std::exchange(rest, rest / extent) % extent * add_size(Variable::Role::operand);
  }
  const auto storage = [&] {
    return std::make_shared<const Storage>(Storage{"copy", type, count, Storage::Scope::argument});
  };
  const StoragePtr strided = storage(), dense = storage();
  const Expr scattered = make_load(strided, position), packed = make_load(dense, element);
  Stmt body =
      make_stmt(If{element < count, make_stmt(to_dense ? Store{{packed}, {scattered}} : Store{{scattered}, {packed}})});
  body = make_stmt(For{thread, make_zero(i64), thread.extent(), LoopKind::threads, body});
  body = make_stmt(For{block, make_zero(i64), block.extent(), LoopKind::blocks, body});
  program.functions.push_back({.name = "copy", .parameters = {strided, dense}, .body = body, .threads = threads});
  return program;
}

}  // namespace

const LoadedModule& StridedCopies::module_for(DType type, int rank, bool to_dense) const {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<LoadedModule>& module = modules_[{type, rank, to_dense}];
  if (!module) {
    const StandardFloats floats;
    std::vector<Timing> timings;
    const MachineCode code = generate_module(copying_program(type, rank, to_dense), target_, timings);
    module = device_->load(code.objects[0], std::array{code.functions[0].symbol});
  }
  return *module;
}

void StridedCopies::copy(const Buffer& strided, void* dense, bool to_dense, GpuStream stream) const {
  const int64_t blocks = (strided.size() + threads - 1) / threads;
  if (blocks == 0) return;
  if (blocks > most_blocks)
    fail<CallError>("a strided buffer on a GPU may have at most {} elements", most_blocks * threads);
  const auto [begin, end] = AddressRange::of(strided);
  const int bytes = byte_size(strided.type());
  std::vector sizes = {strided.size(),
                       static_cast<int64_t>(std::bit_cast<uintptr_t>(strided.address()) - begin) / bytes};
  for (int axis = strided.rank(); axis-- > 0;)
    sizes.insert(sizes.end(), {strided.shape()[axis], strided.strides()[axis]});
  const std::array arguments = {
      Argument{std::bit_cast<void*>(begin), static_cast<int64_t>(end - begin), bytes, "strided"},
      Argument{dense, strided.bytes(), bytes, "dense"}, Argument{nullptr, 0, 1, "status"}};
  const DType bits = std::array{u8, u16, u32, u64}[std::countr_zero(static_cast<unsigned>(bytes))];
  module_for(bits, strided.rank(), to_dense).launch({0, blocks, threads, arguments, sizes}, stream);
}

}  // namespace weft::gpu
