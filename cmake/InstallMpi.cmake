# The install component mpi. The archive leaves it out, as it is tied to one PETSc and one MPI.
set_target_properties(spgrad_mpi PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS spgrad_mpi EXPORT spgrad-mpi-targets COMPONENT mpi)
install(FILES include/spgrad/mpi.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spgrad COMPONENT mpi)
install(EXPORT spgrad-mpi-targets NAMESPACE spgrad:: DESTINATION ${package_dir} COMPONENT mpi)
