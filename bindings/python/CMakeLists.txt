# The module spgrad._core. It uses the library's internals, so it holds the library's objects.
# Not optimised for size: the linker keeps one copy of an inline function for the kernels too.
nanobind_add_module(spgrad_python NB_DOMAIN spgrad NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP STABLE_ABI
  native/arrays.cpp
  native/bound_factors.cpp
  native/bound_files.cpp
  native/bound_functions.cpp
  native/call.cpp
  native/derivatives.cpp
  native/errors.cpp
  native/exchange.cpp
  native/module.cpp
  native/patterns.cpp
  native/product_kernels.cpp
  native/settings.cpp
  native/shortcut.cpp
  native/solver_settings.cpp)
# nanobind's own library isn't ours to compile, or lint, as one unit.
get_target_property(nanobind_library spgrad_python LINK_LIBRARIES)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD OFF)
spgrad_configure_target(spgrad_python)
set_target_properties(spgrad_python PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(spgrad_python PRIVATE -ffp-contract=off)
target_compile_definitions(spgrad_python PRIVATE SPGRAD_VERSION_STRING="${PROJECT_VERSION}")
target_include_directories(spgrad_python SYSTEM PRIVATE ${SPGRAD_DLPACK_INCLUDE_DIR})
target_link_libraries(spgrad_python PRIVATE spgrad_objects ${SPGRAD_CUDA_OBJECTS})

# The workers outlive the calls that start them, and crash if their code is unmapped.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(spgrad_python PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete)
set_target_properties(spgrad_python PROPERTIES LINK_DEPENDS ${exports})

# <build>/python/spgrad is the package: the module, beside links to the checkout's Python files.
set(package ${PROJECT_BINARY_DIR}/python/spgrad)
set_target_properties(spgrad_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)
file(MAKE_DIRECTORY ${package})
file(GLOB old_files ${package}/*)
foreach(file IN LISTS old_files)
  if(IS_SYMLINK ${file})
    file(REMOVE ${file})
  endif()
endforeach()
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/spgrad
  spgrad/*.py spgrad/*.pyi spgrad/py.typed spgrad/*/__init__.py)
list(TRANSFORM files REPLACE "/__init__[.]py$" "")
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/spgrad/${file} ${package}/${file} SYMBOLIC)
endforeach()

# Only pip installs it, and adds the Python files itself.
if(SKBUILD)
  # Dependencies outside the loader's own paths, such as conda's, stay reachable.
  set_target_properties(spgrad_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS spgrad_python LIBRARY DESTINATION spgrad COMPONENT python)
endif()
