// What a rank brings to an agreement, and how two of those combine.
#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <limits>
#include <string>

namespace spgrad::mpi::detail {

enum class ErrorKind : std::int32_t {
  other,
  shape,
  dtype,
  index,
  device,
  autograd,
  solve,
  file,
  memory
};

[[noreturn]] void throw_error(ErrorKind kind, const std::string& message);

enum class Leaving : std::uint8_t { nothing, petsc, mpi };

// It has room for an error's whole message, so that sharing an error takes one all-reduce and no
// reply. At this size an all-reduce still costs only its latency.
struct Ballot {
  static constexpr std::int32_t nobody = std::numeric_limits<std::int32_t>::max();

  static Ballot of_vote(unsigned flags, std::uint64_t hash_of_facts);
  static Ballot of_error(int rank, const std::exception_ptr& error) noexcept;
  // Of a rank in PetscFinalize or MPI_Finalize. To any that is still at work, it is an error.
  static Ballot of_leaving(int rank, Leaving leaving) noexcept;

  // It commutes and associates. Of several errors, the lowest rank's stays.
  void merge(const Ballot& other);

  bool has_error() const { return failed_rank != nobody; }
  // Of the same type as on the rank that failed, which the message names.
  [[noreturn]] void throw_its_error() const;
  bool are_facts_equal() const { return (hash_bits_set & hash_bits_clear) == 0; }

  std::uint64_t hash_bits_set = 0, hash_bits_clear = 0;
  std::uint32_t flags = 0;
  std::int32_t failed_rank = nobody;
  ErrorKind kind = ErrorKind::other;
  Leaving all_leave = Leaving::nothing;
  std::array<char, 739> what{};
};

}  // namespace spgrad::mpi::detail
