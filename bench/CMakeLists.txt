# A folder for each program, and these for their parts:
#   support/          what all the programs share
#   peers/            the libraries to compare with, compiled for this machine
#   cuda/, reports/   spgrad-bench's GPU side and its files; the rest of it is in products/
include(${PROJECT_SOURCE_DIR}/cmake/ProgramTests.cmake)

# A header of another folder is spelled from here, as "support/text.hpp".
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# spgrad_add_bench_library(TARGET STATIC|OBJECT SOURCE...)
function(spgrad_add_bench_library target)
  add_library(${target} ${ARGN})
  spgrad_configure_target(${target})
  target_link_libraries(${target} PUBLIC spgrad_bench_support)
endfunction()

# spgrad_add_bench_program(TARGET SOURCE...) builds it at the top of the build folder.
function(spgrad_add_bench_program target)
  add_executable(${target} ${ARGN})
  spgrad_configure_target(${target})
  target_link_libraries(${target} PRIVATE spgrad_bench_support)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

# spgrad_add_bench_tests(PROGRAM TEST...) takes them from the folder's tests.cmake.
function(spgrad_add_bench_tests program)
  spgrad_add_program_tests(${program} PREFIX bench LABEL bench TESTS ${ARGN})
endfunction()

add_subdirectory(support)
add_subdirectory(peers)
add_subdirectory(cuda)
add_subdirectory(reports)

add_subdirectory(algebra)
if(SPGRAD_WITH_MPI)
  add_subdirectory(distributed)
endif()
add_subdirectory(files)
add_subdirectory(least_squares)
add_subdirectory(memory)
add_subdirectory(models)
add_subdirectory(products)
add_subdirectory(serving)
add_subdirectory(solvers)
