#include "pcid/filter.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace pcid {
namespace {

// No count can outweigh a candidate that trails by this many nats.
constexpr float kOutOfReach = 25;

// Writes the weight of the step to each of `count` next states.
void step_weights(const Prior& prior, Index level, Index state, Index action,
                  const std::int32_t* next, Index count, double* weights) {
  std::fill_n(weights, count, 0.5);
  if (state < 0 || state >= prior.width || action < 0 || action >= prior.n_actions) return;
  const Index row = (level * prior.width + state) * prior.n_actions + action;
  if (row + 1 >= std::ssize(prior.row_starts)) return;
  const Index last = std::min(prior.row_starts[row + 1], std::ssize(prior.counts));
  double total = 1;
  for (Index at = std::max<Index>(prior.row_starts[row], 0); at < last; ++at) {
    const auto seen = static_cast<double>(prior.counts[at]);
    total += seen;
    for (Index k = 0; k < count; ++k) weights[k] += next[k] == prior.successors[at] ? seen : 0;
  }
  for (Index k = 0; k < count; ++k) weights[k] /= total;
}

// Likelihoods relative to the first. Returns whether any other is within reach.
bool likelihoods(const float* scores, Index count, double* out) {
  bool doubtful = false;
  out[0] = 1;
  for (Index k = 1; k < count; ++k) {
    const float gap = scores[k] - scores[0];
    out[k] = gap > -kOutOfReach ? std::exp(gap) : 0.0;
    doubtful |= out[k] > 0;
  }
  return doubtful;
}

void normalise(double* weights, Index count) {
  double total = 0;
  for (Index k = 0; k < count; ++k) total += weights[k];
  for (Index k = 0; k < count; ++k) weights[k] /= total;
}

// Multiplies `weights` by the chance of arriving at each of `next`.
template <class Weight>
void predict(const Prior& prior, Index level, const std::int32_t* states, const Weight* beliefs,
             Index n_states, Index action, const std::int32_t* next, Index count, double* weights,
             std::vector<double>& scratch) {
  scratch.assign(2 * count, 0.0);
  double *const step = scratch.data(), *const total = step + count;
  for (Index from = 0; from < n_states; ++from) {
    if (!(beliefs[from] > 0)) continue;
    step_weights(prior, level, states[from], action, next, count, step);
    for (Index k = 0; k < count; ++k) total[k] += beliefs[from] * step[k];
  }
  for (Index k = 0; k < count; ++k) weights[k] *= total[k];
}

// The state with the most weight over all its places, and that weight.
std::pair<std::int32_t, double> heaviest(const std::int32_t* states, const double* weights,
                                         Index count) {
  std::pair<std::int32_t, double> best{states[0], 0.0};
  for (Index k = 0; k < count; ++k) {
    double total = 0;
    for (Index other = 0; other < count; ++other) {
      total += states[other] == states[k] ? weights[other] : 0;
    }
    if (total > best.second) best = {states[k], total};
  }
  return best;
}

}  // namespace

void filter_step(const Prior& prior, const Earlier* earlier, Candidates now, Goals goals,
                 Rows<float> beliefs, std::span<Index> likeliest, std::span<Index> actions) {
  const Index count = now.states.cols, n_actions = goals.n_actions;
  std::vector<double> weights(count), expected(n_actions), scratch;
  for (Index episode = 0; episode < now.states.rows; ++episode) {
    const std::int32_t* const states = now.states[episode];
    if (likelihoods(now.scores[episode], count, weights.data()) && earlier) {
      predict(prior, earlier->level, earlier->states[episode], earlier->beliefs[episode],
              earlier->states.cols, earlier->actions[episode], states, count, weights.data(),
              scratch);
    }
    normalise(weights.data(), count);
    std::ranges::fill(expected, 0.0);
    for (Index k = 0; k < count; ++k) {
      beliefs[episode][k] = static_cast<float>(weights[k]);
      if (states[k] < 0 || states[k] >= goals.advantages.cols / n_actions) continue;
      const float* const own = goals.advantages[goals.tasks[episode]] + states[k] * n_actions;
      for (Index action = 0; action < n_actions; ++action) {
        expected[action] += weights[k] * own[action];
      }
    }
    likeliest[episode] = heaviest(states, weights.data(), count).first;
    actions[episode] = std::ranges::max_element(expected) - expected.begin();
  }
}

void label_episodes(const Context& context, const Prior& prior, Candidates seen,
                    Rows<const TableAction> actions, double certainty, Rows<std::int16_t> labels) {
  const Index levels = labels.cols, count = seen.states.cols;
  for_each_range(context, labels.rows, levels * count, [&](Index begin, Index end) {
    std::vector<double> likelihood(levels * count), forward(likelihood.size()), scratch;
    std::vector<double> later(count), back(count), step(count);
    std::vector<char> doubtful(levels);
    for (Index episode = begin; episode < end; ++episode) {
      const auto states = [&](Index level) { return seen.states[episode * levels + level]; };
      const auto scores = [&](Index level) { return seen.scores[episode * levels + level]; };
      const auto fits = [&](Index level) {
        return level >= 0 && level < levels && scores(level)[0] >= 0;
      };
      for (Index level = 0; level < levels; ++level) {
        double* const own = &forward[level * count];
        doubtful[level] = likelihoods(scores(level), count, &likelihood[level * count]);
        std::copy_n(&likelihood[level * count], count, own);
        if (!doubtful[level]) continue;
        if (fits(level - 1)) {
          predict(prior, level - 1, states(level - 1), own - count, count,
                  actions[episode][level - 1], states(level), count, own, scratch);
        }
        normalise(own, count);
      }
      for (Index level = levels; level-- > 0;) {
        double* const own = &forward[level * count];
        std::ranges::fill(back, 1.0);
        for (Index from = 0; doubtful[level] && fits(level + 1) && from < count; ++from) {
          step_weights(prior, level, states(level)[from], actions[episode][level],
                       states(level + 1), count, step.data());
          back[from] = 0;
          for (Index k = 0; k < count; ++k) back[from] += step[k] * later[k];
        }
        for (Index k = 0; k < count; ++k) {
          later[k] = back[k] * likelihood[level * count + k];
          own[k] *= back[k];
        }
        std::pair<std::int32_t, double> best{states(level)[0], 1.0};
        if (doubtful[level]) {
          normalise(later.data(), count);
          normalise(own, count);
          best = heaviest(states(level), own, count);
        }
        const bool sure = fits(level) && best.second >= certainty;
        labels[episode][level] = static_cast<std::int16_t>(sure ? best.first : -1);
      }
    }
  });
}

}  // namespace pcid
