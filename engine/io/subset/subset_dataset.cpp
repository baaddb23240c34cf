#include "engine/io/subset/subset_dataset.hpp"

#include <mutex>
#include <utility>

#include "engine/io/subset/subset_array.hpp"
#include "engine/io/subset/subset_passthrough.hpp"
#include "engine/io/subset/subset_records.hpp"

namespace gpuferry::detail {
namespace {

class SubsetDataset final : public Dataset {
 public:
  SubsetDataset(std::shared_ptr<Dataset> parent, NarrowRows narrow, std::string name)
      : parent_(std::move(parent)),
        whole_(parent_->whole() ? parent_->whole() : parent_),
        narrow_(std::move(narrow)),
        name_(std::move(name)) {
    is_verbatim = parent_->is_verbatim;
  }

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::vector<Field> fields() const override { return whole_->fields(); }
  [[nodiscard]] bool has_names() const override { return whole_->has_names(); }
  [[nodiscard]] std::vector<Message> notes() const override { return whole_->notes(); }
  [[nodiscard]] std::optional<Dialect> dialect() const override { return whole_->dialect(); }
  [[nodiscard]] bool has_numbers_in(const MemoryTest& test) const override {
    return whole_->has_numbers_in(test);
  }

  [[nodiscard]] std::shared_ptr<Dataset> whole() const override { return whole_; }

  [[nodiscard]] std::shared_ptr<const RowSubset> subset() const override {
    const std::scoped_lock lock(mutex_);
    if (!subset_ && whole_->rows() != unknown_length) {
      const std::shared_ptr<const RowSubset> wider = parent_->subset();
      subset_ = std::make_shared<RowSubset>(narrow_(wider ? *wider : RowSubset(whole_->rows())));
    }
    return subset_;
  }

  void survey(IoExecutor& executor, const Demand& demand) override {
    Demand with_length = demand;
    with_length.reads_once = false;
    whole_->survey(executor, with_length);
  }

  [[nodiscard]] std::int64_t rows() const override {
    const std::shared_ptr<const RowSubset> own = subset();
    return own ? own->rows() : unknown_length;
  }

  [[nodiscard]] std::vector<std::int64_t> block_starts() const override {
    const std::shared_ptr<const RowSubset> own = subset();
    std::vector<std::int64_t> starts{0};
    for (const std::int64_t stored : whole_->block_starts()) {
      if (const std::int64_t start = own->rows_before(stored);
          start > starts.back() && start < own->rows()) {
        starts.push_back(start);
      }
    }
    return starts;
  }

  [[nodiscard]] std::shared_ptr<SerialSource> read(
      const Record& record, const std::optional<std::vector<RowRange>>& ranges,
      std::size_t memory) override {
    return subset_records(*whole_, subset(), record, ranges, memory);
  }

  [[nodiscard]] std::shared_ptr<IndexedSource> read_columns(std::span<const std::size_t> fields,
                                                            DType dtype) override {
    std::shared_ptr<IndexedSource> columns = whole_->read_columns(fields, dtype);
    return columns ? std::make_shared<SubsetArray>(std::move(columns), *subset(), name_) : nullptr;
  }

  [[nodiscard]] std::unique_ptr<PassthroughText> passthrough_text(
      std::span<const std::size_t> fields) override {
    return subset_text(whole_->passthrough_text(fields), subset());
  }

  [[nodiscard]] std::shared_ptr<PassthroughArrow> passthrough_arrow(
      std::span<const std::size_t> fields) override {
    return subset_arrow(whole_->passthrough_arrow(fields), subset());
  }

  [[nodiscard]] std::shared_ptr<PassthroughArrow> passthrough_index() override {
    return subset_arrow(whole_->passthrough_index(), subset());
  }

 private:
  std::shared_ptr<Dataset> parent_;
  std::shared_ptr<Dataset> whole_;
  NarrowRows narrow_;
  std::string name_;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const RowSubset> subset_;
};

}  // namespace

std::shared_ptr<Dataset> subset_dataset(std::shared_ptr<Dataset> table, NarrowRows narrow,
                                        std::string name) {
  return std::make_shared<SubsetDataset>(std::move(table), std::move(narrow), std::move(name));
}

}  // namespace gpuferry::detail
