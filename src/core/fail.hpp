#pragma once

#include <fmt/format.h>

#include <spgrad/error.hpp>
#include <string>

namespace spgrad::detail {

// Note [Op names]. An error names the op that the user called, however deep it is raised. Each
// public function opens an OpScope; the outermost one on the thread gives its name to errors and
// to recorded nodes. So ops are free to call each other.
class OpScope {
 public:
  explicit OpScope(const char* name) : previous_(current_) {
    if (previous_ == nullptr) current_ = name;
  }
  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;
  ~OpScope() { current_ = previous_; }

  // For running the user's code, whose ops are outermost again.
  static OpScope suspended() { return {}; }

  static const char* name() { return current_ != nullptr ? current_ : "spgrad"; }

 private:
  OpScope() : previous_(current_) { current_ = nullptr; }

  static inline thread_local constinit const char* current_ = nullptr;
  const char* previous_;
};

// What a checked format string holds. No one spelling suits every version of fmt.
template <class Format>
fmt::string_view text_of(const Format& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}

// "op: " followed by the formatted text.
std::string error_message(fmt::string_view format, fmt::format_args args);

// Throws E, worded as "what is wrong; what to do".
template <class E, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<const Args&...> format,
                                                 const Args&... args) {
  throw E(error_message(text_of(format), fmt::make_format_args(args...)));
}

}  // namespace spgrad::detail
