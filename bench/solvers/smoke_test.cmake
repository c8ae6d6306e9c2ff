# Runs spgrad-bench-solvers as a user would: cmake -DBENCH=<program> -P smoke_test.cmake
cmake_minimum_required(VERSION 3.25)

function(expect expected_status pattern)
  execute_process(COMMAND ${BENCH} ${ARGN}
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status STREQUAL expected_status OR NOT output MATCHES "${pattern}")
    message(SEND_ERROR
      "${ARGN}: expected status ${expected_status} and ${pattern}, but got ${status}:\n${output}")
  endif()
endfunction()

set(folder ${CMAKE_CURRENT_BINARY_DIR}/matrices)
set(banner "%%MatrixMarket matrix coordinate")
file(WRITE ${folder}/graph.mtx "${banner} pattern general\n2 2 2\n1 2\n2 1\n")
file(WRITE ${folder}/singular.mtx "${banner} real general\n2 2 2\n1 1 2\n2 1 3\n")
file(WRITE ${folder}/waves.mtx "${banner} complex general\n2 2 3\n1 1 2 1\n2 1 3 -1\n2 2 0 4\n")
file(WRITE ${folder}/wide.mtx "${banner} real general\n1 2 1\n1 1 2\n")

expect(0 "graph +skipped.*singular +skipped.*waves +2 +LU .*wide +skipped.*poisson3d:3 +27 +LLT .*\
warm: geometric mean [0-9].*waves +skipped: not Hermitian.*1 thr: geometric mean [0-9]"
  ${folder} poisson3d:3)
expect(0 "100 unknowns, 460 entries.*results: correct.peak RSS: [0-9]+ MB" memory cg poisson2d:10)
expect(0 "^Usage: " --help)

expect(1 "no matrix was suitable" cg ${folder}/waves.mtx)
expect(1 "absent.mtx is not a file" absent.mtx)
expect(1 "the side must be an integer from 2 to" poisson3d:1000)
expect(1 "memory takes a METHOD" memory qr)
