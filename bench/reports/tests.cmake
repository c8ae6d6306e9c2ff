# Makes reports as a user would: cmake -DBENCH=<program> -DTEST=<name> -P tests.cmake
cmake_minimum_required(VERSION 3.25)

set(scratch ${CMAKE_CURRENT_BINARY_DIR}/reports_${TEST})
file(REMOVE_RECURSE ${scratch})
set(matrix "%%MatrixMarket matrix coordinate pattern general\n3 4 4\n1 1\n1 4\n3 2\n3 3\n")
file(WRITE ${scratch}/graph.mtx "${matrix}")
set(quickly --rounds 3 --round-ms 0.01 --threads 1)
set(every_file --csv run.csv --html run.html --chart run.svg)

# Sets `out` and `err`.
macro(bench expected_status)
  execute_process(COMMAND ${BENCH} ${ARGN} WORKING_DIRECTORY ${scratch}
    RESULT_VARIABLE status OUTPUT_VARIABLE out ERROR_VARIABLE err)
  if(NOT status STREQUAL "${expected_status}")
    message(FATAL_ERROR "${ARGN}: exit status ${status}, not ${expected_status}\n${out}${err}")
  endif()
endmacro()

# Sets `csv`, `html` and `svg`.
macro(read_reports)
  foreach(format csv html svg)
    file(READ ${scratch}/run.${format} ${format})
  endforeach()
endmacro()

function(expect_match text pattern)
  if(NOT text MATCHES "${pattern}")
    message(SEND_ERROR "expected ${pattern} in:\n${text}")
  endif()
endfunction()

function(expect_no_match text pattern)
  if(text MATCHES "${pattern}")
    message(SEND_ERROR "found ${CMAKE_MATCH_0} in:\n${text}")
  endif()
endfunction()

function(expect_text text part)
  string(FIND "${text}" "${part}" place)
  if(place EQUAL -1)
    message(SEND_ERROR "expected ${part} in:\n${text}")
  endif()
endfunction()

function(expect_refusal pattern)
  bench(2 ${ARGN})
  expect_match("${err}" "^spgrad-bench: .*${pattern}")
  expect_match("${out}" "^$")
endfunction()

# Writes a run with only the fields that are required. Each case is matrix:seconds:spread, and its
# peer takes 4 seconds.
function(save_run file cpu)
  list(TRANSFORM ARGN REPLACE "(.+):(.+):(.+)" [[
    {"matrix": "\1", "rows": 3, "cols": 4, "nnz": 4, "group": "single", "batch": 1, "width": 8,
     "dtype": "float32", "mode": "inference", "layout": "csr", "threads": 1, "correct": true,
     "ratios": {"eigen": 1, "best": 1}, "timings": {
     "spgrad": {"seconds": \2, "spread": \3, "gflops": 1, "first_call_seconds": 9, "route": "a"},
     "eigen": {"seconds": 4, "spread": 0, "first_call_seconds": 9, "route": "b"}}}]])
  list(JOIN ARGN "," cases)
  file(WRITE ${scratch}/${file} "{\"cpu\": \"${cpu}\", \"versions\": {\"spgrad\": \"1\"},
    \"rounds\": 5, \"round_ms\": 3, \"cases\": [${cases}]}")
endfunction()

# Copies good.json to edited.json, with the edit that string(JSON) is given.
function(edit_run action)
  file(READ ${scratch}/good.json json)
  string(JSON json ${action} "${json}" ${ARGN})
  file(WRITE ${scratch}/edited.json "${json}")
endfunction()

function(test_files)
  bench(0 ${quickly} --group vector,batched --json ${every_file} graph.mtx)
  file(WRITE ${scratch}/run.json "${out}")
  read_reports()
  expect_match("${csv}" "^\"matrix\",\"rows\",.*\"eigen_ratio\".*\n\"graph\",3,4,4,\"batched\",64,5,")
  expect_match("${html}" "id='summary'.*id='speed-up'.*id='roofline'.*id='patterns'.*id='cases'")
  expect_no_match("${html}${svg}" "<script|src=|href='[^#]|url\\(|@import|[^a-z](nan|inf)[^a-z]")
  expect_match("${svg}" "^<svg xmlns=.*<style>.*>graph<.*>vector<.*>batched<")

  set(measured "${csv}${html}${svg}")
  file(REMOVE ${scratch}/run.csv ${scratch}/run.html ${scratch}/run.svg)
  bench(0 --from run.json ${every_file})
  read_reports()
  if(NOT "${csv}${html}${svg}" STREQUAL measured)
    message(SEND_ERROR "a saved run gave other reports than the run itself")
  endif()

  bench(0 ${quickly} --group vector --peers none ${every_file} graph.mtx)
  read_reports()
  expect_match("${out}" "Geometric means")
  expect_match("${svg}" "has no peers")
  expect_no_match("${html}" "vs best")

  save_run(good.json A fast:0.5:0 slow:8:0)
  bench(0 --from good.json ${every_file})
  read_reports()
  expect_match("${out}" "single +1 +2 +1.00 +2.00x  0.50x slow n=8 float32")
  expect_match("${html}" "<td>2.00×</td><td class='bad'>0.50×</td>")
  expect_no_match("${html}" "Roofline|Patterns")
  expect_match("${svg}" ">2.00×<")

  edit_run(SET cases 1 correct false)
  bench(1 --from edited.json ${every_file})
  read_reports()
  foreach(report out html svg)
    expect_match("${${report}}" "1 case had a wrong result")
  endforeach()
endfunction()

function(test_names)
  string(ASCII 27 escape)
  string(ASCII 194 155 wide_escape)
  string(ASCII 226 128 174 right_to_left)
  string(ASCII 239 191 191 non_character)
  string(ASCII 255 invalid)
  string(REPEAT "é" 40 long)
  foreach(name "<script>&'" "a\"b,c" "two\r\nlines" "${escape}c${wide_escape}" "bad${invalid}"
      "${right_to_left}${non_character}" "=1+1" "+1" "-1" "@A1" " =2" "{}%s" "${long}")
    file(WRITE "${scratch}/odd/${name}.mtx" "${matrix}")
  endforeach()
  bench(0 ${quickly} --width 2 odd)
  expect_no_match("${out}" "${escape}|${wide_escape}|${right_to_left}|${invalid}|\nlines")
  expect_text("${out}" "bad�")
  bench(0 ${quickly} --width 2 --json ${every_file} odd)
  read_reports()

  expect_text("${out}" [["matrix": "a\"b,c"]])
  expect_text("${out}" [["matrix": "two\r\nlines"]])
  expect_no_match("${out}" "${escape}|${invalid}")
  file(WRITE ${scratch}/run.json "${out}")
  save_run(other.json A other:1:0)
  bench(0 --from run.json --compare other.json)

  foreach(report out csv html svg)
    expect_no_match("${${report}}"
      "${escape}|${wide_escape}|${right_to_left}|${non_character}|${invalid}|\nlines")
    foreach(name [[two\u000d\u000alines]] [[\u001bc\u009b]] [[\u202e\uffff]] "bad�" "{}%s")
      expect_text("${${report}}" "${name}")
    endforeach()
  endforeach()
  foreach(cell "<script>&'" [[a""b,c]] "'=1+1" "'+1" "'-1" "'@A1" "' =2" "${long}")
    expect_text("${csv}" "\n\"${cell}\",3,4,4,")
  endforeach()
  foreach(report html svg)
    expect_no_match("${${report}}" "<script|a\"b")
    expect_text("${${report}}" ">&lt;script&gt;&amp;&#39;<")
    expect_text("${${report}}" ">éééééééééééé…ééééééééééé<")
  endforeach()
endfunction()

function(test_comparison)
  save_run(old.json A slower:1:0.05 faster:2:0.05 noisy:1:0.2 close:1:0 gone:1:0 twice:1:0)
  save_run(new.json B slower:1.2:0.05 faster:1:0.05 noisy:1.3:0.2 close:1.01:0 added:1:0
    twice:1:0 twice:1:0)
  bench(0 --from new.json --compare old.json)
  expect_match("${out}" "1 regression, 1 gain, 3 cases within the noise")
  expect_match("${out}" "The CPUs differ:\n  before  A\n  now     B\n")
  expect_match("${out}" "Regressions\n[^\n]*\n +1.00 s +1.20 s +\\+20.0% +10% +\\+0.0%  slower ")
  expect_match("${out}" "Gains\n[^\n]*\n +2.00 s +1.00 s +-50.0% +10% +\\+0.0%  faster ")
  expect_match("${out}" "Only in the earlier run: 1 case\n  gone ")
  expect_match("${out}" "Only in this run: 2 cases\n  added [^\n]*\n  twice ")

  bench(0 --from old.json --compare old.json)
  expect_match("${out}" "0 regressions, 0 gains, 6 cases")
  expect_no_match("${out}" "differ|Only in")

  bench(0 ${quickly} --width 2,3 --json --compare old.json graph.mtx)
  expect_match("${out}" "^{.*}\n$")
  expect_match("${err}" "no case in common.*graph \\(3 x 4, 4 entries\\): all 2 cases")
endfunction()

function(test_bad_paths)
  save_run(good.json A graph:1:0)
  foreach(option --csv --html --chart)
    expect_refusal("cannot write absent/file: No such" ${option} absent/file graph.mtx)
    expect_refusal("cannot write \\.: Is a directory" ${option} . graph.mtx)
    expect_refusal("graph.mtx names a matrix" ${option} graph.mtx)
    expect_refusal("overwrite ./good.json, the file of --from" ${option} ./good.json --from good.json)
  endforeach()
  expect_refusal("--html would overwrite both, the file of --csv" --csv both --html both)
  expect_refusal("--from .* measures nothing" --from good.json graph.mtx)
  expect_refusal("--from .* measures nothing" --from good.json --json)

  # A run that fails leaves the files as they were.
  file(WRITE ${scratch}/kept.csv "kept")
  expect_refusal("absent.mtx" --csv kept.csv --html new.html absent.mtx)
  file(READ ${scratch}/kept.csv kept)
  file(GLOB files RELATIVE ${scratch} ${scratch}/*)
  expect_match("${kept} ${files}" "^kept good.json;graph.mtx;kept.csv$")
endfunction()

function(test_bad_documents)
  expect_refusal("cannot read absent.json: No such" --compare absent.json graph.mtx)
  expect_refusal("cannot read \\.: Is a directory" --from .)
  expect_refusal("graph.mtx is not a report .*: invalid JSON at byte 1" --compare graph.mtx)

  function(expect_bad_text text reason)
    file(WRITE ${scratch}/bad.json "${text}")
    expect_refusal("bad.json is not a report .*: ${reason}" --from bad.json)
  endfunction()
  expect_bad_text("" "invalid JSON")
  expect_bad_text("[1]" "the document should be an object")
  expect_bad_text("{}" "cases is missing")
  expect_bad_text("{\"cases\": []}" "cases should be a list that isn't empty")
  expect_bad_text("1e999" "a number is too large")

  function(expect_bad_edit reason)
    edit_run(${ARGN})
    expect_refusal("edited.json is not a report .*: ${reason}" --from edited.json)
  endfunction()
  save_run(good.json A graph:1:0)
  expect_bad_edit("cases.0..timings.eigen is missing" REMOVE cases 0 timings eigen)
  expect_bad_edit("cases.0..matrix should be a string" SET cases 0 matrix 7)
  expect_bad_edit("cases.0..threads should be a positive integer" SET cases 0 threads -1)
  expect_bad_edit(".*spgrad.seconds should be a number from" SET cases 0 timings spgrad seconds 0)
  expect_bad_edit("matrices.0..density should be rectangular"
    SET matrices [=[[{"density": [[1, 0], [1]]}]]=])
endfunction()

cmake_language(CALL test_${TEST})
