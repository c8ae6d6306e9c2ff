# The install component gpu-bundle: the GPU's tests, checks and benchmarks, for a machine that has
# only the system's C and C++ runtimes, a driver and CUDA. The target gpu-bundle builds its parts.
set(programs spgrad_cuda_tests spgrad-vendor-checks
  spgrad_bench_portable spgrad-bench-cg spgrad-bench-matrix)
add_custom_target(gpu-bundle)
add_dependencies(gpu-bundle ${programs})
set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")

set(component COMPONENT gpu-bundle EXCLUDE_FROM_ALL)
install(PROGRAMS scripts/run-gpu-bundle DESTINATION . RENAME run ${component})
install(TARGETS ${programs} spgrad RUNTIME_DEPENDENCY_SET gpu_bundle_libraries
  RUNTIME DESTINATION files/bin ${component}
  LIBRARY DESTINATION files/lib ${component} NAMELINK_SKIP)
file(CONFIGURE OUTPUT gpu-bundle/cuda CONTENT "${CUDAToolkit_VERSION}\n")
install(FILES ${PROJECT_BINARY_DIR}/gpu-bundle/cuda DESTINATION files ${component})

if(TARGET spgrad_python)
  add_dependencies(gpu-bundle spgrad_python)
  # The old kind of path also finds the libraries' own libraries. LD_LIBRARY_PATH would force ours
  # on PyTorch too.
  set_target_properties(spgrad_python PROPERTIES INSTALL_RPATH "$ORIGIN/../../lib")
  target_link_options(spgrad_python PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS spgrad_python RUNTIME_DEPENDENCY_SET gpu_bundle_libraries
    LIBRARY DESTINATION files/python/spgrad ${component})
  install(DIRECTORY bindings/python/spgrad DESTINATION files/python ${component}
    FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
  install(DIRECTORY tests/bindings/python/ DESTINATION files/tests ${component}
    FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
  file(CONFIGURE OUTPUT gpu-bundle/version CONTENT "${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}\n")
  install(FILES ${PROJECT_BINARY_DIR}/gpu-bundle/version DESTINATION files/python ${component})
  install(FILES bench/pytorch/gpu.py DESTINATION files/bench ${component})
endif()

install(RUNTIME_DEPENDENCY_SET gpu_bundle_libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+])[.]so" "^lib(cu|nv)"
  LIBRARY DESTINATION files/lib ${component})
