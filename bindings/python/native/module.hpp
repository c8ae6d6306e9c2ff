// The parts of the module, in the order in which their types are needed.
#pragma once

#include <nanobind/nanobind.h>

namespace spgrad::python {

void bind_arrays(nanobind::module_& module);
void bind_runtime(nanobind::module_& module);
void bind_patterns(nanobind::module_& module);
void bind_shortcut(nanobind::module_& module);
void bind_products(nanobind::module_& module);
void bind_solver_settings(nanobind::module_& module);
void bind_functions(nanobind::module_& module);
void bind_factors(nanobind::module_& module);
void bind_files(nanobind::module_& module);

}  // namespace spgrad::python
