# Tests of spgrad-bench. See cmake/RunProgramTest.cmake.
set(quickly --rounds 3 --round-ms 0.01)
file(WRITE ${scratch}/good/graph.mtx
  "%%MatrixMarket matrix coordinate pattern general\n3 4 4\n1 1\n1 4\n3 2\n3 3\n")
file(WRITE ${scratch}/good/waves.mtx
  "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 2 0\n2 1 3 -1\n")
file(WRITE ${scratch}/good/notes.txt "not a matrix\n")

# Written by NumPy, SciPy and safetensors. A weight is 6 × 8 unless stated.
#   model.safetensors  encoder.{0,1,2}.weight in float32, float16 and bfloat16; encoder.0.bias;
#                      conv.weight [4, 2, 3, 3]; head.weight_orig and head.weight_mask;
#                      embedding.weight, with one zero; the scalar steps
#   named.npz          fc.weight; the CSR arrays of adj; labels, which are strings
#   labels.npz         one vector, labels
#   scipy.npz          a CSC matrix from save_npz
#   vast.npz           the CSR arrays of vast, which is 4 × 10⁹
set(checkpoints ${CMAKE_CURRENT_LIST_DIR}/checkpoints)

# Without that list there is no ceiling.
if(EXISTS /sys/devices/system/cpu/cpu0/cache/index0/size)
  set(lists_caches ON)
endif()

function(expect_field pattern)
  string(JSON value GET "${out}" ${ARGN})
  expect_match("${value}" "^(${pattern})$")
endfunction()

# expect_keys("KEY..." PATH...) wants the object to have those keys and no others.
function(expect_keys keys)
  separate_arguments(keys UNIX_COMMAND "${keys}")
  list(SORT keys)
  string(JSON count LENGTH "${out}" ${ARGN})
  set(found "")
  foreach(place RANGE 1 ${count})
    math(EXPR index "${place} - 1")
    string(JSON key MEMBER "${out}" ${ARGN} ${index})
    list(APPEND found ${key})
  endforeach()
  list(SORT found)
  expect_match("${found}" "^${keys}$")
endfunction()

# expect_cases(FIELD VALUE...) wants those values, one for each case.
function(expect_cases field)
  string(JSON count LENGTH "${out}" cases)
  set(found "")
  foreach(place RANGE 1 ${count})
    math(EXPR index "${place} - 1")
    string(JSON value GET "${out}" cases ${index} ${field})
    list(APPEND found ${value})
  endforeach()
  expect_match("${found}" "^${ARGN}$")
endfunction()

# Users' scripts rely on the names in these two tests: add to them, and take none away.

function(test_flags)
  run(0 --help)
  foreach(flag version group batch width dtype mode layout threads peers device rounds round-ms json
      csv html chart compare from tensor max-spread)
    expect_match("${out}" "\n +--${flag} ")
  endforeach()
  expect(0 "^spgrad-bench [0-9]+\\.[0-9]+\\.[0-9]+\n$" --version)

  file(COPY_FILE ${scratch}/good/graph.mtx ${scratch}/good/LOUD.MTX)
  run(0 ${quickly} --json --width 2,2 --layout csr,csr --threads 1,1 --peers all good)
  string(JSON cases LENGTH "${out}" cases)
  expect_match(${cases} "^3$")
  expect_field("LOUD" cases 0 matrix)
  expect_field("[0-9].*" cases 0 ratios eigen)
endfunction()

function(test_json_fields)
  run(0 ${quickly} --json --width 8 --dtype float32,float16 --threads 1 --peers eigen good)
  expect_keys("cpu gpu versions mkl_kernels rounds round_ms machine matrices cases summaries
    targets max_spread")
  expect_keys("spgrad eigen" versions)
  expect_keys("name rows cols nnz density" matrices 0)
  expect_keys("matrix rows cols nnz group batch width dtype mode layout threads correct flops bytes
    ceiling_seconds ceiling_bound ceiling_level ceiling_share over_float32 timings ratios
    strategy verdict attempts noisy" cases 0)
  expect_keys("spgrad eigen" cases 0 timings)
  expect_keys("spgrad float32" cases 1 timings)
  expect_keys("seconds gflops spread first_call_seconds route rounds error" cases 0 timings spgrad)
  expect_keys("eigen best" cases 0 ratios)
  expect_keys("group mode layout threads dtype cases losing gflops ratios worst ceiling_share
    thread_speedup first_call_over_mkl over_float32 noisy" summaries 0)
  expect_keys("eigen best" summaries 0 ratios)
  expect_keys("matrix batch width dtype ratio" summaries 0 worst)
  expect_keys("cases mean worst" summaries 1 over_float32)
  expect_keys("matrix batch width dtype value" summaries 1 over_float32 worst)
  if(lists_caches)
    expect_keys("rates" machine)
    expect_keys("threads float32_flops float64_flops levels" machine rates 0)
    expect_keys("name capacity_bytes copies bytes_per_second" machine rates 0 levels 0)
  endif()
endfunction()

function(test_json)
  run(0 ${quickly} --json --batch 1,3 --width 1,5 --dtype float32,float64 --layout csr,coo --threads 1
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

function(test_mkl_kernels)
  run(0 ${quickly} --width 8 --threads 1 --json good)
  string(JSON version ERROR_VARIABLE absent GET "${out}" versions mkl)
  file(READ /proc/cpuinfo processor)
  if(absent OR NOT processor MATCHES " avx2 ")
    message("Skipped: it needs MKL and a processor with AVX2")
    return()
  endif()
  expect_field("avx2|avx512|avx10" mkl_kernels)
  expect(0 "with MKL's avx[0-9]+ kernels" ${quickly} --width 8 --threads 1 good)
endfunction()

function(test_table)
  run(0 ${quickly} --group vector --threads 1 sparse4045 good/graph.mtx)
  expect_match("${out}" "sparse4045: 4045 x 4045, 9[78]... entries.*graph: 3 x 4, 4 entries")
  expect_match("${out}" "GFLOP/s.* 1st call +vs eigen.* vs best")
  expect_match("${out}" "Geometric means on .*vector +inference +csr +1 +4 ")
  expect_match("${err}" "^$")  # no progress, as this is no terminal
endfunction()

function(test_layer)
  run(0 ${quickly} --json --group layer --threads 1 good pruned)  # only the last looks pruned
  string(JSON cases LENGTH "${out}" cases)
  expect_match(${cases} "^3$")
  expect_field("frozen" cases 0 layout)
  expect_field("128" cases 2 batch)
  expect_field("plain|transposed|packed" cases 2 timings dense route)
  expect_field("[0-9].*" summaries 0 ratios dense)
  expect_field("[0-3]" summaries 0 losing)
  expect_refusal("no case to run" --group layer good)
endfunction()

function(test_frozen)
  run(0 ${quickly} --json --group vector,training --threads 1 good/graph.mtx)
  string(JSON summaries LENGTH "${out}" summaries)
  expect_match(${summaries} "^3$")
  expect_field("frozen" summaries 1 layout)
  run(0 ${quickly} --batch 1,3 --width 1,5 --layout frozen --mode inference,no-grad --threads 1 good)
  expect_refusal("no case to run" --group training --layout frozen good)

  run(0 ${quickly} --json --group single --dtype float64 --threads 1 good/graph.mtx)
  expect_cases(layout csr frozen csr frozen csr frozen csr frozen)
  run(0 ${quickly} --json --group single --dtype float64 --layout csr --threads 1 good/graph.mtx)
  expect_cases(layout csr csr csr csr)
  run(0 ${quickly} --json --peers none --threads 1 good/graph.mtx)
  expect_no_match("${out}" "frozen")
endfunction()

function(test_half)
  file(WRITE ${scratch}/good/stiff.mtx  # beyond float16's range
    "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 3e9\n1 2 -1e9\n2 2 1e-3\n")
  run(0 ${quickly} --json --batch 1,3 --width 5 --dtype float16,bfloat16 --layout csr,coo,frozen --threads 1
    --mode inference,training good)
  expect_field("[0-9].*" cases 0 over_float32)
  expect_field("" cases 0 ratios best)
  expect_field("float16" summaries 0 dtype)
  expect_field("6" summaries 0 over_float32 cases)
endfunction()

function(test_ceiling)
  run(0 ${quickly} --json --width 8 --threads 1 good/graph.mtx)
  expect_field("64(.0)?" cases 0 flops)
  expect_field("272(.0)?" cases 0 bytes)
  expect_field("1(.0)?" matrices 0 density 0 3)
  expect_field("0" matrices 0 density 1 3)
  if(lists_caches)
    expect_field("L1" machine rates 0 levels 0 name)
    expect_field("[0-9].*" cases 0 ceiling_seconds)
    expect_field("fma|bytes|loads" cases 0 ceiling_bound)
  endif()
endfunction()

function(test_refusals)
  file(WRITE ${scratch}/bad.mtx "%%MatrixMarket matrix coordinate real general\n2 2 1\n3 1 1\n")
  file(WRITE ${scratch}/zero.mtx "%%MatrixMarket matrix coordinate real general\n2 2 0\n")
  file(MAKE_DIRECTORY ${scratch}/bare)
  expect_refusal("--dtype: int8" --dtype int8)
  expect_refusal("--width: .*0" --width 8,0)
  expect_refusal("--device: tpu" --device tpu)
  expect_refusal("only for --device cpu" --device cuda --threads 2)
  expect_refusal("only for --device cuda" --own-spmm)
  expect_refusal("--round-ms" --round-ms nan)
  expect_refusal("--max-spread" --max-spread nan)
  expect_refusal("--max-spread" --max-spread -1)
  expect_refusal("either none or some" --peers none,eigen)
  expect_refusal("excludes" --group single --batch 4)
  expect_refusal("absent.mtx is not a file" good absent.mtx)
  expect_refusal("bad.mtx" bad.mtx)
  expect_refusal("zero.mtx has 0 entries" zero.mtx)
  expect_refusal("bare holds no" bare)
endfunction()

function(test_checkpoint)
  file(COPY ${checkpoints}/model.safetensors DESTINATION ${scratch})
  run(0 ${quickly} --json --threads 1 --batch 2 model.safetensors)
  expect_cases(matrix conv.weight encoder.0.weight encoder.1.weight encoder.2.weight head.weight)
  expect_cases(group layer layer layer layer layer)
  expect_cases(cols 18 8 8 8 8)
  expect_cases(nnz 24 16 12 8 24)
  expect_match("${err}" "skipped 3 tensors.*: embedding.weight, encoder.0.bias, steps\n$")

  run(0 ${quickly} --json --threads 1 --group vector --layout csr --dtype float32
    --tensor head.weight model.safetensors)
  expect_cases(group vector)

  file(WRITE ${scratch}/model.safetensors.index.json
    [[{"weight_map": {"conv.weight": "model.safetensors", "steps": "model.safetensors"}}]])
  run(0 ${quickly} --json --threads 1 model.safetensors.index.json)
  expect_cases(matrix conv.weight conv.weight conv.weight)
  expect_cases(batch 1 16 128)

  file(WRITE ${scratch}/unpruned.safetensors.index.json
    [[{"weight_map": {"embedding.weight": "model.safetensors", "steps": "model.safetensors"}}]])
  expect_refusal("10% zeros; choose with --tensor among embedding.weight, steps"
    unpruned.safetensors.index.json)
  file(WRITE ${scratch}/bad.safetensors "not a checkpoint")
  expect_refusal("bad.safetensors" bad.safetensors)
  expect_refusal("model.safetensors names a matrix" --csv model.safetensors)
endfunction()

function(test_tensor_patterns)
  set(model ${checkpoints}/model.safetensors)
  run(0 ${quickly} --json --threads 1 --batch 2 --tensor "encoder.*" --tensor "emb*"
    --tensor "*.0.weight" ${model})
  expect_cases(matrix embedding.weight encoder.0.weight encoder.1.weight encoder.2.weight)
  expect_match("${err}" "skipped 1 tensor.*: encoder.0.bias\n$")

  run(0 ${quickly} --json --threads 1 --batch 2 --tensor "conv.*" --tensor "fc.*" ${model}
    ${checkpoints}/named.npz)
  expect_cases(matrix model.safetensors:conv.weight named.npz:fc.weight)

  expect_refusal("'decoder.\\*' matches no tensor; the tensors are conv.weight, .* and 2 more"
    --tensor "conv.*" --tensor "decoder.*" ${model})
  expect_refusal("'\\*.bias' matches no matrix" --tensor "*.bias" ${model})
  expect_refusal("--tensor needs a checkpoint" --tensor "*" good)
endfunction()

function(test_npz)
  file(COPY ${checkpoints}/scipy.npz ${checkpoints}/named.npz ${checkpoints}/labels.npz
    DESTINATION ${scratch}/good)
  run(0 ${quickly} --json --threads 1 --batch 2 good)
  expect_cases(matrix graph adj fc.weight scipy.npz waves)
  expect_cases(group custom custom layer custom custom)
  expect_cases(nnz 4 6 16 12 3)
  expect_match("${err}" "skipped labels: .*named.npz")
  expect_match("${err}" "labels.npz: skipped 1 tensor")

  run(0 ${quickly} --json --threads 1 --group layer --batch 2 --tensor adj good/named.npz)
  expect_cases(matrix adj)
  expect_refusal("named.npz.*labels" --tensor labels good/named.npz)
  expect_refusal("vast is 4 x 1000000000, too large a layer"
    --group layer --tensor vast ${checkpoints}/vast.npz)
endfunction()

function(test_layer_batches)
  run(0 ${quickly} --json --threads 1 --group layer --batch 1,8,64 pruned)
  expect_cases(batch 1 8 64)
  expect_cases(group layer layer layer)
  run(0 ${quickly} --json --threads 1 --group vector,layer --batch 3 --dtype float32 pruned)
  expect_cases(batch 1 1 3)
  run(0 ${quickly} --json --threads 1 --batch 3 pruned)
  expect_cases(group custom)
  expect_cases(width 32)
  expect_refusal("excludes" --group layer --width 4)
endfunction()

function(test_strategy)
  run(0 ${quickly} --json --threads 1 --width 8 --mode inference,training --peers eigen mesh)
  expect_field("[a-z].*" cases 0 strategy)
  string(JSON strategy GET "${out}" cases 0 strategy)
  expect_field("${strategy}" cases 1 strategy)
  expect(0 "vs eigen +vs best  strategy.* [0-9.]+ [num]?s +[0-9.]+x +[0-9.]+x  ${strategy}"
    ${quickly} --threads 1 --width 8 --peers eigen mesh)
endfunction()

function(test_verdicts)
  # With a single round there is no spread, so the ratio alone decides.
  run(0 --rounds 1 --round-ms 0.01 --json --threads 1 --peers dense --group layer --batch 1,4
    pruned ${checkpoints}/model.safetensors)
  foreach(index RANGE 11)
    string(JSON ratio GET "${out}" cases ${index} ratios dense)
    if(ratio GREATER 1.02)
      expect_field(sparse cases ${index} verdict)
    elseif(ratio LESS 0.980392156862745)
      expect_field(dense cases ${index} verdict)
    else()
      expect_field(tie cases ${index} verdict)
    endif()
  endforeach()

  set(layer ${quickly} --threads 1 --group layer --batch 1,4 pruned)
  set(answer " +(yes|no|tie)[? ] *[0-9.]+x")
  expect(0 "Does sparse beat dense.* b=1 +b=4\n  pruned +[0-9.]+% float32 +inference +1${answer}${answer}\n"
    ${layer})
  expect(0 "No layer has a verdict" ${layer} --peers eigen)
  run(0 ${layer} --peers eigen --json)
  expect_field("" cases 0 verdict)
endfunction()

function(test_noise)
  set(one_case --rounds 9 --round-ms 0.01 --threads 1 --width 8 --peers eigen mesh)
  run(0 ${one_case} --json --max-spread 0)
  expect_field(ON cases 0 noisy)
  expect_field("[23]" cases 0 attempts)  # a slow machine can use up the budget
  expect_field(1 summaries 0 noisy)
  string(JSON rounds LENGTH "${out}" cases 0 timings spgrad rounds)
  expect_match(${rounds} "^9$")
  expect(0 "NOISY\n.*cases noisy.*csr +1 +1 +1 .*1 case had a spread above 0%" ${one_case} --max-spread 0)

  run(0 ${one_case} --json --max-spread 1000)
  expect_field(OFF cases 0 noisy)
  expect_field(1 cases 0 attempts)
  expect_field(0 summaries 0 noisy)
endfunction()

function(test_pytorch_case)
  foreach(name pytorch-98004 "pytorch#98004")
    run(0 ${quickly} --json --threads 1 ${name})
    expect_cases(matrix pytorch-98004)
    expect_cases(rows 4045)
    expect_cases(cols 4045)
    expect_cases(nnz "9[78]...")
    expect_cases(batch 4)
    expect_cases(width 5)
    expect_cases(mode inference)
  endforeach()
  run(0 ${quickly} --json --threads 1 --width 3 pytorch-98004)
  expect_cases(width 3)
endfunction()

function(test_once)
  run(0 ${quickly} --json --group once --threads 1 --dtype float32,float64 --layout csr,coo good/graph.mtx)
  expect_cases(width 32 32 32 32 128 128 128 128)
  expect_field(training cases 0 mode)
  expect_field(ON cases 7 correct)
  expect_field("transposed-op|transposed-copy" cases 0 timings eigen route)
  expect(0 "\n  once +training +csr +2 +2 " ${quickly} --group once --threads 2 mesh)
  expect(0 "\n  once +training +csr +1 +2 " ${quickly} --group all --threads 1 --peers none good/graph.mtx)
endfunction()
