#include "autograd/engine/joint_pass.hpp"

#include <algorithm>
#include <string_view>

#include "autograd/engine/one_process.hpp"
#include "autograd/engine/pass.hpp"
#include "autograd/engine/read_log.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

thread_local constinit bool passes_are_local = false;

// One that the user didn't start directly, such as jvp's, or a rule's.
bool is_inner_pass() {
  const std::string_view op = OpScope::name();
  return RunningRule::node() != nullptr || ReadLog::is_open() || (op != "backward" && op != "grad");
}

// The number of the oldest pending op that `output` was computed from, if there is one.
std::optional<std::uint64_t> oldest_op_behind(const Tensor& output) {
  if (!output.requires_grad()) return {};
  std::optional<std::uint64_t> oldest;
  for (const Node* op : Subgraph(output, 0).ops) {
    if (op->is_collective && !op->spent) oldest = std::min(op->number, oldest.value_or(UINT64_MAX));
  }
  return oldest;
}

// The number from which a pass takes the pending ops, unless it is this rank's alone.
std::optional<std::uint64_t> first_joint_number(const Tensor& output,
                                                const std::vector<Tensor>* inputs) {
  if (!is_inner_pass()) {
    if (any_pending_op(&PendingOp::is_this_threads) || oldest_op_behind(output)) return 0;
    return {};
  }
  // Ranks may run different numbers of inner passes, as in find_root on their own problems. So one
  // is joint only if a collective op came between its inputs and its output.
  if (inputs == nullptr || !output.requires_grad()) return oldest_op_behind(output);
  std::uint64_t first = UINT64_MAX;
  for (const Tensor& input : *inputs) {
    if (input.requires_grad()) first = std::min(first, impl_of(input).node->number);
  }
  const auto is_between = [&](const PendingOp& op) {
    const std::uint64_t number = op.node->number;
    return op.is_this_threads() && first < number && number <= impl_of(output).node->number;
  };
  return any_pending_op(is_between) ? std::optional(first + 1) : std::nullopt;
}

// Whether this thread's passes may involve the op's ranks. They don't rerun a checkpoint together.
bool may_join(const PendingOp& op) {
  const bool is_alone = OneProcess::op() != nullptr || ReadLog::is_open();
  return !passes_are_local && (!is_alone || op.team->size() == 1);
}

using Teams = std::vector<std::shared_ptr<Team>>;

void add_team(Teams& teams, const PendingOp& op) {
  if (std::ranges::find(teams, op.team) == teams.end()) teams.push_back(op.team);
}

void for_each_op_since(std::uint64_t first, const std::function<void(const PendingOp&)>& visit) {
  if (!has_pending_ops()) return;
  for_each_pending_op([&](const PendingOp& op) {
    if (op.node->number >= first && op.is_this_threads() && may_join(op)) visit(op);
  });
}

Teams teams_since(std::uint64_t first) {
  Teams teams;
  for_each_op_since(first, [&](const PendingOp& op) { add_team(teams, op); });
  return teams;
}

unsigned flag(bool is_set, unsigned bit = 1) { return is_set ? bit : 0; }

}  // namespace

bool exchange_local_passes(bool are_local) { return std::exchange(passes_are_local, are_local); }

std::unique_ptr<JointPass> JointPass::begin(const Tensor& output, const std::vector<Tensor>* inputs,
                                            GradOptions options) {
  if (!has_pending_ops() || passes_are_local) return nullptr;
  const std::optional<std::uint64_t> first = first_joint_number(output, inputs);
  if (!first) return nullptr;
  PendingOps ops = take_pending_ops(
      [&](const PendingOp& op) { return op.node->number >= *first && may_join(op); });
  return ops.empty() ? nullptr : std::make_unique<JointPass>(std::move(ops), options);
}

JointPass::JointPass(PendingOps ops, GradOptions options)
    : ops_(std::move(ops)), options_(options) {
  for (const PendingOp& op : ops_) add_team(teams_, op);
}

JointPass::~JointPass() {
  retire();
  put_pending_ops(std::move(ops_));
}

void JointPass::agree_on_start(bool has_graph) {
  const char* stage = options_.create_graph ? "a pass with create_graph" : "a pass";
  // Through a rank of several teams, a gradient may come from one that this team can't ask.
  unsigned any = flag(has_graph || teams_.size() > 1);
  for (const auto& team : teams_) {
    any = team->agree(stage, any);
    team->next_sweep = 0;  // as the pass shortens the list, now that all ranks are in it
  }
  if (any != 0) return;
  fail<AutogradError>(
      "the tensor has no graph on any rank; call requires_grad_() on an input, and compute it "
      "outside NoGrad and InferenceMode");
}

void JointPass::agree_on_graph(const std::function<bool(const Node&)>& reaches,
                               const std::function<void(const std::shared_ptr<Node>&)>& add) {
  constexpr unsigned is_reached = 1;
  constexpr unsigned is_held = 2;
  std::for_each(ops_.rbegin(), ops_.rend(), [&](PendingOp& op) {
    const unsigned any = op.team->agree(
        op.node->name, flag(reaches(*op.node), is_reached) | flag(op.is_held(), is_held));
    if ((any & is_reached) != 0) add(op.node);
    if (any == 0) op.node.reset();
  });
  retire();
}

bool JointPass::has(const Node& node) const { return find(node) != ops_.end(); }

void JointPass::agree_on_needs(Step& step) {
  unsigned needed = 0;
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    needed |= flag(step.inputs[i] != nullptr && step.inputs[i]->wanted(), 1U << i);
  }
  step.needed_anywhere = find(*step.node)->team->agree(step.node->name, needed);
  step.leads_to_target = step.needed_anywhere != 0;
}

void JointPass::agree_on_gradient(Step& step) {
  constexpr unsigned has_gradient = 1;
  constexpr unsigned spends = 2;
  const PendingOp& op = *find(*step.node);
  const bool retains = options_.retain_graph || options_.create_graph;
  const unsigned any = op.team->agree(
      op.node->name, flag(step.incoming.has_value(), has_gradient) | flag(!retains, spends));
  if ((any & spends) != 0) spent_.push_back(op.node);
  if ((any & has_gradient) != 0 && !step.incoming) {
    step.incoming = raw::filled(op.shape, op.options);
  }
}

void JointPass::agree_on_end() {
  retire();
  // An op whose inputs this pass has spent, such as a sum of the losses, needn't tie later ones.
  for (const PendingOp& op : ops_) {
    if (op.team->agree(op.node->name, flag(has_live_input(*op.node))) != 0) continue;
    op.node->spend();
    spent_.push_back(op.node);
  }
  while (!teams_.empty()) {
    teams_.front()->agree("the pass's end", 0);
    teams_.erase(teams_.begin());
  }
}

void JointPass::share(const std::exception_ptr& error) noexcept {
  for (const auto& team : teams_) team->post_error(error);
  for (const auto& team : teams_) team->await_error();
}

PendingOps::const_iterator JointPass::find(const Node& node) const {
  const auto found = std::ranges::lower_bound(ops_, node.number, {},
                                              [](const PendingOp& op) { return op.node->number; });
  return found != ops_.end() && found->node.get() == &node ? found : ops_.end();
}

void JointPass::retire() {
  for (const auto& node : std::exchange(spent_, {})) node->spend();
  std::erase_if(ops_, [](const PendingOp& op) { return op.node == nullptr || op.node->spent; });
}

std::vector<Node*> collective_ops_since(std::uint64_t first) {
  std::vector<Node*> nodes;
  for_each_op_since(first, [&](const PendingOp& op) { nodes.push_back(op.node.get()); });
  return nodes;
}

bool may_be_so_on_any_rank(std::uint64_t first, bool is_so) {
  const Teams teams = teams_since(first);
  // Through a rank of several teams, a yes may be due from one that this team can't ask.
  is_so |= std::ranges::count_if(teams, [](const auto& team) { return team->size() > 1; }) > 1;
  for (const auto& team : teams) {
    run_collective(OpScope::name(), *team,
                   [&] { is_so = team->agree("choosing a pass", flag(is_so)) != 0; });
  }
  return is_so;
}

void forget_dropped_ops_since(std::uint64_t first) {
  for (const auto& team : teams_since(first)) {
    run_collective(OpScope::name(), *team, [&] { forget_dropped_ops(*team); });
  }
}

}  // namespace spgrad::detail
