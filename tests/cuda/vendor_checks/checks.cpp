// What cuSPARSE's manual leaves open, put to the library itself.
#include "checks.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>
#include <map>
#include <utility>

namespace spgrad::vendor_checks {
namespace {

constexpr Algorithm csr1{"SpMM CSR_ALG1", Routine::spmm, CUSPARSE_SPMM_CSR_ALG1};
constexpr Algorithm csr2{"SpMM CSR_ALG2", Routine::spmm, CUSPARSE_SPMM_CSR_ALG2};
constexpr Algorithm csr3{"SpMM CSR_ALG3", Routine::spmm, CUSPARSE_SPMM_CSR_ALG3};
constexpr Algorithm coo1{"SpMM COO_ALG1", Routine::spmm, CUSPARSE_SPMM_COO_ALG1, true};
constexpr Algorithm coo2{"SpMM COO_ALG2", Routine::spmm, CUSPARSE_SPMM_COO_ALG2, true};
constexpr Algorithm coo3{"SpMM COO_ALG3", Routine::spmm, CUSPARSE_SPMM_COO_ALG3, true};
constexpr Algorithm coo4{"SpMM COO_ALG4", Routine::spmm, CUSPARSE_SPMM_COO_ALG4, true};
constexpr Algorithm spmv1{"SpMV CSR_ALG1", Routine::spmv, CUSPARSE_SPMV_CSR_ALG1};
constexpr Algorithm spmv2{"SpMV CSR_ALG2", Routine::spmv, CUSPARSE_SPMV_CSR_ALG2};
constexpr Algorithm spmv_coo1{"SpMV COO_ALG1", Routine::spmv, CUSPARSE_SPMV_COO_ALG1, true};
constexpr Algorithm spmv_coo2{"SpMV COO_ALG2", Routine::spmv, CUSPARSE_SPMV_COO_ALG2, true};
constexpr Algorithm sddmm{"SDDMM", Routine::sddmm, CUSPARSE_SDDMM_ALG_DEFAULT};

constexpr std::array all_algorithms{csr1, csr2,  csr3,  coo1,      coo2,      coo3,
                                    coo4, spmv1, spmv2, spmv_coo1, spmv_coo2, sddmm};
constexpr std::array used_algorithms{csr2, spmv1, sddmm};  // by the back end

constexpr cusparseOperation_t transpose = CUSPARSE_OPERATION_TRANSPOSE;
constexpr cusparseOperation_t adjoint = CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Types uniform(const Type& type) { return {type, type, type, type}; }

// The trial, with the beta and the op that the back end gives its routine. It always zeroes the
// output, and gives SDDMM both dense operands with rows along the inner dimension.
Trial as_used(Trial trial) {
  if (trial.algorithm.routine == Routine::spmm) trial.beta = 1;
  if (trial.algorithm.routine == Routine::sddmm) trial.op_b = transpose;
  return trial;
}

Trial with_long_rows(Trial trial) {
  trial.cols = 50'000;
  trial.row_lengths = {std::vector<int>(1000, 4)};
  for (const int row : {0, 333, 998}) trial.row_lengths[0][row] = trial.cols;
  trial.fractions = true;
  return trial;
}

Call finished_call(const Session& session, const Trial& trial, bool preprocess) {
  Call call(session, trial);
  call.fill(1);
  check(call.make_workspace());
  if (preprocess) call.preprocess();
  call.queue();
  check(cudaDeviceSynchronize());
  return call;
}

std::string label(const Trial& trial, std::string_view what) {
  return fmt::format("{}, {}", trial.algorithm.name, what);
}

Probe seen(std::string_view what, const Trial& trial) {
  return {label(trial, what), false, [trial](const Session& session) {
            const bool preprocess = trial.algorithm.routine == Routine::sddmm;
            return finished_call(session, trial, preprocess).verify();
          }};
}

Probe needed(std::string_view what, const Trial& trial) {
  Probe probe = seen(what, as_used(trial));
  probe.relied_on = true;
  return probe;
}

// Solves with the unit lower triangle of a full matrix, into an output that holds `initial`.
Values solve(const Session& session, double initial) {
  const Trial trial{.algorithm = csr2, .row_lengths = {{4, 4, 4, 4}}, .cols = 4};
  SparseOperand a(trial);
  DenseOperand b(trial, f32, trial.cols, trial.width, plain, CUSPARSE_ORDER_ROW);
  DenseOperand x(trial, f32, trial.cols, trial.width, plain, CUSPARSE_ORDER_ROW);
  a.values.write(Values(a.values.size(), 2));
  b.array.write(Values(b.array.size(), 1));
  x.array.write(Values(x.array.size(), initial));
  cusparseFillMode_t fill = CUSPARSE_FILL_MODE_LOWER;
  cusparseDiagType_t diagonal = CUSPARSE_DIAG_TYPE_UNIT;
  cusparseSpMatDescr_t sparse = a.descriptor.get();
  check(cusparseSpMatSetAttribute(sparse, CUSPARSE_SPMAT_FILL_MODE, &fill, sizeof(fill)));
  check(cusparseSpMatSetAttribute(sparse, CUSPARSE_SPMAT_DIAG_TYPE, &diagonal, sizeof(diagonal)));
  const auto plan = make(cusparseSpSM_createDescr, cusparseSpSM_destroyDescr);
  const float alpha = 1;
  const auto call = [&](auto function, auto... last) {
    check(function(session.handle.get(), plain, plain, &alpha, sparse, b.matrix.get(),
                   x.matrix.get(), f32.id, CUSPARSE_SPSM_ALG_DEFAULT, plan.get(), last...));
  };
  std::size_t bytes = 0;
  call(cusparseSpSM_bufferSize, &bytes);
  const Owned<void*> workspace = allocate(bytes);
  call(cusparseSpSM_analysis, workspace.get());
  call(cusparseSpSM_solve);
  return x.array.read();
}

std::vector<Probe> nan_in_output() {
  std::vector<Probe> probes;
  probes.reserve(used_algorithms.size() + all_algorithms.size() + 1);
  for (const Algorithm& algorithm : used_algorithms) {
    probes.push_back(needed("zeroed first", {.algorithm = algorithm}));
  }
  for (const Algorithm& algorithm : all_algorithms) {
    probes.push_back(seen("over NaN", {.algorithm = algorithm, .initial = not_a_number}));
  }
  probes.push_back({"SpSM, over NaN against over zeros", false, [](const Session& session) {
                      return compare(solve(session, not_a_number), solve(session, 0));
                    }});
  return probes;
}

std::vector<Probe> empty_operands() {
  std::vector<Probe> probes;
  for (const Algorithm& algorithm : used_algorithms) {
    for (const double beta : {0, 1, 2}) {
      const Trial full{.algorithm = algorithm, .beta = beta, .initial = std::nullopt};
      Trial empty = full;
      empty.row_lengths = {{0, 0, 0, 0}};
      probes.push_back(seen(fmt::format("no entries, beta = {}", beta), empty));
      Trial flat = algorithm.routine == Routine::sddmm ? full : empty;
      if (algorithm.routine == Routine::sddmm) {
        flat.width = 0;
      } else {
        flat.cols = 0;
      }
      probes.push_back(seen(fmt::format("inner dimension 0, beta = {}", beta), flat));
    }
  }
  return probes;
}

Observation repeat(const Session& session, const Trial& trial) {
  constexpr int runs = 20;
  Call call = finished_call(session, trial, false);
  const Values first = call.output();
  int different = 0;
  for (int run = 0; run < runs; ++run) {
    call.fill(1);
    call.queue();
    different += call.output() == first ? 0 : 1;
  }
  return {different == 0, fmt::format("{} of {} runs differ from the first", different, runs)};
}

std::vector<Probe> repeatability() {
  std::vector<Probe> probes;
  for (const Algorithm& algorithm : {csr2, csr3, coo2, spmv1, spmv2}) {
    const Trial trial = with_long_rows({.algorithm = algorithm});
    probes.push_back({label(trial, "three rows of 50,000"), false,
                      [trial](const Session& session) { return repeat(session, trial); }});
  }
  return probes;
}

std::vector<Probe> batches() {
  const auto of_count = [](int count) {
    return Trial{
        .algorithm = csr2, .row_lengths = {{1, 2}}, .cols = 2, .width = 32, .batch = count};
  };
  return {needed("one matrix for 3 items", {.algorithm = csr2, .width = 32, .batch = 3}),
          needed("one matrix for 65,535 items", of_count(65'535)),
          seen("one matrix for 65,536 items", of_count(65'536)),
          seen("items of one column", {.algorithm = csr2, .width = 1, .batch = 3}),
          seen("row offsets that differ between items",
               {.algorithm = csr2, .row_lengths = {{1, 3, 4}, {6, 0, 2}}, .batch = 2}),
          seen("a count of 1 on the matrix and 3 on the rest",
               {.algorithm = csr2, .batch = 3, .count_on_sparse = false})};
}

std::vector<Probe> alignment() {
  std::vector<Probe> probes;
  for (const Algorithm& algorithm : {csr2, sddmm}) {
    probes.push_back(needed("5 columns padded to 16 bytes with NaN",
                            {.algorithm = algorithm, .width = 5, .padding = 3}));
    probes.push_back(seen("5 columns, unpadded", as_used({.algorithm = algorithm, .width = 5})));
    probes.push_back(
        seen("8 columns, leading dimension 9", as_used({.algorithm = algorithm, .padding = 1})));
  }
  probes.push_back(seen("an odd batch stride", {.algorithm = csr2, .batch = 3, .gap = 1}));
  for (const Algorithm& algorithm : {csr2, coo4, spmv1, sddmm}) {
    probes.push_back(seen("pointers off by one element", {.algorithm = algorithm, .shift = 1}));
  }
  return probes;
}

std::vector<Probe> wide_operands() {
  constexpr std::int64_t widest = std::int64_t{65'535} * 16;
  const auto wide = [](const Algorithm& algorithm, std::int64_t width) {
    return Trial{.algorithm = algorithm, .row_lengths = {{1, 2}}, .cols = 2, .width = width};
  };
  std::vector<Probe> probes;
  for (const Algorithm& algorithm : {csr2, sddmm}) {
    probes.push_back(needed(fmt::format("{} columns", widest), wide(algorithm, widest)));
  }
  for (const Algorithm& algorithm : {csr2, csr3}) {
    for (const std::int64_t width : {widest + 16, 2 * widest + 64, 4 * widest + 128}) {
      probes.push_back(seen(fmt::format("{} columns", width), wide(algorithm, width)));
    }
  }
  return probes;
}

std::vector<Probe> orders_and_conjugates() {
  constexpr cusparseOrder_t by_column = CUSPARSE_ORDER_COL;
  return {needed("complex, transposed without conjugating",
                 {.algorithm = sddmm, .types = uniform(c64)}),
          seen("only the input column-major", {.algorithm = csr2, .input_order = by_column}),
          seen("only the output column-major", {.algorithm = csr2, .output_order = by_column}),
          seen("adjoint of a real sparse matrix", {.algorithm = csr2, .op_a = adjoint}),
          seen("adjoint of a real dense matrix", {.algorithm = csr2, .op_b = adjoint}),
          seen("adjoint of a real sparse matrix", {.algorithm = spmv1, .op_a = adjoint}),
          seen("adjoint of a real matrix", {.algorithm = sddmm, .op_b = adjoint}),
          seen("adjoint of a complex matrix",
               {.algorithm = sddmm, .types = uniform(c64), .op_b = adjoint})};
}

// Lists the pairs of ops under the status that each gets.
Observation statuses(const Session& session, Trial trial) {
  constexpr std::array ops{std::pair{plain, 'N'}, std::pair{transpose, 'T'},
                           std::pair{adjoint, 'H'}};
  const bool has_op_b = trial.algorithm.routine != Routine::spmv;
  std::map<cusparseStatus_t, std::string> pairs;
  for (const auto& [op_a, a] : ops) {
    for (const auto& [op_b, b] : ops) {
      if (!has_op_b && op_b != plain) continue;
      trial.op_a = op_a;
      trial.op_b = op_b;
      pairs[Call(session, trial).make_workspace()] += fmt::format(" {}{}", a, b);
    }
  }
  std::string text;
  for (const auto& [status, list] : pairs) {
    text += fmt::format("{}{}{}", text.empty() ? "" : "; ", cusparseGetErrorName(status), list);
  }
  return {true, text};
}

std::string label(const Types& types) {
  return fmt::format("{} x {} to {} in {}", types.sparse.name, types.dense.name, types.out.name,
                     types.compute.name);
}

std::vector<Probe> supported_types() {
  std::vector<Probe> probes;
  std::vector<Types> all_types;
  for (const Type& type : {f32, f64, c64, c128}) {
    all_types.push_back(uniform(type));
    for (const Algorithm& algorithm : used_algorithms) {
      for (const bool wide : {false, true}) {
        probes.push_back(needed(fmt::format("{} with {}-bit indices", type.name, wide ? 64 : 32),
                                {algorithm, uniform(type), wide}));
      }
    }
  }
  for (const Type& half : {f16, bf16}) {
    for (const Type& out : {half, f32}) all_types.push_back({half, half, out, f32});
  }
  for (const Type& half : {c32, cb32}) all_types.push_back({half, half, half, c64});
  for (const Type& out : {i32, f32}) all_types.push_back({i8, i8, out, out});
  all_types.push_back(uniform(i32));
  all_types.push_back({f32, c64, c64, c64});
  all_types.push_back({f64, c128, c128, c128});
  all_types.push_back({f32, f64, f64, f64});
  for (const Algorithm& algorithm : all_algorithms) {
    for (const Types& types : all_types) {
      if (algorithm.routine == Routine::sddmm && types.sparse.id != types.dense.id) continue;
      const Trial trial{algorithm, types};
      probes.push_back({label(trial, label(types)), false,
                        [trial](const Session& session) { return statuses(session, trial); }});
    }
  }
  return probes;
}

std::vector<Probe> half_precision() {
  std::vector<Probe> probes;
  for (const Algorithm& algorithm : {csr2, spmv1}) {
    probes.push_back(needed("float32", with_long_rows({.algorithm = algorithm})));
    for (const Type& half : {f16, bf16}) {
      for (const Type& out : {half, f32}) {
        const Types types{half, half, out, f32};
        probes.push_back(seen(label(types), with_long_rows({algorithm, types})));
      }
    }
  }
  return probes;
}

Observation replay(const Session& session, const Trial& trial, bool preprocess) {
  cudaStream_t stream = session.stream.get();
  Call call = finished_call(session, trial, preprocess);
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  call.queue();
  cudaGraph_t captured = nullptr;
  check(cudaStreamEndCapture(stream, &captured));
  const Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
  const auto runnable = make(cudaGraphInstantiate, cudaGraphExecDestroy, captured, 0);
  call.fill(2);
  check(cudaGraphLaunch(runnable.get(), stream));
  return call.verify();
}

std::vector<Probe> graphs() {
  std::vector<Probe> probes;
  for (const Algorithm& algorithm : {csr2, csr3, spmv1, sddmm}) {
    for (const bool preprocess : {true, false}) {
      const Trial trial = as_used({.algorithm = algorithm});
      probes.push_back(
          {label(trial, preprocess ? "preprocessed" : "not preprocessed"), false,
           [=](const Session& session) { return replay(session, trial, preprocess); }});
    }
  }
  return probes;
}

}  // namespace

std::vector<Check> all_checks() {
  return {
      {"Does beta = 0 erase NaN in the output?", nan_in_output()},
      {"Is the output scaled by beta when there is nothing to multiply?", empty_operands()},
      {"Do repeated calls give the same bits?", repeatability()},
      {"Which strided batches work?", batches()},
      {"What happens when rows, items or pointers aren't aligned to 16 bytes?", alignment()},
      {"How many columns can a dense operand have?", wide_operands()},
      {"Can orders be mixed, and which operands can be conjugated?", orders_and_conjugates()},
      {"Which types work, and for which ops (N, T or H on each input) is a workspace sized?",
       supported_types()},
      {"How large is the error on rows of 50,000? Rounding the result once gives up to 4.9e-04 in "
       "float16 and 3.9e-03 in bfloat16.",
       half_precision()},
      {"Does a captured graph compute with new values?", graphs()}};
}

}  // namespace spgrad::vendor_checks
