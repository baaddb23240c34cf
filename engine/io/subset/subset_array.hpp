#pragma once

#include <memory>
#include <string>

#include "engine/io/subset/row_subset.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

/// Some indices of an array's first axis, in the array's own layout.
class SubsetArray final : public IndexedSource {
 public:
  SubsetArray(std::shared_ptr<IndexedSource> whole, RowSubset subset, std::string name);

  [[nodiscard]] ArrayInfo info() const override { return info_; }
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::vector<Message> notes() const override { return whole_->notes(); }
  void read(std::int64_t first, std::span<std::byte> target) const override;

  [[nodiscard]] const std::shared_ptr<IndexedSource>& whole() const noexcept { return whole_; }
  [[nodiscard]] const RowSubset& subset() const noexcept { return subset_; }

 private:
  void read_across_gaps(std::int64_t line, RowRange positions, std::byte* target) const;

  std::shared_ptr<IndexedSource> whole_;
  RowSubset subset_;
  std::string name_;
  ArrayInfo info_;
  std::int64_t stored_rows_;

  /// The elements that lie together for one index: a row, or in the column layout one. A *line* is
  /// such a unit for each index.
  std::int64_t unit_;
};

}  // namespace gpuferry::detail
