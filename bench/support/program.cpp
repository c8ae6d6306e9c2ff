#include "program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "text.hpp"

namespace spgrad::bench {
namespace {

constexpr int exit_wrong_result = 1;
constexpr int exit_cannot_run = 2;

bool asks_for_help(std::string_view argument) { return argument == "--help" || argument == "-h"; }

}  // namespace

void naming_errors(std::string_view subject, const std::function<void()>& work) {
  try {
    work();
  } catch (const WrongResult& error) {
    throw WrongResult(fmt::format("{}: {}", subject, error.what()));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: {}", subject, error.what()));
  }
}

int exit_status_of(std::string_view program, const std::function<void()>& work) {
  int status = 0;
  const auto fail = [&](int with_status, std::string_view reason) {
    // fmt::print would throw if stderr can't be written.
    std::fputs(fmt::format("{}: {}\n", program, printable(reason)).c_str(), stderr);
    status = with_status;
  };
  try {
    work();
  } catch (const WrongResult& error) {
    fail(exit_wrong_result, error.what());
  } catch (const std::exception& error) {
    fail(exit_cannot_run, error.what());
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail(exit_cannot_run, "cannot write to standard output");
  }
  return status;
}

int run_program(std::string_view program, std::string_view usage, int argc, char** argv,
                void (*run)(Arguments)) {
  return exit_status_of(program, [&] {
    const Arguments arguments(argv + 1, argv + argc);
    if (std::ranges::none_of(arguments, asks_for_help)) return run(arguments);
    fmt::print("{}\nExit status: 0, or 1 if a result was wrong, or 2 if it could not run.\n",
               usage);
  });
}

}  // namespace spgrad::bench
