#include "sources.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <spgrad/error.hpp>
#include <spgrad/io.hpp>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "checkpoint.hpp"
#include "support/matrix_files.hpp"
#include "support/text.hpp"

namespace spgrad::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view pytorch_case = "pytorch-98004";
// Weights that nobody pruned have a few zeros too, such as an embedding's row for padding.
constexpr double least_pruned_share = 0.1;

std::string some_of(std::span<const std::string> names) {
  constexpr std::size_t most = 6;
  if (names.size() <= most) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.first(most), ", "), names.size() - most);
}

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool is_pruned(const CsrTensor& weights) {
  const double elements = static_cast<double>(weights.shape()[0]) * weights.shape()[1];
  return weights.shape()[0] > 1 && weights.nnz() <= (1 - least_pruned_share) * elements;
}

Workload general(Matrix matrix) {
  const bool pruned = looks_pruned(matrix);
  return {std::move(matrix), Purpose::general, pruned};
}

// A generated workload's name, or a file.
struct Source {
  std::string text;
  bool is_file = false;
  std::vector<NamedTensor> tensors{};  // of a checkpoint
};

class Loader {
 public:
  Loader(const std::vector<std::string>& arguments, std::vector<std::string> patterns)
      : patterns_(std::move(patterns)) {
    for (const std::string& argument : arguments) list(argument);
  }

  Workloads load() && {
    // A checkpoint takes long to read, so a mistyped pattern is caught first.
    require_matches(names_, "no tensor");
    for (const Source& source : sources_) {
      if (!source.is_file) {
        add_generated(source.text);
      } else if (source.tensors.empty()) {
        const CsrTensor stored = load_csr(source.text, DType::complex128);  // holds every field
        add(general(matrix_of(stored, matrix_name(source.text), source.text)));
      } else {
        add_checkpoint(source);
      }
    }
    require_matches(taken_, "no matrix with entries");
    if (loaded_.items.empty()) {
      throw std::runtime_error(fmt::format(
          "no tensor is a matrix with at least {:g}% zeros; choose with --tensor among {}",
          100 * least_pruned_share, some_of(names_)));
    }
    return std::move(loaded_);
  }

 private:
  void list(const std::string& argument) {
    const std::string name = argument == "pytorch#98004" ? std::string(pytorch_case) : argument;
    if (std::ranges::count(workload_names(), name) > 0) {
      sources_.push_back({name});
    } else if (fs::exists(argument)) {
      for (const fs::path& file : matrix_files(argument, Formats::also_tensors)) list_file(file);
    } else {
      throw std::runtime_error(
          fmt::format("{} is not a file, a folder or a generated workload ({})", argument,
                      fmt::join(workload_names(), ", ")));
    }
  }

  void list_file(const fs::path& file) {
    Source& source = sources_.emplace_back(Source{file.string(), true});
    if (!names_tensors(file)) return;
    // Without a pattern, a file of one matrix is like any other. One of labels is skipped below.
    const std::vector<std::string> arrays = tensor_names(file);
    const bool is_one_array = patterns_.empty() && arrays.size() == 1;
    if (is_one_array && load_matrix(file, {arrays[0]})) return;
    source.tensors = tensors_in(file);
    for (const NamedTensor& tensor : source.tensors) names_.push_back(tensor.name);
    if (!source.tensors.empty() && !is_one_array) ++checkpoints_;
  }

  void require_matches(const std::vector<std::string>& names, std::string_view what) const {
    for (const std::string& pattern : patterns_) {
      if (names_.empty()) {
        throw std::invalid_argument(
            "--tensor needs a checkpoint: a .safetensors file, an index of shards, or an .npz file "
            "of named arrays");
      }
      const auto matched = [&](const std::string& name) { return matches(pattern, name); };
      if (std::ranges::any_of(names, matched)) continue;
      throw std::invalid_argument(fmt::format("--tensor '{}' matches {}; the tensors are {}",
                                              pattern, what, some_of(names_)));
    }
  }

  void add(Workload workload) { loaded_.items.push_back(std::move(workload)); }

  void add_generated(const std::string& name) {
    if (name != pytorch_case) return add(general(generated(name).value()));
    Matrix matrix = generated("sparse4045").value();
    matrix.name = name;
    add({std::move(matrix), Purpose::pytorch_98004});
  }

  void add_checkpoint(const Source& source) {
    const bool picked = !patterns_.empty();
    std::vector<std::string> skipped;
    for (const NamedTensor& tensor : source.tensors) {
      const auto picks = [&](const std::string& pattern) { return matches(pattern, tensor.name); };
      if (picked && std::ranges::none_of(patterns_, picks)) continue;
      std::optional<CsrTensor> stored;
      try {
        stored = load_matrix(source.text, tensor);
      } catch (const FileError& error) {  // such as for an array of strings
        if (picked) throw;
        loaded_.notes.push_back(fmt::format("skipped {}: {}", tensor.name, error.what()));
        continue;
      }
      if (stored && stored->nnz() > 0 && (picked || tensor.stored_sparse || is_pruned(*stored))) {
        add_tensor(source, tensor, *stored);
      } else {
        skipped.push_back(tensor.name);
      }
    }
    if (skipped.empty()) return;
    loaded_.notes.push_back(
        fmt::format("{}: skipped {} (not a {}): {}", source.text, counted(skipped.size(), "tensor"),
                    picked ? "matrix with entries" : "pruned matrix", some_of(skipped)));
  }

  void add_tensor(const Source& source, const NamedTensor& tensor, const CsrTensor& stored) {
    const std::string in_full =
        fmt::format("{}:{}", fs::path(source.text).filename().string(), tensor.name);
    // A file of one sparse matrix is known by its own name.
    const bool alone = patterns_.empty() && tensor.stored_sparse && source.tensors.size() == 1;
    if (alone) return add(general(matrix_of(stored, matrix_name(source.text), source.text)));

    Matrix matrix = matrix_of(stored, checkpoints_ > 1 ? in_full : tensor.name, in_full);
    // What is stored sparse may be a graph, whose dense form need not fit in memory.
    const bool layer = !tensor.stored_sparse || looks_pruned(matrix);
    add({std::move(matrix), layer ? Purpose::layer : Purpose::general,
         layer || !patterns_.empty()});
    taken_.push_back(tensor.name);
  }

  std::vector<std::string> patterns_;
  std::vector<Source> sources_;
  int checkpoints_ = 0;
  std::vector<std::string> names_;  // of every checkpoint's tensors
  std::vector<std::string> taken_;  // those that became workloads
  Workloads loaded_;
};

}  // namespace

std::vector<std::string> workload_names() {
  std::vector<std::string> names = generated_names();
  names.emplace_back(pytorch_case);
  return names;
}

Workloads load_workloads(const std::vector<std::string>& sources,
                         const std::vector<std::string>& patterns) {
  return Loader(sources, patterns).load();
}

}  // namespace spgrad::bench
