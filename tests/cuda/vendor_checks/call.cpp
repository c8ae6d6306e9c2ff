#include "call.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <utility>

namespace spgrad::vendor_checks {
namespace {

std::int64_t width_of(const Trial& trial) {
  return trial.algorithm.routine == Routine::spmv ? 1 : trial.width;
}

DenseOperand right_operand(const Trial& trial, std::int64_t rows) {
  std::pair<std::int64_t, std::int64_t> shape{trial.op_a == plain ? trial.cols : rows,
                                              width_of(trial)};
  if (trial.algorithm.routine == Routine::sddmm) shape = {trial.width, trial.cols};
  return {trial, trial.types.dense, shape.first, shape.second, trial.op_b, trial.input_order};
}

DenseOperand other_operand(const Trial& trial, std::int64_t rows) {
  if (trial.algorithm.routine == Routine::sddmm) {
    return {trial, trial.types.dense, rows, trial.width, trial.op_a, trial.input_order};
  }
  const std::int64_t out_rows = trial.op_a == plain ? rows : trial.cols;
  return {trial, trial.types.out, out_rows, width_of(trial), plain, trial.output_order};
}

Values select(const Values& values, const std::vector<std::int64_t>& places) {
  Values selected;
  selected.reserve(places.size());
  for (const std::int64_t place : places) selected.push_back(values[place]);
  return selected;
}

}  // namespace

Observation compare(const Values& actual, const Values& expected) {
  double scale = 1;
  for (const Value value : expected) scale = std::max(scale, std::abs(value));
  double worst = 0;
  std::size_t wrong = 0;
  std::size_t nans = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double error = std::abs(actual.at(i) - expected[i]) / scale;
    nans += std::isnan(error) ? 1 : 0;
    wrong += error <= 1e-4 ? 0 : 1;
    worst = std::fmax(worst, error);
  }
  if (wrong == 0) return {true, worst == 0 ? "exact" : fmt::format("error {:.1e}", worst)};
  if (nans > 0) return {false, fmt::format("{} of {} elements are NaN", nans, expected.size())};
  return {false,
          fmt::format("error {:.1e}, with {} of {} elements off", worst, wrong, expected.size())};
}

Session::Session()
    : stream(make(cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking)),
      handle(make(cusparseCreate, cusparseDestroy)) {
  check(cusparseSetStream(handle.get(), stream.get()));
}

Call::Call(const Session& session, const Trial& trial)
    : handle_(session.handle.get()),
      trial_(trial),
      sparse_(trial),
      right_(right_operand(trial, sparse_.rows)),
      other_(other_operand(trial, sparse_.rows)) {}

void Call::fill(unsigned seed) {
  std::mt19937 random(seed);
  const auto part = [&] {
    if (trial_.fractions) return std::uniform_real_distribution(-1.0, 1.0)(random);
    return std::array{-2.0, -1.0, 1.0, 2.0}[random() % 4];
  };
  const auto next = [&](bool is_output) {
    return is_output && trial_.initial ? Value(*trial_.initial) : Value{part(), part()};
  };
  const auto fill_dense = [&](DenseOperand& operand, bool is_output) {
    Values values(operand.array.size(), is_output ? 0 : std::numeric_limits<double>::quiet_NaN());
    for (const std::int64_t place : operand.places()) values[place] = next(is_output);
    operand.array.write(std::move(values));
  };
  Values entries(sparse_.values.size());
  for (Value& entry : entries) entry = next(samples());
  sparse_.values.write(std::move(entries));
  fill_dense(right_, false);
  fill_dense(other_, !samples());
}

template <class Spmm, class Spmv, class Sddmm, class Last>
cusparseStatus_t Call::invoke(Spmm spmm, Spmv spmv, Sddmm sddmm, Last last) const {
  const Type& type = trial_.types.compute;
  alignas(16) std::array<std::byte, 16> alpha{};
  alignas(16) std::array<std::byte, 16> beta{};
  type.store(alpha.data(), 1);
  type.store(beta.data(), trial_.beta);
  cusparseSpMatDescr_t sparse = sparse_.descriptor.get();
  const int id = trial_.algorithm.id;
  if (samples()) {
    return sddmm(handle_, trial_.op_a, trial_.op_b, alpha.data(), other_.matrix.get(),
                 right_.matrix.get(), beta.data(), sparse, type.id,
                 static_cast<cusparseSDDMMAlg_t>(id), last);
  }
  if (trial_.algorithm.routine == Routine::spmv) {
    return spmv(handle_, trial_.op_a, alpha.data(), sparse, right_.vector.get(), beta.data(),
                other_.vector.get(), type.id, static_cast<cusparseSpMVAlg_t>(id), last);
  }
  return spmm(handle_, trial_.op_a, trial_.op_b, alpha.data(), sparse, right_.matrix.get(),
              beta.data(), other_.matrix.get(), type.id, static_cast<cusparseSpMMAlg_t>(id), last);
}

cusparseStatus_t Call::make_workspace() {
  std::size_t bytes = 0;
  const cusparseStatus_t status =
      invoke(cusparseSpMM_bufferSize, cusparseSpMV_bufferSize, cusparseSDDMM_bufferSize, &bytes);
  if (status == CUSPARSE_STATUS_SUCCESS) workspace_ = allocate(bytes);
  return status;
}

void Call::preprocess() {
  check(invoke(cusparseSpMM_preprocess, cusparseSpMV_preprocess, cusparseSDDMM_preprocess,
               workspace_.get()));
}

void Call::queue() { check(invoke(cusparseSpMM, cusparseSpMV, cusparseSDDMM, workspace_.get())); }

Values Call::output() const {
  return samples() ? sparse_.values.read() : select(other_.array.read(), other_.places());
}

Values Call::expected() const {
  Values out = samples() ? sparse_.values.written() : other_.array.written();
  for (Value& value : out) value = trial_.beta == 0 ? 0 : trial_.beta * value;
  const bool conjugate = trial_.op_a == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;
  for (std::int64_t item = 0; item < trial_.batch; ++item) {
    const std::int64_t first = item % std::ssize(trial_.row_lengths) * sparse_.nnz;
    for (std::int64_t entry = first; entry < first + sparse_.nnz; ++entry) {
      int row = sparse_.row_of_entry[entry];
      int col = sparse_.column_of_entry[entry];
      if (samples()) {
        for (std::int64_t k = 0; k < trial_.width; ++k) {
          out[entry] += other_.at(item, row, k) * right_.at(item, k, col);
        }
        continue;
      }
      if (trial_.op_a != plain) std::swap(row, col);
      const Value stored = sparse_.values.written()[entry];
      const Value factor = conjugate ? std::conj(stored) : stored;
      for (std::int64_t j = 0; j < other_.cols; ++j) {
        out[other_.place(item, row, j)] += factor * right_.at(item, col, j);
      }
    }
  }
  return samples() ? out : select(out, other_.places());
}

}  // namespace spgrad::vendor_checks
