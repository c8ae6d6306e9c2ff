#include "child.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>
#include <system_error>

#include "support/program.hpp"
#include "system.hpp"

namespace spgrad::bench {
namespace {

// The child's exit status, which says whether it wrote its result or an error's text.
enum Outcome { succeeded, wrong_result, failed, unsuitable };

[[noreturn]] void be_child(const std::function<void()>& work, std::span<std::byte> result,
                           int output) {
  const auto finish = [&](Outcome outcome, const void* message, std::size_t size) {
    std::fflush(stdout);
    _exit(write(output, message, size) == static_cast<ssize_t>(size) ? outcome : failed);
  };
  try {
    work();
    finish(succeeded, result.data(), result.size());
  } catch (const Unsuitable& error) {
    finish(unsuitable, error.what(), std::strlen(error.what()));
  } catch (const WrongResult& error) {
    finish(wrong_result, error.what(), std::strlen(error.what()));
  } catch (const std::exception& error) {
    finish(failed, error.what(), std::strlen(error.what()));
  }
  _exit(failed);
}

std::string read_to_end(int input) {
  std::string message;
  std::array<char, 256> buffer{};
  for (ssize_t size = 0; (size = read(input, buffer.data(), buffer.size())) > 0;) {
    message.append(buffer.data(), size);
  }
  return message;
}

}  // namespace

void run_in_child(const std::function<void()>& work, std::span<std::byte> result) {
  std::fflush(stdout);  // or both processes would print what is buffered
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) be_child(work, result, ends[1]);

  close(ends[1]);
  const std::string message = read_to_end(ends[0]);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) {
    throw std::runtime_error(fmt::format("its process ended on signal {}", WTERMSIG(status)));
  }
  const int outcome = WEXITSTATUS(status);
  if (outcome == unsuitable) throw Unsuitable(message);
  if (outcome == wrong_result) throw WrongResult(message);
  if (outcome != succeeded || message.size() != result.size()) throw std::runtime_error(message);
  std::ranges::copy(std::as_bytes(std::span(message)), result.begin());
}

}  // namespace spgrad::bench
