# Tests of the benchmarks for a GPU. See cmake/RunProgramTest.cmake.
set(quickly --device cuda --rounds 1 --round-ms 0.01)
file(WRITE ${scratch}/graph.mtx
  "%%MatrixMarket matrix coordinate pattern general\n3 5 5\n1 1\n1 4\n3 2\n3 3\n3 5\n")

function(test_no_gpu)
  set(ENV{CUDA_VISIBLE_DEVICES} -1)  # hides any that the machine has
  expect_refusal("no GPU can be used, as " --device cuda graph.mtx)
endfunction()

# The program checks every route's results. The stand-in refuses rows that aren't whole multiples of
# 16 bytes, so these shapes have none.
function(test_routes)
  run(0 ${quickly} graph.mtx --batch 1,3 --width 4,32 --dtype float32,float64 --layout csr,coo
    --mode inference,training)
  expect_match("${err}" "^$")
  set(figures "met in [0-2] of 2 cases; mean [0-9.]+x")
  expect_match("${out}" "\nTargets\n  wide products [^\n]*${figures}[^\n]*\n  narrow batches [^\n]*${figures}")
  run(0 ${quickly} graph.mtx --batch 1,4 --width 1 --dtype float32,float64)
  expect_match("${err}" "^$")
  expect(0 "own SpMM kernel" ${quickly} graph.mtx --own-spmm --batch 4 --width 5)
endfunction()

function(test_cuda)
  execute_process(COMMAND ${PROGRAM} --device cuda absent.mtx WORKING_DIRECTORY ${scratch}
    ERROR_VARIABLE err)
  if(err MATCHES "no GPU can be used")
    message("Skipped: ${err}")
    return()
  endif()
  expect(0 "\nTargets\n" ${quickly} graph.mtx --batch 1,3 --width 1,5,32 --mode inference,training)
  expect(0 "own SpMM kernel" ${quickly} graph.mtx --own-spmm --batch 3 --width 5)
endfunction()

function(test_cg_iteration)
  expect(0 "poisson2d:12: 144 unknowns.*\nTargets\n  a CG iteration [^\n]*x poisson2d:12\n  a CG [^\n]*3d:5\n$"
    cpu poisson2d:12 poisson3d:5)
  expect_refusal("give cuda or cpu" poisson2d:12)
  expect_refusal("stokes2d:4: " cpu stokes2d:4)
  set(ENV{CUDA_VISIBLE_DEVICES} -1)
  expect_refusal("no GPU can be used, as " cuda poisson2d:12)
endfunction()

function(test_written_matrices)
  expect(0 "has 100 rows and 460 entries" poisson2d:10 mesh.mtx)
  file(READ ${scratch}/mesh.mtx text)
  expect_match("${text}" "\n100 100 [0-9]+\n")
  expect(0 "has 2000 rows and 7[0-9][0-9][0-9][0-9] entries" graph:2000 graph.npz)
  expect_refusal("the nodes must be an integer" graph:0 none.npz)
  expect_refusal("not one matrix" suite none.npz)
endfunction()
