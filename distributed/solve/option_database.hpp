// PETSc's database of options. Names are given here without their dash.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace spgrad::mpi::detail {

using OptionList = std::map<std::string, std::string>;

std::optional<std::string> text_option(const std::string& name);
std::optional<double> number_option(const std::string& name);
bool is_option_on(const std::string& name);

// All that may bear on a KSP without a prefix: the names, with their dashes, and the values.
std::vector<std::string> solver_options();

// While it lives, the database has these options too, apart from those that the user has set. That
// reaches the solvers that PETSc makes inside others, and the settings that have no function.
class DefaultOptions {
 public:
  explicit DefaultOptions(const OptionList& options);
  DefaultOptions(const DefaultOptions&) = delete;
  DefaultOptions& operator=(const DefaultOptions&) = delete;
  ~DefaultOptions();

 private:
  DefaultOptions() = default;

  std::vector<std::string> added_;
};

}  // namespace spgrad::mpi::detail
