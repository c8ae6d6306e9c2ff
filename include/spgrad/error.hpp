#pragma once

#include <spgrad/export.hpp>
#include <stdexcept>

namespace spgrad {

/// The base of every error, worded as "op: what is wrong; what to do".
/// A call that throws has changed none of its arguments. It is thrown itself for a setting that is
/// out of range, such as a negative learning rate.
struct SPGRAD_API Error : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Shapes, strides or sizes that don't fit the op.
struct SPGRAD_API ShapeError : Error {
  using Error::Error;
};

/// Mixed dtypes, or a dtype or scalar that the op doesn't take.
struct SPGRAD_API DTypeError : Error {
  using Error::Error;
};

/// An index or dimension out of range, or an invalid sparse pattern.
struct SPGRAD_API IndexError : Error {
  using Error::Error;
};

/// Mixed devices, a device that isn't there, or a read of a tensor that has no data.
struct SPGRAD_API DeviceError : Error {
  using Error::Error;
};

/// A breach of the rules on modes, in-place writes or graphs.
struct SPGRAD_API AutogradError : Error {
  using Error::Error;
};

/// A linear system that could not be solved, or options with which none can be.
struct SPGRAD_API SolveError : Error {
  using Error::Error;
};

/// A file that can't be read or written, or whose content is malformed.
struct SPGRAD_API FileError : Error {
  using Error::Error;
};

/// An allocation that failed or is above the limit, on any device.
struct SPGRAD_API MemoryError : Error {
  using Error::Error;
};

}  // namespace spgrad
