# The install component gpu-bundle: the GPU's tests, checks and benchmark, for a machine that has
# only the system's C and C++ runtimes, a driver and CUDA. The target gpu-bundle builds its parts.
set(programs spgrad_cuda_tests spgrad-vendor-checks spgrad_bench_portable)
add_custom_target(gpu-bundle)
add_dependencies(gpu-bundle ${programs})
set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")

set(component COMPONENT gpu-bundle EXCLUDE_FROM_ALL)
install(TARGETS ${programs} spgrad RUNTIME_DEPENDENCY_SET gpu_bundle_libraries
  RUNTIME DESTINATION bin ${component}
  LIBRARY DESTINATION lib ${component} NAMELINK_SKIP)
install(RUNTIME_DEPENDENCY_SET gpu_bundle_libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+])[.]so" "^lib(cu|nv)"
  LIBRARY DESTINATION lib ${component})
install(PROGRAMS scripts/run-gpu-bundle DESTINATION . RENAME run ${component})
