# Runs spgrad-bench as a user would: cmake -DBENCH=<program> -DTEST=<name> -P smoke_tests.cmake
cmake_minimum_required(VERSION 3.25)

set(scratch ${CMAKE_CURRENT_BINARY_DIR}/smoke_${TEST})
file(REMOVE_RECURSE ${scratch})
file(WRITE ${scratch}/good/graph.mtx
  "%%MatrixMarket matrix coordinate pattern general\n3 4 4\n1 1\n1 4\n3 2\n3 3\n")
file(WRITE ${scratch}/good/waves.mtx
  "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 2 0\n2 1 3 -1\n")
file(WRITE ${scratch}/good/notes.txt "not a matrix\n")

# Sets `out` and `err`.
macro(bench expected_status)
  execute_process(COMMAND ${BENCH} --rounds 3 --round-ms 0.01 ${ARGN} WORKING_DIRECTORY ${scratch}
    RESULT_VARIABLE status OUTPUT_VARIABLE out ERROR_VARIABLE err)
  if(NOT status STREQUAL "${expected_status}")
    message(FATAL_ERROR "${ARGN}: exit status ${status}, not ${expected_status}\n${out}${err}")
  endif()
endmacro()

function(expect_match text pattern)
  if(NOT text MATCHES "${pattern}")
    message(SEND_ERROR "expected ${pattern} in:\n${text}")
  endif()
endfunction()

function(expect_field pattern)
  string(JSON value GET "${out}" ${ARGN})
  expect_match("${value}" "^(${pattern})$")
endfunction()

function(expect_refusal pattern)
  bench(2 ${ARGN})
  expect_match("${err}" "^spgrad-bench: .*${pattern}")
  expect_match("${out}" "^$")
endfunction()

function(test_json)
  bench(0 --json --batch 1,3 --width 1,5 --dtype float32,float64 --layout csr,coo --threads 1
    --mode inference,no-grad,training good)
  string(JSON cases LENGTH "${out}" cases)
  expect_match(${cases} "^96$")
  expect_field(".+" cpu)
  expect_field("graph" cases 0 matrix)
  expect_field("4" cases 0 nnz)
  expect_field("waves" cases 95 matrix)
  expect_field("training" cases 95 mode)
  expect_field("ON" cases 95 correct)
  expect_field("[0-9].*" cases 95 timings spgrad first_call_seconds)
  expect_field("loop|repack" cases 95 timings eigen route)
  expect_field("16" summaries 5 cases)
  expect_field("[0-9].*" summaries 5 ratios best)
  expect_field("graph|waves" summaries 5 worst matrix)
endfunction()

function(test_table)
  bench(0 --group vector --threads 1 sparse4045 good/graph.mtx)
  expect_match("${out}" "sparse4045: 4045 x 4045, 9[78]... entries.*graph: 3 x 4, 4 entries")
  expect_match("${out}" "GFLOP/s 1st call +vs eigen.* vs best")
  expect_match("${out}" "Geometric means on .*vector +inference +csr +1 +4 ")
  expect_match("${err}" "^$")  # no progress, as this is no terminal
endfunction()

function(test_refusals)
  file(WRITE ${scratch}/bad.mtx "%%MatrixMarket matrix coordinate real general\n2 2 1\n3 1 1\n")
  file(WRITE ${scratch}/zero.mtx "%%MatrixMarket matrix coordinate real general\n2 2 0\n")
  file(MAKE_DIRECTORY ${scratch}/bare)
  expect_refusal("--dtype: int8" --dtype int8)
  expect_refusal("--width: .*0" --width 8,0)
  expect_refusal("--device: tpu" --device tpu)
  expect_refusal("only for --device cpu" --device cuda --threads 2)
  expect_refusal("excludes" --group single --batch 4)
  expect_refusal("absent.mtx is not a file" good absent.mtx)
  expect_refusal("bad.mtx" bad.mtx)
  expect_refusal("zero.mtx has 0 entries" zero.mtx)
  expect_refusal("bare holds no" bare)
endfunction()

function(test_no_gpu)
  set(ENV{CUDA_VISIBLE_DEVICES} -1)  # hides any that the machine has
  expect_refusal("no GPU can be used, as " --device cuda good)
endfunction()

function(test_cuda)
  execute_process(COMMAND ${BENCH} --device cuda absent.mtx WORKING_DIRECTORY ${scratch}
    ERROR_VARIABLE err)
  if(err MATCHES "no GPU can be used")
    message("skipped: ${err}")
    return()
  endif()
  bench(0 --device cuda --json --batch 1,3 --width 4,5 --dtype float32,float64 --layout csr,coo
    --mode inference,training good)
  expect_field(".+" gpu)
  expect_field("loop" cases 63 timings direct route)
  expect_field("[0-9].*" cases 63 ratios strided)
  expect_field("8" targets 0 cases)
  expect_field("8" targets 1 cases)
endfunction()

cmake_language(CALL test_${TEST})
