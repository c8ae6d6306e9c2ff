# Tests of spgrad-bench-models. See cmake/RunProgramTest.cmake.
function(test_models)
  file(WRITE ${scratch}/x.mtx "%%MatrixMarket matrix array real general\n1 2\n5\n5\n")
  file(WRITE ${scratch}/requests "softmax\tfloat32\t1\ty.mtx\tx.mtx\n3\n")
  execute_process(COMMAND ${PROGRAM} WORKING_DIRECTORY ${scratch} INPUT_FILE ${scratch}/requests
    OUTPUT_VARIABLE answers COMMAND_ERROR_IS_FATAL ANY)
  expect_match("${answers}" "^ready\n[0-9.e-]+\n$")
  file(READ ${scratch}/y.mtx result)
  expect_match("${result}" "\n0.5\n0.5\n")
  expect(0 "^Usage: .*model_peers.py" --help)
  expect_refusal("unexpected argument gelu" gelu)
endfunction()
