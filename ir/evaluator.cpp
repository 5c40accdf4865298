#include <weft/ir/definition.h>
#include <weft/ir/evaluator.h>
#include <weft/ir/signature.h>
#include <weft/ir/tolerance.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <optional>

namespace weft {

using scalar::unknown;
using scalar::Value;

/// One definition: its buffer, or else its formula, the elements computed so far and the one in progress.
///
/// Evaluation returns false where it needs an element that a producer has yet to compute. It is then repeated, and
/// skips what it has done already.
class Evaluator::Source {
 public:
  Source(Evaluator& owner, const Tensor& tensor, const Sizes& sizes, std::optional<Buffer> buffer)
      : owner_(owner), tensor_(tensor), shape_(sizes.shape_of(tensor)), buffer_(std::move(buffer)) {
    if (buffer_) return;
    const auto pages = static_cast<uint64_t>(std::min(elements() / page_elements, 4096.0));
    recent_pages_.resize(std::bit_ceil(pages));
    const Formula& formula = tensor->formula;
    const auto slots_for = [&](const auto& exprs) {
      std::vector<Slot*> slots;
      slots.reserve(exprs.size());
      for (const Expr& expr : exprs) slots.push_back(slot_for(expr, sizes));
      return slots;
    };
    axes_ = slots_for(formula.axes);
    values_ = slots_for(formula.values);
    if (!formula.combiner) return;
    reduce_axes_ = slots_for(formula.reduce_axes);
    where_ = slot_for(formula.where, sizes);
    identity_ = slots_for(formula.combiner->identity);
    left_ = slots_for(formula.combiner->left);
    right_ = slots_for(formula.combiner->right);
    combined_ = slots_for(formula.combiner->combined);
    is_float_sum_ = formula.combiner->kind == Combiner::Kind::sum && is_float(tensor.type());
    for (const Axis& axis : formula.reduce_axes) {
      const int64_t extent = reduce_extents_.emplace_back(sizes.evaluate(axis.extent()));
      if (extent < 0 || __builtin_mul_overflow(terms_, extent, &terms_) || terms_ > limits::elements) {
        fail<CallError>("these buffers give axis '{}' of '{}' the extent {}, which is {}", axis.name(), tensor.name(),
                        extent, extent < 0 ? "negative" : "past the limit on terms");
      }
    }
  }

  const std::vector<int64_t>& shape() const { return shape_; }
  const std::optional<Buffer>& buffer() const { return buffer_; }
  double elements() const { return std::accumulate(shape_.begin(), shape_.end(), 1.0, std::multiplies()); }
  double work_per_element() const { return static_cast<double>(terms_ + 1) * static_cast<double>(slots_.size()); }

  /// The components of a computed element. If it is not known yet, this starts on it and returns null.
  const Value* request(int64_t position) {
    const Value* element = memory_of(position);
    if (element->error != absent) return element;
    position_ = position;
    for (size_t axis = axes_.size(); axis-- > 0; position /= shape_[axis]) {
      axes_[axis]->value.bits = position % shape_[axis];
    }
    for (Slot* axis : reduce_axes_) axis->value.bits = 0;
    for (size_t i = 0; i < left_.size(); ++i) left_[i]->value = identity_[i]->value;
    term_ = 0;
    sum_error_ = {};
    ++now_;
    owner_.waiting_.push_back(this);
    return nullptr;
  }

  /// Goes on with the element in progress.
  bool resume() {
    if (where_ == nullptr ? !evaluate_all(values_) : !reduce()) return false;
    const std::vector<Slot*>& results = where_ == nullptr ? values_ : left_;
    std::ranges::transform(results, memory_of(position_), &Slot::value);
    owner_.work_ += work_per_element();
    return true;
  }

 private:
  static constexpr double absent = -1;  // the error of an element not yet computed
  static constexpr int64_t page_elements = 64;
  static constexpr double work_per_page = 2000;
  static constexpr int64_t always = std::numeric_limits<int64_t>::max();

  /// One node of the formula, with its latest value.
  struct Slot {
    Value value;
    int64_t valid_until = always;
    std::vector<Slot*> args;
    scalar::Instruction instruction{};
    Source* producer = nullptr;  ///< of a read
    int component = 0;
    bool reads = false;
  };

  /// How a value is used.
  enum class Use : uint8_t { plain, in_reducer, in_doubtful_arm };

  Slot* slot_for(const Expr& expr, const Sizes& sizes) {
    const auto [entry, is_new] = slots_.try_emplace(expr.operator->());
    Slot& slot = entry->second;
    if (!is_new) return &slot;
    slot.reads = expr->reads;
    for (const Expr& arg : expr->args) slot.args.push_back(slot_for(arg, sizes));
    if (const auto* integer = as<Integer>(expr)) {
      slot.value.bits = integer->value;
    } else if (const auto* real = as<Real>(expr)) {
      slot.value = Value::of(real->value);
    } else if (const auto* variable = as<Variable>(expr)) {
      if (variable->role == Variable::Role::size) slot.value.bits = sizes.evaluate(expr);
    } else if (as<Affine>(expr) != nullptr) {
      slot.value.bits = sizes.evaluate(expr);  // an extent
    } else if (const auto* read = as<Read>(expr)) {
      slot.valid_until = 0;
      slot.producer = owner_.source_of_.at(read->tensor.operator->());
      slot.component = read->tensor.component();
    } else if (const auto* operation = as<Operation>(expr)) {
      slot.valid_until = 0;
      slot.instruction = {operation->op, expr.type(), expr->args[0].type()};
    } else {
      fail<InternalError>("the definition of '{}' holds {}", tensor_.name(), to_string(expr));
    }
    return &slot;
  }

  Value* memory_of(int64_t position) {
    const size_t components = values_.size();
    const int64_t number = position / page_elements;
    auto& [recent, start] = recent_pages_[number & (recent_pages_.size() - 1)];
    if (start == nullptr || recent != number) {
      std::vector<Value>& page = pages_[number];
      if (page.empty()) {
        page.resize(page_elements * components, {.error = absent});
        owner_.work_ += work_per_page;
      }
      recent = number;
      start = page.data();
    }
    return start + position % page_elements * components;
  }

  bool reduce() {
    for (; term_ < terms_; ++term_, ++now_) {
      if (!evaluate(*where_, Use::plain)) return false;
      if (where_->value.bits != 0) {
        if (!evaluate_all(values_)) return false;
        combine();
      }
      if (where_->value.error > 0) {
        for (Slot* total : left_) total->value.error = unknown;
      }
      for (size_t axis = reduce_axes_.size(); axis-- > 0;) {
        if (++reduce_axes_[axis]->value.bits < reduce_extents_[axis]) break;
        reduce_axes_[axis]->value.bits = 0;
      }
    }
    if (is_float_sum_ && owner_.estimate_errors_) {
      left_[0]->value.error += sum_error_.of(tensor_.type(), left_[0]->value.real());
    }
    return true;
  }

  void combine() {
    if (is_float_sum_) {
      Value& total = left_[0]->value;
      total.bits = scalar::apply(combined_[0]->instruction, total, values_[0]->value, total).bits;
      if (owner_.estimate_errors_) sum_error_.add(values_[0]->value);
      return;
    }
    for (size_t i = 0; i < right_.size(); ++i) right_[i]->value = values_[i]->value;
    totals_.clear();
    for (Slot* slot : combined_) {
      evaluate(*slot, Use::in_reducer);  // reducers read no tensors
      totals_.push_back(slot->value);
    }
    for (size_t i = 0; i < left_.size(); ++i) left_[i]->value = totals_[i];
  }

  bool evaluate_all(const std::vector<Slot*>& slots, Use use = Use::plain) {
    for (Slot* slot : slots) {
      if (!evaluate(*slot, use)) return false;
    }
    return true;
  }

  bool evaluate(Slot& slot, Use use) { return slot.valid_until >= now_ || update(slot, use); }

  [[gnu::noinline]] bool update(Slot& slot, Use use) {
    if (slot.producer != nullptr) {
      if (!evaluate_all(slot.args, use) || !read(slot, use)) return false;
    } else if (slot.instruction.op == Op::select) {
      if (!choose(slot, use)) return false;
    } else {
      if (!evaluate_all(slot.args, use)) return false;
      operate(slot, use);
    }
    slot.valid_until = now_;
    return true;
  }

  void operate(Slot& slot, Use use) const {
    static constexpr Value none;
    const Value& a = slot.args[0]->value;
    const Value& b = slot.args.size() > 1 ? slot.args[1]->value : none;
    const Value& c = slot.args.size() > 2 ? slot.args[2]->value : none;
    slot.value = {.bits = scalar::apply(slot.instruction, a, b, c).bits};
    const bool on_indices = slot.instruction.operand_type == i64 && a.error + b.error + c.error == 0;
    if (owner_.estimate_errors_ && !on_indices) {
      scalar::estimate(slot.value, slot.instruction, a, b, c, use == Use::in_reducer);
    }
  }

  bool choose(Slot& slot, Use use) {
    if (!evaluate(*slot.args[0], use)) return false;
    const Value& condition = slot.args[0]->value;
    Slot& taken = *slot.args[condition.bits != 0 ? 1 : 2];
    Slot& other = *slot.args[condition.bits != 0 ? 2 : 1];
    if (!evaluate(taken, use)) return false;
    slot.value = taken.value;
    const DType type = slot.instruction.type;
    if (!taken.reads && scalar::to_double(type, taken.value) == 0) slot.value.padding = true;
    if (condition.error == 0) return true;
    // Within rounding, the kernel may take either arm.
    if (!evaluate(other, use == Use::plain ? Use::in_doubtful_arm : use)) return false;
    slot.value.error =
        std::max(taken.value.error, scalar::distance(type, taken.value, other.value) + other.value.error);
    return true;
  }

  bool read(Slot& slot, Use use) {
    Source& producer = *slot.producer;
    int64_t position = 0;
    for (size_t axis = 0; axis < slot.args.size(); ++axis) {
      const Value& index = slot.args[axis]->value;
      const bool inside = index.bits >= 0 && index.bits < producer.shape_[axis];
      if (index.error > 0 || (!inside && use == Use::in_doubtful_arm)) {
        slot.value = {.error = unknown};
        return true;
      }
      if (!inside) refuse(slot);
      position = producer.buffer_ ? position + index.bits * producer.buffer_->strides()[axis]
                                  : position * producer.shape_[axis] + index.bits;
    }
    if (producer.buffer_) {
      slot.value = {.bits = scalar::load(producer.buffer_->type(), producer.buffer_->data(), position).bits};
      return true;
    }
    const Value* element = producer.request(position);
    if (element != nullptr) slot.value = element[slot.component];
    return element != nullptr;
  }

  [[noreturn]] void refuse(const Slot& read) const {
    const auto list = [](const std::vector<Slot*>& slots) {
      std::vector<int64_t> values(slots.size());
      std::ranges::transform(slots, values.begin(), [](const Slot* slot) { return slot->value.bits; });
      return fmt::format("{}", fmt::join(values, ", "));
    };
    fail<CallError>("{}[{}] reads {}[{}], which is out of range: '{}' has shape [{}]", tensor_.name(), list(axes_),
                    read.producer->tensor_.name(), list(read.args), read.producer->tensor_.name(),
                    fmt::join(read.producer->shape_, ", "));
  }

  Evaluator& owner_;
  Tensor tensor_;
  std::vector<int64_t> shape_;
  std::optional<Buffer> buffer_;

  std::unordered_map<const Node*, Slot> slots_;
  std::vector<Slot*> axes_, values_, reduce_axes_, identity_, left_, right_, combined_;
  Slot* where_ = nullptr;  ///< null unless this is a reduction
  std::vector<int64_t> reduce_extents_;
  int64_t terms_ = 1;
  bool is_float_sum_ = false;

  std::unordered_map<int64_t, std::vector<Value>> pages_;
  std::vector<std::pair<int64_t, Value*>> recent_pages_;  ///< by the low bits of their numbers

  int64_t position_ = 0;
  int64_t term_ = 0;
  int64_t now_ = 0;  ///< advances whenever a variable changes
  std::vector<Value> totals_;
  scalar::SumError sum_error_;
};

Evaluator::Evaluator(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                     const std::vector<Buffer>& buffers, bool estimate_errors)
    : estimate_errors_(estimate_errors) {
  check_signature(outputs, inputs);
  Sizes sizes;
  sizes.match(inputs, buffers, "input");
  for (const Tensor& tensor : definitions_of(outputs)) {
    const auto input = std::ranges::find(inputs, tensor);
    const std::optional<Buffer> buffer = input == inputs.end() ? tensor->table : buffers[input - inputs.begin()];
    sources_.push_back(std::make_unique<Source>(*this, tensor, sizes, buffer));
    source_of_[tensor.operator->()] = sources_.back().get();
  }
}

Evaluator::~Evaluator() = default;

const std::vector<int64_t>& Evaluator::shape(const Tensor& tensor) const {
  return source_of_.at(tensor.operator->())->shape();
}

Value Evaluator::element(const Tensor& tensor, int64_t position) {
  Source& source = *source_of_.at(tensor.operator->());
  if (const std::optional<Buffer>& buffer = source.buffer()) return scalar::load(*buffer, position);
  source.request(position);
  while (!waiting_.empty()) {
    if (waiting_.back()->resume()) waiting_.pop_back();
  }
  return source.request(position)[tensor.component()];
}

double Evaluator::total_work() const {
  double total = 0;
  for (const auto& source : sources_) total += source->elements() * source->work_per_element();
  return total;
}

}  // namespace weft
