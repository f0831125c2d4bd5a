// From observations to states, and from states to actions.
#pragma once

#include <memory>

#include "pcid/affine.hpp"
#include "pcid/context.hpp"
#include "pcid/screen.hpp"

namespace pcid {

/// `features × weights + bias`.
void embed(const Context& context, const Features& features, ConstRows weights,
           std::span<const float> bias, Rows<float> out);

/// Index of the centre nearest to each row of `points`; ties go to the lowest index. Returns
/// whether every distance was finite. Requires centres as wide as the points.
bool nearest_centre(const Context& context, ConstRows points, Centres centres,
                    std::span<Index> nearest);

/// `nearest_centre` of `embed`, without the embeddings leaving the cache. Threads can share one.
class LinearDecoder {
 public:
  /// `bit_rows` is how many rows of zeros and ones to prepare for.
  LinearDecoder(ConstRows weights, std::span<const float> bias, Centres centres, Index bit_rows);

  bool decode(ConstRows features, std::span<Index> nearest) const;
  bool decode(ByteRows features, std::span<Index> nearest) const;
  bool decode(BitRows features, std::span<Index> nearest) const;

 private:
  template <class T>
  bool in_floats(Rows<const T> features, std::span<Index> nearest) const;

  Index width_;
  AffineMap map_;
  Centres centres_;
  std::unique_ptr<Screen> screen_;
};

bool decode_linear(const Context& context, const Features& features, ConstRows weights,
                   std::span<const float> bias, Centres centres, std::span<Index> nearest);

/// `table[policies[i]][states[i]]` for each episode i. Requires indices within the table.
void look_up_actions(Rows<const TableAction> table, Indices policies, Indices states,
                     std::span<Index> actions);

}  // namespace pcid
