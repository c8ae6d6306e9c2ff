add_executable(spgrad_mpi_tests
  joint_backward_test.cpp
  load_rows_test.cpp
  products_test.cpp
  rank_errors_test.cpp
  ranks.cpp)
spgrad_configure_test_target(spgrad_mpi_tests)
target_link_libraries(spgrad_mpi_tests PRIVATE spgrad::mpi spgrad_test_support ZLIB::ZLIB)
foreach(ranks 1 2 3 4)
  spgrad_add_mpi_test(mpi/${ranks}_ranks ${ranks} $<TARGET_FILE:spgrad_mpi_tests>)
endforeach()

add_executable(spgrad_mpi_solve_tests
  ranks.cpp
  solve_answers_test.cpp
  solve_failures_test.cpp
  solve_petsc_test.cpp
  split_systems.cpp)
spgrad_configure_test_target(spgrad_mpi_solve_tests)
target_link_libraries(spgrad_mpi_solve_tests
  PRIVATE spgrad::mpi spgrad_test_support PkgConfig::spgrad_petsc)
add_dependencies(spgrad_mpi_programs spgrad_mpi_solve_tests)
foreach(ranks 1 2 3 4)
  spgrad_add_mpi_test(mpi/solve_${ranks}_ranks ${ranks} $<TARGET_FILE:spgrad_mpi_solve_tests>)
endforeach()

# Each way in which a host starts and ends MPI and PETSc needs a process of its own.
add_executable(spgrad_mpi_hosts hosts.cpp)
spgrad_configure_test_target(spgrad_mpi_hosts)
target_link_libraries(spgrad_mpi_hosts PRIVATE spgrad::mpi PkgConfig::spgrad_petsc)
foreach(host only_mpi petsc_first petsc_later petsc_twice some_ranks one_leaves one_leaves_petsc
    many_communicators)
  spgrad_add_mpi_test(mpi/host_${host} 3 $<TARGET_FILE:spgrad_mpi_hosts> ${host})
endforeach()

add_dependencies(spgrad_mpi_programs spgrad_mpi_tests spgrad_mpi_hosts)
