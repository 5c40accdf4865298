#include "arrays.h"

#include <weft/runtime/dlpack.h>
#include <weft/runtime/dlpack_types.h>

#include <nanobind/ndarray.h>

namespace weft::python {
namespace {

/// The start of DLPack 1.x's `DLPackExchangeAPI`, which older headers lack. It costs a tenth of PyTorch's `__dlpack__`.
struct ExchangeTable {
  uint32_t major, minor;
  const void* earlier_table;
  void (*allocate)();
  int (*from_object)(void* object, DLManagedTensorVersioned** tensor);
  int (*to_object)(DLManagedTensorVersioned* tensor, void** object);
};

// The GIL guards these. A guarded static could deadlock, since an import lets other threads run.
nb::handle numpy_array_type, numpy_scalar_type, torch_tensor_type, torch_increment_version;
const ExchangeTable* torch_exchange = nullptr;

bool is_instance(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

bool is_numpy(nb::handle object) {
  if (!numpy_array_type.is_valid()) {
    const nb::module_ numpy = nb::module_::import_("numpy");
    numpy_scalar_type = nb::getattr(numpy, "generic").release();
    numpy_array_type = nb::getattr(numpy, "ndarray").release();
  }
  return is_instance(object, numpy_array_type);
}

bool is_python_number(nb::handle object) { return PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr()); }
bool is_numpy_scalar(nb::handle object) { return !is_numpy(object) && is_instance(object, numpy_scalar_type); }

/// It does not import PyTorch.
bool is_torch(nb::handle object) {
  if (!torch_tensor_type.is_valid()) {
    const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (!torch.is_valid() || !nb::hasattr(torch, "Tensor")) return false;
    torch_tensor_type = nb::getattr(torch, "Tensor").release();
    const nb::object capsule = nb::getattr(torch_tensor_type, "__dlpack_c_exchange_api__", nb::none());
    if (constexpr const char* name = "dlpack_exchange_api"; PyCapsule_IsValid(capsule.ptr(), name) != 0) {
      const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), name));
      if (table->major == 1) torch_exchange = table;
    }
  }
  return is_instance(object, torch_tensor_type);
}

/// A capsule frees its tensor unless it has been renamed.
template <class Managed>
Buffer take_from(nb::handle capsule, const char* name, const char* used_name) {
  auto* tensor = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (tensor == nullptr) throw nb::python_error();
  Buffer view = from_dlpack(tensor);
  PyCapsule_SetName(capsule.ptr(), used_name);
  return view;
}

Buffer view_by_protocol(nb::handle array, const nb::dict& options = {}) {
  const nb::object method = nb::getattr(array, "__dlpack__", nb::none());
  if (method.is_none()) refuse("an array, such as NumPy's or PyTorch's", array);
  nb::object capsule;
  try {
    capsule = method("max_version"_a = nb::make_tuple(1, 0), **options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = method(**options);  // from before DLPack 1.0
  }
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0)
    return take_from<DLManagedTensor>(capsule, "dltensor", "used_dltensor");
  return take_from<DLManagedTensorVersioned>(capsule, "dltensor_versioned", "used_dltensor_versioned");
}

/// For an array that may be on a GPU. In DLPack's terms, 1 is CUDA's default stream and -1 orders nothing.
Buffer view_on_any_device(nb::handle array, Stream stream) {
  const nb::dict options;
  const nb::object device = nb::getattr(array, "__dlpack_device__", nb::none());
  if (!device.is_none() && nb::int_(nb::object(device()[0])).equal(nb::int_(int{kDLCUDA})))
    options["stream"] = stream == Stream::standard ? 1 : -1;
  return view_by_protocol(array, options);
}

/// The same elements as another type of the same width.
Buffer reinterpreted(const Buffer& buffer, DType type) {
  const Buffer view =
      Buffer::view(buffer.data(), type, buffer.shape(), buffer.strides(), std::make_shared<Buffer>(buffer));
  return buffer.is_read_only() ? view.read_only() : view;
}

Buffer view_of_numpy(nb::handle array) {
  try {
    return view_by_protocol(array);
  } catch (const nb::python_error&) {
    // NumPy exports only its own types, and bfloat16 comes from ml_dtypes.
    if (!array.attr("dtype").attr("name").equal(nb::str("bfloat16"))) throw;
    return reinterpreted(view_by_protocol(array.attr("view")("uint16")), bf16);
  }
}

Buffer view_of_torch(nb::handle tensor, Stream stream) {
  if (nb::cast<bool>(tensor.attr("requires_grad")))
    throw CallError("it requires a gradient. Pass its detach(), or make an operator with weft.torch.custom_op().");
  // DLPack would pass the elements without their pending negation.
  if (nb::cast<bool>(tensor.attr("is_neg")())) throw CallError("it is a negated view. Pass its resolve_neg().");
  const bool is_plain = tensor.type().is(torch_tensor_type);
  // Such a subclass, as the fake tensors of tracing are, would hand over an address with no memory behind it.
  if (!is_plain && !tensor.type().attr("__torch_dispatch__").is(torch_tensor_type.attr("__torch_dispatch__")))
    throw CallError("its class defines __torch_dispatch__. Make an operator with weft.torch.custom_op().");
  if (torch_exchange == nullptr || !is_plain) return view_on_any_device(tensor, stream);

  DLManagedTensorVersioned* exported = nullptr;
  if (torch_exchange->from_object(tensor.ptr(), &exported) != 0) {
    PyErr_Clear();
    return view_by_protocol(tensor);  // for its plainer message
  }
  if (exported->dl_tensor.device.device_type == kDLCUDA && stream == Stream::standard) {
    if (exported->deleter != nullptr) exported->deleter(exported);
    return view_on_any_device(tensor, stream);  // the table orders no streams
  }
  try {
    return from_dlpack(exported);
  } catch (...) {
    if (exported->deleter != nullptr) exported->deleter(exported);
    throw;
  }
}

Buffer scalar_of(nb::handle number, DType type) {
  if (is_float(type)) return Buffer::of(type, {}, {nb::cast<double>(nb::float_(number))});
  if (PyFloat_Check(number.ptr())) throw CallError("it must be " + std::string(name_of(type)));
  return view_of_numpy(nb::module_::import_("numpy").attr("asarray")(number, std::string(name_of(type))));
}

[[noreturn]] void fail_to_view(nb::handle array, const Tensor& tensor, const std::string& cause) {
  const nb::object type = nb::getattr(array, "dtype", nb::none());
  const nb::str kind = nb::str(type.is_none() ? "{}" : "{} of {}").format(array.type().attr("__name__"), type);
  throw CallError("cannot use the " + std::string(kind.c_str()) + " that was given for '" + tensor.name() +
                  "': " + cause);
}

template <class Framework>
nb::object exported(Buffer buffer) {
  using Code = nb::dlpack::dtype_code;
  const DType type = buffer.type();
  Code code = is_float(type) ? Code::Float : is_signed_integer(type) ? Code::Int : Code::UInt;
  if (type == boolean || type == bf16) code = type == boolean ? Code::Bool : Code::Bfloat;
  const nb::dlpack::dtype element{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * byte_size(type)), 1};

  auto held = std::make_unique<Buffer>(buffer.is_read_only() ? buffer.copy() : std::move(buffer));
  const nb::capsule owner(held.get(), [](void* kept) noexcept { delete static_cast<Buffer*>(kept); });
  const Buffer& kept = *held.release();
  const auto* shape = reinterpret_cast<const size_t*>(kept.shape().data());
  const int device = kept.device() < 0 ? nb::device::cpu::value : nb::device::cuda::value;
  return nb::ndarray<Framework>(kept.address(), kept.rank(), shape, owner, kept.strides().data(), element, device,
                                std::max(kept.device(), 0))
      .cast();
}

nb::object torch_tensor(Buffer buffer) {
  if (torch_exchange == nullptr) return exported<nb::pytorch>(std::move(buffer));
  void* tensor = nullptr;
  if (torch_exchange->to_object(to_dlpack_versioned(buffer), &tensor) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(tensor));
}

nb::object array_like(nb::handle model, Buffer buffer) {
  if (!model.is_valid() || is_numpy(model)) return numpy_array(std::move(buffer));
  if (is_torch(model)) return torch_tensor(std::move(buffer));
  if (!nb::hasattr(model, "__array_namespace__")) return numpy_array(std::move(buffer));
  return model.attr("__array_namespace__")().attr("from_dlpack")(exported<nb::array_api>(std::move(buffer)));
}

Buffer view_of(nb::handle object, Stream stream) {
  if (is_numpy(object)) return view_of_numpy(object);
  if (is_numpy_scalar(object)) return view_of_numpy(nb::module_::import_("numpy").attr("asarray")(object));
  return is_torch(object) ? view_of_torch(object, stream) : view_on_any_device(object, stream);
}

}  // namespace

Buffer Conversion<Buffer>::from(nb::handle object) { return view_of(object, Stream::standard); }

nb::object numpy_array(Buffer buffer) {
  if (buffer.device() >= 0) buffer = buffer.to_host();
  if (buffer.type() != bf16) return exported<nb::numpy>(std::move(buffer));
  return exported<nb::numpy>(reinterpreted(buffer, u16)).attr("view")(imported("_enums", "numpy_bfloat16")());
}

std::vector<Buffer> views_of(const Given& arrays, std::span<const Tensor> tensors, Stream stream) {
  std::vector<Buffer> views;
  views.reserve(arrays.size());
  for (const nb::handle array : arrays) {
    if (views.size() >= tensors.size()) {  // the library says what it takes
      views.push_back(is_python_number(array) ? scalar_of(array, f64) : Conversion<Buffer>::from(array));
      continue;
    }
    const Tensor& tensor = tensors[views.size()];
    try {
      views.push_back(is_python_number(array) ? scalar_of(array, tensor.type()) : view_of(array, stream));
    } catch (const Error& error) {
      fail_to_view(array, tensor, error.what());
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_BufferError) && !error.matches(PyExc_OverflowError)) throw;
      fail_to_view(array, tensor, nb::str(error.value()).c_str());
    }
  }
  return views;
}

void mark_written(const Given& arrays) {
  for (const nb::handle array : arrays) {
    if (is_numpy(array) || !is_torch(array)) continue;
    if (!torch_increment_version.is_valid())
      torch_increment_version =
          nb::getattr(nb::module_::import_("torch.autograd.graph"), "increment_version").release();
    torch_increment_version(array);
  }
}

std::vector<Buffer> lasting_views_of(const Given& arrays, std::span<const Tensor> tensors) {
  std::vector<Buffer> views = views_of(arrays, tensors);
  for (size_t i = 0; i < views.size(); ++i) {
    if (!is_numpy(arrays[i])) views[i] = views[i].device() < 0 ? views[i].copy() : views[i].to_host();
  }
  return views;
}

Arrays arrays_like(const Given& given, std::vector<Buffer> buffers) {
  nb::handle model;
  for (const nb::handle array : given) {
    if (!model.is_valid() && !is_python_number(array) && !is_numpy_scalar(array)) model = array;
  }
  Arrays arrays;
  for (Buffer& buffer : buffers) arrays.append(array_like(model, std::move(buffer)));
  return arrays;
}

}  // namespace weft::python
