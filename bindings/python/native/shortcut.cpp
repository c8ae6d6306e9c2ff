#include "bindings/python/native/shortcut.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "bindings/python/native/module.hpp"

namespace spgrad::python {
namespace {

// It is never freed, so a static may hold it.
nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

// PyTorch answers with a bool or a count.
bool is_true(nb::handle answer) { return PyObject_IsTrue(answer.ptr()) != 0; }

// A product that has run, and is being recorded.
struct Finished {
  nb::handle settings, operands, results;
};

// It goes round `apply`, where each argument has its cost.
constinit thread_local const Finished* being_recorded = nullptr;

// The forward of the Function that records it. nanobind would take the tuple apart.
PyObject* keep_results(PyObject* /*module*/, PyObject* arguments) {
  static PyObject* const settings = interned("settings").ptr();
  static PyObject* const to_save = interned("to_save").ptr();  // all that `save_for_backward` sets
  const Finished* const product = std::exchange(being_recorded, nullptr);
  if (product == nullptr) {
    PyErr_SetString(PyExc_RuntimeError, "spgrad: this Function is private; call the product");
    return nullptr;
  }
  PyObject* const context = PyTuple_GetItem(arguments, 0);
  const bool is_kept = context != nullptr &&
                       PyObject_SetAttr(context, settings, product->settings.ptr()) == 0 &&
                       PyObject_SetAttr(context, to_save, product->operands.ptr()) == 0;
  return is_kept ? product->results.inc_ref().ptr() : nullptr;
}

nb::object recorded(nb::handle apply, const Finished& product) {
  // A finaliser or a profiler's hook may multiply too, before forward starts.
  const Finished* const outer = std::exchange(being_recorded, &product);
  PyObject* const outputs = PyObject_CallObject(apply.ptr(), product.operands.ptr());
  being_recorded = outer;
  if (outputs == nullptr) throw nb::python_error();
  return nb::steal(outputs);
}

}  // namespace

nb::handle item_of(const nb::tuple& tuple, std::size_t index) {
  PyObject* const item = PyTuple_GetItem(tuple.ptr(), static_cast<Py_ssize_t>(index));
  if (item == nullptr) throw nb::python_error();
  return item;
}

// What a call asks of PyTorch, looked up once.
struct Shortcut::Torch {
  static const Torch& get() {
    static const Torch* const torch = new Torch;  // never freed, as Python has ended by then
    return *torch;
  }

  // Whether a mode, a transform or a tracer must see each op.
  bool is_watching() const {
    return std::ranges::any_of(watchers, [](nb::handle is_on) { return is_true(is_on()); }) ||
           nb::cast<int>(nb::getattr(forward_ad, current_level)) >= 0;
  }

  bool is_ordinary(nb::handle x) const { return x.type().is(tensor) || x.type().is(parameter); }

  // Whether the memory that DLPack has given for `x` holds its elements as they are.
  bool is_stored(nb::handle x, const detail::Memory& given) const {
    // The address of a lazy zero, a functional wrapper or a freed tensor is just its offset.
    const auto address = std::bit_cast<std::uintptr_t>(given.data);
    const DType dtype = given.options.dtype;
    const auto offset = nb::cast<std::uintptr_t>(storage_offset(x));
    return address != offset * element_size(dtype) && !is_true(is_neg(x)) &&
           !(is_complex(dtype) && is_true(is_conj(x)));
  }

  bool records(const nb::tuple& operands) const {
    if (!is_true(is_grad_enabled())) return false;
    for (const nb::handle x : operands) {  // NOLINT(readability-use-anyofallof): not a range
      if (is_true(nb::getattr(x, requires_grad))) return true;
    }
    return false;
  }

  nb::object module = nb::module_::import_("torch");
  nb::object core = module.attr("_C");
  nb::object tensor = module.attr("Tensor");
  nb::object parameter = module.attr("nn").attr("Parameter");
  const Exchange::Api* api = Exchange::api_of(tensor);

  std::array<nb::object, 4> watchers = {
      core.attr("_is_torch_function_mode_enabled"), core.attr("_len_torch_dispatch_stack"),
      core.attr("_are_functorch_transforms_active"), core.attr("_is_tracing")};
  nb::object forward_ad = nb::module_::import_("torch.autograd.forward_ad");
  nb::handle current_level = interned("_current_level");
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  nb::object get_num_threads = module.attr("get_num_threads");

  nb::object storage_offset = tensor.attr("storage_offset");
  nb::object is_neg = tensor.attr("is_neg");
  nb::object is_conj = tensor.attr("is_conj");
  nb::handle requires_grad = interned("requires_grad");
};

Shortcut::Shortcut(Product product, nb::dict patterns, nb::object record)
    : torch_(Torch::get()),
      product_(product),
      patterns_(std::move(patterns)),
      record_(std::move(record)) {}

nb::object Shortcut::run(const nb::tuple& settings, const nb::tuple& operands) const {
  if (torch_.api == nullptr) return nb::none();
  const nb::handle handle = item_of(settings, 0);
  if (!torch_.is_ordinary(handle) || torch_.is_watching()) return nb::none();
  const std::optional<Exchange> exchange = exchange_of(operands);
  if (!exchange) return nb::none();
  const nb::int_ address(Exchange::address_of(*torch_.api, handle));
  const nb::object pattern = nb::borrow(PyDict_GetItem(patterns_.ptr(), address.ptr()));
  if (!pattern.is_valid()) return nb::none();  // a copy of a handle

  const Launch launch{nb::cast<int>(torch_.get_num_threads()), 0};
  nb::tuple results = product_(nb::cast<Pattern&>(pattern), *exchange, launch, settings);
  if (!torch_.records(operands)) return results;
  return recorded(record_, {settings, operands, results});
}

std::optional<Exchange> Shortcut::exchange_of(const nb::tuple& operands) {
  const Torch& torch = Torch::get();
  if (torch.api == nullptr) return std::nullopt;
  for (const nb::handle x : operands) {
    if (!torch.is_ordinary(x)) return std::nullopt;
  }
  return Exchange::of(*torch.api, operands, [&](nb::handle x, const detail::Memory& given) {
    return torch.is_stored(x, given);
  });
}

void bind_shortcut(nb::module_& module) {
  using nb::arg;
  nb::class_<Shortcut>(module, "Shortcut")
      .def("run", &Shortcut::run, arg("settings"), arg("operands"));
  static PyMethodDef forward{"keep_results", keep_results, METH_VARARGS, nullptr};
  module.attr(forward.ml_name) = nb::steal(PyCFunction_New(&forward, nullptr));
}

}  // namespace spgrad::python
