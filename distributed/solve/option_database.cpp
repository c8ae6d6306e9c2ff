#include "distributed/solve/option_database.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <sstream>

#include "distributed/petsc.hpp"

namespace spgrad::mpi::detail {

std::optional<std::string> text_option(const std::string& name) {
  std::array<char, 256> value{};
  PetscBool is_set = PETSC_FALSE;
  check_petsc(PetscOptionsGetString(nullptr, nullptr, ("-" + name).c_str(), value.data(),
                                    value.size(), &is_set));
  return is_set == PETSC_TRUE ? std::optional<std::string>(value.data()) : std::nullopt;
}

std::optional<double> number_option(const std::string& name) {
  PetscReal value = 0;
  PetscBool is_set = PETSC_FALSE;
  check_petsc(PetscOptionsGetReal(nullptr, nullptr, ("-" + name).c_str(), &value, &is_set));
  return is_set == PETSC_TRUE ? std::optional<double>(value) : std::nullopt;
}

bool is_option_on(const std::string& name) {
  PetscBool is_on = PETSC_FALSE;
  check_petsc(PetscOptionsGetBool(nullptr, nullptr, ("-" + name).c_str(), &is_on, nullptr));
  return is_on == PETSC_TRUE;
}

std::vector<std::string> solver_options() {
  char* all = nullptr;
  check_petsc(PetscOptionsGetAll(nullptr, &all));
  std::istringstream words(all != nullptr ? all : "");
  check_petsc(PetscFree(all));

  constexpr std::array families{"-ksp_", "-pc_",        "-sub_",       "-mg_",
                                "-mat",  "-redundant_", "-fieldsplit_"};
  std::vector<std::string> wanted;
  bool is_wanted = false;
  for (std::string word; words >> word;) {
    if (word[0] == '-' && std::isalpha(static_cast<unsigned char>(word[1])) != 0) {
      is_wanted = std::ranges::any_of(families, [&](auto name) { return word.starts_with(name); });
    }
    if (is_wanted) wanted.push_back(word);
  }
  return wanted;
}

// It delegates so that the destructor runs if this fails halfway.
DefaultOptions::DefaultOptions(const OptionList& options) : DefaultOptions() {
  for (const auto& [name, value] : options) {
    const std::string dashed = "-" + name;
    PetscBool is_set = PETSC_FALSE;
    check_petsc(PetscOptionsHasName(nullptr, nullptr, dashed.c_str(), &is_set));
    if (is_set == PETSC_TRUE) continue;
    added_.push_back(dashed);
    check_petsc(PetscOptionsSetValue(nullptr, dashed.c_str(), value.c_str()));
  }
}

DefaultOptions::~DefaultOptions() {
  for (const std::string& name : added_) PetscOptionsClearValue(nullptr, name.c_str());
}

}  // namespace spgrad::mpi::detail
