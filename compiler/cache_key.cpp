// Structs are taken apart by structured bindings, so that a new field does not compile until the key has it too.

#include <weft/compiler/cache_key.h>
#include <weft/compiler/llvm/codegen.h>
#include <weft/compiler/llvm/digest.h>
#include <weft/compiler/llvm/targets.h>
#include <weft/ir/definition.h>
#include <weft/runtime/fail.h>
#include <weft/schedules/rules/model/machine_model.h>

#include <ranges>
#include <unordered_map>

namespace weft {
namespace {

/// Writes values as bytes, so that different ones give different bytes. Definitions and nodes are numbered as they are
/// met, and written once.
class Description {
 public:
  template <class... Values>
  void add(const Values&... values) {
    (write(values), ...);
  }

  /// Definitions wait until now, since a chain of them may be longer than the stack is deep.
  const std::string& finish() {
    for (size_t next = 0; next < definitions_.size();) write_out(*definitions_[next++]);
    return bytes_;
  }

 private:
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  void write(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  template <std::ranges::sized_range List>
  void write(const List& list) {
    write(list.size());
    if constexpr (std::is_convertible_v<List, std::string_view>) {
      bytes_ += list;
    } else {
      for (const auto& item : list) write(item);
    }
  }

  template <class T>
  void write(const std::shared_ptr<T>& pointer) {
    write(pointer != nullptr);
    if (pointer) write(*pointer);
  }

  void write(const Target& target) {
    const auto& [triple, cpu, vector_bytes, vector_registers, fused_multiply_add, lane_masks, l1_bytes, l2_bytes,
                 l3_bytes, threads, core, model, byte_dots, device, emulated] = target;
    add(triple, cpu, vector_bytes, vector_registers, fused_multiply_add, lane_masks, l1_bytes, l2_bytes, l3_bytes,
        threads, core, model, byte_dots, emulated);  // any device gets the same code
    add(cpu_name(target), instruction_set_of(target).features);
  }

  void write(const Core& core) {
    const auto& [arithmetic, shuffle, load, store, issue_width, latency, masked_store_cycles] = core;
    add(arithmetic, shuffle, load, store, issue_width, latency, masked_store_cycles);
  }

  void write(const MachineModel& model) {
    for (size_t i = 0; i < MachineModel::size; ++i) write(model[i]);
  }

  void write(const Tensor& tensor) { add(tensor.operator->(), tensor.component()); }

  void write(const Definition* definition) {
    const auto [place, is_new] = numbers_.try_emplace(definition, numbers_.size());
    if (is_new && definition != nullptr) definitions_.push_back(definition);
    add(place->second, definition != nullptr);
  }

  void write_out(const Definition& definition) {
    // `former` only finds the records of old tuning logs.
    const auto& [kind, name, shape, types, formula, table, alternatives, former, is_private_padding, is_positions,
                 step_of] = definition;
    add(kind, name, shape, types, formula, alternatives, is_private_padding, is_positions, step_of);
    write(table ? std::string_view(static_cast<const char*>(table->data()), table->bytes()) : std::string_view());
  }

  void write(const Formula& formula) {
    const auto& [axes, values, combiner, reduce_axes, where, scan, is_scatter] = formula;
    add(axes, values, combiner, reduce_axes, where, scan, is_scatter);
  }

  void write(const Combiner& combiner) {
    const auto& [kind, name, identity, left, right, combined] = combiner;
    add(kind, name, identity, left, right, combined);
  }

  void write(const Scan& scan) {
    const auto& [past, axis, backwards, is_coupled] = scan;
    add(past, axis, backwards, std::vector<int>(is_coupled.begin(), is_coupled.end()));
  }

  void write(const Alternative& alternative) {
    const auto& [name, formula, error_bound] = alternative;
    add(name, formula, error_bound);
  }

  void write(const Expr& expr) {
    const auto [place, is_new] = numbers_.try_emplace(expr.operator->(), numbers_.size());
    add(place->second, expr.defined());
    if (!is_new || !expr.defined()) return;
    add(expr->kind.index(), expr->type);
    write_payload(expr);
    write(expr->args);
  }

  void write_payload(const Expr& expr) {
    if (const auto* integer = as<Integer>(expr)) return add(integer->value);
    if (const auto* real = as<Real>(expr)) return add(real->value);
    if (const auto* operation = as<Operation>(expr)) return add(operation->op);
    if (const auto* read = as<Read>(expr)) return add(read->tensor, read->proved);
    if (const auto* affine = as<Affine>(expr)) return add(affine->coefficients, affine->constant);
    if (as<Variable>(expr) == nullptr) fail<InternalError>("a definition has a node of kind {}", expr->kind.index());
    const auto& [name, id, role, extent, hints] = *as<Variable>(expr);
    const auto& [least, typical, most] = hints;
    add(name, role, extent, least, typical, most);
  }

  std::string bytes_;
  std::unordered_map<const void*, size_t> numbers_;
  std::vector<const Definition*> definitions_;
};

}  // namespace

std::string cache_key(std::span<const Tensor> outputs, std::span<const Tensor> inputs, std::string_view steps,
                      const Target& target) {
  Description description;
  description.add(build_identity(), target, steps, inputs, outputs);
  return digest_of({description.finish()});
}

}  // namespace weft
