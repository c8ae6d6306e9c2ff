target_sources(spgrad_objects PRIVATE
  residual.cpp
  singularity.cpp
  solve.cpp
  square_matrix.cpp
  system.cpp
  direct/cholesky.cpp
  direct/direct.cpp
  direct/logdet.cpp
  direct/lu.cpp
  direct/selected_inverse.cpp
  direct/triangular.cpp
  iterative/iterative.cpp
  iterative/krylov.cpp
  iterative/stopping_rule.cpp
  preconditioners/incomplete.cpp
  preconditioners/preconditioner.cpp)

# Only its headers are used, so nothing that links spgrad needs it.
find_package(Eigen3 REQUIRED NO_MODULE)
target_link_libraries(spgrad_objects PRIVATE Eigen3::Eigen)
# These put Eigen in a namespace of their own, and specialise parts of it.
spgrad_compile_alone(spgrad_objects direct/cholesky.cpp direct/lu.cpp preconditioners/incomplete.cpp)
# Its inner loops are scalar and a few instructions long, so their overhead is much of the time.
set_source_files_properties(direct/cholesky.cpp TARGET_DIRECTORY spgrad_objects
  PROPERTIES COMPILE_OPTIONS -funroll-loops)
