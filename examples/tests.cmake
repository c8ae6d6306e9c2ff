# Runs an example as a user would: cmake -DEXAMPLE=<program> -DTEST=<name> -P tests.cmake
cmake_minimum_required(VERSION 3.25)

macro(use_ranks count)
  set(ENV{MPIEXEC} ${MPIEXEC})
  set(launcher ${CMAKE_CURRENT_LIST_DIR}/../scripts/local-mpiexec ${count})
endmacro()

if(MPIEXEC)
  use_ranks(2)
endif()

# Sets `output`.
function(expect expected_status pattern)
  execute_process(COMMAND ${launcher} ${EXAMPLE} ${ARGN}
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status STREQUAL expected_status OR NOT output MATCHES "${pattern}")
    message(FATAL_ERROR
      "${ARGN}: expected status ${expected_status} and ${pattern}, but got ${status}:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

# Sets `accuracy`, in hundredths of a percent.
function(expect_accuracy least most)
  expect(0 "median training epoch: [0-9.]+ ms" ${ARGN})
  string(REGEX MATCH "mean test accuracy: ([0-9.]+)%" line "${output}")
  if(NOT line OR CMAKE_MATCH_1 LESS least OR CMAKE_MATCH_1 GREATER most)
    message(FATAL_ERROR "expected a mean accuracy from ${least}% to ${most}%:\n${output}")
  endif()
  string(REPLACE "." "" hundredths ${CMAKE_MATCH_1})
  set(accuracy ${hundredths} PARENT_SCOPE)
endfunction()

function(expect_png picture)
  file(READ ${picture} bytes HEX)
  if(NOT bytes MATCHES "^89504e470d0a1a0a.*49454e44ae426082$")
    message(FATAL_ERROR "${picture} lacks a PNG's signature or its last chunk")
  endif()
endfunction()

function(test_c_api)
  expect(0 "A x +-2 5 0.*a mistake +spgrad_matmul: ")
endfunction()

# The misfit should fall to the noise in the readings, which is 0.5%.
# A uniform cantilever's frequency is 1.8751² in these units.
function(test_frequency)
  expect(0 "step +0: frequency 3.5160, target 7.0320.*step 30: frequency 7.03[0-9]+,")
endfunction()

function(test_conductivity)
  set(picture ${CMAKE_CURRENT_BINARY_DIR}/conductivity.png)
  file(REMOVE ${picture})
  expect(0 "step +0: misfit [0-9.]+%, field error 100.0%" ${picture})
  string(REGEX MATCH "misfit +([0-9.]+)%, field error +([0-9.]+)%\nwrote" line "${output}")
  if(NOT line OR CMAKE_MATCH_1 GREATER 0.6 OR CMAKE_MATCH_2 GREATER 12)
    message(FATAL_ERROR "expected a misfit under 0.6% and an error under 12%:\n${output}")
  endif()
  expect_png(${picture})
endfunction()

function(test_custom_op)
  expect(0 "999\\.307, +0, 999\\.307.*first derivatives agree.*second derivatives agree")
endfunction()

# On the generated graph, chance is 25%.
function(test_gat)
  expect_accuracy(90 100)
endfunction()

function(test_gcn)
  expect_accuracy(90 100)
endfunction()

# Kipf and Welling report 81.5%.
function(test_gcn_cora)
  if("$ENV{SPGRAD_DATA}" STREQUAL "")
    message("Skipped: SPGRAD_DATA is not set")
    return()
  endif()
  expect_accuracy(80.5 82.5 --seeds 5 "$ENV{SPGRAD_DATA}/cora")
endfunction()

# One rank draws the dropout that `gcn` does, and only rounds differently. More draw their own.
function(expect_accuracy_of_gcn least most)
  block(PROPAGATE accuracy)
    unset(launcher)
    set(EXAMPLE ${GCN})
    expect_accuracy(${least} ${most} ${ARGN})
  endblock()
  set(wanted ${accuracy})
  set(tolerances 20 100 100 100)
  set(counts 1 2 3 4)
  foreach(ranks tolerance IN ZIP_LISTS counts tolerances)
    use_ranks(${ranks})
    expect_accuracy(${least} ${most} ${ARGN})
    math(EXPR gap "${accuracy} - ${wanted}")
    if(gap LESS -${tolerance} OR gap GREATER ${tolerance})
      message(FATAL_ERROR "on ${ranks} ranks the accuracy is ${gap}/100 points from gcn's")
    endif()
  endforeach()
endfunction()

function(test_mpi_gcn)
  expect_accuracy_of_gcn(90 100)
  # One of the four ranks has no node.
  use_ranks(4)
  write_good_folder()
  expect_accuracy(100 100 ${folder})
  expect_bad_file(features.mtx "${banner}2 2 0\n" "2 rows for 3 nodes")
endfunction()

function(test_mpi_gcn_cora)
  if("$ENV{SPGRAD_DATA}" STREQUAL "")
    message("Skipped: SPGRAD_DATA is not set")
    return()
  endif()
  expect_accuracy_of_gcn(80.5 82.5 --seeds 5 "$ENV{SPGRAD_DATA}/cora")
endfunction()

# The number of ranks changes the multigrid hierarchy, but not the digits that are printed.
function(test_mpi_inverse)
  use_ranks(1)
  expect(0 "^step +0: misfit +[0-9.]+%, field error 100.0%")
  string(REGEX MATCH "step 60: misfit +([0-9.]+)%, field error +([0-9.]+)%" line "${output}")
  if(NOT line OR CMAKE_MATCH_1 GREATER 1.5 OR CMAKE_MATCH_2 GREATER 35)
    message(FATAL_ERROR "expected a misfit under 1.5% and an error under 35%:\n${output}")
  endif()
  set(on_one_rank "${output}")
  foreach(ranks 2 3 4)
    use_ranks(${ranks})
    expect(0 "${on_one_rank}")
  endforeach()
endfunction()

# The readings have 1% of noise.
function(test_reaction)
  expect(0 "step +0: rate 1\\.000.*step 12: rate (4\\.9[7-9]|5\\.0[0-2])[0-9], misfit +[01]\\.")
endfunction()

# The program fails by itself if its layer differs from the dense one.
function(test_serve_encoder)
  file(REMOVE random_encoder.safetensors)
  expect(0 "tokens: +1 .*tokens: +16 .*tokens: 128 +time: +[0-9]+ us +error: [0-9.]+e-0[678]")
  expect(1 "heads must divide the 384 features" random_encoder.safetensors 7)
  expect(1 "load_csr: .*missing.safetensors" missing.safetensors)
endfunction()

function(test_serve_mlp)
  expect(0 "all correct.*throughput: [0-9]+ requests/s.*p50 [0-9]+ us, p99 [0-9]+ us")
endfunction()

# Checks the accuracy that `output` gives for the last step.
function(expect_final_accuracy least most)
  string(REGEX MATCH "step 1000: test accuracy ([0-9.]+)%" line "${output}")
  if(NOT line OR CMAKE_MATCH_1 LESS least OR CMAKE_MATCH_1 GREATER most)
    message(FATAL_ERROR "expected a final accuracy from ${least}% to ${most}%:\n${output}")
  endif()
endfunction()

function(test_sparse_training)
  file(REMOVE sparse_training_demo.safetensors)
  expect(0 "step +500: .*resumed from .*exactly the same layer")
  expect_final_accuracy(90 100)
  expect(0 "exactly the same layer" --fixed)
  expect_final_accuracy(25 75)
endfunction()

# A run that is spread over several processes saves the very file that one process does.
function(test_sparse_training_file)
  set(whole ${CMAKE_CURRENT_BINARY_DIR}/whole_run.safetensors)
  set(pieces ${CMAKE_CURRENT_BINARY_DIR}/run_in_pieces.safetensors)
  file(REMOVE ${whole} ${pieces})
  expect(0 "step +300: " --stop 300 ${whole})
  expect(0 "step +24: " --stop 24 ${pieces})
  expect(0 "resumed from .*step +137: " --stop 137 ${pieces})
  expect(0 "resumed from .*step +300: " --stop 300 ${pieces})
  file(SHA256 ${whole} whole_hash)
  file(SHA256 ${pieces} pieces_hash)
  if(NOT whole_hash STREQUAL pieces_hash)
    message(FATAL_ERROR "${pieces} differs from ${whole}")
  endif()

  file(APPEND ${pieces} "more")
  expect(1 "load_state: .*more data" ${pieces})
  expect(1 "--stop takes an integer from 1 to 1000" --stop 1001)
endfunction()

# Checks the compliance that `output` gives for the last step.
function(expect_final_compliance least most)
  string(REGEX MATCH "compliance +([0-9.]+),[^\n]*\nwrote" line "${output}")
  if(NOT line OR CMAKE_MATCH_1 LESS least OR CMAKE_MATCH_1 GREATER most)
    message(FATAL_ERROR "expected a final compliance from ${least} to ${most}:\n${output}")
  endif()
endfunction()

# The 88-line method takes this beam from a compliance of 1007.02 to about 203.2.
function(test_topology_beam)
  set(picture ${CMAKE_CURRENT_BINARY_DIR}/topology_beam.png)
  file(REMOVE ${picture})
  expect(0 "step +1: compliance +1007\\.02.*volume 0\\.500[^\n]*\nwrote" ${picture})
  expect_final_compliance(203.1 203.3)
  expect_png(${picture})
endfunction()

# Both compliances agree with a separate model in NumPy, with Gauss quadrature and a dense solve.
function(test_topology_cantilever)
  set(picture ${CMAKE_CURRENT_BINARY_DIR}/topology_cantilever.png)
  file(REMOVE ${picture})
  expect(0 "step +1: compliance +717\\.51.*step +10: [^\n]*volume 0\\.300[^\n]*\nwrote"
    --cantilever --height 4 --steps 10 ${picture})
  expect_final_compliance(377.2 377.5)
  expect_png(${picture})
endfunction()

function(test_topology_refusals)
  expect(1 "--steps takes an integer from 1 to" --steps 0)
  expect(1 "--steps takes an integer" --steps 2.5)
  expect(1 "--height takes an integer from 2 to 60" --height 61)
  expect(1 "--height takes an integer" --height)
  expect(1 "unexpected argument second.png" first.png second.png)
  expect(1 "design.png: cannot be written" --height 2 ${CMAKE_CURRENT_BINARY_DIR}/absent/design.png)
endfunction()

set(folder ${CMAKE_CURRENT_BINARY_DIR}/tiny_graph_of_${TEST})
set(banner "%%MatrixMarket matrix coordinate pattern general\n")

function(write_good_folder)
  file(WRITE ${folder}/adjacency.mtx "${banner}3 3 2\n1 2\n2 1\n")
  file(WRITE ${folder}/features.mtx "${banner}3 2 2\n1 1\n3 2\n")
  file(WRITE ${folder}/labels.txt "0\n0\n1\n")
  file(WRITE ${folder}/train.txt "0\n2\n")
  file(WRITE ${folder}/test.txt "1")
endfunction()

function(expect_bad_file name content pattern)
  write_good_folder()
  file(WRITE ${folder}/${name} "${content}")
  expect(1 "${name}.*${pattern}" ${folder})
endfunction()

function(test_refusals)
  write_good_folder()
  expect_accuracy(100 100 ${folder})
  file(REMOVE ${folder}/test.txt)
  expect(1 "test.txt: cannot be opened" ${folder})
  expect(1 "absent: is not a folder" ${folder}/absent)

  expect_bad_file(adjacency.mtx "not a matrix\n" "")
  expect_bad_file(adjacency.mtx "${banner}3 4 0\n" "not square")
  expect_bad_file(features.mtx "${banner}2 2 0\n" "2 rows for 3 nodes")
  expect_bad_file(labels.txt "0\n1\n" "2 labels for 3 nodes")
  expect_bad_file(labels.txt "0\ncat\n1\n" "entry 2 is not an integer")
  expect_bad_file(train.txt "0\n3\n" "entry 2 is not an integer from 0 to 2")
  expect_bad_file(test.txt "\n" "is empty")

  expect(1 "--seeds takes an integer of at least 1" --seeds 0)
  expect(1 "--threads takes an integer" --threads)
  expect(1 "unexpected argument --fast" --fast)
endfunction()

expect(0 "^Usage: " --help)
expect(1 "^Usage: |see --help" --fast)
cmake_language(CALL test_${TEST})
