#include "bindings/c/boundary.hpp"

#include <array>
#include <cstdio>
#include <new>
#include <stdexcept>
#include <string_view>

namespace spgrad::detail::capi {
namespace {

// A fixed buffer, so that running out of memory can be reported too.
thread_local constinit std::array<char, 1024> last_error{};

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// A message that is too long loses its middle, between UTF-8 characters: a path may fill its start,
// and the cause comes last.
spgrad_status record(spgrad_status status, std::string_view message) {
  std::string_view tail = "";
  if (message.size() >= last_error.size()) {
    std::size_t kept = last_error.size() / 2 - 2;
    tail = message.substr(message.size() - kept);
    while (!tail.empty() && continues_character(tail.front())) tail.remove_prefix(1);
    while (kept > 0 && continues_character(message[kept])) --kept;
    message = message.substr(0, kept);
  }
  std::snprintf(last_error.data(), last_error.size(), "%.*s%s%s", static_cast<int>(message.size()),
                message.data(), tail.empty() ? "" : "...", tail.data());
  return status;
}

// For what isn't one of our errors, and so doesn't name the function.
spgrad_status record_foreign(spgrad_status status, const char* cause) {
  std::snprintf(last_error.data(), last_error.size(), "%s: %s", OpScope::name(), cause);
  return status;
}

}  // namespace

spgrad_status record_failure() noexcept {
  constexpr const char* no_memory = "out of memory; free some, or use smaller operands";
  try {
    throw;
  } catch (const ShapeError& error) {
    return record(SPGRAD_SHAPE_ERROR, error.what());
  } catch (const DTypeError& error) {
    return record(SPGRAD_DTYPE_ERROR, error.what());
  } catch (const IndexError& error) {
    return record(SPGRAD_INDEX_ERROR, error.what());
  } catch (const DeviceError& error) {
    return record(SPGRAD_DEVICE_ERROR, error.what());
  } catch (const AutogradError& error) {
    return record(SPGRAD_AUTOGRAD_ERROR, error.what());
  } catch (const SolveError& error) {
    return record(SPGRAD_SOLVE_ERROR, error.what());
  } catch (const FileError& error) {
    return record(SPGRAD_FILE_ERROR, error.what());
  } catch (const MemoryError& error) {
    return record(SPGRAD_MEMORY_ERROR, error.what());
  } catch (const Error& error) {
    return record(SPGRAD_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return record_foreign(SPGRAD_MEMORY_ERROR, no_memory);
  } catch (const std::length_error&) {
    return record_foreign(SPGRAD_MEMORY_ERROR, no_memory);
  } catch (const std::exception& error) {
    return record_foreign(SPGRAD_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record_foreign(SPGRAD_INTERNAL_ERROR, "an exception of unknown type was thrown");
  }
}

}  // namespace spgrad::detail::capi

const char* spgrad_last_error() { return spgrad::detail::capi::last_error.data(); }

const char* spgrad_status_name(spgrad_status status) {
  static constexpr std::array names{"SPGRAD_OK",
                                    "SPGRAD_INVALID_ARGUMENT",
                                    "SPGRAD_SHAPE_ERROR",
                                    "SPGRAD_DTYPE_ERROR",
                                    "SPGRAD_INDEX_ERROR",
                                    "SPGRAD_DEVICE_ERROR",
                                    "SPGRAD_AUTOGRAD_ERROR",
                                    "SPGRAD_SOLVE_ERROR",
                                    "SPGRAD_FILE_ERROR",
                                    "SPGRAD_MEMORY_ERROR",
                                    "SPGRAD_INTERNAL_ERROR"};
  const auto index = static_cast<std::size_t>(status);
  return index < names.size() ? names[index] : "unknown";
}
