// What to compute with each matrix, and how.
#pragma once

#include <cstdint>
#include <spgrad/dtype.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spgrad::bench {

enum class RunMode { inference, no_grad, training };

// The form in which spgrad gets the matrix.
enum class Storage { csr, coo, frozen };

std::string_view label(RunMode mode);
std::string_view label(Storage layout);

// The dense operand is [batch, columns, width]. A batch of 1 has no such dimension, and if the
// width is 1 too the operand is a vector. A layer's is [batch, columns], and its width is 1.
struct Task {
  std::string group;
  std::int32_t batch = 1;
  std::int32_t width = 1;
  DType dtype = DType::float32;
  RunMode mode = RunMode::inference;

  bool training() const { return mode == RunMode::training; }
  bool layer() const { return group == "layer"; }
  // Each call has a pattern that the library has never seen.
  bool once() const { return group == "once"; }
  bool half_precision() const { return element_size(dtype) == 2; }
  bool operator==(const Task&) const = default;
};

// One line of the report. Cases that share a task and a matrix share operands and a reference.
struct Case {
  Task task;
  Storage layout = Storage::csr;
  int threads = 1;
};

// The user's choice of tasks. An empty list means the default.
struct Selection {
  std::vector<std::string> groups;
  std::vector<std::int32_t> batches;  // a layer's inputs; or, with `widths`, in place of groups
  std::vector<std::int32_t> widths;
  std::vector<DType> dtypes;
  std::vector<RunMode> modes;
  std::vector<Storage> layouts;
};

// What a workload runs if the user chose neither groups nor shapes.
enum class Purpose { general, layer, pytorch_98004 };

std::vector<std::string> group_names();
std::vector<Task> select_tasks(const Selection& selection, Purpose purpose);

// Those of the chosen layouts that the task can take, or its own if none was chosen. A layer is
// always frozen, and a frozen matrix never trains.
std::vector<Storage> layouts_for(const Task& task, const Selection& selection);

}  // namespace spgrad::bench
