#include "cases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "support/lists.hpp"

namespace spgrad::bench {
namespace {

std::vector<Task> suite(std::vector<std::int32_t> layer_inputs = {}) {
  constexpr DType f32 = DType::float32;
  constexpr DType f64 = DType::float64;
  std::vector<Task> tasks;
  for (const int width : {8, 32, 128, 256}) tasks.push_back({"single", 1, width, f32});
  for (const int width : {8, 32}) tasks.push_back({"single", 1, width, f64});
  for (const int width : {3, 5, 7, 20, 100}) tasks.push_back({"odd", 1, width, f32});
  tasks.push_back({"batched", 4, 5, f32});
  tasks.push_back({"batched", 64, 5, f32});
  tasks.push_back({"batched", 64, 1, f32});
  tasks.push_back({"batched", 16, 32, f32});
  for (const DType dtype : {f32, f64}) tasks.push_back({"vector", 1, 1, dtype});
  if (layer_inputs.empty()) layer_inputs = {1, 16, 128};
  for (const int inputs : layer_inputs) tasks.push_back({"layer", inputs, 1, f32});
  for (const int width : {5, 32, 128}) {
    tasks.push_back({"training", 1, width, f32, RunMode::training});
  }
  for (const int width : {32, 128}) tasks.push_back({"once", 1, width, f32, RunMode::training});
  return tasks;
}

template <class T>
std::vector<T> or_else(const std::vector<T>& chosen, const T& fallback) {
  return chosen.empty() ? std::vector{fallback} : chosen;
}

std::vector<Task> custom_tasks(const Selection& selection) {
  std::vector<Task> tasks;
  for (const std::int32_t batch : or_else(selection.batches, 1)) {
    for (const std::int32_t width : or_else(selection.widths, 32)) {
      if (batch > std::numeric_limits<std::int32_t>::max() / width) {
        throw std::invalid_argument(
            fmt::format("--batch {} times --width {} must be below 2^31", batch, width));
      }
      tasks.push_back({"custom", batch, width});
    }
  }
  return tasks;
}

std::vector<Task> group_tasks(const std::vector<std::string>& groups, const Selection& selection) {
  std::vector<Task> tasks;
  for (const std::string& group : groups) {
    for (const Task& task : suite(selection.batches)) {
      if (task.group == group || group == "all") tasks.push_back(task);
    }
  }
  return tasks;
}

// The tasks, before any choice of dtypes and modes.
std::vector<Task> shapes(const Selection& selection, Purpose purpose) {
  if (!selection.groups.empty()) return group_tasks(selection.groups, selection);
  if (!selection.widths.empty()) return custom_tasks(selection);
  if (purpose == Purpose::layer) return group_tasks({"layer"}, selection);
  if (!selection.batches.empty()) return custom_tasks(selection);
  if (purpose == Purpose::pytorch_98004) return {Task{"batched", 4, 5}};
  if (!selection.modes.empty()) return group_tasks({"single", "batched"}, selection);
  return group_tasks({"single", "batched", "training"}, selection);
}

}  // namespace

std::string_view label(RunMode mode) {
  if (mode == RunMode::inference) return "inference";
  return mode == RunMode::no_grad ? "no-grad" : "training";
}

std::string_view label(Storage layout) {
  if (layout == Storage::csr) return "csr";
  return layout == Storage::coo ? "coo" : "frozen";
}

std::vector<std::string> group_names() {
  std::vector<std::string> names;
  for (const Task& task : suite()) add_once(names, task.group);
  names.emplace_back("all");
  return names;
}

std::vector<Task> select_tasks(const Selection& selection, Purpose purpose) {
  std::vector<Task> tasks;
  for (const Task& task : shapes(selection, purpose)) {
    const auto modes =
        task.training() ? std::vector{task.mode} : or_else(selection.modes, task.mode);
    for (const DType dtype : or_else(selection.dtypes, task.dtype)) {
      for (const RunMode mode : modes) {
        add_once(tasks, {task.group, task.batch, task.width, dtype, mode});
      }
    }
  }
  return tasks;
}

std::vector<Storage> layouts_for(const Task& task, const Selection& selection) {
  std::vector<Storage> layouts = or_else(selection.layouts, Storage::csr);
  // A run without --group is meant to be short.
  const bool both = task.group == "vector" || (task.group == "single" && !selection.groups.empty());
  if (selection.layouts.empty() && both) layouts.push_back(Storage::frozen);
  if (task.layer()) layouts = {Storage::frozen};
  if (task.training()) std::erase(layouts, Storage::frozen);
  return layouts;
}

}  // namespace spgrad::bench
