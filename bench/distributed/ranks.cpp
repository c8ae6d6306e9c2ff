#include "distributed/ranks.hpp"

#include <fmt/format.h>

#include <chrono>
#include <spgrad/runtime.hpp>
#include <stdexcept>
#include <thread>

#include "support/quantile.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

namespace spgrad::bench {
namespace {

// A rank that spun here would slow one that is still being timed on a sibling core.
void sleep_until_all_arrive() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int have_arrived = 0; have_arrived == 0;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    MPI_Test(&request, &have_arrived, MPI_STATUS_IGNORE);
  }
}

}  // namespace

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

int run_on_ranks(std::string_view program, std::string_view usage, int argc, char** argv,
                 void (*run)(Arguments)) {
  if (PetscInitializeNoArguments() != 0) return 2;
  set_num_threads(1);
  const int status = run_program(program, usage, argc, argv, run);
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  PetscFinalize();
  return status;
}

std::int64_t number_in(const Arguments& arguments, std::size_t place, std::int64_t otherwise) {
  if (place >= arguments.size()) return otherwise;
  const std::string& word = arguments[place];
  const bool is_number = !word.empty() && word.size() <= 4 &&
                         word.find_first_not_of("0123456789") == std::string::npos;
  const std::int64_t number = is_number ? std::stoll(word) : 0;
  if (number < 1 || number > 1290) {
    throw std::runtime_error(fmt::format("'{}' is not a number from 1 to 1290", printable(word)));
  }
  return number;
}

void check(PetscErrorCode code) {
  if (code != 0) throw std::runtime_error("PETSc failed");
}

Mat to_petsc(const CsrTensor& my_rows) {
  const std::vector<PetscInt> offsets(my_rows.row_offsets().begin(), my_rows.row_offsets().end());
  const std::vector<PetscInt> columns(my_rows.col_indices().begin(), my_rows.col_indices().end());
  const std::vector<double> reals = my_rows.values().to_vector<double>();
  const std::vector<PetscScalar> values(reals.begin(), reals.end());
  const auto count = static_cast<PetscInt>(my_rows.shape()[0]);
  Mat a = nullptr;
  check(MatCreateMPIAIJWithArrays(MPI_COMM_WORLD, count, count, PETSC_DETERMINE, PETSC_DETERMINE,
                                  offsets.data(), columns.data(), values.data(), &a));
  return a;
}

std::vector<double> slowest_ranks_medians(const std::vector<std::function<void()>>& contenders,
                                          int rounds) {
  std::vector<std::vector<double>> samples(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      MPI_Barrier(MPI_COMM_WORLD);
      const Stopwatch watch;
      contenders[i]();
      const double seconds = watch.seconds();
      sleep_until_all_arrive();
      samples[i].push_back(largest_of_ranks(seconds));
    }
  }
  std::vector<double> medians;
  medians.reserve(samples.size());
  for (const auto& times : samples) medians.push_back(median(times));
  return medians;
}

double largest_of_ranks(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

}  // namespace spgrad::bench
