#include <weft/compiler/llvm/dlpack_arguments.h>
#include <weft/ir/print.h>
#include <weft/ir/size_variables.h>
#include <weft/runtime/dlpack.h>
#include <weft/runtime/limits.h>

#include <dlpack/dlpack.h>
#include <fmt/format.h>

#include <cstddef>

namespace weft {
namespace {

using Field = StridedTensor::Field;

constexpr Status bad = Status::bad_argument;

DLDataType dlpack_type(DType type) {
  DLManagedTensor* sample = to_dlpack(Buffer(type, {}));
  const DLDataType result = sample->dl_tensor.dtype;
  sample->deleter(sample);
  return result;
}

/// What a tensor must be like, as the columns of two tables: one with a row for each tensor, and one for each axis.
namespace tensor_column {
enum : int { label, type_name, shape_text, type_code, type_bits, element_bytes, rank, first_axis, count };
}
namespace axis_column {
enum : int { extent, least, most, size_rule, count };
}

constexpr int64_t any_extent = -1;

void add_rows(const Argument& argument, std::vector<Routine::Word>& tensors, std::vector<Routine::Word>& axes) {
  const Tensor& tensor = argument.tensor;
  const DLDataType type = dlpack_type(tensor.type());
  tensors.insert(tensors.end(),
                 {argument.label, std::string(name_of(tensor.type())), describe(tensor.shape()), int64_t{type.code},
                  int64_t{type.bits}, int64_t{byte_size(tensor.type())}, int64_t{tensor.rank()}, std::ssize(axes)});
  for (const Expr& extent : tensor.shape()) {
    const auto* size = as<Variable>(extent);
    const bool is_bounded = size != nullptr && (size->hints.least > 0 || size->hints.most > 0);
    const Interval allowed = is_bounded ? extent->range : Interval{};
    axes.insert(axes.end(), {extent.as_integer().value_or(any_extent), allowed.low, allowed.high,
                             is_bounded ? fmt::format("'{}' is {}", size->name, allowed_values(extent)) : ""});
  }
}

void require_extent(Routine& routine, const Expr& holds, const Routine::Message::value_type& label,
                    const Routine::Message::value_type& shape, const Expr& axis, const Expr& given,
                    const Expr& wanted) {
  routine.require(
      holds, bad,
      {label, " must have the shape ", shape, ", but its axis ", axis, " has ", given, " elements, not ", wanted});
}

/// Checks one more extent of a shape, and returns the `elements` so far times it, with 0 counting as 1.
Expr require_room(Routine& routine, const Routine::Message::value_type& label, const Expr& elements,
                  const Expr& extent) {
  routine.require(extent >= 0, bad, {label, " would have the negative extent ", extent});
  // As floats, which cannot wrap.
  routine.require(cast(f64, elements) * cast(f64, extent) <= static_cast<double>(limits::elements), bad,
                  {label, fmt::format(" would have more elements than the limit of {}", limits::elements)});
  return elements * max(extent, 1);
}

/// Writes the checks of the `DLTensor` at `source` against a row of the table of tensors.
class TensorCheck {
 public:
  TensorCheck(Routine& routine, Expr source, Expr row)
      : routine_(&routine), source_(std::move(source)), row_(std::move(row)), label_(text(tensor_column::label)) {}

  void check_type() const {
    routine_->require(source_ != 0, bad, {label_, " is a null pointer"});
    const Expr device = field(offsetof(DLTensor, device.device_type), i32);
    routine_->require(device == int{kDLCPU} || device == int{kDLCUDAHost} || device == int{kDLROCMHost}, bad,
                      {label_, " is on device type ", device, ", not in the CPU's memory"});
    const Expr code = field(offsetof(DLTensor, dtype.code), i8) & 0xff,
               bits = field(offsetof(DLTensor, dtype.bits), i8) & 0xff,
               lanes = field(offsetof(DLTensor, dtype.lanes), i16) & 0xffff;
    routine_->require(
        code == wanted(tensor_column::type_code) && bits == wanted(tensor_column::type_bits) && lanes == 1, bad,
        {label_, " must be ", text(tensor_column::type_name), ", but has DLPack's type code ", code, " with ", bits,
         " bits and ", lanes, " lanes"});
  }

  /// Returns the number of elements.
  Expr check_shape(const Expr& axis_table) const {
    const Expr rank = field(offsetof(DLTensor, ndim), i32), shape = field(offsetof(DLTensor, shape));
    Value shape_text = text(tensor_column::shape_text);
    routine_->require(rank == wanted(tensor_column::rank), bad,
                      {label_, " must have the shape ", shape_text, ", but has ", rank, " axes"});
    routine_->require(rank == 0 || shape != 0, bad, {label_, " has a null pointer for its shape"});
    const Expr count = routine_->on_stack({1}), room = routine_->on_stack({1});
    routine_->loop(0, rank, [&](const Expr& axis) {
      const Expr row = axis_table + 8 * (wanted(tensor_column::first_axis) + int{axis_column::count} * axis);
      const Expr given = routine_->word(shape, axis), fixed = routine_->word(row, int{axis_column::extent});
      require_extent(*routine_, fixed == any_extent || given == fixed, label_, shape_text, axis, given, fixed);
      const Expr least = routine_->word(row, int{axis_column::least}),
                 most = routine_->word(row, int{axis_column::most});
      routine_->require(given <= most && (given < 0 || least <= given), bad,
                        {"axis ", axis, " of ", label_, " has ", given, " elements, but size variable ",
                         routine_->pointer(routine_->word(row, int{axis_column::size_rule}))});
      routine_->store(room, require_room(*routine_, label_, routine_->load(room), given));
      routine_->store(count, routine_->load(count) * given);
    });
    return routine_->load(count);
  }

  /// Checks the data and the strides, and fills in the tensor's record. `stride_room` has a word for each row of the
  /// table of axes.
  void check_data(const Expr& count, const StridedTensor& tensor, const Expr& stride_room) const {
    const Expr data = field(offsetof(DLTensor, data)), address = data + field(offsetof(DLTensor, byte_offset));
    const Expr size = wanted(tensor_column::element_bytes);
    routine_->require(count == 0 || data != 0, bad, {label_, " has a null pointer for its data"});
    routine_->require(count == 0 || (address & (size - 1)) == 0, bad,
                      {label_, " is not aligned to the ", size, " bytes of its elements"});
    tensor.set(Field::label, wanted(tensor_column::label));
    tensor.set(Field::start, address);
    tensor.set(Field::element_bytes, size);
    tensor.set(Field::bytes, count * size);
    tensor.set(Field::rank, wanted(tensor_column::rank));
    tensor.set(Field::shape, field(offsetof(DLTensor, shape)));
    tensor.set(Field::strides, stride_room + 8 * (wanted(tensor_column::first_axis) / int{axis_column::count}));
    tensor.measure(field(offsetof(DLTensor, strides)));
  }

 private:
  Expr field(int64_t offset, DType type = i64) const { return routine_->load(source_ + offset, type); }
  Expr wanted(int column) const { return routine_->word(row_, column); }
  Value text(int column) const { return routine_->pointer(wanted(column)); }

  Routine* routine_;
  Expr source_;
  Expr row_;
  Value label_;
};

}  // namespace

Argument::Argument(const Tensor& tensor, std::string_view role)
    : tensor(tensor), label(fmt::format("{} '{}'", role, tensor.name())) {}

Received receive(Routine& routine, std::vector<Argument> arguments) {
  const int64_t count = std::ssize(arguments);
  std::vector<Routine::Word> tensors, axes;
  std::vector<Expr> passed;
  for (const Argument& argument : arguments) {
    add_rows(argument, tensors, axes);
    passed.push_back(routine.argument(passed.size() + 1));
  }
  const Expr sources = routine.on_stack(passed), tensor_table = routine.table(tensors),
             axis_table = routine.table(axes);
  Received received{std::move(arguments), routine.stack_room(count), routine.stack_room(count * StridedTensor::words)};
  const Expr stride_room = routine.stack_room(std::ssize(axes) / axis_column::count);
  routine.loop(0, count, [&](const Expr& i) {
    const TensorCheck check(routine, routine.word(sources, i), tensor_table + 8 * int{tensor_column::count} * i);
    check.check_type();
    const StridedTensor tensor(routine, received.records, i);
    check.check_data(check.check_shape(axis_table), tensor, stride_room);
    routine.store(received.addresses + 8 * i, tensor.get(Field::start));
  });
  for (int64_t i = 0; i < count; ++i) {
    std::vector<Expr>& extents = received.arguments[i].extents = received.arguments[i].tensor.shape();
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (is_constant(extents[axis])) continue;
      extents[axis] = routine.word(routine.load(routine.word(sources, i) + int64_t{offsetof(DLTensor, shape)}), axis);
    }
  }
  return received;
}

void match_sizes(Routine& routine, const std::vector<Argument>& arguments) {
  ExprMap<bool> known;
  for (const Argument& argument : arguments) {
    for (int axis = 0; axis < argument.tensor.rank(); ++axis) {
      const Expr& extent = argument.tensor.shape()[axis];
      if (as<Variable>(extent) != nullptr && known.emplace(extent, true).second)
        routine.define(extent, argument.extents[axis]);
    }
  }
  for (const Argument& argument : arguments) {
    for (int axis = 0; axis < argument.tensor.rank(); ++axis) {
      const Expr &wanted = argument.tensor.shape()[axis], &given = argument.extents[axis];
      if (is_constant(wanted)) continue;
      require_extent(routine, given == wanted, argument.label, describe(argument.tensor.shape()), axis, given, wanted);
    }
  }
}

void require_possible(Routine& routine, const std::string& label, const std::vector<Expr>& extents) {
  Expr elements = 1;
  for (const Expr& extent : extents)
    elements = require_room(routine, label, elements, routine.of(routine.value(extent)));
}

void require_apart(Routine& routine, const Received& received, const Updates& updates) {
  std::vector<Routine::Word> calls, pairs;
  for (const int call : updates.calls) calls.emplace_back(int64_t{call});
  for (const auto& [input, output] : updates.pairs) pairs.insert(pairs.end(), {input, output});
  const Expr call_table = routine.table(calls), pair_table = routine.table(pairs);
  const auto may_update = [&](const Expr& input, const Expr& output) {
    const Expr is_listed = routine.on_stack({0});
    routine.loop(0, std::ssize(updates.pairs), [&](const Expr& i) {
      routine.when(routine.word(pair_table, 2 * i) == input && routine.word(pair_table, 2 * i + 1) == output,
                   [&] { routine.store(is_listed, 1); });
    });
    return routine.word(call_table, input) < routine.word(call_table, output) || routine.load(is_listed) != 0;
  };
  routine.loop(updates.first_output, std::ssize(calls), [&](const Expr& i) {
    const StridedTensor output(routine, received.records, i);
    output.require_nested();
    routine.loop(0, i, [&](const Expr& j) {
      const StridedTensor other(routine, received.records, j);
      routine.when(
          output.get(Field::begin) < other.get(Field::end) && other.get(Field::begin) < output.get(Field::end), [&] {
            const Expr is_update = j < updates.first_output && output.has_same_elements_as(other);
            routine.when(is_update, [&] {
              routine.require(
                  may_update(j, i), bad,
                  {output.label(), " overlaps ", other.label(),
                   ", and this kernel cannot update it in place: it may need an element after overwriting it"});
            });
            routine.when(!is_update, [&] {
              routine.require(output.interleaves_with(other), bad,
                              {output.label(), " overlaps ", other.label(),
                               ", and is neither an update in place nor a separate slice of the same array"});
            });
          });
    });
  });
}

}  // namespace weft
