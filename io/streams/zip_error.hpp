#pragma once

#include <zip.h>
#include <zlib.h>

#include <cerrno>

namespace spgrad::detail::io {

// Whether the libzip call that has just failed with `error` ran out of memory. libzip has a code
// for that, but it wraps zlib's, and on some paths it sets another or none. So clear errno before
// the call: a failed malloc sets it.
inline bool is_out_of_memory(const zip_error_t& error) {
  const int code = zip_error_code_zip(&error);
  return errno == ENOMEM || code == ZIP_ER_MEMORY ||
         (code == ZIP_ER_ZLIB && zip_error_code_system(&error) == Z_MEM_ERROR);
}

}  // namespace spgrad::detail::io
