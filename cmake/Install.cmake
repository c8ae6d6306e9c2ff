# The install components spgrad, mpi and bench. The installed tree can be moved.
option(SPGRAD_INSTALL "Add spgrad's install rules" ${PROJECT_IS_TOP_LEVEL})
if(NOT SPGRAD_INSTALL)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Dependencies outside the loader's own paths, such as conda's, stay reachable.
set_target_properties(spgrad PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS spgrad EXPORT spgrad-targets COMPONENT spgrad
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/spgrad TYPE INCLUDE COMPONENT spgrad PATTERN mpi.hpp EXCLUDE)
# Not CMAKE_INSTALL_DOCDIR, which has a parent project's name if that set it first.
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/spgrad COMPONENT spgrad)

# A component of its own, as the benchmark's peers are compiled for the build machine's CPU.
if(TARGET spgrad-bench)
  set(peers_dir ${CMAKE_INSTALL_LIBDIR}/spgrad)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET spgrad-bench APPEND PROPERTY
    INSTALL_RPATH "$ORIGIN/${bin_to_lib}" "$ORIGIN/${bin_to_lib}/spgrad")
  set_property(TARGET spgrad_bench_peers APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
  set_target_properties(spgrad-bench spgrad_bench_peers PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS spgrad-bench COMPONENT bench)
  install(TARGETS spgrad_bench_peers LIBRARY DESTINATION ${peers_dir} COMPONENT bench)
  # The links through which the peers reach MKL; bench/peers/mkl.cmake says why.
  file(GLOB mkl_links ${PROJECT_BINARY_DIR}/bench/peers/mkl/libmkl_*)
  install(FILES ${mkl_links} DESTINATION ${peers_dir} COMPONENT bench)
endif()

if(TARGET spgrad_cuda_tests AND TARGET spgrad-bench AND BUILD_SHARED_LIBS)
  include(cmake/GpuBundle.cmake)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/spgrad)
get_target_property(library_type spgrad TYPE)
configure_file(cmake/spgrad-config.cmake.in package/spgrad-config.cmake @ONLY)
write_basic_package_version_file(package/spgrad-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(EXPORT spgrad-targets NAMESPACE spgrad:: DESTINATION ${package_dir} COMPONENT spgrad)
install(FILES
  ${PROJECT_BINARY_DIR}/package/spgrad-config.cmake
  ${PROJECT_BINARY_DIR}/package/spgrad-config-version.cmake
  DESTINATION ${package_dir} COMPONENT spgrad)
if(NOT BUILD_SHARED_LIBS)
  install(FILES cmake/FindLibZip.cmake cmake/FindScotch.cmake
    DESTINATION ${package_dir} COMPONENT spgrad)
endif()

if(SPGRAD_WITH_MPI)
  include(cmake/InstallMpi.cmake)
endif()

include(cmake/PkgConfig.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Archive.cmake)
endif()
