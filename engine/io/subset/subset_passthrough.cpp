#include "engine/io/subset/subset_passthrough.hpp"

#include <algorithm>
#include <utility>

#include "engine/io/arrow/gather_array.hpp"

namespace gpuferry::detail {
namespace {

class SubsetText final : public PassthroughText {
 public:
  SubsetText(std::unique_ptr<PassthroughText> whole, std::shared_ptr<const RowSubset> subset)
      : whole_(std::move(whole)),
        subset_(std::move(subset)),
        rest_(subset_->span_of({0, subset_->rows()})) {}

  void take(std::int64_t rows, TextCells& cells) override {
    while (rows > 0) {
      if (run_.count == 0) {
        enter_next_run(cells.target);
      }
      const std::int64_t count = std::min(rows, run_.count);
      whole_->take(count, cells);
      run_ = {run_.first + count, run_.count - count};
      rows -= count;
    }
  }

 private:
  void enter_next_run(const Dialect* target) {
    constexpr std::int64_t max_dropped_rows = 64;  // Their size is not known ahead.
    std::int64_t row = run_.first;
    run_ = subset_->first_run(rest_);
    if (run_.count == 0) {
      throw_passthrough_ended("");
    }
    rest_ = {run_.first + run_.count, rest_.first + rest_.count - run_.first - run_.count};
    for (; row < run_.first; row += max_dropped_rows) {
      TextCells dropped{.target = target, .bytes = {}, .ends = {}, .forms = {}};
      whole_->take(std::min(max_dropped_rows, run_.first - row), dropped);
    }
  }

  std::unique_ptr<PassthroughText> whole_;
  std::shared_ptr<const RowSubset> subset_;
  RowRange run_;   ///< Kept rows, at whose start the whole stands.
  RowRange rest_;  ///< Of the subset's span, after the run.
};

class SubsetArrow final : public PassthroughArrow {
 public:
  SubsetArrow(std::shared_ptr<PassthroughArrow> whole, std::shared_ptr<const RowSubset> subset)
      : whole_(std::move(whole)), subset_(std::move(subset)), types_(whole_->types()) {}

  [[nodiscard]] std::vector<ArrowType> types() const override { return types_; }

  [[nodiscard]] TableMetadata table_metadata() const override {
    TableMetadata metadata = whole_->table_metadata();
    if (std::optional<IndexRange>& range = metadata.range; range && subset_->is_range()) {
      range = {range->name, range->at(subset_->stored_row(0)), range->step, subset_->rows()};
    } else {
      range.reset();
    }
    return metadata;
  }

  std::int64_t ready(std::int64_t max_rows) override {
    if (position_ == subset_->rows()) {
      throw_passthrough_ended("");
    }
    const RowRange span =
        subset_->span_of({position_, std::min(max_rows, subset_->rows() - position_)});
    while (stored_ < span.first) {
      const std::int64_t dropped = whole_->ready(span.first - stored_);
      std::ignore = whole_->take(dropped);
      stored_ += dropped;
    }
    return subset_->rows_among({stored_, whole_->ready(span.count)});
  }

  std::vector<Owned<ArrowArray>> take(std::int64_t rows) override {
    const RowRange span = subset_->span_of({position_, rows});
    std::vector<Owned<ArrowArray>> arrays = whole_->take(span.count);
    position_ += rows;
    stored_ += span.count;
    if (span.count == rows) {
      return arrays;
    }
    std::vector<std::int64_t> kept;
    for (std::int64_t row = 0; row < span.count; ++row) {
      if (subset_->filter().keeps(span.first + row)) {
        kept.push_back(row);
      }
    }
    for (std::size_t index = 0; index < arrays.size(); ++index) {
      arrays[index] = gather_array(types_[index], std::move(arrays[index]), kept);
    }
    return arrays;
  }

 private:
  std::shared_ptr<PassthroughArrow> whole_;
  std::shared_ptr<const RowSubset> subset_;
  std::vector<ArrowType> types_;
  std::int64_t position_ = 0;
  std::int64_t stored_ = 0;  ///< Where the whole stands.
};

}  // namespace

std::unique_ptr<PassthroughText> subset_text(std::unique_ptr<PassthroughText> whole,
                                             std::shared_ptr<const RowSubset> subset) {
  return std::make_unique<SubsetText>(std::move(whole), std::move(subset));
}

std::shared_ptr<PassthroughArrow> subset_arrow(std::shared_ptr<PassthroughArrow> whole,
                                               std::shared_ptr<const RowSubset> subset) {
  return whole ? std::make_shared<SubsetArrow>(std::move(whole), std::move(subset)) : nullptr;
}

}  // namespace gpuferry::detail
