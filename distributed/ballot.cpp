#include "distributed/ballot.hpp"

#include <algorithm>
#include <new>
#include <string_view>

#include "distributed/refuse.hpp"

namespace spgrad::mpi::detail {
namespace {

template <class E>
bool is_a(const std::exception& error) {
  return dynamic_cast<const E*>(&error) != nullptr;
}

ErrorKind kind_of(const std::exception& error) {
  if (is_a<ShapeError>(error)) return ErrorKind::shape;
  if (is_a<DTypeError>(error)) return ErrorKind::dtype;
  if (is_a<IndexError>(error)) return ErrorKind::index;
  if (is_a<DeviceError>(error)) return ErrorKind::device;
  if (is_a<AutogradError>(error)) return ErrorKind::autograd;
  if (is_a<SolveError>(error)) return ErrorKind::solve;
  if (is_a<FileError>(error)) return ErrorKind::file;
  if (is_a<MemoryError>(error) || is_a<std::bad_alloc>(error)) return ErrorKind::memory;
  return ErrorKind::other;
}

}  // namespace

void throw_error(ErrorKind kind, const std::string& message) {
  switch (kind) {
    case ErrorKind::shape:
      throw ShapeError(message);
    case ErrorKind::dtype:
      throw DTypeError(message);
    case ErrorKind::index:
      throw IndexError(message);
    case ErrorKind::device:
      throw DeviceError(message);
    case ErrorKind::autograd:
      throw AutogradError(message);
    case ErrorKind::solve:
      throw SolveError(message);
    case ErrorKind::file:
      throw FileError(message);
    case ErrorKind::memory:
      throw MemoryError(message);
    case ErrorKind::other:
      break;
  }
  throw Error(message);
}

Ballot Ballot::of_vote(unsigned flags, std::uint64_t hash_of_facts) {
  return {.hash_bits_set = hash_of_facts, .hash_bits_clear = ~hash_of_facts, .flags = flags};
}

Ballot Ballot::of_error(int rank, const std::exception_ptr& error) noexcept {
  Ballot ballot{.failed_rank = rank};
  const auto note = [&](std::string_view said) {
    said.copy(ballot.what.data(), ballot.what.size() - 1);
  };
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& caught) {
    ballot.kind = kind_of(caught);
    note(caught.what());
  } catch (...) {
    note("something other than a std::exception was thrown");
  }
  return ballot;
}

Ballot Ballot::of_leaving(int rank, Leaving leaving) noexcept {
  Ballot ballot{.failed_rank = rank, .all_leave = leaving};
  const std::string_view call = leaving == Leaving::mpi ? "MPI_Finalize" : "PetscFinalize";
  constexpr std::string_view rest =
      " has been called; make each call on every rank, and put a pass that one runs alone under "
      "mpi::LocalBackward";
  std::ranges::copy(rest, std::ranges::copy(call, ballot.what.begin()).out);
  return ballot;
}

void Ballot::merge(const Ballot& other) {
  all_leave = std::min(all_leave, other.all_leave);
  hash_bits_set |= other.hash_bits_set;
  hash_bits_clear |= other.hash_bits_clear;
  flags |= other.flags;
  if (other.failed_rank >= failed_rank) return;
  failed_rank = other.failed_rank;
  kind = other.kind;
  what = other.what;
}

void Ballot::throw_its_error() const {
  std::string_view said(what.data());
  const std::string prefix = message("");
  if (said.starts_with(prefix)) said.remove_prefix(prefix.size());
  throw_error(kind, message("on rank {}, {}", failed_rank, said));
}

}  // namespace spgrad::mpi::detail
