// spgrad._core: the library's kernels, on patterns and arrays. The package gives them their form.
#include "bindings/python/native/module.hpp"

#include "bindings/python/native/errors.hpp"

NB_MODULE(_core, module) {  // NOLINT(readability-identifier-naming): nanobind's own names
  using namespace spgrad::python;
  // A program may well end with matrices that are still alive.
  nanobind::set_leak_warnings(false);
  module.attr("__version__") = SPGRAD_VERSION_STRING;
  register_errors();
  bind_arrays(module);
  bind_runtime(module);
  bind_patterns(module);
  bind_shortcut(module);
  bind_products(module);
  bind_solver_settings(module);
  bind_functions(module);
  bind_factors(module);
  bind_files(module);
}
