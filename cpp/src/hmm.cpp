#include "pcid/hmm.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "pcid/simd.hpp"

namespace pcid {
namespace {

// A state with less belief is passed over, which is most of them at most steps.
constexpr float kNegligible = 1e-6f;
// Bounds the backward message of such a state, which would otherwise overflow.
constexpr float kLargestMessage = 1e12f;
// Two states with less belief between them lose nothing by a merge.
constexpr float kIrrelevant = 1e-4f;
constexpr float kLeastKept = 1e-6f;

Index padded(Index size) { return ceil_div(size, kLanes) * kLanes; }

float sum_of(Floats lanes) {
  Quad total{};
  for (int at = 0; at < kLanes; at += 4) total += load<Quad>(reinterpret_cast<float*>(&lanes) + at);
  return (total[0] + total[2]) + (total[1] + total[3]);
}

void add_scaled(float* sums, float factor, const float* values, Index count) {
  for (Index at = 0; at < count; at += kLanes) {
    store(sums + at, load<Floats>(sums + at) + factor * load<Floats>(values + at));
  }
}

float dot(const float* left, const float* right, Index count) {
  Floats total{};
  for (Index at = 0; at < count; at += kLanes) {
    total += load<Floats>(left + at) * load<Floats>(right + at);
  }
  return sum_of(total);
}

struct Block {
  Index source, target, rows, columns, stride, first_row, first_move;
};

// Owns a copy of the model whose rows are padded to whole vectors, and one episode's messages.
class Passes {
 public:
  Passes(const ClonedHmm& model, const Lattice& lattice)
      : model_(model),
        lattice_(lattice),
        count_(lattice.weights.cols),
        slot_(padded(std::ranges::max(model.sizes))),
        steps_(lattice.weights.rows / std::ssize(lattice.lengths)),
        beliefs_((steps_ + 1) * count_ * slot_),
        scales_(steps_),
        likely_(slot_) {
    const float* chance = model.moves.data();
    for (Index block = 0, row = 0; block < std::ssize(model.sources); ++block) {
      const Index source = model.sources[block], target = model.targets[block];
      const Index rows = model.sizes[source], columns = model.sizes[target];
      blocks.push_back({source, target, rows, columns, padded(columns), row, std::ssize(moves)});
      for (Index i = 0; i < rows; ++i, ++row, chance += columns) {
        moves.insert(moves.end(), chance, chance + columns);
        moves.resize(padded(std::ssize(moves)));
      }
    }
    for (const Index size : model.sizes) firsts.push_back(firsts.back() + size);
  }

  // Returns the episode's log likelihood.
  double forward(Index episode) {
    first_step_ = episode * steps_;
    std::fill_n(belief(0), (lattice_.lengths[episode] + 1) * width(), 0.0f);
    belief(0)[0] = 1;
    double likelihood = 1, logarithm = 0;
    for (Index step = 0; step < lattice_.lengths[episode]; ++step) {
      float* const next = belief(step + 1);
      for_each_arc(step, [&](const Block& block, Index from, Index to, float weight) {
        const float* const now = belief(step) + from;
        const auto rows = likely_rows(now, block.rows);
        for (Index at = 0; at < block.stride; at += kLanes) {
          Floats sum{};
          for (const Index i : rows) {
            sum += now[i] * reward_chance(step, block, i) * load<Floats>(row(block, i) + at);
          }
          store(next + to + at, load<Floats>(next + to + at) + weight * sum);
        }
      });
      Floats lanes{};
      for (Index at = 0; at < width(); at += kLanes) lanes += load<Floats>(next + at);
      const float total = std::max(sum_of(lanes), 1e-30f), scale = scales_[step] = 1 / total;
      for (Index at = 0; at < width(); at += kLanes)
        store(next + at, scale * load<Floats>(next + at));
      if ((likelihood *= total) < 1e-200) logarithm += std::log(likelihood), likelihood = 1;
    }
    return logarithm + std::log(likelihood);
  }

  // Calls `visit(block, from, to, weight)`, with the offsets of two candidates in their beliefs.
  template <class Visit>
  void for_each_arc(Index step, const Visit& visit) const {
    const std::int32_t* arc = lattice_.blocks[first_step_ + step];
    for (Index from = 0; from < count_; ++from) {
      for (Index to = 0; to < count_; ++to, ++arc) {
        if (*arc < 0) continue;
        visit(blocks[*arc], from * slot_, to * slot_, lattice_.weights[first_step_ + step][to]);
      }
    }
  }

  // A list, since a branch on each belief would often be mispredicted. The next call overwrites it.
  std::span<const Index> likely_rows(const float* now, Index rows, float least = kNegligible) {
    Index count = 0;
    for (Index i = 0; i < rows; ++i) likely_[count] = i, count += now[i] >= least;
    return {likely_.data(), static_cast<std::size_t>(count)};
  }

  Index reward_class(Index step) const { return lattice_.classes[first_step_ + step]; }

  float reward_chance(Index step, const Block& block, Index i) const {
    return reward_class(step) < 0 ? 1 : model_.rewards[block.first_row + i][reward_class(step)];
  }

  const float* row(const Block& block, Index i) const {
    return moves.data() + block.first_move + i * block.stride;
  }

  float* belief(Index step) { return beliefs_.data() + step * width(); }
  float scale(Index step) const { return scales_[step]; }
  Index width() const { return count_ * slot_; }

  std::vector<Block> blocks;
  std::vector<float> moves;
  // The number of each symbol's first state.
  std::vector<Index> firsts{0};

 private:
  const ClonedHmm& model_;
  const Lattice& lattice_;
  Index count_, slot_, steps_, first_step_ = 0;
  std::vector<float> beliefs_, scales_;
  std::vector<Index> likely_;
};

void add_losses(const float* now, const float* later, const float* shares, Index size,
                double* losses) {
  for (Index i = 0; i < size; ++i) {
    if (now[i] < kIrrelevant) continue;
    for (Index j = 0; j < size; ++j) {
      if (j >= i && now[j] >= kIrrelevant) continue;
      const float mean = (shares[i] * later[i] + shares[j] * later[j]) / (shares[i] + shares[j]);
      const float kept = 1 + now[i] * (mean - later[i]) + now[j] * (mean - later[j]);
      losses[std::max(i, j) * size + std::min(i, j)] -= std::log(std::max(kept, kLeastKept));
    }
  }
}

}  // namespace

double expected_counts(const Context& context, const ClonedHmm& model, const Lattice& lattice,
                       std::span<const float> shares, std::span<float> moves, Rows<float> rewards,
                       std::span<double> losses) {
  Passes passes(model, lattice);
  // Each count is its chance times this, so the chance is multiplied in once, at the end.
  std::vector<float> sums(passes.moves.size()), after(passes.width()), before(passes.width());
  std::vector<Index> tables{0};
  for (const Index size : model.sizes) tables.push_back(tables.back() + size * size);
  std::fill_n(rewards.data, rewards.rows * rewards.cols, 0.0f);
  std::ranges::fill(losses, 0.0);
  const float least = shares.empty() ? kNegligible : 0;
  double total = 0;
  for (Index episode = 0; episode < std::ssize(lattice.lengths); ++episode) {
    if (episode % 256 == 0) context.poll();
    total += passes.forward(episode);
    std::ranges::fill(after, 1.0f);
    for (Index step = lattice.lengths[episode] - 1; step >= 0; --step) {
      const float* const now = passes.belief(step);
      const Index paid = passes.reward_class(step);
      for (Index at = 0; at < passes.width(); at += kLanes) store(&before[at], Floats{});
      passes.for_each_arc(step, [&](const Block& block, Index from, Index to, float weight) {
        // A merge would give an unlikely state its partner's belief, so losses need them all.
        for (const Index i : passes.likely_rows(now + from, block.rows, least)) {
          const float factor = weight * passes.scale(step) * passes.reward_chance(step, block, i);
          const float onward = factor * dot(passes.row(block, i), &after[to], block.stride);
          before[from + i] = std::min(before[from + i] + onward, kLargestMessage);
          if (now[from + i] < kNegligible) continue;
          float* const own = &sums[block.first_move + i * block.stride];
          add_scaled(own, now[from + i] * factor, &after[to], block.stride);
          if (paid >= 0) rewards[block.first_row + i][paid] += now[from + i] * onward;
        }
      });
      if (!shares.empty()) {
        Index done = -1;
        passes.for_each_arc(step, [&](const Block& block, Index from, Index, float) {
          if (std::exchange(done, from) == from) return;
          add_losses(now + from, &before[from], &shares[passes.firsts[block.source]], block.rows,
                     &losses[tables[block.source]]);
        });
      }
      std::swap(before, after);
    }
  }
  float* count = moves.data();
  for (const Block& block : passes.blocks) {
    for (Index i = 0; i < block.rows; ++i) {
      const Index first = block.first_move + i * block.stride;
      for (Index at = first; at < first + block.columns; ++at) {
        *count++ = sums[at] * passes.moves[at];
      }
    }
  }
  return total;
}

void sample_paths(const Context& context, const ClonedHmm& model, const Lattice& lattice,
                  ConstRows uniforms, Rows<std::int32_t> states) {
  Passes passes(model, lattice);
  std::vector<float> chances(passes.width());
  std::fill_n(states.data, states.rows * states.cols, -1);
  for (Index episode = 0; episode < states.rows; ++episode) {
    if (episode % 256 == 0) context.poll();
    passes.forward(episode);
    std::copy_n(passes.belief(lattice.lengths[episode]), passes.width(), chances.data());
    for (Index step = lattice.lengths[episode] - 1; step >= 0; --step) {
      for (Index at = 1; at < passes.width(); ++at) chances[at] += chances[at - 1];
      const float mark = std::min(uniforms[episode][step], 0.999999f) * chances.back();
      const Index drawn = std::ranges::upper_bound(chances, mark) - chances.begin();
      std::ranges::fill(chances, 0.0f);
      passes.for_each_arc(step, [&](const Block& block, Index from, Index to, float) {
        if (drawn < to || drawn >= to + block.columns) return;
        states[episode][step] = static_cast<std::int32_t>(passes.firsts[block.target] + drawn - to);
        for (Index i = 0; i < block.rows; ++i) {
          chances[from + i] = passes.belief(step)[from + i] * passes.reward_chance(step, block, i) *
                              passes.row(block, i)[drawn - to];
        }
      });
    }
  }
}

}  // namespace pcid
