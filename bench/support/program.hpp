// How every program here starts and ends. Its exit status is 0, or 1 if a result was wrong, or 2 if
// it could not run.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace spgrad::bench {

// The one error that gives status 1.
struct WrongResult : std::runtime_error {
  using runtime_error::runtime_error;
};

// Runs `work`, and puts `subject` in front of the text of any error.
void naming_errors(std::string_view subject, const std::function<void()>& work);

// Runs `work`, prints any error under the program's name, and gives the exit status.
int exit_status_of(std::string_view program, const std::function<void()>& work);

using Arguments = std::vector<std::string>;

// The whole of `main`, for a program that reads its own arguments. Answers --help with `usage`.
int run_program(std::string_view program, std::string_view usage, int argc, char** argv,
                void (*run)(Arguments));

}  // namespace spgrad::bench
