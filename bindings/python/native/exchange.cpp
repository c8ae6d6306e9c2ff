#include "bindings/python/native/exchange.hpp"

#include <bit>

// The declarations in this file are DLPack's ABI, which older headers lack.
#ifndef DLPACK_MAJOR_VERSION
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace spgrad::python {

// DLPackExchangeAPI. Its functions return 0, or else set Python's error.
struct Exchange::Api {
  std::uint32_t major, minor;
  const void* previous_version;
  void (*allocate)();
  void (*managed_tensor_from_object)();
  int (*managed_tensor_to_object)(DLManagedTensorVersioned* taken, void** object);
  int (*tensor_from_object)(void* object, DLTensor* borrowed);  // may be null
};

const Exchange::Api* Exchange::api_of(nb::handle type) {
  constexpr const char* capsule_name = "dlpack_exchange_api";
  static PyObject* const attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(type, attribute, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), capsule_name) == 0) return nullptr;
  const auto* api = static_cast<const Api*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  const bool serves =
      api->major == detail::dlpack::major_version && api->tensor_from_object != nullptr;
  return serves ? api : nullptr;
}

std::uintptr_t Exchange::address_of(const Api& api, nb::handle tensor) {
  DLTensor source{};
  if (api.tensor_from_object(tensor.ptr(), &source) != 0) {
    PyErr_Clear();
    return 0;
  }
  return std::bit_cast<std::uintptr_t>(source.data) + source.byte_offset;
}

std::optional<Exchange> Exchange::of(const Api& api, const nb::tuple& operands, Check accepts) {
  constexpr const char* op = "exchange";
  Exchange exchange;
  exchange.api_ = &api;
  exchange.operands_.reserve(operands.size());
  for (const nb::handle operand : operands) {
    DLTensor source{};
    if (api.tensor_from_object(operand.ptr(), &source) != 0) {
      PyErr_Clear();
      return std::nullopt;
    }
    // A tensor that only stands for data, such as a tracer's, has no address.
    if (source.data == nullptr) return std::nullopt;
    try {
      detail::Memory memory = detail::dlpack::decode(op, source);
      if (memory.options.device != Device::cpu() || !accepts(operand, memory)) return std::nullopt;
      memory.read_only = true;
      exchange.operands_.push_back(detail::adopt(op, memory));
    } catch (const Error&) {
      return std::nullopt;
    }
  }
  return exchange;
}

nb::object Exchange::lend(const Tensor& result) const {
  void* object = nullptr;
  if (api_->managed_tensor_to_object(to_dlpack<DLManagedTensorVersioned>(result), &object) != 0) {
    throw nb::python_error();
  }
  return nb::steal(static_cast<PyObject*>(object));
}

nb::tuple call_on(const char* op, Launch launch, const Exchange& exchange, Kernel work) {
  const std::vector<Tensor> results = call(op, launch, Device::cpu(), [&] {
    std::vector<Tensor> found = work(exchange.operands());
    for (Tensor& result : found) result = result.contiguous();
    return found;
  });
  auto lent = nb::steal<nb::tuple>(PyTuple_New(std::ssize(results)));
  if (!lent.is_valid()) throw nb::python_error();
  for (Py_ssize_t i = 0; i < std::ssize(results); ++i) {
    PyTuple_SetItem(lent.ptr(), i, exchange.lend(results[i]).release().ptr());
  }
  return lent;
}

}  // namespace spgrad::python
