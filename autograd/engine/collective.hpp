// How an op that several processes call together joins the graph. The engine knows nothing of MPI;
// the library that does is linked apart, so these are exported. See Note [Joint passes].
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <spgrad/autograd.hpp>
#include <string_view>
#include <vector>

namespace spgrad::detail {

struct Node;

// Note [Agreements]. The ranks of a team meet in agreements, which are all one and the same
// all-reduce. A rank that fails on its own therefore needn't know where the others are: it posts
// its error as its next agreement, and they throw it from theirs. In return, nothing may throw
// between an agreement and any other message that follows it, and each op must end with an
// agreement.
class SPGRAD_API Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  virtual ~Team() = default;

  virtual int size() const = 0;

  // The union of the ranks' flags. It throws on all of them unless all name the same stage.
  virtual unsigned agree(std::string_view stage, unsigned flags) = 0;
  // Does nothing if the team has had this error. It doesn't wait, as a rank in several teams must
  // tell them all before any of them can be sure to answer.
  virtual void post_error(const std::exception_ptr& error) noexcept = 0;
  virtual void await_error() noexcept = 0;

  // The number of pending ops at which the ranks next look for those that all have dropped.
  std::size_t next_sweep = 0;
};

// Runs `body` under the OpScope `name`, and shares what it throws with the team.
SPGRAD_API void run_collective(const char* name, Team& team, const std::function<void()>& body);
// The name of the op that the user called.
SPGRAD_API const char* current_op();

// A Recorder whose output requires grad on every rank if an input does on any:
//
//   CollectiveRecorder op(team, {a, b});
//   op.accept(team->agree("...", op.votes()));
//   if (op.needs(0)) op.save_input(1);
//   return op.finish(/* the result */, [](Backward& pass) { ... });
//
// The rule runs on every rank or on none. It must choose its collective calls by `needed_anywhere`.
class SPGRAD_API CollectiveRecorder {
 public:
  // There are at most eight inputs. The mode is read here, so the op may go on under NoGrad.
  CollectiveRecorder(std::shared_ptr<Team> team, std::vector<Tensor> inputs);

  unsigned votes() const { return votes_; }
  void accept(unsigned agreed);

  // On any rank.
  bool needs(std::size_t input) const { return (agreed_ >> input & 1U) != 0; }
  bool active() const { return node_ != nullptr; }

  // These two may throw, so call them after the op's messages.
  void save_input(std::size_t input);
  void save_output() { saves_output_ = true; }

  // This is the op's last agreement. `output` must be a tensor that nobody else holds yet.
  Tensor finish(const Tensor& output, std::function<void(Backward&)> rule);

 private:
  std::shared_ptr<Team> team_;
  std::vector<Tensor> inputs_;
  std::shared_ptr<Node> node_;
  unsigned votes_ = 0, agreed_ = 0;
  bool saves_output_ = false;
};

// Whether the pass wants this input's gradient on any rank.
SPGRAD_API bool needed_anywhere(const Backward& pass, std::size_t input);

// Collective: forgets the team's pending ops that no rank can reach any more.
SPGRAD_API void forget_dropped_ops(Team& team);
// Spends all of them, for a team that is ending.
SPGRAD_API void forget_all_ops(const Team& team);

// Sets whether this thread's passes keep to themselves, and returns what it was.
SPGRAD_API bool exchange_local_passes(bool are_local);

}  // namespace spgrad::detail
