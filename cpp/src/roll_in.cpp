#include "pcid/roll_in.hpp"

#include <algorithm>
#include <atomic>
#include <memory>
#include <type_traits>

#include "pcid/avx512.hpp"

namespace pcid {
namespace {

// Rows whose observations exist at once. They share the first cache with the decoder's tables.
constexpr Index kFloatRows = kRangeAlignment, kBitRows = 16 * kRangeAlignment;

// Each thread must be woken and prepare every decoder, which fewer episodes would not repay.
constexpr Index kFewestFloatRowsToShare = 128, kFewestBitRowsToShare = 512;

// Some 30 ms of work.
constexpr Index kValuesBetweenPolls = 1 << 25;

// Some consecutive episodes of a batch.
struct Episodes {
  Index first;
  Indices policies;
  std::span<Index> states;
  std::span<double> returns;

  Index size() const { return std::ssize(states); }

  Episodes part(Index begin, Index most) const {
    const Index count = std::min(most, size() - begin);
    return {first + begin, policies.subspan(begin, count), states.subspan(begin, count),
            returns.subspan(begin, count)};
  }
};

// `kThresholds` fixes the inner loop's length for the commonest tables; −1 reads it at run time.
template <int kThresholds, bool kPays>
void act(const RollInStep& step, const Index* decoded, const Episodes episodes) {
  const LevelTables tables = step.tables;
  const Rows<const TableAction> actions = step.actions;
  const Index thresholds = kThresholds < 0 ? tables.thresholds.cols : kThresholds;
  std::uint64_t words[kBitRows];
  random_words(step.transition_key, episodes.first, 1, std::span(words, episodes.size()));
  for (Index row = 0; row < episodes.size(); ++row) {
    const Index action = actions[episodes.policies[row]][decoded[row]];
    const Index pair = episodes.states[row] * tables.n_actions + action;
    const Outcome outcome = draw_outcome(tables, thresholds, pair, words[row]);
    episodes.states[row] = outcome.next_state;
    if (kPays) episodes.returns[row] += outcome.reward;
  }
}

using Act = void (*)(const RollInStep&, const Index*, Episodes);

Act act_for(const RollInStep& step) {
  const LevelTables& tables = step.tables;
  for (Index pair = 0; pair < tables.payouts.rows; ++pair) {
    if (tables.payouts[pair][0] != 0) return act<-1, true>;
  }
#ifdef __AVX2__
  if (avx512::in_use() && avx512::fits(step)) {
    return [](const RollInStep& own, const Index* decoded, Episodes episodes) {
      avx512::move(own, episodes.policies.data(), decoded, episodes.first, episodes.states);
    };
  }
#endif
  return tables.thresholds.cols == 1 ? act<1, false> : act<-1, false>;
}

template <class Table>
bool take_step(const RollInStep& step, const Table& table, const Episodes& episodes) {
  constexpr bool kFloats = std::is_same_v<Table, GaussianTable>;
  constexpr Index kRows = kFloats ? kFloatRows : kBitRows;
  using Value = std::conditional_t<kFloats, float, std::uint64_t>;
  const Index cols = kFloats ? step.weights.rows : words_for(step.weights.rows);
  const LinearDecoder decoder(step.weights, step.bias, step.centres, kFloats ? 0 : episodes.size());
  const Act move = act_for(step);
  const auto observations =
      std::make_unique_for_overwrite<Value[]>(std::min(kRows, episodes.size()) * cols);
  Index decoded[kBitRows];
  // Moving the episodes costs less in longer runs than floats have room for.
  for (Index begin = 0; begin < episodes.size(); begin += kBitRows) {
    const Episodes run = episodes.part(begin, kBitRows);
    for (Index at = 0; at < run.size(); at += kRows) {
      const Episodes tile = run.part(at, kRows);
      const Rows<Value> seen{observations.get(), tile.size(), cols};
      draw(table, tile.states, step.emission_key, tile.first, seen);
      if (!decoder.decode(Rows<const Value>{seen.data, seen.rows, cols},
                          std::span(decoded + at, seen.rows)))
        return false;
    }
    move(step, decoded, run);
  }
  return true;
}

}  // namespace

bool roll_in(const Context& context, std::span<const RollInStep> steps, Indices policies,
             std::span<Index> states, std::span<double> returns) {
  const Episodes all{0, policies, states, returns};
  const bool floats = !steps.empty() && std::holds_alternative<GaussianTable>(steps[0].emission);
  const Index fewest = floats ? kFewestFloatRowsToShare : kFewestBitRowsToShare;
  const Index threads = std::max<Index>(1, std::min<Index>(context.threads, all.size() / fewest));
  const Index share = kRangeAlignment * ceil_div(all.size(), threads * kRangeAlignment);
  std::atomic<bool> finite = true;
  while (finite && share > 0 && !steps.empty()) {
    context.poll();
    const Index levels = 1 + kValuesBetweenPolls / (share * steps.front().weights.rows);
    const auto stretch = steps.first(std::min(levels, std::ssize(steps)));
    for_each_task(context, ceil_div(all.size(), share), [&](Index task) {
      const Episodes own = all.part(task * share, share);
      for (const RollInStep& step : stretch) {
        const auto take = [&](const auto& table) { return take_step(step, table, own); };
        if (!std::visit(take, step.emission)) finite = false;
      }
    });
    steps = steps.subspan(stretch.size());
  }
  return finite;
}

}  // namespace pcid
